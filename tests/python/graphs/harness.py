"""Runs a function of a test as the agent of a real `agentrun local`.

Importing LangGraph takes about a second, so each attempt is a fork of the test's process. The command
that local mode starts hands its variables over, and ends as the fork does.
"""

import gc
import multiprocessing
import operator
import os
import signal
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph
from support.local import PATIENCE, wait_until

from agentrun_client import values

WAITING, ESCALATED, FAILED = 4, 3, 1
_NAMES = ("AGENTRUN_URL", "AGENTRUN_RUN_ID", "AGENTRUN_ATTEMPT")
_STAND_IN = f"""
mkfifo "ended-$AGENTRUN_ATTEMPT" && exec 3<>"ended-$AGENTRUN_ATTEMPT"
printenv {" ".join(_NAMES)} >attempt.new && mv attempt.new attempt
read -r code <&3
[ "$code" -ge 0 ] || kill "$code" $$
exit "$code"
"""


def drive(local, agent, *options):
    """Until the run ends or waits for a person."""
    begun = local.directory / "attempt"
    started = local.start(["sh", "-c", _STAND_IN], "--no-wait", *options)
    while True:
        wait_until(lambda: begun.exists() or started.process.poll() is not None, "an attempt or the end")
        if not begun.exists():
            return started.wait()
        variables = dict(zip(_NAMES, begun.read_text().splitlines(), strict=True))
        begun.unlink()
        fork = multiprocessing.get_context("fork").Process(target=_attempt, args=(local, variables, agent))
        fork.start()
        try:
            fork.join(PATIENCE)
            code = fork.exitcode
        finally:
            fork.kill()
        assert code is not None, "the agent hangs"
        # Opened for reading too, so that this cannot block if local mode has ended the command.
        with open(local.directory / f"ended-{variables['AGENTRUN_ATTEMPT']}", "r+b", buffering=0) as ended:
            ended.write(b"%d\n" % code)


def _attempt(local, variables, agent):
    # Or a collection would copy every page of the parent.
    gc.freeze()
    os.environ.update(variables)
    os.chdir(local.directory)
    agent()


def asked(local, agent, *options):
    """Drives the run to a wait, and returns what is pending by key."""
    ended = drive(local, agent, *options)
    assert ended.code == WAITING, ended.stderr
    return local.pending()


def escalation(local, agent, *options):
    """Drives the run to an escalation, and returns its message."""
    ended = drive(local, agent, *options)
    assert ended.code == ESCALATED, ended.stderr
    return local.status()["message"]


def attempt():
    return int(os.environ["AGENTRUN_ATTEMPT"])


def note(text):
    """Appends to the file `ran`."""
    with open("ran", "a") as file:
        file.write(f"{text}\n")


def first_time(name="once"):
    """True for one call in the whole run."""
    try:
        Path(f"{name}.done").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_once(name):
    if first_time(name):
        die()


def on(thread):
    return {"configurable": {"thread_id": thread}}


def throw():
    raise RuntimeError("the node broke")


def saved(text):
    """Whether a task's write that holds this text is in the journal."""
    return any(text.encode() in item.value for item in values.page("langgraph/1/w/", values=True).items)


class Log(TypedDict):
    log: Annotated[list, operator.add]


def logs(name):
    """A node that leaves its name in the state and in the file `ran`."""

    def node(state):
        note(name)
        return {"log": [name]}

    return node


def chain(schema=Log, **nodes):
    builder = StateGraph(schema).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes)))


def side_by_side(schema=Log, **nodes):
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


class Model(BaseChatModel):
    """A chat model whose reply is a function of the messages."""

    reply: object

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])
