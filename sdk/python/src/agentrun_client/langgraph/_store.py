"""The run's values, without their limits on pages and batches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import values
from .._errors import UnstorableValue

MOST_CHANGES = 1000
# A call's body has at most 300 MiB. This is what they hold in base64, less room for the keys.
MOST_BYTES = 224 << 20
_LONGEST_PAGE = 1000
_PAGE_GROWTH = 32


class Mark(NamedTuple):
    """A checkpoint of the protocol, which status shows and a rewind can name."""

    step: str
    state: Mapping[str, str]


def scan(
    prefix: str,
    *,
    after: str | None = None,
    reverse: bool = False,
    most: int | None = None,
    first_page: int = _LONGEST_PAGE,
) -> Iterator[tuple[str, bytes]]:
    limit = first_page
    while most is None or most > 0:
        page = values.page(prefix, after=after, limit=min(limit, most or limit), reverse=reverse, values=True)
        yield from ((item.key, item.value or b"") for item in page.items)
        if not page.more:
            return
        after, limit = page.items[-1].key, min(limit * _PAGE_GROWTH, _LONGEST_PAGE)
        most = most and most - len(page.items)


def keys(prefix: str) -> list[str]:
    found: list[str] = []
    while True:
        page = values.page(prefix, after=found[-1] if found else None)
        found.extend(item.key for item in page.items)
        if not page.more:
            return found


def put(puts: Mapping[str, bytes], mark: Mark | None = None) -> bool:
    """Stores them in order, and in one batch if they fit. Returns whether the attempt is stopped."""
    batches: list[dict[str, bytes]] = []
    room = 0
    for key, data in puts.items():
        check_size(len(data), f"what the graph saves under {key!r}")
        if not batches or len(data) > room or len(batches[-1]) == MOST_CHANGES:
            batches.append({})
            room = MOST_BYTES
        batches[-1][key] = data
        room -= len(data)
    stopped = False
    for batch in batches:
        stopped = values.write(batch, checkpoint=mark if batch is batches[-1] else None)
    return stopped


def check_size(size: int, what: str) -> None:
    if size > MOST_BYTES:
        raise UnstorableValue(
            f"{what} is too large: it has {size:,} bytes, and the limit is {MOST_BYTES:,}. "
            "Keep such data in a file of the workspace"
        )


def delete(doomed: Sequence[str]) -> None:
    """Deletes them in order."""
    for start in range(0, len(doomed), MOST_CHANGES):
        values.write(deletes=doomed[start : start + MOST_CHANGES])
