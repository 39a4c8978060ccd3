"""Saves the in-memory state that checkpoints leave out, or detects its loss."""
