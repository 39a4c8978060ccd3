"""The functions and decorators that `agentrun_client` exports."""
