"""For this folder and for tests/frameworks/adapters."""

import asyncio
import gc
import os
from unittest import mock

import pytest
from gateway.world import RESULT, running_world

from .forked import ForkedRun, variables
from .kits import KITS


@pytest.fixture(scope="session")
def warm():
    """Runs each agent outside any run, where it must work too. That loads what forks would each load."""
    with running_world() as world, mock.patch.dict(os.environ, variables(world)):
        for kit in KITS.values():
            assert asyncio.run(kit.run(kit.agent())) == RESULT
            assert "".join(asyncio.run(kit.stream(kit.agent()))).endswith(RESULT)
    # Otherwise a fork would close these clients, whose loops are gone.
    gc.collect()


@pytest.fixture(params=KITS)
def kit(request):
    return KITS[request.param]


@pytest.fixture
def world():
    with running_world() as world:
        yield world


@pytest.fixture
def run(tmp_path, world, warm):
    with ForkedRun(tmp_path, world) as run:
        yield run
