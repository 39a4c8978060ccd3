"""Python values as JSON and back. These are stored formats."""
