"""Each SDK and framework is killed twice. `make test-models` kills them at every point."""

import pytest

from .kills import PYTHON_AGENTS, survives

IN_CI = [
    "openai chat-stream",
    "openai linked",
    "anthropic stream",
    "agents_sdk stream",
    "pydantic_ai anthropic",
    "langchain openai",
]


@pytest.mark.parametrize("name", IN_CI)
def test_an_unmodified_agent_is_resumed_after_its_refund_and_again_in_its_last_tools(run, name):
    assert survives(run, PYTHON_AGENTS[name], 7, 2) == 2
