"""A power cut of a node that has many runs, and a Kubernetes Job."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import fmean, median

from tests.python.support import cluster, local, runs

from . import bare
from .recovery import COMMITTED, STEADY, Recoveries, recoveries
from .report import Report, require, seconds
from .scene import LEASE_SECONDS, RENEWAL_SECONDS, Object, Scene, call, fault, on_nodes, scene

NODE = "n2"
AT_MOST_SECONDS = 22
JOB = "job"
_JOB_PATIENCE_SECONDS = 900
# It keeps its place on its own disk, which is all that a Job is given.
_JOB_SCRIPT = """
n=$(cat /tmp/state 2>/dev/null || echo 0); tell resumed $n
while true; do n=$((n + 1)); echo $n >/tmp/state; tell saved $n; sleep 2 & wait; done
"""


@dataclass(frozen=True)
class Job:
    toleration_seconds: int | None
    meanwhile: Callable[[], None]

    def manifest(self, where: Scene) -> Object:
        script = where.witness.preamble(JOB, attempt="$(hostname)") + _JOB_SCRIPT
        template = runs.shell_run(JOB, script)["spec"]["template"]
        template["spec"]["restartPolicy"] = "Never"
        if self.toleration_seconds:
            toleration = {"operator": "Exists", "effect": "NoExecute"}
            template["spec"]["tolerations"] = [{**toleration, "tolerationSeconds": self.toleration_seconds}]
        return {"metadata": {"name": JOB}, "spec": {"template": template}}


@contextmanager
def only_on_the_node() -> Iterator[None]:
    """Cordons the others for a while, so that nothing in a pod's spec draws it back to the node."""
    names = [node["metadata"]["name"] for node in call("GET", "/api/v1/nodes")["items"]]
    with ExitStack() as stack:
        for path in (f"/api/v1/nodes/{name}" for name in names if name != NODE):
            call("PATCH", path, {"spec": {"unschedulable": True}})
            stack.callback(call, "PATCH", path, {"spec": {"unschedulable": None}})
        yield


def _last_renewals(seen: Recoveries) -> dict[str, float]:
    return {change.run: change.at for change in seen.leases.changes}


def _await_the_worst_moment(seen: Recoveries, names: list[str]) -> None:
    """Returns just after the renewal at which the Leases are youngest, and so have longest to run."""
    now = time.monotonic()
    cluster.until("a renewal of every Lease", lambda: min(_last_renewals(seen).values()) > now)
    last = _last_renewals(seen)
    seen.next_renewal(
        min(names, key=lambda run: sum((last[run] - at) % RENEWAL_SECONDS for at in last.values()))
    )


def _bare_starts(where: Scene, count: int) -> list[float]:
    """The times until the agents of so many bare pods run, on the nodes that will keep their power."""
    names = [f"bare-{number}" for number in range(count)]
    pods = [bare.pod(on_nodes(where.run(name, "tell started; rest"), "NotIn", NODE)) for name in names]
    start = time.monotonic()
    runs.side_by_side(lambda pod: call("POST", where.path("pods"), pod), pods)
    taken = [where.witness.heard(name, "started").at - start for name in names]
    where.clear()
    return taken


def _report_runs(report: Report, seen: Recoveries, names: list[str], cut: float, floor: list[float]) -> None:
    renewals = {change.run: change.at for change in seen.leases.changes if change.at <= cut}
    stages = [seen.stages(name, cut) for name in names]
    rows = [
        [stage, *(seconds(pick([times[stage] for times in stages])) for pick in (min, median, max))]
        for stage in stages[0]
    ]
    ends = (seconds(LEASE_SECONDS + pick(floor)) for pick in (min, median, max))
    rows.append(["The floor: the Lease, and then as many bare pods at once", *ends])
    ages = [cut - at for at in renewals.values()]
    title = f"{len(names)} runs, after a power cut; their Leases were {seconds(fmean(ages))} old on average"
    report.table([title, "First", "Median", "Last"], rows)
    last = max(times[COMMITTED] for times in stages)
    what = f"All {len(names)} runs commit again after a power cut"
    report.target(what, last, AT_MOST_SECONDS, " s")


def _report_job(report: Report, job: Job, where: Scene, cut: float) -> None:
    witness = where.witness
    starts = local.wait_until(
        lambda: witness.notes(JOB, "resumed")[1:], "the Job's next pod", _JOB_PATIENCE_SECONDS, pause=1
    )
    done = max(int(note.value) for note in witness.notes(JOB, "saved") if note.attempt != starts[0].attempt)
    settings = f"a toleration of {job.toleration_seconds} s" if job.toleration_seconds else "default settings"
    report.table(
        ["After a power cut", "Running again", "Steps done before", "Steps kept"],
        [[f"A Job with {settings}", seconds(starts[0].at - cut), str(done), starts[0].value]],
    )


def measure(report: Report, count: int, job: Job | None) -> None:
    names = [f"run-{number}" for number in range(count)]
    with scene("power") as where, ExitStack() as stack:
        floor = _bare_starts(where, count) if count else []
        with recoveries(where) as seen:
            with only_on_the_node():
                for name in names:
                    where.create(where.run(name, STEADY))
                if job:
                    call("POST", where.path("jobs"), job.manifest(where))
                    stack.callback(call, "DELETE", where.path("jobs"), propagationPolicy="Background")
                for name in [*names, JOB] if job else names:
                    cluster.until(f"{name} to save", lambda name=name: where.witness.notes(name, "saved")[2:])
            nodes = [pod["spec"]["nodeName"] for pod in where.items("pods")]
            require(nodes == [NODE] * (count + bool(job)), f"the pods are on {nodes}")
            if names:
                _await_the_worst_moment(seen, names)
            stack.callback(fault, "repair")
            cut = time.monotonic()
            fault("power-off", NODE)
            if names:
                with report.case("the runs' recovery"):
                    _report_runs(report, seen, names, cut, floor)
        call("DELETE", where.path("agentruns"))
        if job:
            job.meanwhile()
            _report_job(report, job, where, cut)
