"""The adapter's lowest layer: the run's values, LangGraph's private names, digests, and JSON for display."""
