"""The runner: `run`, `invoke` and `ainvoke`."""
