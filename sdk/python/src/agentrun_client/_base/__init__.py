"""The lowest layer: exceptions, exit codes, JSON and the validation of small fields."""
