"""Prints the figures and targets of runs that grow, and fails if one is missed. It needs no cluster."""

import sys

from ..gateway.systems import minio
from ..parts import main
from . import history, restoring, rewriting, steps, waits

PARTS = {
    "history": history.measure,
    "waits": waits.measure,
    "rewriting": rewriting.measure,
    "restoring": restoring.measure,
    "steps": steps.measure,
}

if __name__ == "__main__":
    with minio():
        sys.exit(main(PARTS))
