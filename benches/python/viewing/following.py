"""How soon a commit is in an open page, and an event with its client. The run is in a real pod."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from statistics import median

import httpx
from playwright.sync_api import Request
from tests.python.support import runs
from tests.python.web import viewer

from ..parts import Sized
from ..scale.report import Report, require, seconds, size
from .events import follow
from .page import new_page, open_run, when_painted
from .stage import Server, stage

RUN = "ticking"
EARLIER, TICKS = 200, 30
# The run's status names its last step, and the page shows that too. So no step that is looked for stays the
# last. The pause shares no period with the server's polls.
AGENT = """
for n in $(seq {earlier}); do agentrun step earlier/$n -- true; done
agentrun step all-earlier -- true
agentrun step ready -- true
until [ -e /tmp/released ]; do sleep 0.2; done
sleep 2
for n in $(seq {ticks}); do
  agentrun step tick/$n/ -- true
  agentrun step rest/$n -- true
  agentrun publish progress
  sleep 0.53
done
"""


def epoch(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


async def event_delays(server: Server, namespace: str) -> list[float]:
    return [time.time() - epoch(event["time"]) async for event in follow(server, namespace, RUN)]


def measure(report: Report, sized: Sized) -> None:
    ticks = [f"tick/{number + 1}/" for number in range(sized(TICKS))]
    with stage("following") as it, it.server() as server, viewer.chromium() as browser:
        it.namespace.add_store()
        it.namespace.apply(runs.shell_run(RUN, AGENT.format(earlier=sized(EARLIER), ticks=len(ticks))))
        it.namespace.wait_for(RUN, "its earlier steps", lambda status: status.get("step") == "ready")
        with new_page(browser, server) as page, ThreadPoolExecutor() as pool:
            events = pool.submit(asyncio.run, event_delays(server, it.name))
            open_run(page, server, it.name, RUN)
            when_painted(page, "all-earlier")
            runs.release(it.namespace, RUN)
            requests: list[Request] = []
            page.on("requestfinished", lambda request: requests.append(request))
            painted = when_painted(page, *ticks)
            replies = [
                (request.url, reply.body()) for request in requests[:] if (reply := request.response())
            ]
            to_client = events.result()
        history = f"{server.url}/api/runs/{it.name}/{RUN}/history"
        entries = httpx.get(history, headers=server.headers, trust_env=False).json()["entries"]

    committed = {entry.get("key"): epoch(entry["time"]) for entry in entries}
    to_page = [at - committed[tick] for tick, at in zip(ticks, painted, strict=True)]
    require(len(to_client) == len(ticks), f"{len(to_client)} of {len(ticks)} events came")
    timelines = b"".join(body for url, body in replies if url.startswith(history))
    counts = [timelines.count(f'"{tick}"'.encode()) for tick in ticks]
    require(all(counts), f"the page did not get its lines from {history}")
    again = timelines.count(b'"earlier/') + sum(counts) - len(ticks)

    measured = {
        "From a commit to its line in an open page": to_page,
        "From an event to its client": to_client,
    }
    rows = [[what, seconds(median(taken)), seconds(max(taken))] for what, taken in measured.items()]
    fetched = size(sum(len(body) for _, body in replies) / (2 * len(ticks)))
    report.table(["What", "Median", "Worst"], [*rows, ["All that the page fetches, for each step", fetched]])
    for what, taken in measured.items():
        report.target(what, max(taken), 1, " s")
    report.target("Steps that the open page fetched again", again, 0)
