"""Each message is a step's result, so a resume replays every step."""

import agentrun_client as agentrun

from .. import workload
from . import runtime


@agentrun.step("speak/{number}")
def speak(number: int) -> str:
    clock.step_begins()
    return texts[number]


def main() -> None:
    messages = [speak(number) for number in range(len(texts))]
    runtime.flush()
    clock.all_saved(messages)


if __name__ == "__main__":
    texts = workload.texts()
    clock = workload.Clock()
    runtime.start()
    agentrun.run(main)
