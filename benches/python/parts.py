"""The command line of a benchmark that has several parts."""

import argparse
import resource
from collections.abc import Callable, Mapping

from .scale.report import Report

# Gives the size to use in place of a full one.
Sized = Callable[[int], int]


def main(parts: Mapping[str, Callable[[Report, Sized], None]]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", action="append", choices=parts, help="the default is all of them")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide the sizes by N, to try it")
    options, report = parser.parse_args(), Report()
    if options.shrink < 1:
        parser.error("--shrink must be 1 or more")
    # A crowd of clients needs more than the usual 1,024 open files.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for part in options.part or parts:
        with report.case(part):
            parts[part](report, lambda size: max(2, size // options.shrink))
    return report.conclude()
