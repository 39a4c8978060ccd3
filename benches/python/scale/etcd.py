"""The test cluster's etcd, through its JSON gateway."""

import base64
import functools
import time
from collections.abc import Iterable, Iterator
from itertools import islice

import httpx
from tests.python.support import cluster

from .report import require
from .scene import Object

# etcd's limit for one transaction.
_OPERATIONS = 128
# Freed pages are counted after the next batch of writes.
_SETTLE_SECONDS = 3


@functools.cache
def _connection() -> httpx.Client:
    cluster.setting("CLUSTER")  # Outside its network, the address could be another etcd's.
    return httpx.Client(base_url="http://127.0.0.1:2379/v3", trust_env=False, timeout=cluster.DEADLINE)


def _call(path: str, body: Object) -> Object:
    reply = _connection().post(path, json=body)
    require(reply.is_success, f"etcd's {path}: {reply.status_code} {reply.text[:500]}")
    answer: Object = reply.json()
    return answer


def bytes_in_use() -> int:
    return int(_call("maintenance/status", {})["dbSizeInUse"])


def compact() -> None:
    """Drops all old revisions. For five minutes, the API server's compactions then find none to drop."""
    revision = _call("maintenance/status", {})["header"]["revision"]
    _call("kv/compaction", {"revision": revision, "physical": True})
    time.sleep(_SETTLE_SECONDS)


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _apply(operations: Iterator[Object]) -> None:
    while batch := list(islice(operations, _OPERATIONS)):
        _call("kv/txn", {"success": batch})


def put(values: Iterable[tuple[str, str]]) -> None:
    _apply({"requestPut": {"key": _encoded(key), "value": _encoded(value)}} for key, value in values)


def delete(keys: Iterable[str]) -> None:
    _apply({"requestDeleteRange": {"key": _encoded(key)}} for key in keys)
