"""Reads and writes the run's values, in as many pages and batches as the protocol's limits need."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agentrun_client import values
from agentrun_client._base.errors import UnstorableValue

MAX_CHANGES = 1000
# The most bytes in one batch: what a body of 300 MiB holds in base64, less room for the keys.
MAX_BYTES = 224 << 20
_MAX_PAGE = 1000
_PAGE_GROWTH = 32


class RunCheckpoint(NamedTuple):
    """A checkpoint of the protocol, which status shows and a rewind can name."""

    step: str
    state: Mapping[str, str]


def scan(
    prefix: str,
    *,
    after: str | None = None,
    reverse: bool = False,
    most: int | None = None,
    first_page: int = _MAX_PAGE,
) -> Iterator[tuple[str, bytes]]:
    limit = first_page
    while most is None or most > 0:
        page = values.page(prefix, after=after, limit=min(limit, most or limit), reverse=reverse, values=True)
        yield from ((item.key, item.value or b"") for item in page.items)
        if not page.more:
            return
        after, limit = page.items[-1].key, min(limit * _PAGE_GROWTH, _MAX_PAGE)
        most = most and most - len(page.items)


def keys(prefix: str) -> list[str]:
    found: list[str] = []
    while True:
        page = values.page(prefix, after=found[-1] if found else None)
        found.extend(item.key for item in page.items)
        if not page.more:
            return found


def put(puts: Mapping[str, bytes], run_checkpoint: RunCheckpoint | None = None) -> bool:
    """Stores the puts in order, in one batch if they fit. Returns whether the attempt is stopped."""
    batches: list[dict[str, bytes]] = []
    room = 0
    for key, data in puts.items():
        check_size(len(data), f"what the graph saves under {key!r}")
        if not batches or len(data) > room or len(batches[-1]) == MAX_CHANGES:
            batches.append({})
            room = MAX_BYTES
        batches[-1][key] = data
        room -= len(data)
    stopped = False
    for batch in batches:
        stopped = values.write(batch, checkpoint=run_checkpoint if batch is batches[-1] else None)
    return stopped


def check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise UnstorableValue(
            f"{what} is too large: it has {size:,} bytes, and the limit is {MAX_BYTES:,}. "
            "Keep such data in a file of the workspace"
        )


def delete(keys_to_delete: Sequence[str]) -> None:
    """Deletes the keys in order."""
    for start in range(0, len(keys_to_delete), MAX_CHANGES):
        values.write(deletes=keys_to_delete[start : start + MAX_CHANGES])
