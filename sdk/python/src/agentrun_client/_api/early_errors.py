"""Reports the class of an error that ends the agent before it gets to `run`, such as a missing API key.

Only the process that would have called `run` may fail the attempt, since its parent may handle the failure
of any other. That is taken to be the first process to import the client, if its main script calls `run`.
"""

from __future__ import annotations

import contextlib
import os
import sys
from types import TracebackType

from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Stop, Transient
from agentrun_client._failures.classification import classify
from agentrun_client._http.transport import run_blocking

from . import calls

# Tells child processes which attempt's first Python process has been seen already.
_MARK = "AGENTRUN_PYTHON_STARTED"


def install() -> None:
    url = os.environ.get("AGENTRUN_URL")
    if not url or os.environ.get(_MARK) == url or os.environ.get("AGENTRUN_STEP"):
        return
    os.environ[_MARK] = url
    pid, earlier_hook = os.getpid(), sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        earlier_hook(kind, error, trace)
        if os.getpid() == pid and isinstance(error, Exception):
            # If the report fails, the exit code still fails the attempt.
            with contextlib.suppress(Exception, Stop):
                _report(error)

    sys.excepthook = hook


def _report(error: Exception) -> None:
    attempt = current()
    if not attempt.is_main and not isinstance(classify(error), Transient) and _script_calls_run():
        run_blocking(calls.report(attempt.blocking, error))


def _script_calls_run() -> bool:
    """Whether the main script calls the client's `run`. The source is read: its imports may not have run."""
    import ast
    import inspect

    nodes = list(ast.walk(ast.parse(inspect.getsource(sys.modules["__main__"]))))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported.update({it.asname or it.name: prefix + it.name for it in node.names})
    for node in nodes:
        if isinstance(node, ast.Call):
            first, *rest = ast.unparse(node.func).split(".")
            path = [*imported.get(first, first).split("."), *rest]
            if (path[0], path[-1]) == ("agentrun_client", "run"):
                return True
    return False
