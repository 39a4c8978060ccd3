"""The pytest plugin, which pytest finds through the package's entry point."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ._agent_test import AgentTest


@pytest.fixture
def agent_test() -> Iterator[AgentTest]:
    """Runs an agent on the real runtime, with scripted answers and crashes."""
    test = AgentTest()
    yield test
    if test.unused:
        pytest.fail(f"no run came after {', '.join(test.unused)}", pytrace=False)
