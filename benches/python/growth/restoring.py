"""Restoring a large workspace, which many commits made, from a store that is far away."""

import os
import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from .. import servers
from ..gateway.client import PATIENCE_SECONDS
from ..parts import Sized
from ..scale.report import Report, require, seconds, size
from . import objects
from .run import WORKSPACE, Stored, stored_run

COMMITS = 2000
FILE_BYTES = 600_000
DELAY_SECONDS = 0.03
AT_MOST_SECONDS = 10
ROUNDS = 3
# As many as a restore has under way.
AT_ONCE = 16


def _checksums(workspace: Path) -> dict[str, int]:
    return {file.name: zlib.crc32(file.read_bytes()) for file in workspace.iterdir()}


def _fetch(endpoint: str, signed_urls: list[str]) -> float:
    """The time to download them, and do nothing with them."""
    left = iter([urlsplit(url) for url in signed_urls])

    def fetch(_: int) -> None:
        buffer = bytearray(1 << 20)
        with closing(HTTPConnection(urlsplit(endpoint).netloc, timeout=PATIENCE_SECONDS)) as connection:
            for url in left:
                connection.request("GET", f"{url.path}?{url.query}", headers={"Host": url.netloc})
                reply = connection.getresponse()
                require(reply.status == 200, f"GET {url.path}: {reply.status}")
                while reply.readinto(buffer):
                    pass

    start = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(fetch, range(AT_ONCE)))
    return time.perf_counter() - start


def _signed(bucket: servers.Bucket, keys: list[str]) -> list[str]:
    s3, stored = servers.s3_client(), bucket.sizes()
    return [
        s3.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": key})
        for key in keys
        if key in stored
    ]


def _write(it: Stored, commits: int) -> dict[str, int]:
    with it.run.attempt() as agent:
        for number in range(commits):
            (it.run.workspace / f"file-{number}").write_bytes(os.urandom(FILE_BYTES))
            agent.checkpoint(number)
    return _checksums(it.run.workspace)


def measure(report: Report, sized: Sized) -> None:
    commits, restores, floors = sized(COMMITS), [], []
    with stored_run(*WORKSPACE) as it:
        written = _write(it, commits)
        it.link.seconds = DELAY_SECONDS
        for _ in range(ROUNDS):
            shutil.rmtree(it.run.workspace)
            before, start = it.link.requests, time.perf_counter()
            with it.run.attempt():
                restores.append(time.perf_counter() - start)
                exchanges = it.link.exchanges[before:]
                require(_checksums(it.run.workspace) == written, "the restored files differ")
            urls = _signed(it.bucket, [objects.key_of(each) for each in exchanges if each.method == "GET"])
            floors.append(_fetch(it.link.endpoint, urls))
        it.link.seconds = 0
        through, direct = (
            _fetch(way, urls) for way in (it.link.endpoint, servers.setting("AGENTRUN_TEST_S3_ENDPOINT"))
        )
    what = f"Restoring {commits * FILE_BYTES / 1e9:.2f} GB from {commits:,} commits, at 30 ms a request"
    read = [f"{len(exchanges):,}", size(objects.downloaded(exchanges).total())]
    report.table(
        ["What", "Median", "Worst", "Requests", "Read"],
        [
            [what, seconds(median(restores)), seconds(max(restores)), *read],
            [
                f"Only fetching the same objects, {AT_ONCE} at once",
                *(seconds(median(floors)), seconds(max(floors)), f"{len(urls):,}"),
            ],
            ["The same with no delay", seconds(through)],
            ["The same with no proxy", seconds(direct)],
        ],
    )
    report.target(what, max(restores), AT_MOST_SECONDS, " s")
