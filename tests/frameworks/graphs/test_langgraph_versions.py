"""The adapter on each minor version of LangGraph from 1.0 on. tests/python/graphs covers the newest."""

from importlib.metadata import version

import pytest
from graph_environments import HERE, SUITE_SECONDS, pytest_with, python_with

pytestmark = pytest.mark.timeout(SUITE_SECONDS)

TESTS = "tests/python/graphs"
OLDEST, MIDDLE = "1.0.0", ["1.0.10", "1.1.10", "1.2.25"]
# Parts of tests' names, by what they need. Each is left out on the versions before the one given.
NEEDS = {
    "per_call": ("1.3", "the middleware's mode"),
    "stops_asking": ("1.2", "the middleware's `when`"),
    "version_2": ("1.1", "streams of the version v2"),
    "no_untracked_value": ("1.0.10", "LangGraph to keep untracked values out of writes"),
    "delta": ("1.2", "DeltaChannel"),
    "error_handler": ("1.2", "a node's error_handler"),
    "schema_refuses": ("1.2", "an interrupt's response_schema"),
    "strict_reading": ("1.0.10", "the serializer's allowlist"),
    "tools_that_ask_the_same": ("1.3", "the id of a tool's call; without it the run escalates"),
    "second[retry": ("1.2", "a retry that starts afresh; otherwise the question is asked again"),
    "subgraph's config": ("1.2", "a subgraph that inherits from the node beside its own configurable"),
}
# These import what the oldest version lacks.
NOT_ON_THE_OLDEST = ["conformance", "models", "sample", "saver"]
# One test for each hook, and for each way in which the versions differ.
ON_THE_MIDDLE = [
    "streams.py::test_all_modes_of_all_graphs_are_whole_after_kills_and_an_approval",
    "streams.py::test_version_2_gives_parts_with_the_class_of_the_state",
    "streams.py::test_chunks_hold_no_untracked_value_and_nothing_of_the_config",
    "reviews.py::test_each_of_several_calls_gets_its_own_decision",
    "importing.py::test_a_thread_that_waited_in_a_subgraph_asks_and_repeats_no_finished_node",
    "importing.py::test_an_imported_thread_may_have_a_node_that_has_been_renamed",
    "interrupts.py::test_each_breakpoint_needs_an_approval_even_the_one_after_the_last_node",
    "conversations.py::test_sub_agents_in_steps_keep_their_own_work_and_answers_when_one_step_replays",
    "calls.py::test_a_nodes_concurrent_calls_keep_their_results_in_another_order",
    "resuming.py::test_a_finished_node_of_a_subgraph_does_not_run_again_with_its_sibling",
]


def numbers(text):
    return tuple(map(int, text.split(".")))


def passes(release, *selection):
    found = python_with(release, "-c", "import importlib.metadata as it; print(it.version('langgraph'))")
    assert found.strip() == release
    lacking = [name for name, (since, _) in NEEDS.items() if numbers(release) < numbers(since)]
    counts = pytest_with(release, "-p", "graph_versions_plugin", *selection, LEFT_OUT="\n".join(lacking))
    assert list(counts) == ["passed"]


def test_every_minor_version_is_covered():
    newest = numbers(version("langgraph"))[1]
    assert {numbers(it)[1] for it in (OLDEST, *MIDDLE)} | {newest} == set(range(newest + 1))


def test_the_oldest_version_passes_all_that_it_has():
    passes(OLDEST, TESTS, *(f"--ignore={TESTS}/test_{name}.py" for name in NOT_ON_THE_OLDEST))


@pytest.mark.parametrize("release", MIDDLE)
def test_a_middle_version_passes_a_test_of_each_hook(release):
    passes(release, *(f"{TESTS}/test_{name}" for name in ON_THE_MIDDLE))


def test_deepagents():
    assert pytest_with("deepagents", HERE / "deepagents_cases.py") == {"passed": 3}
