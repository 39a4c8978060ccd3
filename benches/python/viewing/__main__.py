"""Prints the figures and targets of viewing runs, and fails if one is missed. hack/bench runs it."""

import argparse
import resource
import sys

from ..scale.report import Report
from . import collector, crowd, following, listing, long_run

PARTS = {
    "collector": collector.measure,
    "following": following.measure,
    "opening": long_run.measure,
    "listing": listing.measure,
    "crowd": crowd.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", action="append", choices=PARTS, help="the default is all of them")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide the sizes by N, to try it")
    options, report = parser.parse_args(), Report()
    if options.shrink < 1:
        parser.error("--shrink must be 1 or more")
    # The crowd needs more than the usual 1,024 open files.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for part in options.part or PARTS:
        with report.case(part):
            PARTS[part](report, lambda size: max(2, size // options.shrink))
    return report.conclude()


if __name__ == "__main__":
    sys.exit(main())
