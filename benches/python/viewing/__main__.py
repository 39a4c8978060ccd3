"""Prints the figures and targets of viewing runs, and fails if one is missed. hack/bench runs it."""

import sys

from ..parts import main
from . import collector, crowd, following, listing, long_run

PARTS = {
    "collector": collector.measure,
    "following": following.measure,
    "opening": long_run.measure,
    "listing": listing.measure,
    "crowd": crowd.measure,
}

if __name__ == "__main__":
    sys.exit(main(PARTS))
