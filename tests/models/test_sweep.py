"""Each unmodified agent is killed at every point, and at pairs of points."""

import shutil

import pytest
from gateway.kills import POINTS, PYTHON_AGENTS, survives
from support.local import ROOT

VERCEL_AGENTS = {
    f"vercel {style}": ["node", "on_vercel.js", style]
    for style in ("chat", "chat-stream", "responses", "responses-stream")
}
AGENTS = PYTHON_AGENTS | VERCEL_AGENTS
EVERY_POINT = range(1, POINTS + 1)
# Each point is followed by a kill at the next attempt's first event, and by one further on, if there is more.
PAIRS = [(first, 1) for first in EVERY_POINT] + [(first, 2 + first % 3) for first in range(1, 10)]


@pytest.fixture(params=AGENTS, ids=lambda name: name.replace(" ", "-"))
def agent(request, run):
    if request.param in VERCEL_AGENTS:
        # Node looks for packages beside the script.
        shutil.copy(ROOT / "tests/models/node/on_vercel.js", run.directory)
        shutil.copy(ROOT / "tests/models/node/package.json", run.directory)
        (run.directory / "node_modules").symlink_to(ROOT / "target/node/node_modules")
    return AGENTS[request.param]


def test_the_points_are_all_the_events_of_an_uninterrupted_run(run, agent):
    assert survives(run, agent, POINTS + 1) == 0


@pytest.mark.parametrize("point", EVERY_POINT, ids="at{:02}".format)
def test_an_agent_survives_a_kill(run, agent, point):
    assert survives(run, agent, point) == 1


@pytest.mark.parametrize("points", PAIRS, ids=lambda pair: "at{:02}+{}".format(*pair))
def test_an_agent_survives_two_kills(run, agent, points):
    assert survives(run, agent, *points) == 2
