"""What the model gateway adds to a call, stores and holds in memory, beside LiteLLM's proxy."""
