"""What ten times as many children cost."""

import fcntl
import json
import time
from collections import Counter
from dataclasses import dataclass

from tests.python.support import runs
from tests.python.support.local import wait_until

from .. import servers
from ..parts import Sized
from ..scale.report import Report, require, seconds, size
from ..scale.scene import Object
from ..viewing.agents import Home, new_home
from ..viewing.link import link

RUN = "parent"
FEW, TIMES = 100, 10
AT_ONCE = 4
IDLE_SECONDS = 3
PATIENCE_SECONDS = 900
# For counts with one more digit, and longer times. A byte for each child would be more.
LONGER_NUMBERS = 64
# The children of the second half wait while the benchmark has the gate locked.
AGENT = """
n=$(agentrun input)
if [ "$n" != null ]; then
  agentrun step work -- echo "$n" >/dev/null
  if [ "$n" -gt $(({count} / 2)) ]; then
    echo "$n" >>"$HOME/held"
    flock --shared "$HOME/gate" true
  fi
  exec agentrun complete "$n"
fi
for n in $(seq {count}); do agentrun spawn "$n" --input "$n" --limit {at_once} >/dev/null; done
agentrun join $(seq {count}) >"$HOME/joined"
"""


@dataclass(frozen=True)
class Cost:
    children: int
    seconds: float
    requests: Counter[str]
    # In a second of the pause, which `seconds` and `requests` leave out.
    polls: float
    stored: int
    # The bytes of the parent's status in the pause, and at the end.
    statuses: tuple[int, int]

    def cells(self) -> list[str]:
        total, reads = self.requests.total(), self.requests["GET"] + self.requests["HEAD"]
        counts = [f"{count:,}" for count in (self.children, total, reads)]
        statuses = [f"{count:,} B" for count in self.statuses]
        return [*counts, size(self.stored), *statuses, seconds(self.seconds), f"{self.polls:.1f}"]


def status_bytes(status: Object) -> int:
    return len(json.dumps(status, separators=(",", ":")))


def lines(home: Home, name: str) -> list[str]:
    return (home.path / name).read_text().splitlines()


def cost(count: int) -> Cost:
    manifest = runs.shell_run(RUN, children={"max": count})
    agent = ["sh", "-euc", AGENT.format(count=count, at_once=AT_ONCE)]
    with (
        servers.bucket() as bucket,
        link(servers.setting("AGENTRUN_TEST_S3_ENDPOINT"), 0) as counted,
        new_home(AWS_ENDPOINT_URL=counted.endpoint) as home,
        (home.path / "gate").open("w") as gate,
    ):
        fcntl.flock(gate, fcntl.LOCK_EX)
        (home.path / "held").touch()
        start = time.monotonic()
        with home.start(manifest, f"s3://{bucket.name}", *agent) as process:

            def is_halfway() -> bool:
                require(process.poll() is None, f"agentrun local has ended: {home.log()[-2000:]}")
                if len(lines(home, "held")) < min(AT_ONCE, count - count // 2):
                    return False
                status = home.status(RUN)
                return bool(status["phase"] == "Waiting" and status["children"]["succeeded"] == count // 2)

            wait_until(is_halfway, "half of the children to end", PATIENCE_SECONDS, pause=0.2)
            waiting, before = home.status(RUN), counted.requests
            time.sleep(IDLE_SECONDS)
            idle = counted.since(before)
            fcntl.flock(gate, fcntl.LOCK_UN)
            require(process.wait(PATIENCE_SECONDS) == 0, home.log()[-2000:])
        taken = time.monotonic() - start - IDLE_SECONDS
        results = [json.loads(line)["outputs"] for line in lines(home, "joined")]
        require(results == list(range(1, count + 1)), f"the parent got these results: {results}")
        require(counted.requests, "the runs went round the link")
        statuses = (status_bytes(waiting), status_bytes(home.status(RUN)))
        requests, polls = counted.since(0) - idle, idle.total() / IDLE_SECONDS
        return Cost(count, taken, requests, polls, bucket.stored_bytes(), statuses)


def measure(report: Report, sized: Sized) -> None:
    few, many = cost(sized(FEW)), cost(sized(FEW) * TIMES)
    heading = ["Children", "Requests", "Reads among them", "Stored", "Status halfway", "At the end", "Time"]
    report.table([*heading, "Requests in an idle second"], [few.cells(), many.cells()])
    what = f"{many.children:,} children, over {few.children:,}"
    growth = max(large - small for small, large in zip(few.statuses, many.statuses, strict=True))
    report.target(f"Requests of {what}", many.requests.total() / few.requests.total(), 11, " times")
    report.target(f"Stored by {what}", many.stored / few.stored, 11, " times")
    report.target(f"Growth of the parent's status with {what}", growth, LONGER_NUMBERS, " B")
