"""Runs a step or replays it. `lifecycle.perform` is the entry point."""
