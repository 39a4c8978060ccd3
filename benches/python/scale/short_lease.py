"""With a Lease of 3 s: how soon a run is back after a power cut, and whether healthy runs are left alone."""

import time
from statistics import median

from .power import NODE, only_on_the_node
from .processes import MachineLoad
from .recovery import COMMITTED, STEADY, recoveries
from .report import Report, require, seconds
from .scene import Scene, fault, scene
from .watch import watching

LEASE = "3s"
AT_MOST_SECONDS = 5
# The text is random, as an hour would use up the witness's.
_FLAT_OUT = """
n=0
while true; do
  n=$((n + 1))
  agentrun step step/$n -- sh -c 'head -c 1536 /dev/urandom | base64' >/dev/null
done
"""


def _cut(where: Scene, run: str, phase: float) -> dict[str, float]:
    """`phase` is the share of the time between renewals that has passed at the cut."""
    with recoveries(where) as seen:
        with only_on_the_node():
            where.create(where.run(run, STEADY, leaseDuration=LEASE))
            where.witness.heard(run, "saved")
        where.await_phase(run, "Running")
        earlier, later = seen.next_renewal(run), seen.next_renewal(run)
        time.sleep((later - earlier) * phase)
        try:
            cut = time.monotonic()
            fault("power-off", NODE)
            stages = seen.stages(run, cut)
        finally:
            fault("repair")
    where.clear()
    return stages


def _power_cuts(report: Report, where: Scene, rounds: int) -> None:
    cuts = [_cut(where, f"cut-{number}", number / rounds) for number in range(rounds)]
    rows = [
        [stage, *(seconds(pick([times[stage] for times in cuts])) for pick in (min, median, max))]
        for stage in cuts[0]
    ]
    report.table([f"{rounds} power cuts, with a Lease of {LEASE}", "Least", "Median", "Most"], rows)
    what = f"From a power cut to the next commit, with a Lease of {LEASE}"
    report.target(what, max(times[COMMITTED] for times in cuts), AT_MOST_SECONDS, " s")


def _longest_silence(where: Scene, duration: float) -> float:
    """Between two changes of one Lease."""
    with watching(where.path("leases")) as leases:
        time.sleep(duration)
    last: dict[str, float] = {}
    gaps = []
    for change in leases.changes:
        gaps.append(change.at - last.get(change.run, change.at))
        last[change.run] = change.at
    require(gaps, "no Lease was renewed")
    return max(gaps)


def _under_load(report: Report, where: Scene, runs: int, minutes: int) -> None:
    names = [f"busy-{number}" for number in range(runs)]
    for name in names:
        where.create(where.run(name, _FLAT_OUT, leaseDuration=LEASE))
    first = slots = [where.await_phase(name, "Running")["journal"]["slot"] for name in names]
    load, silence, stalls = MachineLoad(), 0.0, 0
    for _ in range(minutes):
        silence = max(silence, _longest_silence(where, 60))
        before, slots = slots, [where.status(name)["journal"]["slot"] for name in names]
        stalls += sum(now <= then for then, now in zip(before, slots, strict=True))
    statuses = [where.status(name) for name in names]
    ends = [
        attempt["reason"] for status in statuses for attempt in status["attempts"] if "endedAt" in attempt
    ]
    report.table(
        [f"{runs} runs that step flat out for {minutes} minutes, with a Lease of {LEASE}", ""],
        [
            ["Commits", f"{sum(slots) - sum(first):,}"],
            ["Machine busy", f"{load.share():.0%}"],
            ["The longest time between two renewals", seconds(silence)],
            ["Attempts that ended", ", ".join(ends) or "None"],
        ],
    )
    takeovers = sum(status["attempt"] - 1 for status in statuses)
    report.target(f"Takeovers of healthy runs in {minutes} minutes", takeovers, 0)
    report.target("Minutes in which one of them committed nothing", stalls, 0)


def measure(report: Report, rounds: int, runs: int, minutes: int) -> None:
    with scene("lease") as where:
        _power_cuts(report, where, rounds)
        if minutes:
            _under_load(report, where, runs, minutes)
