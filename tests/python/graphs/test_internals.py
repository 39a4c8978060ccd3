"""A LangGraph whose internals differ fails loudly, and only one module names them."""

import ast
import importlib.metadata
import runpy
from pathlib import Path

import langgraph.types
import pytest
from langgraph.pregel import _algo, _loop

from agentrun_client.langgraph import run
from agentrun_client.langgraph._base import private
from agentrun_client.langgraph._hooks import installation

from .harness import chain, die_once, escalation, logs


def test_only_one_module_imports_private_names_of_the_frameworks():
    imported = [
        f"{node.module}.{name.name}"
        for path in Path(private.__file__).parents[1].rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("lang")
        for name in node.names
    ]
    assert "langgraph.types.Send" in imported
    assert [name for name in imported if "._" in name] == []


def test_a_missing_name_fails_the_import(monkeypatch):
    monkeypatch.delattr(_algo, "task_path_str")
    with pytest.raises(ImportError, match=r"cannot run graphs on LangGraph .* no langgraph.*task_path_str"):
        runpy.run_path(private.__file__)


def test_another_major_version_fails_the_import(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "2.0.0")
    with pytest.raises(ImportError, match=r"LangGraph 2\.0\.0: only 1\.x"):
        runpy.run_path(private.__file__)


def test_a_missing_hook_escalates_before_any_node_runs(local):
    def agent():
        # Another test may have installed the hooks in the process that this one is forked from.
        vars(langgraph.types).pop("_agentrun_interrupt", None)
        del _loop.PregelLoop.after_tick
        run(chain(a=logs("a")))

    assert "has no PregelLoop.after_tick" in escalation(local, agent)
    assert local.lines("ran") == []


def test_a_hook_that_is_no_longer_called_escalates_before_a_resumed_node_runs(local):
    def agent():
        installation.install()
        _loop.prepare_next_tasks = _algo.prepare_next_tasks
        run(chain(a=lambda _: die_once("a"), b=logs("b")))

    assert "prepares its tasks in another way" in escalation(local, agent)
    assert local.lines("ran") == []
