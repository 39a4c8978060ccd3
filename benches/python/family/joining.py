"""How soon a parent runs again after its last child, and after an approval."""

import threading
import time
from statistics import fmean, median

from tests.python.support import cluster

from ..parts import Sized
from ..scale.report import Report, require, seconds
from ..scale.scene import Scene, scene
from ..scale.watch import Watch, watching
from .person import decide, request

RUN = "parent"
ROUNDS = 9
APPROVAL = "From an approval to the agent running"
END = "From the last child's end to the parent's agent running"
EXIT = "The same, from the exit of that child's agent"
# A child runs until the witness replies. Round n waits for the first n, of which only the last still runs.
AGENT = """
tell started
n=$(agentrun input)
if [ "$n" != null ]; then
  tell held $n
  exit
fi
for n in $(seq {rounds}); do agentrun spawn $n --input $n; done
for n in $(seq {rounds}); do
  agentrun approval round-$n
  agentrun join $(seq $n)
done
"""


def at_rest(it: Scene, **fields: str) -> str:
    """Waits until the parent has that request and no pod that runs, and gives the request's id."""
    asked: str = request(it, RUN, **fields)["id"]
    cluster.until(
        "the parent's pod to end",
        lambda: all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in it.items("pods", RUN)),
    )
    return asked


def started(it: Scene, attempt: int) -> float:
    """Only the parent has attempts after the first."""

    def times() -> list[float]:
        return [note.at for note in it.witness.notes(RUN, "started") if note.attempt == str(attempt)]

    return float(cluster.until(f"attempt {attempt} of the parent", times)[0])


def ended(watch: Watch, child: int) -> float:
    return watch.first(
        f"the end of child {child}",
        lambda change: (
            change.object["spec"].get("input") == child
            and change.object.get("status", {}).get("phase") == "Succeeded"
        ),
    ).at


def measure(report: Report, sized: Sized) -> None:
    gates = {child: threading.Event() for child in range(1, sized(ROUNDS) + 1)}
    taken: dict[str, list[float]] = {APPROVAL: [], END: [], EXIT: []}

    def hold(child: str) -> bytes:
        gates[int(child)].wait()
        return b""

    with scene("joining") as it, watching(it.path("agentruns")) as watch:
        it.witness.replies["held"] = hold
        it.create(it.run(RUN, AGENT.format(rounds=len(gates)), children={}))
        cluster.until("the children to run", lambda: len(it.witness.notes(RUN, "held")) == len(gates))
        for child, gate in gates.items():
            approval = at_rest(it, kind="approval", key=f"round-{child}")
            approved = decide(it, RUN, action="Approve", request=approval)
            taken[APPROVAL].append(started(it, 2 * child) - approved)

            at_rest(it, kind="children")
            released = time.monotonic()
            gate.set()
            running = started(it, 2 * child + 1)
            taken[END].append(running - ended(watch, child))
            taken[EXIT].append(running - released)
        cluster.Namespace(it.name).wait_for_phase(RUN, "Succeeded")
    require(min(min(times) for times in taken.values()) > 0, f"the parent ran before its turn: {taken}")

    rows = [
        [what, str(len(times)), *(seconds(pick(times)) for pick in (fmean, median, max))]
        for what, times in taken.items()
    ]
    report.table(["What", "Times", "Mean", "Median", "Worst"], rows)
    # The kubelet probes once a second, so a median of few starts moves by whole seconds.
    report.target(f"{END}, mean", fmean(taken[END]), fmean(taken[APPROVAL]) + 0.5, " s")
