"""A pytest plugin that runs LangGraph's own tests with `AgentRunSaver` in place of their memory saver."""

import contextlib
import sys
from collections import deque

import pytest
from support.local import Local

from agentrun_client.langgraph import AgentRunSaver
from agentrun_client.langgraph._base import store

savers = deque(maxlen=1)


def takes_memory_saver(item):
    given = getattr(getattr(item, "callspec", None), "params", {})
    return "memory" in (given.get("sync_checkpointer"), given.get("async_checkpointer"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = filter(takes_memory_saver, items)


@contextlib.contextmanager
def empty_saver():
    store.delete(store.keys("langgraph/"))
    savers.append(AgentRunSaver())
    yield savers[-1]


@pytest.fixture(scope="session", autouse=True)
def runtime(tmp_path_factory):
    with (
        Local(tmp_path_factory.mktemp("run")) as local,
        local.attempt(),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys.modules["tests.conftest"], "_checkpointer_memory", empty_saver)
        yield
        assert savers, "no test has used the saver"
