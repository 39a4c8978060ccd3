"""A submitted run: its status, and waiting for its end."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from agentrun_client._codec.decoder import decode

from . import messages
from .cluster import GROUP, Cluster, Object
from .deadline import Deadline, in_thread
from .errors import (
    ClusterUnavailable,
    OutputsNotInStatus,
    RunCancelled,
    RunConflict,
    RunDeleted,
    RunEscalated,
    RunFailed,
    WaitTimeout,
)
from .identity import MAX_LABEL
from .status import INPUT_CONFLICT, OUTPUTS_IN_JOURNAL, RunStatus, is_observed, status_of

T = TypeVar("T")


def is_being_deleted(run: Object) -> bool:
    return "deletionTimestamp" in run["metadata"]


def holder_among(runs: Iterable[Object]) -> Object | None:
    """Of the objects with one runId, the one that has the journal or is next to get it."""

    def rank(run: Object) -> tuple[bool, bool, bool, str]:
        status, created = status_of(run), run["metadata"]["creationTimestamp"]
        # The oldest object need not have the journal: one that is created suspended does not take it.
        return is_being_deleted(run), status.reason == "RunIdInUse", "journal" not in status.raw, created

    return min(runs, key=rank, default=None)


class SubmittedRun:
    """What `submit` returns. It stands for one object, and may be shared by threads and tasks.

    Attributes:
        run_id, namespace: Where the run is.
        name: The object's name, which is the run id unless somebody else created it.
        created: Whether this submission created the object, rather than joined it.
    """

    def __init__(self, cluster: Cluster, run: Object, created: bool) -> None:
        self.run_id: str = run["spec"].get("runId") or run["metadata"]["uid"]
        self.namespace = cluster.namespace
        self.name: str = run["metadata"]["name"]
        self.created = created
        self._cluster = cluster
        self._uid = run["metadata"]["uid"]
        self._last = status_of(run)

    def __repr__(self) -> str:
        return f"<SubmittedRun {self.namespace}/{self.name}>"

    def status(self, timeout: float | None = 30) -> RunStatus:
        """Where the run stands now. `timeout` is how long to outlast an outage of the API server."""
        return self._status(Deadline(timeout))

    async def status_async(self, timeout: float | None = 30) -> RunStatus:
        """`status` for a coroutine."""
        return await in_thread(self._status, Deadline(timeout))

    @overload
    def wait(
        self, timeout: float | None = None, *, outputs: type[T], through_escalation: bool = False
    ) -> T: ...
    @overload
    def wait(
        self, timeout: float | None = None, *, outputs: Any = Any, through_escalation: bool = False
    ) -> Any: ...
    def wait(
        self, timeout: float | None = None, *, outputs: Any = Any, through_escalation: bool = False
    ) -> Any:
        """Gives the run's outputs once it has succeeded. It outlasts outages of the API server.

        Args:
            timeout: Seconds to wait. None is for ever, and 0 looks once.
            outputs: A type to give the outputs as, such as a dataclass or a Pydantic model.
            through_escalation: Keeps waiting while the run needs a person, instead of raising.

        Raises:
            RunFailed, RunCancelled, RunEscalated, RunConflict, RunDeleted, WaitTimeout, OutputsNotInStatus
        """
        return self._wait(Deadline(timeout), outputs, through_escalation)

    @overload
    async def wait_async(
        self, timeout: float | None = None, *, outputs: type[T], through_escalation: bool = False
    ) -> T: ...
    @overload
    async def wait_async(
        self, timeout: float | None = None, *, outputs: Any = Any, through_escalation: bool = False
    ) -> Any: ...
    async def wait_async(
        self, timeout: float | None = None, *, outputs: Any = Any, through_escalation: bool = False
    ) -> Any:
        """`wait` for a coroutine. Cancelling the task leaves the run alone."""
        return await in_thread(
            lambda deadline: self._wait(deadline, outputs, through_escalation), Deadline(timeout)
        )

    def send(
        self, value: object, *, key: str | None = None, id: str | None = None, timeout: float | None = 60
    ) -> None:
        """Sends a message, and returns once the run has accepted it. It does not wait for the agent.

        Args:
            value: JSON, a dataclass or a Pydantic model.
            key: The queue, unless the run has exactly one.
            id: Any text. The same message with the same id is accepted once, so it is safe to send again.

        Raises:
            MessageRefused, RunDeleted, WaitTimeout
        """
        self._send(value, key, id, Deadline(timeout))

    async def send_async(
        self, value: object, *, key: str | None = None, id: str | None = None, timeout: float | None = 60
    ) -> None:
        """`send` for a coroutine. If the task is cancelled, the message may have been sent."""
        await in_thread(lambda deadline: self._send(value, key, id, deadline), Deadline(timeout))

    def children(self, timeout: float | None = 30) -> list[SubmittedRun]:
        """The run's children, by name. One that waits for its turn has no AgentRun yet, and is left out."""
        return self._children(Deadline(timeout))

    async def children_async(self, timeout: float | None = 30) -> list[SubmittedRun]:
        """`children` for a coroutine."""
        return await in_thread(self._children, Deadline(timeout))

    def _send(self, value: object, key: str | None, id: str | None, deadline: Deadline) -> None:
        run = self._cluster.get(self.name, deadline)
        self._update_status(run)
        assert run is not None
        messages.send(self._cluster, run, value, key, id, deadline)

    def _children(self, deadline: Deadline) -> list[SubmittedRun]:
        # The label has a longer name in a shortened form.
        selector = f"{GROUP}/parent" + (f"={self.name}" if len(self.name) <= MAX_LABEL else "")
        return [
            SubmittedRun(self._cluster, run, created=False)
            for run in self._cluster.with_label(selector, deadline)
            if any(owner["uid"] == self._uid for owner in run["metadata"].get("ownerReferences", ()))
        ]

    @property
    def _title(self) -> str:
        return f"the AgentRun {self.namespace}/{self.name}"

    def _status(self, deadline: Deadline) -> RunStatus:
        # A final status stays true, also after ttlAfterFinished has removed the object.
        return (
            self._last if self._last.finished else self._update_status(self._cluster.get(self.name, deadline))
        )

    def _update_status(self, run: Object | None) -> RunStatus:
        if run is not None and run["metadata"]["uid"] == self._uid:
            status = status_of(run)
            if not self._last.finished:
                self._last = status
            if status.finished or not is_being_deleted(run):
                return status
        raise RunDeleted(f"{self._title} was deleted; it was last {self._last}", self._last)

    def _wait(self, deadline: Deadline, outputs: Any, through_escalation: bool) -> Any:
        status = self._last if self._last.finished else self._until_finished(deadline, through_escalation)
        if status.phase != "Succeeded":
            error = RunFailed if status.phase == "Failed" else RunCancelled
            raise error(f"{self._title} ended as {status}", status)
        if isinstance(status.outputs, dict) and OUTPUTS_IN_JOURNAL in status.outputs:
            raise OutputsNotInStatus(
                f"{self._title} has succeeded, but its outputs are too large for its status, and only its "
                "journal has them. With access to the bucket, fetch them with: "
                f"kubectl agentrun outputs {self.name} --namespace {self.namespace}",
                status,
            )
        return decode(status.outputs, outputs, f"the outputs of {self._title}", "outputs", tagged=False)

    def _until_finished(self, deadline: Deadline, through_escalation: bool) -> RunStatus:
        late = f"{self._title} did not finish within {deadline.seconds:g} s"
        try:
            for run in self._cluster.follow(self.name, deadline):
                status = self._update_status(run)
                if status.finished:
                    return status
                # An edit that the operator has not seen yet may be the one that ends the escalation.
                if run is None or not is_observed(run):
                    continue
                if status.reason == INPUT_CONFLICT:
                    raise RunConflict(f"{self._title} is {status}", status)
                if status.phase == "Escalated" and not through_escalation:
                    raise RunEscalated(f"{self._title} is {status}", status)
                if status.reason == "RunIdInUse":
                    self._refuse_to_queue(deadline)
        except ClusterUnavailable as error:
            raise WaitTimeout(f"{late}, or was not seen to: {error}", self._last) from error
        raise WaitTimeout(f"{late}; it is {self._last}", self._last)

    def _refuse_to_queue(self, deadline: Deadline) -> None:
        """Raises if an object of another name has taken the run id, which would block this one for good."""
        holder = holder_among(self._cluster.with_run_id(self.run_id, deadline))
        if holder is not None and holder["metadata"]["uid"] != self._uid:
            raise RunConflict(
                f"{self._title} cannot start, since the AgentRun {holder['metadata']['name']} has taken its "
                "run id; delete the former, and submit again to join the latter",
                self._last,
            )
