import pytest

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke, run
from agentrun_client.langgraph._base.display import default_outputs


@pytest.fixture(params=["asyncio", "threads"])
def runner(request):
    """LangGraph has one scheduler for each, and they treat a failure differently."""
    if request.param == "asyncio":
        return run
    return lambda *arguments, **options: agentrun.run(lambda: default_outputs(invoke(*arguments, **options)))
