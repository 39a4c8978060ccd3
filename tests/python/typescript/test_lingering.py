"""What `agentrun test` leaves out: waits that stay in their calls, and a rehearsal's kills."""

import json
import os
import signal

import pytest
from support.local import ROOT, Local
from support.rehearsal import assert_passes, rehearse

from .client import built

LINGER = ("--set", "linger=1h")
PREAMBLE = f"""
const a = require({json.dumps(str(ROOT / "sdk/typescript/dist/node"))}), fs = require("node:fs");
const pause = require("node:timers/promises").setTimeout;
const note = (text) => fs.appendFileSync("notes", `${{text}}\\n`);
const act = a.effect((key) => key, note);
const file = async (name) => {{ while (!fs.existsSync(name)) await pause(10); }};
if (process.env.PID_FILE) fs.writeFileSync(process.env.PID_FILE, String(process.pid));
"""


def program(body):
    built()
    return ["node", "-e", f"{PREAMBLE} a.run(async (input) => {{ {body} }});"]


@pytest.fixture
def local(tmp_path):
    with Local(tmp_path) as local:
        local.env["PID_FILE"] = "pid"
        yield local


def await_requests(local, started, *keys):
    started.wait_until(lambda: local.pending().keys() == set(keys), f"the requests {keys}")


def kill_agent(local, number):
    os.kill(int(local.lines("pid")[0]), number)


def test_a_conversation_stays_in_one_process_until_sigterm_ends_its_wait(local):
    body = """
        note("start");
        const inbox = await a.state(new a.Inbox("chat"));
        for await (const { value } of inbox) {
          if (value === "bye") return inbox.handled;
          inbox.reply(await act(value));
          await a.checkpoint("answered", inbox);
        }"""
    started = local.start(program(body), *LINGER)
    for count, text in enumerate(("one", "two"), 2):
        await_requests(local, started, "chat")
        local.decide("send", text)
        started.wait_until(lambda count=count: len(local.lines("notes")) == count, "the answer")
    await_requests(local, started, "chat")
    kill_agent(local, signal.SIGTERM)
    local.decide("send", "bye")
    assert started.wait().outputs == 2
    assert local.lines("notes") == ["start", "one", "two", "start"]


def test_waits_are_asked_together_and_a_race_has_one_winner_whatever_is_answered_first(local):
    body = """
        const nap = a.sleep("nap", "1ms").then(() => "nap");
        const winner = await Promise.race([nap, a.signal("x"), a.signal("y")]);
        await act(winner);
        await a.signal("end");
        return winner;"""
    started = local.start(program(body), *LINGER)
    started.wait_until(lambda: local.pending().keys() >= {"x", "y"}, "both requests")
    for key in ("y", "x"):
        local.decide("signal", key, "--value", json.dumps(key))
    await_requests(local, started, "end")
    assert local.status()["attempt"] == 1
    kill_agent(local, signal.SIGKILL)
    local.decide("signal", "end")
    assert (started.wait().outputs, local.lines("notes")) == ("x", ["x"])


def test_a_timer_that_has_beaten_a_wait_does_so_again_in_a_replay(local):
    body = """
        const winner = await Promise.race([a.signal("late"), pause(300, "timer")]);
        await a.call("won", () => note(winner));
        await a.signal("end");
        return winner;"""
    started = local.start(program(body), *LINGER)
    await_requests(local, started, "late", "end")
    local.decide("signal", "late", "--value", '"signal"')
    kill_agent(local, signal.SIGKILL)
    local.decide("signal", "end")
    assert (started.wait().outputs, local.lines("notes")) == ("timer", ["timer"])


def test_an_approval_that_lacks_its_await_holds_effects_back(local):
    started = local.start(program('if (a.approval("pay")) await act("paid");'), *LINGER)
    await_requests(local, started, "pay")
    local.decide("reject", "pay")
    assert "rejected and not awaited" in local.wait_for(reason="PermanentFailure")["message"]
    assert local.lines("notes") == []


def test_a_failure_is_reported_while_a_wait_inside_an_effect_lingers(local):
    body = """
        const asking = a.effect("ask", () => a.signal("never"))();
        await Promise.all([asking, file("go").then(() => { throw new a.Final("gave up"); })]);"""
    started = local.start(program(body), *LINGER)
    await_requests(local, started, "never")
    (local.directory / "go").touch()
    assert "gave up" in local.wait_for(phase="Failed")["message"]


def test_a_parent_with_messages_passes_a_rehearsal(local):
    body = """
        if (input) return input * 2;
        const { value } = await new a.Inbox("chat").receive();
        return Promise.all(value.map(async (n) => (await a.spawn(`double/${n}`, n)).result()));"""
    del local.env["PID_FILE"]
    # The third commit is the first of two spawns.
    options = ("--set", "children={}", "--message", "chat=[1,2]", "--kill", "after-3")
    assert_passes(rehearse(local, program(body), *options))
