from agentrun_client.testing.plugin import agent_test  # noqa: F401
