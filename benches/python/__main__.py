"""Measures every peer, prints the figures and the targets, and fails if one is missed."""

import argparse
import sys
from statistics import fmean, median

from . import systems
from .driver import Measured
from .table import Target, markdown, milliseconds, spread

HEADING = [
    *("What", "Median step", "Mean", "p99", "All steps", "Stored"),
    *("Resume", "Its range", "With local mode's launch", "Restart"),
]
LAGGING = f"with `maxLag: {systems.MAX_LAG}` (a weaker guarantee) at {systems.DELAY * 1000:.0f} ms a request"


def row(name: str, measured: Measured) -> list[str]:
    return [
        name,
        *spread(measured.steps),
        f"{sum(measured.steps):,.1f} s",
        f"{measured.stored_bytes / 1e6:,.2f} MB",
        milliseconds(median(measured.resumes)),
        " to ".join(milliseconds(pick(measured.resumes)) for pick in (min, max)),
        milliseconds(median(measured.launches)) if measured.launches else "",
        milliseconds(median(measured.restarts)),
    ]


def ratios(what: str, ours: list[float], theirs: list[float], at_most: float) -> list[Target]:
    return [
        Target(f"{what}, {name}", average(ours) / average(theirs), at_most, " times")
        for name, average in (("median", median), ("mean", fmean))
    ]


def against_whole_states(graph: Measured, checkpoints: Measured, postgres: Measured) -> list[Target]:
    share = sum(checkpoints.steps) / sum(postgres.steps)
    return [
        *ratios("A LangGraph step over one on Postgres", graph.steps, postgres.steps, 1 / 3),
        Target("All checkpoints over all steps of LangGraph on Postgres", share, 1 / 5, " times"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=("temporal", "langgraph-postgres"),
        help="leave out a slow peer, and the targets against it, for a trial",
    )
    without = parser.parse_args().without
    steps, puts = systems.steps_beside_puts()
    client = {
        "steps": systems.on_agentrun("agentrun_steps"),
        "checkpoints": systems.on_agentrun("agentrun_checkpoints"),
    }
    lagging_steps = systems.with_max_lag("agentrun_steps")
    dbos = systems.on_postgres("dbos_postgres")
    our_graph = systems.on_agentrun("langgraph_agentrun")
    lagging_graph = systems.with_max_lag("langgraph_agentrun")
    delta_graph = systems.on_postgres("langgraph_delta")
    their_graph = None if "langgraph-postgres" in without else systems.on_postgres("langgraph_postgres")
    every_peer = {
        "LangGraph on Postgres": their_graph,
        "LangGraph on Postgres, with DeltaChannel": delta_graph,
        "DBOS on Postgres": dbos,
        "Temporal's dev server": None if "temporal" in without else systems.on_temporal("temporal_dev"),
    }
    peers = {name: measured for name, measured in every_peer.items() if measured}
    figures = [
        ["A bare conditional PUT, with boto3", *spread(puts)],
        ["A step through the client, in turns with that PUT", *spread(steps)],
        *(row(f"AgentRun, by {way}", measured) for way, measured in client.items()),
        row("LangGraph on AgentRun", our_graph),
        *(row(name, measured) for name, measured in peers.items()),
        row(f"AgentRun, by steps, {LAGGING}", lagging_steps),
        row(f"LangGraph on AgentRun, {LAGGING}", lagging_graph),
    ]
    best_resume = min(median(peer.resumes) for peer in peers.values())
    resumed = {f"by {way}": it for way, it in client.items()} | {"of the graph": our_graph}
    targets = [
        *ratios("A client step over a bare PUT", steps, puts, 1.5),
        *ratios(f"A step {LAGGING}, over one of DBOS", lagging_steps.steps, dbos.steps, 1),
        *ratios("A LangGraph step over one with DeltaChannel", our_graph.steps, delta_graph.steps, 1.5),
        *ratios(f"The same {LAGGING}", lagging_graph.steps, delta_graph.steps, 1),
        *(against_whole_states(our_graph, client["checkpoints"], their_graph) if their_graph else ()),
        Target("Stored by the LangGraph run", our_graph.stored_bytes / 1e6, 5, " MB"),
        *(Target(f"Stored by {way}", it.stored_bytes / 1e6, 2.5, " MB") for way, it in client.items()),
        *(
            Target(f"A resume {what} over the quickest peer's", median(it.resumes) / best_resume, 1, " times")
            for what, it in resumed.items()
        ),
    ]
    print(markdown(HEADING, figures), end="\n\n")
    print(markdown(["Target", "Measured", "At most", "Met"], [target.cells() for target in targets]))
    if without:
        print(f"\nThis was a trial, without {' and '.join(without)}.")
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
