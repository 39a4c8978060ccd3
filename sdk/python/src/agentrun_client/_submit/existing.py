"""Finding a run that exists, and forking it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .cluster import Cluster, Object
from .deadline import Deadline, in_thread
from .errors import RunNotFound
from .handle import SubmittedRun, holder_among
from .identity import check_label
from .manifest import Options, manifest
from .submission import cluster_of, create_or_join

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A label that has one of these says who manages an object, and a fork is not theirs.
_CLAIMS = (
    "agentrun.dev/",
    "argoproj.io/",
    "fluxcd.io/",
    "helm.sh/",
    "applyset.kubernetes.io/",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
)


def find(
    run_id: str,
    *,
    timeout: float | None = 30,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> SubmittedRun:
    """The run with this run id, which is its name if it has no `runId`. Raises `RunNotFound`."""
    return _find(
        run_id, Options(namespace=namespace, context=context, kubeconfig=kubeconfig), Deadline(timeout)
    )


async def find_async(
    run_id: str,
    *,
    timeout: float | None = 30,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> SubmittedRun:
    """`find` for a coroutine."""
    options = Options(namespace=namespace, context=context, kubeconfig=kubeconfig)
    return await in_thread(lambda deadline: _find(run_id, options, deadline), Deadline(timeout))


def fork(
    source: str,
    checkpoint: int,
    run_id: str,
    *,
    repeat: Sequence[str] = (),
    allow_running: bool = False,
    timeout: float | None = 120,
    **options: Unpack[Options],
) -> SubmittedRun:
    """Submits a run that starts from a checkpoint of `source`, with its spec. It is safe to repeat.

    Args:
        source: What `find` takes.
        checkpoint: Its number, or 0 for the beginning.
        run_id: The fork's.
        repeat: The keys of effects since the checkpoint that may happen again. A `*` at the end is any text.
        allow_running: Forks a source whose agent is running, in place of waiting for it.
        options: As for `submit`. Each replaces the source's, and so does each field of `spec`.
    """
    return _fork(source, _origin(checkpoint, repeat, allow_running), run_id, options, Deadline(timeout))


async def fork_async(
    source: str,
    checkpoint: int,
    run_id: str,
    *,
    repeat: Sequence[str] = (),
    allow_running: bool = False,
    timeout: float | None = 120,
    **options: Unpack[Options],
) -> SubmittedRun:
    """`fork` for a coroutine. If the task is cancelled, the fork may have been created."""
    origin = _origin(checkpoint, repeat, allow_running)
    return await in_thread(
        lambda deadline: _fork(source, origin, run_id, options, deadline), Deadline(timeout)
    )


def _find(run_id: str, options: Options, deadline: Deadline) -> SubmittedRun:
    check_label("the run id", run_id)
    cluster = cluster_of(options)
    return SubmittedRun(cluster, _existing(cluster, run_id, deadline), created=False)


def _existing(cluster: Cluster, run_id: str, deadline: Deadline) -> Object:
    if run := holder_among(cluster.with_run_id(run_id, deadline)):
        return run
    if (run := cluster.get(run_id, deadline)) and "runId" not in run["spec"]:
        return run
    raise RunNotFound(
        f"no AgentRun in {cluster.namespace} has the run id {run_id}, or that name and no runId"
    )


def _origin(checkpoint: int, repeat: Sequence[str], allow_running: bool) -> Object:
    if isinstance(checkpoint, bool) or not isinstance(checkpoint, int) or checkpoint < 0:
        raise ValueError(f"checkpoint must be a checkpoint's number, or 0, not {checkpoint!r}")
    if isinstance(repeat, str):
        raise TypeError(f"repeat must be a list of keys, like [{repeat!r}]")
    given = {"repeat": list(repeat), "allowRunning": allow_running}
    return {"checkpoint": checkpoint, **{name: value for name, value in given.items() if value}}


def _fork(source_id: str, origin: Object, run_id: str, options: Options, deadline: Deadline) -> SubmittedRun:
    check_label("the source's run id", source_id)
    cluster = cluster_of(options)
    source = SubmittedRun(cluster, found := _existing(cluster, source_id, deadline), created=False)
    given, dropped = options.get("spec") or {}, {"runId", "resumeOnly", "suspend"}
    if options.get("template") or options.get("template_ref") or given.keys() & {"template", "templateRef"}:
        dropped |= {"template", "templateRef"}
    spec = {field: value for field, value in found["spec"].items() if field not in dropped}
    labels = {
        name: value
        for name, value in found["metadata"].get("labels", {}).items()
        if not any(claim in name for claim in _CLAIMS)
    }
    options = options.copy()
    options["spec"] = {**spec, **given, "forkFrom": {"runId": source.run_id, **origin}}
    options["labels"] = {**labels, **(options.get("labels") or {})}
    return create_or_join(cluster, manifest(run_id, options), deadline)
