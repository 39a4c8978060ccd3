"""Matches the calls of graphs and tasks to their saved work, so that a resume takes the same branch."""
