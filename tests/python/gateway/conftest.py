import pytest

from .run import GatewayRun
from .world import running_world


@pytest.fixture
def world():
    with running_world() as world:
        yield world


@pytest.fixture
def run(tmp_path, world):
    with GatewayRun(tmp_path, world) as run:
        yield run
