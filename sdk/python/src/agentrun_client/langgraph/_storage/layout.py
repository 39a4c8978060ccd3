"""The keys under which the saver stores things.

This is stored data, described in docs/langgraph.md. Add to it, but change it only under a new `ROOT`.
"""

import hashlib
import os
import re
import threading
import time
from typing import NamedTuple

from langchain_core.runnables import RunnableConfig

EVERY_VERSION = "langgraph/"
ROOT = "langgraph/1/"
RUNNER = f"{ROOT}runner"
HEADERS = f"{ROOT}c/"
WRITES = f"{ROOT}w/"
CHUNKS = f"{ROOT}v/"
INVOCATIONS = f"{ROOT}i/"
QUESTIONS = f"{ROOT}q/"
INNER_CALLS = f"{ROOT}n/"
OWN_THREADS = f"{ROOT}t/"
STORE = f"{ROOT}s/"
UNSAVED_ITEMS = f"{ROOT}u/"
CONTEXT = f"{ROOT}x/"
IMPORTS = f"{ROOT}m/"
STREAMS = f"{ROOT}r/"
# A character that sorts after every one that follows a checkpoint's id in a key.
LAST = "\U0010ffff"

_PLAIN = re.compile(r"[A-Za-z0-9_.:-]{0,64}")
# Ids are not hashed, since their order is the order of checkpoints. Every character here sorts
# after the "!" that ends an id, so the keys of writes are in that order too.
_CHECKPOINT_ID = re.compile(r'["-~]{1,128}')


def token(name: str) -> str:
    """Turns any name into one short segment of a key."""
    if _PLAIN.fullmatch(name):
        return name
    return "~" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


def of_thread(kind: str, thread: str) -> str:
    return f"{kind}{token(thread)}/"


def of_log(thread: str, channel: str, log: str) -> str:
    return f"{of_thread(CHUNKS, thread)}{token(channel)}/{log}/"


def chunk(log_prefix: str, number: int) -> str:
    return f"{log_prefix}{number:08x}"


class Scope(NamedTuple):
    """One sequence of checkpoints: a graph's, or those of one call of a subgraph."""

    thread: str
    namespace: str

    @classmethod
    def of(cls, config: RunnableConfig) -> "Scope":
        given = config.get("configurable", {})
        if given.get("thread_id") is None:
            raise ValueError('the config has no thread: set {"configurable": {"thread_id": ...}}')
        return cls(str(given["thread_id"]), given.get("checkpoint_ns") or "")

    def config(self, checkpoint_id: str) -> RunnableConfig:
        names = {"thread_id": self.thread, "checkpoint_ns": self.namespace, "checkpoint_id": checkpoint_id}
        return {"configurable": names}

    def prefix(self, kind: str) -> str:
        return f"{of_thread(kind, self.thread)}{token(self.namespace)}/"

    def header(self, checkpoint_id: str) -> str:
        return self.prefix(HEADERS) + _checked(checkpoint_id)

    def writes(self, checkpoint_id: str) -> str:
        return f"{self.prefix(WRITES)}{_checked(checkpoint_id)}!"


def _checked(checkpoint_id: str) -> str:
    if not _CHECKPOINT_ID.fullmatch(checkpoint_id):
        raise ValueError(
            f"the checkpoint id {checkpoint_id[:200]!r} must be 1 to 128 ASCII characters from '\"' to '~'"
        )
    return checkpoint_id


class Stamps:
    """Generates names that sort in the order of their creation, also across attempts on other clocks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0

    def next(self) -> str:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns())
            return f"{int(os.environ.get('AGENTRUN_ATTEMPT', 0)):06x}{self._last:016x}"
