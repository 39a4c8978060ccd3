"""Those of LangGraph's own tests that take a checkpointer, from the source archive of the pinned version."""

import tarfile
from importlib.metadata import version

import pytest
from graph_environments import SUITE_SECONDS, made, pip, pytest_with

VERSION = version("langgraph")
# These expect another langchain-core, and no langchain beside it.
FAIL_ANYWAY = [
    "tests/test_large_cases.py::test_weather_subgraph[memory]",
    "tests/test_large_cases_async.py::test_weather_subgraph[memory]",
    "tests/test_pregel_async.py::test_imp_exception[memory]",
]


def unpack_tests(folder):
    pip(
        "download",
        "--no-binary",
        "langgraph",
        "--no-build-isolation",
        "--dest",
        folder,
        f"langgraph=={VERSION}",
    )
    with tarfile.open(folder / f"langgraph-{VERSION}.tar.gz") as archive:
        tests = [it for it in archive if it.name.startswith(f"langgraph-{VERSION}/tests/")]
        archive.extractall(folder, tests, filter="data")
    # So that pytest does not look further up, and find this project's settings.
    (folder / f"langgraph-{VERSION}/pytest.ini").touch()


def counts(*words, code=0):
    suite = made(f"tests-{VERSION}", unpack_tests) / f"langgraph-{VERSION}"
    options = ["-p", "no:asyncio", "--snapshot-warn-unused", "--timeout=120"]
    return pytest_with("suite", *options, *words, cwd=suite, code=code, NO_DOCKER="true")


@pytest.mark.timeout(SUITE_SECONDS)
def test_the_saver_passes_langgraphs_own_tests():
    # The tests of a remote graph take no checkpointer, and skip themselves without Docker.
    left_out = ["--ignore=tests/test_remote_graph.py", *(f"--deselect={it}" for it in FAIL_ANYWAY)]
    assert counts("-p", "graph_suite_plugin", *left_out, "tests") == {"passed": 655, "deselected": 3}


def test_those_left_out_fail_on_langgraphs_own_saver_too():
    assert counts(*FAIL_ANYWAY, code=1) == {"failed": 3}
