"""The runner: `run`, `invoke`, `stream` and their async forms."""
