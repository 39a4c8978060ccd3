"""Prints the figures and targets of messages, children and forks, and fails if one is missed."""

import sys

from ..parts import main
from . import fan_out, forking, joining, messages

PARTS = {
    "messages": messages.measure,
    "joining": joining.measure,
    "forking": forking.measure,
    "fan-out": fan_out.measure,
}

if __name__ == "__main__":
    sys.exit(main(PARTS))
