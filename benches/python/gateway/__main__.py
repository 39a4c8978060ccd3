"""Prints the gateway's figures and targets, and fails if one is missed. hack/bench runs it."""

import argparse
import sys
from collections.abc import Iterator

from ..table import Target
from . import parts, systems
from .provider import provider

PARTS = ["calls", "streams", "conversation", "long"]


def measure(chosen: list[str], is_trial: bool) -> Iterator[Target]:
    samples, waves, turns = (10, 1, 20) if is_trial else (300, 3, 1000)
    with systems.minio(), provider() as model:
        if {"calls", "streams"} & set(chosen):
            with systems.litellm(model) as litellm:
                if "calls" in chosen:
                    yield from parts.calls(model, litellm, samples)
                if "streams" in chosen:
                    yield from parts.streams(model, litellm, waves)
        if {"conversation", "long"} & set(chosen):
            short = parts.conversation(model, turns)
            yield Target(f"Stored for {short.turns:,} turns", short.megabytes, 3 * turns / 1000, " MB")
            yield Target("Resuming them, until the provider is called", short.resume_seconds, 0.5, " s")
            if "long" in chosen:
                long = parts.conversation(model, 10 * turns)
                what = f"Stored for {long.turns:,} turns, over that for {short.turns:,}"
                yield Target(what, long.megabytes / short.megabytes, 11, " times")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", action="append", choices=PARTS, help="the default is all of them")
    parser.add_argument("--trial", action="store_true", help="a tiny run, which only tries the benchmark")
    options = parser.parse_args()
    targets = list(measure(options.part or PARTS, options.trial))
    parts.show(["Target", "Measured", "At most", "Met"], [target.cells() for target in targets])
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
