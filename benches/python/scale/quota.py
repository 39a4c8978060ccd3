"""How fast running runs fill etcd, under a load of stand-in runtimes, and how many would fit its quota."""

import time
from bisect import bisect_right
from dataclasses import dataclass

from . import etcd, stand_ins
from .counters import OPERATOR, WRITES, Meter, Requests, metering
from .processes import MachineLoad
from .report import Report, require, size
from .scene import Scene, await_quiet_cluster, call, scene
from .traffic import OBJECTS, SELDOM, SELDOM_SECONDS, stored_size

GIB = 1 << 30
# etcd's default quota, and the largest that it suggests.
QUOTAS = (2 * GIB, 8 * GIB)
TARGET_RUNS = 20_000
COUNTS = (1_000, TARGET_RUNS, 100_000)
# Every five minutes the API server has etcd drop the revisions from before the last time.
HISTORY_SECONDS = 600
# By how much a stand-in's objects and renewals may fall short of a real run's.
_TOLERANCE = 0.05
# Fewer status writes than this share of the new steps show a limit, unless the machine is as busy.
_SHORTFALL = 0.9


@dataclass(frozen=True)
class Rates:
    """In a second, of all runs."""

    renewals: float
    with_news: float
    statuses: float
    growth: float
    busy: float


def _window(crowd: stand_ins.Crowd, meter: Meter, seconds: float, lead_in: float) -> Rates:
    time.sleep(lead_in)
    etcd.compact()
    statuses = meter.read().total()
    load, start, used, renewals = MachineLoad(), time.monotonic(), etcd.bytes_in_use(), len(crowd.renewals)
    time.sleep(seconds)
    used, news, lasted = etcd.bytes_in_use() - used, crowd.renewals[renewals:], time.monotonic() - start
    statuses = meter.read().total() - statuses
    crowd.check()
    return Rates(len(news) / lasted, sum(news) / lasted, statuses / lasted, used / lasted, load.share())


def _compare_objects(report: Report, where: Scene, real: str, stand_in: str, live: float) -> float:
    """Gives a real run's bytes in etcd, from those that a stand-in was measured to add."""
    sizes = {
        resource: [stored_size(where, resource, run) for run in (real, stand_in)] for resource in OBJECTS
    }
    rows = [[resource, *(f"{count:,}" for count in pair)] for resource, pair in sizes.items()]
    report.table(["Bytes of a running run's objects", "Real", "Stand-in"], rows)
    for resource in ("agentruns", "leases"):
        wanted, found = sizes[resource]
        require(found >= wanted * (1 - _TOLERANCE), f"a stand-in's {resource} are smaller than a real run's")
    # A token that is used gains a label. Other objects may have expired meanwhile, and hidden some growth.
    missing = sum(max(0, wanted - found) for wanted, found in sizes.values())
    return max(live + missing, sum(wanted for wanted, _ in sizes.values()))


def _bytes_of_each_write(resting: Rates, stepping: Rates) -> tuple[float, float]:
    """Of a renewal and of a status write. Each window's growth is a sum of the two."""
    determinant = resting.renewals * stepping.statuses - stepping.renewals * resting.statuses
    require(determinant > 0, "steps caused no more status writes")
    renewal = (resting.growth * stepping.statuses - stepping.growth * resting.statuses) / determinant
    status = (resting.renewals * stepping.growth - stepping.renewals * resting.growth) / determinant
    require(min(renewal, status) > 0, "the windows are too short to tell the two kinds of write apart")
    return renewal, status


def _project(report: Report, runs: int, live: float, resting: Rates, stepping: Rates, hurried: Rates) -> None:
    renewal_bytes, status_bytes = _bytes_of_each_write(resting, stepping)
    is_limited = hurried.statuses < _SHORTFALL * hurried.with_news and hurried.busy < _SHORTFALL
    limit = max(hurried.statuses, stepping.statuses) if is_limited else float("inf")
    report.table(
        ["Measured in etcd", ""],
        [
            ["A running run, with no old revisions", size(live)],
            ["A renewal", size(renewal_bytes)],
            ["A status write", size(status_bytes)],
            ["The limit on status writes", f"{limit:.1f} a second" if is_limited else "None was seen"],
        ],
    )

    def statuses(count: int) -> float:
        return min(limit, count * max(stepping.statuses, stepping.with_news) / runs)

    def renewals(count: int) -> float:
        return count * stepping.renewals / runs

    def held(count: int) -> float:
        return (
            count * live
            + (renewals(count) * renewal_bytes + statuses(count) * status_bytes) * HISTORY_SECONDS
        )

    def fitting(quota: int) -> int:
        return bisect_right(range(1, quota), float(quota), key=held)

    report.table(
        [
            f"Projected from {runs:,} runs, at a step in {SELDOM_SECONDS} s",
            *(f"{count:,} runs" for count in COUNTS),
        ],
        [
            ["Lease writes a second, in proportion", *(f"{renewals(count):,.0f}" for count in COUNTS)],
            ["Status writes a second, up to that limit", *(f"{statuses(count):,.0f}" for count in COUNTS)],
            [
                f"In etcd, with {HISTORY_SECONDS // 60} minutes of revisions",
                *(size(held(count)) for count in COUNTS),
            ],
        ],
    )
    rows = [[size(quota), f"{fitting(quota):,}"] for quota in QUOTAS]
    report.table(["etcd's quota", "Running runs whose bytes fit it, projected"], rows)
    what = f"Projected size of etcd with {TARGET_RUNS:,} running runs"
    report.target(what, held(TARGET_RUNS) / GIB, QUOTAS[0] / GIB, " GiB")


def measure(report: Report, runs: int, renewals: int) -> None:
    """A window lasts for so many periods of renewal."""
    await_quiet_cluster()
    with scene("etcd") as where:
        model = stand_ins.observe_a_real_run(where)
        period = model.renewal_seconds
        require(
            renewals * period < HISTORY_SECONDS / 2 - period, "a compaction could fall into so long a window"
        )
        counted = {"statuses": Requests(OPERATOR, WRITES, where.name, "agentruns/status")}
        with stand_ins.crowd(where, model, runs) as crowd, metering(counted) as meter:
            etcd.compact()
            empty = etcd.bytes_in_use()
            names = crowd.start(runs)
            for name in names:
                where.await_phase(name, "Running")
            windows = {}
            # The last is as much as renewals can tell of, to reach the limit on status writes.
            for what, pace in (
                ("No step", None),
                (SELDOM, SELDOM_SECONDS),
                ("A step in each renewal", period),
            ):
                crowd.step_seconds = pace
                windows[what] = _window(crowd, meter, renewals * period, lead_in=period if pace else 0)
            etcd.compact()
            live = (etcd.bytes_in_use() - empty) / runs
            states = [run["status"] for run in call("GET", where.path("agentruns"))["items"]]
            disturbed = [it for it in states if (it["phase"], it["attempt"]) != ("Running", 1)]
            require(not disturbed, f"{len(disturbed)} runs were disturbed, such as {disturbed[:1]}")
            live = _compare_objects(report, where, model.name, names[0], live)
    heading = ["Renewals", "With a new step", "Status writes", "etcd's growth", "Machine busy"]
    report.table(
        [f"{runs:,} stand-ins that renew every {period:.1f} s, in a second", *heading],
        [
            [
                what,
                *(f"{n:.1f}" for n in (it.renewals, it.with_news, it.statuses)),
                size(it.growth),
                f"{it.busy:.0%}",
            ]
            for what, it in windows.items()
        ],
    )
    slowest = min(it.renewals for it in windows.values())
    require(
        slowest >= runs / period * (1 - _TOLERANCE), "the stand-ins could not keep up with their renewals"
    )
    _project(report, runs, live, *windows.values())
