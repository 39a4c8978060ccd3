"""The operator with very many runs that are queued or suspended."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tests.python.support import cluster

from . import takeover
from .counters import OPERATOR, READS, WRITES, Requests, api_requests, metering, s3_requests
from .report import MIB, Failure, Report, require, seconds, size
from .scene import OPERATOR_NAMESPACE, OPERATOR_NODE, Object, Scene, call, on_nodes, scene

MEMORY_MIB = 200
# One in so many of the suspended runs is queued first, which gives it a journal.
JOURNAL_EVERY = 10
_CLIENTS = 8
_QUIET_SECONDS = 5
_SETTLE_SECONDS = 3600
# Waiting for more than this many to be deleted would take longer than the case.
_TIDY_UP_TO = 1000
_CONCURRENCY = {"key": "crowd", "limit": 1}
HOLDER = "holder"
_KINDS = {
    "election": Requests(OPERATOR, WRITES, OPERATOR_NAMESPACE, "leases"),
    "writes": Requests(OPERATOR, WRITES),
    "reads": Requests(OPERATOR, READS),
}


def runs_of(crowd: Scene) -> Iterator[Object]:
    query = {"limit": "500"}
    while True:
        page = call("GET", crowd.path("agentruns"), None, **query)
        yield from (run for run in page["items"] if run["metadata"]["name"] != HOLDER)
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token


def _versions(crowd: Scene) -> set[str]:
    return {run["metadata"]["resourceVersion"] for run in runs_of(crowd)}


def _census(crowd: Scene) -> Counter[str]:
    def kind(status: Object) -> str:
        if status.get("phase") == "Suspended":
            return "suspended with a journal" if "journal" in status else "suspended"
        return "queued" if status.get("reason") == "Queued" else f"in the phase {status.get('phase')}"

    return Counter(kind(run.get("status", {})) for run in runs_of(crowd))


def _settle(crowd: Scene, wanted: Counter[str]) -> None:
    """Listing them all is heavy work for the API server, so it waits for a pause in the status writes."""
    start = moved = time.monotonic()
    writes = -1
    while True:
        before, writes = writes, api_requests()["agentruns/status", "PUT"]
        if writes != before:
            moved = time.monotonic()
        elif _census(crowd) == wanted:
            return
        if time.monotonic() > min(start + _SETTLE_SECONDS, moved + cluster.DEADLINE):
            raise Failure(f"the runs have not settled: {dict(_census(crowd))}")
        time.sleep(_QUIET_SECONDS)


def _for_each(work: Callable[[int], object], numbers: range) -> None:
    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(work, numbers))


def populate(crowd: Scene, count: int) -> Counter[str]:
    """The even ones stay queued, and the odd ones are suspended."""
    # Its Lease is so long that it causes no write while the others are watched.
    holder = crowd.run(HOLDER, "tell started; rest", concurrency=_CONCURRENCY, leaseDuration="24h")
    crowd.create(on_nodes(holder, "In", OPERATOR_NODE))
    crowd.witness.heard(HOLDER, "started")
    queued = crowd.run("", "agentrun complete", concurrency=_CONCURRENCY)["spec"]
    suspended = crowd.run("", "agentrun complete", suspend=True)["spec"]
    later = range(1, count, 2 * JOURNAL_EVERY)

    def create(number: int) -> None:
        spec = suspended if number % 2 and number not in later else queued
        crowd.create({**holder, "metadata": {"name": f"run-{number}"}, "spec": spec})

    def suspend(number: int) -> None:
        call("PATCH", f"{crowd.path('agentruns')}/run-{number}", {"spec": {"suspend": True}})

    _for_each(create, range(count))
    wanted = Counter(queued=(count + 1) // 2 + len(later), suspended=count // 2 - len(later))
    _settle(crowd, wanted)
    _for_each(suspend, later)
    wanted.update({"queued": -len(later), "suspended with a journal": len(later)})
    _settle(crowd, wanted)
    return wanted


def _watch_idling(report: Report, crowd: Scene, operator: takeover.Operator, window: int) -> None:
    operator.await_rest()
    # Only now: each kind gets its own queue in the API server, which would shield a takeover from the crowd.
    with metering(_KINDS) as meter:
        api, s3, processor = meter.read(), s3_requests(crowd.name), operator.processor_seconds()
        require(s3, "the store's counter missed the requests that set the runs up")
        time.sleep(window)
        processor = operator.processor_seconds() - processor
        api, s3 = meter.read() - api, s3_requests(crowd.name) - s3
    require(api["election"], "no renewal of the leader's Lease was counted")
    rows = [
        ["API writes, but for the leader's own Lease", str(api["writes"])],
        ["Renewals of the leader's own Lease", str(api["election"])],
        ["API reads and new watches, the election's included", str(api["reads"])],
        ["Requests to the runs' bucket", ", ".join(f"{n} {name}" for name, n in s3.items()) or "0"],
        ["Processor", f"{processor / window:.2%} of a core"],
    ]
    report.table([f"All {len(operator.replicas)} replicas, idle for {window} s", "Used"], rows)
    report.target("The idle operator's API writes, but for the leader's own Lease", api["writes"], 0)


def measure(report: Report, count: int, window: int, rounds: int) -> None:
    empty: list[int] = []
    created: list[int] = []
    restarted: list[int] = []
    with scene("probes") as probes, takeover.operator() as operator:
        alone = takeover.after_restarts(probes, operator, rounds, empty) | takeover.at_rest(probes, rounds)
        with scene("crowd", tidy=count <= _TIDY_UP_TO) as crowd:
            try:
                with operator.noting_peak(created):
                    start = time.monotonic()
                    census = populate(crowd, count)
                    rows = [[kind.capitalize(), f"{number:,}"] for kind, number in census.items()]
                    rows.append(["Created and settled in", seconds(time.monotonic() - start)])
                    report.table([f"{count:,} runs", ""], rows)
                    versions = _versions(crowd)
                    _watch_idling(report, crowd, operator, window)
                    takeover.compare(report, alone, takeover.at_rest(probes, rounds), count)
                crowded = takeover.after_restarts(probes, operator, rounds, restarted)
            finally:
                # Running out of memory is a likely cause of a failure above.
                named = {"With no runs": empty, "As the runs are created": created, "Restarted": restarted}
                rows = [[when, size(max(peaks))] for when, peaks in named.items() if peaks]
                report.table(["The operator's larger replica", "Peak of anonymous memory"], rows)
            peak = max(created + restarted)
            report.target(f"The operator's memory with {count:,} runs", peak / MIB, MEMORY_MIB, " MiB")
            report.target("Exits of the operator that nobody asked for", operator.exits, 0)
            report.target(
                "Idle runs that were written, through the restarts", len(versions - _versions(crowd)), 0
            )
            takeover.compare(report, alone, crowded, count)
