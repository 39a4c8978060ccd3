"""Sends the saver's writes in order, and together where it can.

A super-step ends with its last task's writes and, a moment later, its checkpoint. The runtime
commits batches one at a time, so sent apart they would cost two PUTs in a row.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.store import MAX_CHANGES, RunCheckpoint

# How long a task's writes wait for a checkpoint to join them. One comes only after a step's last task.
_LINGER_SECONDS = 0.005


@dataclass
class _Batch:
    puts: dict[str, bytes]
    lingers: bool
    run_checkpoint: RunCheckpoint | None
    sent: Future[bool] = field(default_factory=Future)


class Outbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_Batch] = []
        self._preparing = 0
        # The outbox has its own thread, since nodes may occupy all of LangGraph's and of the event loop's.
        self._sender = ThreadPoolExecutor(1, "agentrun-saver")

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Holds lingering writes back while a checkpoint is being encoded."""
        with self._changed:
            self._preparing += 1
        try:
            yield
        finally:
            with self._changed:
                self._preparing -= 1
                self._changed.notify()

    def send(
        self, puts: dict[str, bytes], *, lingers: bool = False, run_checkpoint: RunCheckpoint | None = None
    ) -> Future[bool]:
        """Queues the puts. The future resolves once they are stored, to whether the attempt is stopped."""
        batch = _Batch(puts, lingers, run_checkpoint)
        # The future cannot be cancelled, so a cancelled caller does not lose a finished node's output.
        batch.sent.set_running_or_notify_cancel()
        with self._changed:
            self._waiting.append(batch)
            self._changed.notify()
        self._sender.submit(self._send_waiting)
        return batch.sent

    def _is_urgent(self) -> bool:
        return not all(batch.lingers for batch in self._waiting)

    def _take(self) -> list[_Batch]:
        with self._changed:
            if self._waiting and not self._changed.wait_for(self._is_urgent, _LINGER_SECONDS):
                self._changed.wait_for(lambda: self._is_urgent() or not self._preparing)
            taken, changes = self._waiting[:1], 0
            for count, batch in enumerate(self._waiting, 1):
                changes += len(batch.puts)
                if changes > MAX_CHANGES:
                    break
                taken = self._waiting[:count]
                if batch.run_checkpoint:
                    break
            del self._waiting[: len(taken)]
            return taken

    def _send_waiting(self) -> None:
        if not (batches := self._take()):
            return
        puts = {key: data for batch in batches for key, data in batch.puts.items()}
        try:
            stopped = store.put(puts, batches[-1].run_checkpoint)
        except BaseException as error:
            for batch in batches:
                batch.sent.set_exception(error)
        else:
            for batch in batches:
                batch.sent.set_result(stopped)
