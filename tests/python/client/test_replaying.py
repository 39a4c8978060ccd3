"""A long replay takes its results from pages, and gives what a call for each step would."""

import asyncio
import time
from types import SimpleNamespace

import pytest

import agentrun_client as agentrun
from agentrun_client._attempt import replay_cache, state
from agentrun_client._steps import lifecycle

STEPS = 20


@pytest.fixture
def calls(monkeypatch):
    """The request lines sent so far. Pages do not expire, however slow the machine."""
    lines, send = [], state.RuntimeLink.send

    async def noting(link, request):
        lines.append(request.partition(b" HTTP")[0].decode())
        return await send(link, request)

    monkeypatch.setattr(state.RuntimeLink, "send", noting)
    monkeypatch.setattr(replay_cache, "TTL_SECONDS", 3600)
    return lines


@pytest.fixture
def read(live, calls):
    """A step that is recorded for each number. The first two have been replayed, so a page is held."""

    @agentrun.step("read/{number} é&")
    def read(number, version=1):
        read.ran.append((number, version))
        return [(number, version, len(read.ran))]

    read.ran = []
    read.first = [read(number) for number in range(STEPS)]
    calls.clear()
    assert [read(0), read(1)] == read.first[:2]
    assert calls[-1].startswith("GET /v1/steps?")
    calls.clear()
    return read


def test_a_long_replay_takes_no_call_for_each_step(read, calls):
    assert [read(number) for number in reversed(range(2, STEPS))] == read.first[:1:-1]
    assert calls == []
    assert len(read.ran) == STEPS


def test_tasks_replay_from_the_same_page(read, calls):
    @agentrun.step("read/{number} é&")
    async def in_task(number, version=1):
        raise AssertionError("it was recorded")

    assert asyncio.run(in_task(5)) == read.first[5]
    assert calls == []


def test_a_step_with_another_input_runs_again_and_replaces_the_record(read):
    assert read(5, 2) == [(5, 2, STEPS + 1)]
    assert read(5, 1) == [(5, 1, STEPS + 2)]


def test_a_step_that_was_replaced_under_a_page_runs_again(read):
    agentrun.step("read/5 é&", sensitive=True)(lambda: None)()
    assert read(5) == [(5, 1, STEPS + 1)]


def test_a_page_that_is_fetched_while_a_step_runs_does_not_outlast_it(read, calls):
    @agentrun.step("read/19 é&")
    def replace():
        for number in range(12):
            read(number)
        assert any(line.startswith("GET /v1/steps?") for line in calls)

    replace()
    assert read(19) == [(19, 1, STEPS + 1)]


def test_each_replay_gets_a_copy_of_its_own(read):
    read(5).clear()
    assert read(5) == read.first[5]


def test_an_old_page_is_not_used(read, calls, monkeypatch):
    later = time.monotonic() + 2 * replay_cache.TTL_SECONDS
    monkeypatch.setattr(replay_cache, "time", SimpleNamespace(monotonic=lambda: later))
    assert read(5) == read.first[5]
    assert calls == ["POST /v1/steps/begin"]


def test_an_agent_that_is_ending_replays_nothing(read):
    state.current().closing = "the agent was told to terminate"
    with pytest.raises(agentrun.Stop):
        read(5)


def test_a_page_that_was_on_its_way_during_a_change_is_dropped(read, monkeypatch):
    fetch = lifecycle.fetch_page_after

    async def overtaken(link, key):
        page = await fetch(link, key)
        read(19, 2)
        return page

    monkeypatch.setattr(lifecycle, "fetch_page_after", overtaken)
    for _ in range(12):
        read(0)
    assert read(19) == [(19, 1, STEPS + 2)]


def test_pages_that_go_unused_get_rarer(read, calls):
    for _ in range(200):
        read(0)
    assert sum(line.startswith("GET /v1/steps?") for line in calls) == 3
