"""The server's memory while many clients follow many runs."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median

from .. import workload
from ..gateway.parts import anonymous_mib
from ..parts import Sized
from ..scale.report import Report, require, seconds
from .agents import Connection, LocalRun, local_run
from .events import follow
from .stage import Server, stage

RUNS, CLIENTS_OF_A_RUN = 100, 5
# Each run has this many events before its clients come, and then publishes a batch every second.
EARLIER, BATCH, BATCHES = 500, 10, 20
EVENT_BYTES = 200


def publish(runtime: Connection, numbers: range, texts: list[str]) -> None:
    data = [{"n": n, "sent": time.monotonic(), "text": texts[n % len(texts)][:EVENT_BYTES]} for n in numbers]
    runtime.call("events", {"events": [{"type": "token", "data": each} for each in data]})


async def watch(
    server: Server, namespace: str, runs: list[LocalRun], batches: int
) -> tuple[float, list[float]]:
    """Gives the server's peak in MiB, and how long each new batch took to each client."""
    texts, total, peak = workload.texts(), EARLIER + BATCH * batches, 0.0
    delays: list[float] = []
    caught_up = asyncio.Barrier(len(runs) * (CLIENTS_OF_A_RUN + 1))
    all_done = asyncio.Barrier(len(runs) * (CLIENTS_OF_A_RUN + 1))
    pool = ThreadPoolExecutor(len(runs))
    in_thread = asyncio.get_running_loop().run_in_executor

    async def client(run: LocalRun) -> None:
        count = 0
        async for event in follow(server, namespace, run.name):
            require(event["data"]["n"] == count, f"{run.name}: event {event['data']['n']} came for {count}")
            count += 1
            if count > EARLIER and count % BATCH == 0:
                delays.append(time.monotonic() - event["data"]["sent"])
            if count in (EARLIER, total):
                await (caught_up if count == EARLIER else all_done).wait()
        require(count == total, f"{run.name}: {count} of {total} events came")

    async def agent(run: LocalRun, runtime: Connection, offset: float) -> None:
        await caught_up.wait()
        start = time.monotonic() + offset
        for batch, first in enumerate(range(EARLIER, total, BATCH)):
            await asyncio.sleep(start + batch - time.monotonic())
            await in_thread(pool, publish, runtime, range(first, first + BATCH), texts)
        await all_done.wait()
        await in_thread(pool, run.finish)

    with ExitStack() as stack, pool:
        runtimes = [stack.enter_context(closing(Connection(run.url))) for run in runs]
        for runtime in runtimes:
            publish(runtime, range(EARLIER), texts)
        async with asyncio.timeout(600), asyncio.TaskGroup() as group:
            for at, (run, runtime) in enumerate(zip(runs, runtimes, strict=True)):
                group.create_task(agent(run, runtime, at / len(runs)))
            clients = [group.create_task(client(run)) for run in runs * CLIENTS_OF_A_RUN]
            while not all(task.done() for task in clients):
                peak = max(peak, anonymous_mib(server.pid)[1])
                await asyncio.sleep(0.05)
    return peak, delays


def measure(report: Report, sized: Sized) -> None:
    with stage("crowd") as it, ExitStack() as stack:
        runs = [stack.enter_context(local_run(it.name, f"run-{n}", it.store)) for n in range(sized(RUNS))]
        it.add_stand_ins({run.name: run.status() for run in runs})
        with it.server() as server:
            idle = anonymous_mib(server.pid)[0]
            peak, delays = asyncio.run(watch(server, it.name, runs, sized(BATCHES)))
    what = f"{len(runs) * CLIENTS_OF_A_RUN} clients following {len(runs)} runs"
    report.table(
        ["The server with", "Before them", "Peak", "An event to its client: median", "Worst"],
        [[what, f"{idle:.0f} MiB", f"{peak:.0f} MiB", seconds(median(delays)), seconds(max(delays))]],
    )
    report.target(f"The server's memory with {what}", peak, 256, " MiB")
