"""What is read and what is kept of a file that is rewritten again and again."""

import os
import shutil
from collections import Counter

from ..parts import Sized
from ..scale.report import Report, require
from . import objects
from .objects import MB
from .run import WORKSPACE, stored_run

VERSIONS = 2000
FILE_BYTES = 100_000
AT_MOST_MB = 5


def measure(report: Report, sized: Sized) -> None:
    versions = sized(VERSIONS)
    with stored_run(*WORKSPACE, "--set", "retention.keepCheckpoints=1") as it:
        file = it.run.workspace / "file"
        with it.run.attempt() as agent:
            for version in range(versions):
                file.write_bytes(os.urandom(FILE_BYTES))
                agent.checkpoint(version)
            agent.wait({"key": "end", "kind": "approval"})
        last, kept = file.read_bytes(), objects.by_kind(it.bucket.sizes().items())
        shutil.rmtree(it.run.workspace)
        it.run.local.decide("approve")
        start = it.link.requests
        with it.run.attempt():
            read = objects.downloaded(it.link.exchanges[start:])
            require(file.read_bytes() == last, "the restored file is not the last version")
    rows = {"Read by the restore": read, "Kept": kept, "The last version alone": Counter(Blobs=FILE_BYTES)}
    objects.show(report, f"A file of 100 KB, rewritten {versions:,} times", rows)
    what = f"a file that was rewritten {versions:,} times"
    report.target(f"Read to restore {what}", read.total() / MB, AT_MOST_MB, " MB")
    report.target(f"Kept of {what}, with one checkpoint", kept.total() / MB, AT_MOST_MB, " MB")
