"""Agents that cannot be resumed safely. Each ends loudly, and no refund is paid twice."""

import pytest

from .run import WAITING
from .test_resuming import EDITOR, PLAIN
from .world import LOOKUP, NOTE, REFUND, REFUNDING, RESULT, Fail, Say, in_turn


def diverges(run, agent, *kill):
    run.kill_at(agent, *kill)
    seen, refunds = len(run.world.seen), len(run.world.did("refund"))
    message = run.escalates(agent, "ReplayDiverged")
    assert (len(run.world.seen), len(run.world.did("refund"))) == (seen, refunds)
    return message


def test_a_random_id_in_the_prompt_is_named_as_the_difference(run):
    message = diverges(
        run, "print(converse(f'Refund A-17, ticket {os.environ[\"AGENTRUN_ATTEMPT\"]}'))", "tool note"
    )
    assert 'content was "Refund A-17, ticket 1", and is now "Refund A-17, ticket 2"' in message


def test_a_stop_inside_a_sub_agent_decides_the_run_though_the_agent_exits_with_0(run, world):
    scripts = {"Manage": in_turn([("delegate", {})])}
    world.script = lambda moves: scripts.get(moves[0][1], REFUNDING)(moves)
    run.gateway |= {
        "sensitive": True,
        "tools": [*run.gateway["tools"], {"match": "delegate", "kind": "stateful"}],
    }
    agent = """
import contextlib
def delegate(*_):
    with contextlib.suppress(OSError):
        return converse(f"Refund secret-{os.getpid()}")
    return "the sub-agent has failed"
with contextlib.suppress(OSError):
    converse("Manage", use=delegate)"""
    message = diverges(run, agent, "tool note")
    assert "message 2 differs" in message
    assert "secret" not in message
    assert run.status()["attempts"][-1]["exitCode"] == 0


def test_a_history_that_was_summarised_before_the_crash_cannot_be_skipped(run, world):
    world.script = lambda moves: in_turn([NOTE])(moves) if "Summary" in moves[0][1] else REFUNDING(moves)
    agent = """
def compacting(messages):
    if len(messages) == 5:
        messages[:] = [user("Summary: it is paid"), *messages[-2:]]
    return ask(messages)
print(converse(ask=compacting))"""
    assert 'once tool "refund" has finished' in diverges(run, agent, "model", 3)


def test_a_summary_of_a_history_that_lacks_turns_needs_a_persons_word(run, world):
    world.script = lambda moves: Say("summed up") if "Summarise" in moves[0][1] else REFUNDING(moves)
    agent = """
messages = []
converse(messages=messages)
print(converse(f"Summarise {messages}"))"""
    run.kill_at(agent, "tool note")
    assert "agentrun local approve gateway:go-on/" in run.escalates(agent, "ReplayDiverged")
    assert len(world.answered) == 4
    run.decide("approve")
    assert run.prints(agent) == "summed up"
    assert len(world.did("refund")) == 1


def test_twin_conversations_cannot_be_told_apart(run, world):
    world.script = in_turn([LOOKUP], [NOTE])
    assert "two recorded requests are the same" in diverges(run, "converse(); converse()", "tool note", 2)


@pytest.mark.parametrize("event", ["tool note", "did refund"])
def test_an_undeclared_tool_is_named_and_the_edit_resumes_the_run(run, world, event):
    rule = run.gateway["tools"].pop(0)
    assert 'Add {match: "refund", kind: once}' in diverges(run, PLAIN, event)
    run.gateway["tools"].append(rule)
    if event == "did refund":
        run.escalates(PLAIN, "EffectOutcomeUnknown")
        run.decide("resolve", "--applied", "--value", '"refund A-17 4500"')
    assert run.prints(PLAIN) == RESULT
    assert len(world.did("refund")) == 1


def test_a_finished_turn_may_not_mix_stateful_with_once(run, world):
    world.script = in_turn([REFUND, ("plan", {})], [NOTE])
    run.gateway["tools"].append({"match": "plan", "kind": "stateful"})
    assert "parallel tool calls" in diverges(run, PLAIN, "tool note")


def test_another_result_of_a_stateful_tool_is_a_divergence(run, world):
    world.script = in_turn([("plan", {})], [REFUND], [NOTE])
    run.gateway["tools"].append({"match": "plan", "kind": "stateful"})
    agent = "converse(use=lambda name, arguments: use(name, arguments) + os.environ['AGENTRUN_ATTEMPT'])"
    assert 'a tool\'s result in message 3, content was "plan1", and is now "plan2"' in diverges(
        run, agent, "tool note"
    )


def test_start_up_code_that_undoes_a_tools_edit_is_caught(run):
    run.spec["workspace"] = {"path": "/workspace"}
    assert '"notes.txt"' in diverges(run, EDITOR + "open('notes.txt', 'w')\nconverse(use=edit)", "tool note")


def test_a_call_is_not_given_again_on_files_that_another_conversation_has_saved_since(run, world):
    world.script = lambda moves: in_turn([NOTE] if moves[0][1] == "Outer" else [LOOKUP])(moves)
    run.spec["workspace"] = {"path": "/workspace"}
    agent = EDITOR + "converse('Outer', use=lambda *call: edit('half', {}) + converse('Inner') + edit(*call))"
    assert "its edits may be there already" in diverges(run, agent, "tool note")


def test_a_call_that_failed_before_does_not_open_a_second_way_to_pay(run, world):
    def script(moves):
        return in_turn([("refund", {"by": moves[0][1]})], [NOTE])(moves)

    world.script = lambda moves: Fail(500) if moves[0][1] == "card" else script(moves)
    agent = """
try:
    converse("card")
except OSError:
    converse("wallet")"""
    run.kill_at(agent, "tool note")
    world.script = script
    assert "has not come back to those" in run.escalates(agent, "ReplayDiverged")
    assert world.did("refund") == [{"by": "wallet"}]


@pytest.mark.parametrize("ending", ["", "os.system('agentrun complete')"])
def test_an_agent_that_takes_its_later_files_for_finished_work_does_not_succeed(run, world, ending):
    world.script = lambda moves: (
        Say("no idea") if moves[0][1] == "Round 0" else in_turn([NOTE], [REFUND])(moves)
    )
    run.spec["workspace"] = {"path": "/workspace"}
    run.gateway["tools"][0]["approval"] = True
    agent = f"""{EDITOR}
for round in range(3):
    converse(f"Round {{round}}", use=edit)
    if os.path.exists("notes.txt"):
        break
{ending}"""
    assert run.go(agent).code == WAITING
    run.decide("approve")
    assert "without asking the model all that it had" in run.escalates(agent, "ReplayDiverged")
    assert not world.did("refund")


@pytest.mark.parametrize(
    ("prompt", "is_sent"),
    [("Please: {task}", True), ("Sum up {results}", False), ("{task}, given {results}", False)],
)
def test_a_sub_agent_may_get_its_prompt_from_its_call_and_not_from_the_history(run, world, prompt, is_sent):
    managing = in_turn([REFUND], [LOOKUP], [("delegate", {"task": "Check the lookup A-17"})])
    world.script = lambda moves: managing(moves) if moves[0][1] == "Manage" else Say("checked")
    run.gateway["tools"].append({"match": "delegate", "kind": "stateful"})
    agent = f"""
history = []
def manage(name, arguments):
    results = [message["content"] for message in history if message["role"] == "tool"]
    if name != "delegate":
        return use(name, arguments)
    return converse({prompt!r}.format(results=results, **arguments))
print(converse("Manage", history, use=manage))"""
    run.kill_at(agent, "model", 2)
    if is_sent:
        assert run.prints(agent) == "refund A-17 4500 | lookup A-17 | checked"
    else:
        assert "gateway:go-on" in run.escalates(agent, "ReplayDiverged")


def test_a_session_that_is_not_in_the_workspace_stops_a_resume_command(run, world):
    run.gateway["resume"] = False
    run.spec |= {
        "workspace": {"path": "/workspace"},
        "resumeCommand": run.script("from loop import *\nconverse('Go on')", "again.py"),
    }
    assert "lacks the last tool results" in diverges(run, PLAIN, "tool note")
