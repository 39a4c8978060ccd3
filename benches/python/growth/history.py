"""What is stored by steps that each return the whole history so far."""

from collections import Counter
from itertools import islice

from ..parts import Sized
from ..scale import corpus
from ..scale.report import Report, require
from . import objects
from .run import stored_run

FEW = 30
TIMES = 10
AT_MOST_TIMES = 12


def _by_steps(texts: list[str]) -> Counter[str]:
    with stored_run() as it:
        with it.run.attempt() as agent:
            for count in range(1, len(texts) + 1):
                agent.step(f"turn/{count}", texts[:count])
        with it.run.attempt() as agent:
            for count in range(1, len(texts) + 1):
                reply = agent.call("steps/begin", {"key": f"turn/{count}"})
                require(reply.get("result") == texts[:count], f"step {count} got another result back")
            agent.exit()
        return objects.by_kind(it.bucket.sizes().items())


def _floor(texts: list[str]) -> Counter[str]:
    with stored_run() as it:
        with it.run.attempt() as agent:
            for count, text in enumerate(texts, 1):
                agent.step(f"turn/{count}", text)
            agent.exit()
        return objects.by_kind(it.bucket.sizes().items())


def measure(report: Report, sized: Sized) -> None:
    few = sized(FEW)
    texts = list(islice(corpus.texts(), few * TIMES))
    stored = {count: _by_steps(texts[:count]) for count in (few, few * TIMES)}
    rows = {f"{count} return the history": sizes for count, sizes in stored.items()}
    rows |= {f"{count} return only what they add": _floor(texts[:count]) for count in stored}
    objects.show(report, "Stored by steps that add 2 KiB", rows)
    what = f"Stored by {few * TIMES} steps that return the history, over {few}"
    report.target(what, stored[few * TIMES].total() / stored[few].total(), AT_MOST_TIMES, " times")
