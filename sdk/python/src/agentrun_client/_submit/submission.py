"""Creating a run, or joining the one that exists."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .cluster import Cluster, Object
from .connection import connect
from .deadline import Deadline, in_thread
from .errors import RunConflict, WaitTimeout
from .handle import SubmittedRun, holder_among, is_being_deleted
from .identity import has_input_of
from .manifest import SUBMISSION_ANNOTATION, Options, manifest
from .status import is_input_conflict, status_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

PLUGIN_FIELD_MANAGER = "kubectl-agentrun"


def submit(run_id: str, *, timeout: float | None = 120, **options: Unpack[Options]) -> SubmittedRun:
    """Creates the AgentRun with this run id, or joins the one that exists. It is safe to repeat.

    A run that is joined stays as it is. It must have the same input, or this raises `RunConflict`.
    If only the journal of a run with another input is left, it is `wait` that raises it.

    Args:
        run_id: The object's name and `spec.runId`. `run_id_for` makes one from any key.
        input: JSON, a dataclass or a Pydantic model, for the agent's `main`.
        image, command, env: The agent's container. They win over the template's, and `$` is not expanded.
        template: A pod template, as a dict or a `V1PodTemplateSpec`.
        template_ref: A PodTemplate's name, in place of `template`, `image`, `command` and `env`.
        store: The CheckpointStore's name.
        spec: Any other fields of the spec, spelt as in a manifest.
        labels, annotations: For the AgentRun itself.
        namespace, context, kubeconfig: As for kubectl, and with its defaults.
        timeout: Seconds to outlast an outage of the API server, or the deletion of an earlier object.
    """
    return _submit(run_id, options, Deadline(timeout))


async def submit_async(
    run_id: str, *, timeout: float | None = 120, **options: Unpack[Options]
) -> SubmittedRun:
    """`submit` for a coroutine. If the task is cancelled, the run may have been created."""
    return await in_thread(lambda deadline: _submit(run_id, options, deadline), Deadline(timeout))


def _submit(run_id: str, options: Options, deadline: Deadline) -> SubmittedRun:
    wanted = manifest(run_id, options)
    return create_or_join(cluster_of(options), wanted, deadline)


def cluster_of(options: Options) -> Cluster:
    server, default_namespace = connect(options.get("kubeconfig"), options.get("context"))
    return Cluster(server, options.get("namespace") or default_namespace)


def create_or_join(cluster: Cluster, wanted: Object, deadline: Deadline) -> SubmittedRun:
    run_id = wanted["spec"]["runId"]
    while True:
        # The name is the run id, so of several submitters at once the API server lets one create it.
        run = (
            holder_among(cluster.with_run_id(run_id, deadline))
            or cluster.create(wanted, deadline)
            or cluster.get(run_id, deadline)
        )
        if run is None:
            continue
        if is_being_deleted(run):
            _wait_until_deleted(cluster, run, deadline)
        elif run["spec"].get("runId") == run_id and _is_refused(run) and not has_input_of(run, wanted):
            cluster.delete(run, deadline)
        else:
            return _join(cluster, run, wanted)


def _is_refused(run: Object) -> bool:
    """Whether this is a submission whose input the operator has refused.

    Such an object has no journal, and only blocks a submission with the right input, so it may be deleted. An
    object that someone has applied is theirs to delete.
    """
    metadata = run["metadata"]
    was_submitted = SUBMISSION_ANNOTATION in metadata.get("annotations", {}) or any(
        fields.get("manager") == PLUGIN_FIELD_MANAGER for fields in metadata.get("managedFields", ())
    )
    return was_submitted and is_input_conflict(run) and "journal" not in run["status"]


def _join(cluster: Cluster, run: Object, wanted: Object) -> SubmittedRun:
    run_id, metadata = wanted["spec"]["runId"], run["metadata"]
    submission = wanted["metadata"]["annotations"][SUBMISSION_ANNOTATION]
    created = metadata.get("annotations", {}).get(SUBMISSION_ANNOTATION) == submission
    name = f"{cluster.namespace}/{metadata['name']}"
    if (other := run["spec"].get("runId")) != run_id:
        has = f"the runId {other}" if other else "no runId"
        raise RunConflict(
            f"the AgentRun {name} exists and has {has}; delete it, or use another run id", status_of(run)
        )
    if not created and not has_input_of(run, wanted):
        raise RunConflict(
            f"the AgentRun {name} has the run id {run_id} and another input; give each job its own run id",
            status_of(run),
        )
    if "forkFrom" in wanted["spec"] and _fork_point(run) != _fork_point(wanted):
        raise RunConflict(
            f"the AgentRun {name} has the run id {run_id} and is not this fork; use another run id",
            status_of(run),
        )
    if is_input_conflict(run):
        raise RunConflict(f"the AgentRun {name} is {status_of(run)}", status_of(run))
    return SubmittedRun(cluster, run, created)


def _fork_point(run: Object) -> tuple[object, ...]:
    origin = run["spec"].get("forkFrom", {})
    return origin.get("runId"), origin.get("checkpoint"), set(origin.get("repeat") or ())


def _wait_until_deleted(cluster: Cluster, deleted: Object, deadline: Deadline) -> None:
    """Waits until an object that is being deleted has gone, so that a new one can adopt its journal."""
    name, uid = deleted["metadata"]["name"], deleted["metadata"]["uid"]
    if not any(run is None or run["metadata"]["uid"] != uid for run in cluster.follow(name, deadline)):
        raise WaitTimeout(
            f"the AgentRun {cluster.namespace}/{name} is still being deleted after {deadline.seconds:g} s, "
            f"held by {', '.join(deleted['metadata'].get('finalizers', ())) or 'its grace period'}",
            status_of(deleted),
        )
