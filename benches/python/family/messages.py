"""How soon an agent that lingers in its pod has a message."""

import json
import random
import time
from statistics import median

from tests.python.support import cluster

from ..parts import Sized
from ..scale.report import Report, require
from ..scale.scene import scene
from ..table import milliseconds
from .person import decide, request

RUN = "chat"
MESSAGES = 30
# Random, so that the messages fall anywhere between two of the runtime's polls.
PAUSE_SECONDS = (0.3, 0.8)
AGENT = """
for n in $(seq {count}); do
  message=$(agentrun receive chat $n --reply reply-$n)
  tell got-$n "$message"
done
"""


def measure(report: Report, sized: Sized) -> None:
    count, taken = sized(MESSAGES), []
    with scene("messages") as it:
        it.create(it.run(RUN, AGENT.format(count=count), linger="10m"))
        for number in range(1, count + 1):
            request(it, RUN, kind="message", subject=f"reply-{number}")
            time.sleep(random.uniform(*PAUSE_SECONDS))
            sent = decide(it, RUN, action="Signal", request="message", key="chat", value=number)
            got = it.witness.heard(RUN, f"got-{number}")
            require(got.attempt == "1", f"the agent did not linger: message {number} went to a new attempt")
            require(json.loads(got.value)["value"] == number, f"message {number} came as {got.value}")
            taken.append(got.at - sent)
        cluster.Namespace(it.name).wait_for_phase(RUN, "Succeeded")
    what = "From a message to a lingering agent's call returning"
    figures = [str(count), milliseconds(median(taken)), milliseconds(max(taken))]
    report.table(["What", "Times", "Median", "Worst"], [[what, *figures]])
    report.target(f"{what}, median", median(taken) * 1000, 300, " ms")
