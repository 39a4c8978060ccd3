"""A graph's values as bytes and back. These are stored formats."""
