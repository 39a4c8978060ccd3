"""Runs with payments through random faults: `hack/cluster exec python -m tests.chaos`."""

import argparse
import contextlib
import itertools
import os
import secrets
import signal
import sys
import threading
from functools import partial

from tests.python.gateway.world import running_world
from tests.python.support import cluster
from tests.python.support.local import ROOT

from . import model, schedule
from .evidence import Evidence
from .faults import Faults
from .judge import judge
from .ledger import FAULTS, Ledger
from .manifests import Manifests
from .provider import serving
from .runs import Runs
from .session import OPERATOR_PODS, OPERATOR_SELECTOR, Session, containerd, items
from .summary import Result, summary

# How long the pods of finished runs have to stop.
LAST_PODS = 90
# The seconds of delay that later faults make up for, and the least between two faults.
BACKLOG, LEAST_GAP = 30, 0.3
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hack/chaos", description="Runs with payments through random faults."
    )
    numbers = {
        "runs": (200, 1, "the least number of runs for each seed; more follow while faults remain"),
        "faults": (100, len(FAULTS), "the number of faults for each seed"),
        "pace": (5, 1, "the mean seconds from one fault to the next, if agents are at work by then"),
        "at-once": (18, 1, "runs in flight"),
        "lease": (6, 3, "the runs' leaseDuration in seconds"),
        "settling": (180, 1, "seconds after the last fault in which every run must succeed"),
        "deadline": (0, 0, "seconds after which a seed fails; by default 300, 15 a fault and 3 a run"),
    }
    for name, (default, _, about) in numbers.items():
        shown = "" if name == "deadline" else " (default: %(default)s)"
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=about + shown)
    parser.add_argument(
        "--seed",
        type=int,
        nargs="+",
        default=[secrets.randbelow(10**6)],
        metavar="N",
        help="decides the faults and the runs' orders; several are played one after another",
    )
    parser.add_argument("--keep", action="store_true", help="keep the evidence of a session that passes too")
    parser.add_argument("--check", action="store_true", help="only check these options")
    options = parser.parse_args()
    for name, (_, least, _) in numbers.items():
        if getattr(options, name.replace("-", "_")) < least:
            parser.error(f"--{name} must be at least {least}")
    if len(set(options.seed)) < len(options.seed):
        parser.error("--seed must not name a seed twice")
    options.deadline = options.deadline or 300 + 15 * options.faults + 3 * options.runs
    return options


def worker_nodes() -> list[str]:
    """Runs and the faults of nodes stay off the operator's, as it could move nowhere else."""
    operators = {pod["spec"].get("nodeName") for pod in items(OPERATOR_PODS, OPERATOR_SELECTOR)}
    nodes = sorted({node["metadata"]["name"] for node in items("/api/v1/nodes")} - operators)
    if not operators or len(nodes) < 2:
        sys.exit("chaos: this needs the operator, and two nodes without it; run hack/dev-up")
    return nodes


def still_running(session: Session, nodes: list[str]) -> list[str]:
    """Asks the nodes too, since a container can outlive its pod's object."""
    pods = items(session.path("pods"))
    left = [
        f"the pod {pod['metadata']['name']} is {pod['status']['phase']}"
        for pod in pods
        if pod["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    for node in nodes:
        ours = containerd(
            node, "containers", "list", "-q", f'labels."io.kubernetes.pod.namespace"=={session.namespace}'
        )
        tasks = [line.split() for line in containerd(node, "tasks", "list").splitlines()]
        left += [
            f"the container {task} runs on {node}"
            for task, *_, state in tasks
            if task in ours.split() and state == "RUNNING"
        ]
    return left


def conduct(session: Session, runs: Runs, faults: Faults, options: argparse.Namespace) -> None:
    ledger = session.ledger
    waiting = list(itertools.islice(schedule.faults(runs.seed, options.lease), options.faults))
    due = session.now()
    for gap in [fault.after * options.pace for fault in waiting]:
        due = max(due + gap, session.now() - BACKLOG)
        session.pause(max(due - session.now(), LEAST_GAP))
        # Faults wait for their share of the runs, and runs keep coming until the last fault is over.
        share = (len(ledger.hits) + 1) * options.runs / options.faults
        while (submitted := len(ledger.orders)) < share:
            session.until("a run to finish", lambda: len(ledger.orders) > submitted, every=0.1)
        faults.strike(waiting)
    faults.await_calm()
    runs.submitting = False
    session.say(f"the faults are over, with {len(runs.in_flight())} runs in flight")
    while runs.in_flight() and session.now() < ledger.calm_since + ledger.settling:
        session.pause(0.5)

    limit = session.now() + LAST_PODS
    while (
        left := session.until("the pods", lambda: [still_running(session, runs.manifests.nodes)])[0]
    ) and session.now() < limit:
        session.pause(2)
    ledger.left_running = left
    session.stopping.set()


def play(seed: int, options: argparse.Namespace, nodes: list[str], signalled: list[int]) -> Result:
    """One session, in a namespace of its own. It adds any signal that stops it to `signalled`."""
    namespace = cluster.Namespace(f"chaos-{secrets.token_hex(3)}")
    session = Session(namespace.name, Ledger(options.settling))
    ledger, faults = session.ledger, Faults(session, options.lease, crowd=options.at_once // 4)
    evidence = Evidence(session, ROOT / "target/chaos" / f"seed-{seed}-{namespace.name}")
    session.say(f"seed {seed}, namespace {namespace.name}, at most {options.deadline} s")

    def interrupt(number: int, _: object) -> None:
        signalled.append(number)
        # Ignoring is inherited, so a second Ctrl-C stops none of the commands that clean up.
        for each in SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        threading.Thread(target=session.cut_short, args=["it was interrupted"]).start()

    for number in SIGNALS:
        signal.signal(number, interrupt)

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(
            namespace.kubectl, "delete", "namespace", namespace.name, "--wait=false", "--ignore-not-found"
        )
        url = cleanup.enter_context(serving(session.provider, cluster.setting("HOST"), namespace.name))
        world = cleanup.enter_context(running_world(cluster.setting("HOST")))
        world.script = partial(model.answer, session.provider)
        manifests = Manifests(options.lease, url, world.url, nodes)
        runs = Runs(session, manifests, seed=seed, at_once=options.at_once)

        def begin() -> None:
            namespace.kubectl("create", "namespace", namespace.name)
            namespace.add_store()
            for manifest in manifests.shared():
                session.create(manifest)
            session.spawn(evidence.watch_pods)
            threads.append(session.spawn(runs.tend))
            conduct(session, runs, faults, options)

        threads: list[threading.Thread] = []
        threads.insert(0, session.spawn(begin))
        if not session.stopping.wait(options.deadline):
            session.cut_short(f"it passed its deadline of {options.deadline} s")
        ledger.ended_at = session.now()
        session.say(f"cleaning up{ledger.cut_short and ', as ' + ledger.cut_short}")
        for thread in threads:
            thread.join()
        try:
            faults.repair()
        finally:
            findings = judge(ledger)
            result = Result(seed, ledger, findings)
            report = summary([result], options.lease)
            print(report, end="\n\n", flush=True)
            if findings or options.keep:
                evidence.keep(report, faults.operator_logs, {finding.run for finding in findings} - {""})
                session.say(f"the evidence is in {evidence.folder}")
    return result


def main() -> int:
    options = parse()
    if options.check:
        return 0
    if "AGENTRUN_TEST_CLUSTER" not in os.environ:
        sys.exit("chaos: this needs the test cluster; use `make chaos`, or run it under `hack/cluster exec`")
    nodes = worker_nodes()
    cluster.administrator()  # It is remembered, so no outage comes in its way.
    cluster.examples_image()
    signalled: list[int] = []
    results = [play(seed, options, nodes, signalled) for seed in options.seed if not signalled]
    if len(results) > 1:
        print(summary(results, options.lease), flush=True)
    return 128 + signalled[0] if signalled else int(any(result.findings for result in results))


if __name__ == "__main__":
    sys.exit(main())
