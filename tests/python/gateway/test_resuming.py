"""Agents that `gateway.resume` brings to their end."""

import json
import shutil
from pathlib import Path

import pytest
from support.rehearsal import assert_passes, differences, rehearse, runs

from .kills import CONVERSATION, POINTS, PYTHON_AGENTS, survives
from .run import WAITING
from .world import LOOKUP, NOTE, REFUND, REFUNDING, RESULT, Fail, Say, in_turn

PLAIN = "print(converse())"
EDITOR = """
os.chdir(os.environ["AGENTRUN_WORKSPACE"])
def edit(name, arguments):
    with open("notes.txt", "a") as notes:
        print(name, file=notes)
    return use(name, arguments)
"""


def refunding_each(moves):
    """Refunds the order that the last prompt ends with."""
    order = [text for kind, text in moves if kind == "user"][-1].split()[-1]
    return in_turn([("refund", {"order": order})], [LOOKUP])(moves)


def refunded(world):
    return sorted(arguments["order"] for arguments in world.did("refund"))


@pytest.mark.parametrize("point", range(1, POINTS + 1))
def test_a_loop_is_killed_at_any_point_and_once_more(run, point):
    assert survives(run, PLAIN, point, 1 + point % 3) >= 1


def test_a_finished_tool_is_skipped_and_an_unfinished_one_runs_again(run, world):
    run.kill_at(PLAIN, "did note")
    ended = run.go(PLAIN)
    assert (ended.stdout, ended.stderr.count("finished tool calls are skipped")) == (f"{RESULT}\n", 1)
    assert [name for name, _ in world.performed] == ["lookup", "refund", "note", "note", "lookup"]


@pytest.mark.parametrize("agent", ["openai chat-stream", "openai linked", "anthropic plain"])
def test_of_two_calls_in_one_answer_only_the_one_that_has_not_happened_is_given_again(run, world, agent):
    other = ("refund", {"order": "B-2", "cents": 1})
    world.script = in_turn([REFUND, other], [LOOKUP])
    run.kill_at(PYTHON_AGENTS[agent], "tool refund", 2)
    run.escalates(PYTHON_AGENTS[agent], "EffectOutcomeUnknown")
    for key, request in run.pending().items():
        paid = "A-17" in request["subject"]
        run.decide("resolve", key, *(["--applied", "--value", '"paid"'] if paid else ["--not-applied"]))
    assert run.prints(PYTHON_AGENTS[agent]) == "paid | refund B-2 1 | lookup A-17"
    assert refunded(world) == ["A-17", "B-2"]
    assert world.answered[-1][2:4] == [("calls", [REFUND, other]), ("results", ["paid", "refund B-2 1"])]


def test_a_server_that_gives_every_call_the_same_id_is_followed(run, world):
    script = in_turn([LOOKUP], [REFUND], [NOTE])
    world.script = lambda moves: Say(script(moves).text, script(moves).calls, call_id="call_0")
    run.kill_at(PLAIN, "did refund")
    run.escalates(PLAIN, "EffectOutcomeUnknown")
    run.decide("resolve", "--applied", "--value", '{"receipt": 7}')
    run.kill_at(PLAIN, "did note")
    assert run.prints(PLAIN) == 'lookup A-17 | {"receipt":7} | note paid'
    assert len(world.did("refund")) == 1


@pytest.mark.parametrize("keeps_calls", [True, False])
def test_a_chat_of_several_questions_keeps_its_own_kind_of_history(run, world, keeps_calls):
    world.script = refunding_each
    agent = f"""
history = []
for order in "ABC":
    whole = list(history)
    answer = converse(f"Refund {{order}}", whole)
    history = whole if {keeps_calls} else [*history, whole[len(history)], whole[-1]]
print(answer)"""
    run.kill_at(agent, "model", 5)
    orders = "ABC" if keeps_calls else "C"
    assert run.prints(agent) == " | ".join(f"refund {order} | lookup A-17" for order in orders)
    assert (refunded(world), len(world.answered)) == (["A", "B", "C"], 9)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_batch_of_conversations_goes_on_with_the_next(run, world, workers):
    world.script = refunding_each
    agent = f"""
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor({workers}) as pool:
    print(json.dumps(list(pool.map(converse, [f"Refund {{order}}" for order in "ABCDEFG"]))))"""
    run.kill_at(agent, "tool lookup", 2)
    while (ended := run.go(agent)).code:
        assert run.status()["reason"] == "EffectOutcomeUnknown", ended.stderr
        for key, request in run.pending().items():
            order = json.loads(request["subject"])["arguments"]["order"]
            paid = (
                ["--applied", "--value", f'"refund {order}"']
                if order in refunded(world)
                else ["--not-applied"]
            )
            run.decide("resolve", key, *paid)
    assert json.loads(ended.stdout) == [f"refund {order} | lookup A-17" for order in "ABCDEFG"]
    assert refunded(world) == list("ABCDEFG")


def test_a_sub_agent_is_entered_again_and_its_own_finished_tools_are_skipped(run, world):
    delegating = in_turn([NOTE], [("delegate", {"task": "Refund A-17"})], [("delegate", {"task": "Check B"})])
    scripts = {"Manage": delegating, "Refund A-17": REFUNDING, "Check B": in_turn([LOOKUP])}
    world.script = lambda moves: scripts[moves[0][1]](moves)
    run.gateway["tools"].append({"match": "delegate", "kind": "stateful"})
    agent = """
def manage(name, arguments):
    return converse(arguments["task"]) if name == "delegate" else use(name, arguments)
print(converse("Manage", use=manage))"""
    run.kill_at(agent, "tool note", 2)
    assert run.prints(agent) == f"note paid | {RESULT} | lookup A-17"
    assert (len(world.did("refund")), len(world.answered)) == (1, 10)


def test_a_skipped_tool_may_have_had_a_conversation_of_its_own(run, world):
    outer = in_turn([("lookup", {"deep": True})], [NOTE])
    world.script = lambda moves: (in_turn([LOOKUP]) if moves[0][1] == "Inner" else outer)(moves)
    agent = "print(converse(use=lambda name, it: converse('Inner') if 'deep' in it else use(name, it)))"
    run.kill_at(agent, "tool note")
    assert run.prints(agent) == "lookup A-17 | note paid"


def test_a_handoff_changes_the_system_prompt_and_the_skipped_turns_stay(run, world):
    world.script = in_turn([REFUND], [("transfer_to_notes", {})], [NOTE], [LOOKUP])
    run.gateway["tools"].append({"match": "transfer_to_*", "kind": "stateful"})
    agent = """
role = ["Refunds"]
def act(name, arguments):
    return role.append("Notes") or "handed" if name.startswith("transfer") else use(name, arguments)
print(converse(use=act, ask=lambda messages: ask(messages, system=role[-1])))"""
    run.kill_at(agent, "tool lookup")
    assert run.prints(agent) == "refund A-17 4500 | handed | note paid | lookup A-17"
    assert world.seen[-1].body["messages"][0] == {"role": "system", "content": "Notes"}
    assert [name for name, _ in world.performed] == ["refund", "note", "lookup"]


def test_an_sdks_own_retry_after_a_429_is_the_same_request(run, world):
    refusals = []

    def limited(moves):
        refusals.append(moves)
        return Fail(429, headers={"retry-after-ms": 1}) if len(refusals) % 2 else REFUNDING(moves)

    world.script, agent = limited, PYTHON_AGENTS["openai chat"]
    run.kill_at(agent, "model", 6)
    refusals.clear()
    assert run.prints(agent) == RESULT
    assert world.answered == [CONVERSATION[:length] for length in (1, 4, 7, 10)]
    assert len(world.did("refund")) == 1


def test_a_fallback_model_is_used_again_though_the_first_has_come_back(run, world):
    world.script = lambda moves: Fail(500) if world.seen[-1].body["model"] == "first" else REFUNDING(moves)
    agent = """
def either(messages):
    try:
        return ask(messages, "first")
    except OSError:
        return ask(messages, "second")
print(converse(ask=either))"""
    run.kill_at(agent, "tool note")
    world.script = REFUNDING
    assert run.prints(agent) == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)


@pytest.mark.parametrize(("event", "count"), [("model", 3), ("did note", 1), ("model", 4)])
def test_each_edit_of_the_workspace_is_made_once(run, event, count):
    run.spec["workspace"] = {"path": "/workspace"}
    agent = EDITOR + "converse(use=edit)\nprint(open('notes.txt').read().split())"
    run.kill_at(agent, event, count)
    assert run.prints(agent) == str(["lookup", "refund", "note", "lookup"])


def test_a_rewind_starts_the_conversation_again_and_asks_before_a_second_refund(run, world):
    run.kill_at(PLAIN, "tool note")
    run.decide("rewind", "0")
    assert "with the same arguments" in run.escalates(PLAIN, "ReplayDiverged")
    run.decide("resolve", "--applied")
    assert run.prints(PLAIN) == RESULT
    assert len(world.did("refund")) == 1


def test_after_a_rewind_a_refund_in_other_words_is_put_to_a_person_too(run, world):
    run.kill_at(PLAIN, "tool note")
    run.decide("rewind", "0")
    world.script = in_turn([("refund", {"order": "a-17", "cents": 4500})])
    assert run.go(PLAIN).code == WAITING
    assert len(world.did("refund")) == 1
    run.decide("approve")
    assert run.prints(PLAIN) == "refund a-17 4500"


def test_a_rehearsal_kills_at_each_commit_and_pays_for_one_run(run, world):
    run.spec["workspace"] = {"path": "/workspace"}
    agent = f"""from loop import *
{EDITOR}converse(use=lambda name, arguments: (use if name == "refund" else edit)(name, arguments))"""
    ended = rehearse(run, run.script(agent), *run.flags())
    assert_passes(ended)
    assert len(world.answered) == 4
    assert len(world.did("refund")) == runs(ended) > 10


def test_a_rehearsal_finds_a_tool_that_has_an_effect_and_memory(run):
    agent = """from loop import *
paid = []
def remembering(name, arguments):
    paid.append(name)
    return use(name, arguments)
converse(use=remembering)
open("report.txt", "w").write(str(paid))"""
    assert "report.txt" in differences(rehearse(run, run.script(agent), *run.flags(), "--kill", "end"))[0]


def test_a_rehearsal_finds_a_prompt_that_counts_the_turns(run, world):
    world.script = lambda moves: REFUNDING(moves) if moves[-1][0] != "user" or len(moves) == 1 else Say("bye")
    agent = """from loop import *
messages = []
converse(messages=messages)
converse(f"That took {len(messages)} messages", messages)"""
    assert "request" in differences(rehearse(run, run.script(agent), *run.flags(), "--kill", "end"))[0]


def test_the_frozen_journal_resumes(run, world):
    """tests/samples/gateway-v1 is a run that was killed in its third turn, in each API."""

    for name in ("openai chat-stream", "openai responses", "anthropic stream"):
        sample = Path(__file__).parents[2] / "samples/gateway-v1" / name.replace(" ", "-")
        shutil.rmtree(run.directory / ".agentrun", ignore_errors=True)
        shutil.copytree(sample, run.directory / ".agentrun")
        assert run.prints(PYTHON_AGENTS[name]) == RESULT
    assert world.answered == [CONVERSATION] * 3
    assert not world.did("refund")
