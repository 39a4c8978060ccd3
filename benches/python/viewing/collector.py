"""What a dead collector adds to a step."""

import socket
import time
from contextlib import ExitStack, closing
from statistics import median

from .. import servers, workload
from ..parts import Sized
from ..scale.report import Report
from ..table import spread
from .agents import Connection, local_run

STEPS = 1000
NONE = "No tracing"


def measure(report: Report, sized: Sized) -> None:
    with ExitStack() as stack:
        bucket = stack.enter_context(servers.bucket())
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))

        def start(name: str, collector: socket.socket | None) -> Connection:
            endpoint = f"http://127.0.0.1:{collector.getsockname()[1]}" if collector else ""
            run = local_run("default", name, f"s3://{bucket.name}", OTEL_EXPORTER_OTLP_ENDPOINT=endpoint)
            return stack.enter_context(closing(Connection(stack.enter_context(run).url)))

        turns = [
            (NONE, start("none", None)),
            ("A collector that never answers", start("silent", silent)),
            ("A collector whose port is closed", start("closed", closed)),
        ]
        seconds: dict[str, list[float]] = {what: [] for what, _ in turns}
        for number, text in enumerate(workload.texts()[: sized(STEPS)]):
            for what, runtime in turns[number % 3 :] + turns[: number % 3]:
                began = time.perf_counter()
                token = runtime.call("steps/begin", {"key": f"speak/{number}"})["token"]
                runtime.call("steps/complete", {"token": token, "result": text})
                seconds[what].append(time.perf_counter() - began)
    report.table(["A step with", "Median", "Mean", "p99"], [[it, *spread(seconds[it])] for it in seconds])
    slower = max(median(taken) for what, taken in seconds.items() if what != NONE)
    report.target(
        "A step with a dead collector, over one with none", slower / median(seconds[NONE]), 1.1, " times"
    )
