"""The runner's stored state for the whole run. It is one of the run's values, so a rewind resets it too."""

import json
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from agentrun_client import values
from agentrun_client._base.errors import UnreadableValue
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._codec.blobs import reading

from . import layout


@dataclass
class RunnerState:
    """The runner's state. Add no field, as earlier clients refuse it. Hold `lock` to change one."""

    # The thread of the run's first call.
    thread: str
    # The interrupts that wait for an answer.
    asked: list[str] = field(default_factory=list)
    # The checkpoint of a waiting breakpoint that `get_subgraphs` cannot find. Earlier clients need it.
    paused: str | None = None
    # For each name of a signal, the questions that have waited for it, in order.
    signals: dict[str, list[str]] = field(default_factory=dict)
    # For each interrupt, why its `response_schema` refused the answers so far.
    refused: dict[str, list[str]] = field(default_factory=dict)
    # The checkpoints that were shortened after an overflow, once for each time.
    overflows: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lock = threading.RLock()

    @classmethod
    def load(cls) -> "RunnerState | None":
        if (stored := values.get(layout.RUNNER)) is not None:
            with reading("the runner's notes"):
                return cls(**json.loads(stored))
        for item in values.page(layout.EVERY_VERSION, reverse=True, limit=1).items:
            if not item.key.startswith(layout.ROOT):
                raise UnreadableValue(f"{item.key!r} was saved by a later agentrun-client; upgrade this one")
        return None

    def save(self, along_with: Mapping[str, bytes] | None = None) -> None:
        """Stores the state in one batch with `along_with`. It costs no PUT if nothing has changed."""
        with self.lock:
            store.put({**(along_with or {}), layout.RUNNER: json.dumps(asdict(self)).encode()})
