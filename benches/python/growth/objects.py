"""Sorts requests and bytes by the kind of object."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

from ..scale.report import Report, require, size
from ..viewing.link import Exchange

MB = 1_000_000
LISTINGS = "Listings"
_OTHERS = "Others"
# The first that matches.
_KINDS = {
    "Slots": re.compile("/slots/"),
    "Packs": re.compile(r"/packs/\d+-\d+$"),
    "Snapshots": re.compile("/packs/"),
    "Blobs": re.compile("/blobs/"),
}


def key_of(exchange: Exchange) -> str:
    """It is empty for a listing."""
    return unquote(urlsplit(exchange.target).path).lstrip("/").partition("/")[2]


def kind_of(key: str) -> str:
    return next((kind for kind, form in _KINDS.items() if form.search(key)), _OTHERS) if key else LISTINGS


def requests(exchanges: Iterable[Exchange]) -> Counter[str]:
    counts = Counter(kind_of(key_of(exchange)) for exchange in exchanges)
    require(counts, "no request went through the link")
    return counts


def downloaded(exchanges: Iterable[Exchange]) -> Counter[str]:
    """The replies to GETs, with their headers."""
    counts = by_kind((key_of(it), it.reply_bytes) for it in exchanges if it.method == "GET")
    require(counts, "no download went through the link")
    return counts


def by_kind(sizes: Iterable[tuple[str, int]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for key, count in sizes:
        counts[kind_of(key)] += count
    return counts


def show(report: Report, title: str, rows: Mapping[str, Counter[str]], *, in_bytes: bool = True) -> None:
    kinds = [kind for kind in (*_KINDS, LISTINGS, _OTHERS) if any(row[kind] for row in rows.values())]
    cell = size if in_bytes else "{:,}".format
    report.table(
        [title, "All", *kinds],
        [
            [what, cell(counts.total()), *(cell(counts[kind]) if counts[kind] else "" for kind in kinds)]
            for what, counts in rows.items()
        ],
    )
