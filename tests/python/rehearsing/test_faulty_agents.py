"""Each kind of fault is found, and told in words that lead to it."""

import re

import pytest
from support.rehearsal import assert_passes, differences, rehearse, shell

WORKSPACE = ("--set", "workspace.path=/work")
PRELUDE = """
import os, random, time, uuid
import agentrun_client as agentrun

def append(path):
    with open(path, "a") as file:
        print(uuid.uuid4(), file=file)
"""


def python(source):
    return PRELUDE + source


@pytest.mark.parametrize(
    ("agent", "told"),
    [
        pytest.param(
            shell('agentrun step "fetch/$(date +%s)" -- true'),
            r'the step "fetch/\d+" never replays: the resumed agent asked for "fetch/\d+" in its place',
            id="a clock in a key",
        ),
        pytest.param(
            shell('agentrun step fetch --input "{\\"at\\": $(date +%s)}" -- true'),
            r'the step "fetch" never replays: in its input, at was \d+, and is now \d+',
            id="a clock in an input",
        ),
        pytest.param(
            shell("for n in 1 2; do agentrun step poll --input $n -- true; done"),
            r'the step "poll" never replays: a later call with the same key',
            id="one key for two inputs",
        ),
        pytest.param(
            shell("agentrun step price --max-age 1h --input $$ -- date +%N"),
            r'the observation "price" never replays: its input was',
            id="a process id in an observation's input",
        ),
        pytest.param(
            shell("for n in 1 2; do echo $n | agentrun checkpoint item; done"),
            r"starts from the beginning all the same",
            id="checkpoints that are never read",
        ),
        pytest.param(
            shell("echo mail >>sent; agentrun step work -- true"),
            r'the file "sent" is changed outside any step',
            id="an effect outside steps",
        ),
        pytest.param(
            shell('agentrun step work -- true; date >>"$AGENTRUN_WORKSPACE/log"; agentrun step more -- true'),
            r'the file "\$AGENTRUN_WORKSPACE/log" is changed outside any step',
            id="the workspace changed outside steps",
        ),
        pytest.param(
            shell("agentrun step pay --effect once --input $$ -- true"),
            r'the effect "pay" has happened, and is asked for again.*its input was \d+',
            id="a process id in an effect's input",
        ),
        pytest.param(
            python('agentrun.run(lambda: agentrun.step("pay/{id}")(lambda id: 1)(uuid.uuid4()))'),
            r'the step "pay/[-\w]+" never replays',
            id="a random key in Python",
        ),
        pytest.param(
            python('agentrun.run(lambda: agentrun.effect("pay/{at}")(lambda at: 1)(time.time()))'),
            r'the effect "pay/[.\d]+" never replays',
            id="a clock in an effect's key in Python",
        ),
        pytest.param(
            python(
                'agentrun.run(lambda: {"a": agentrun.call("a", int), "ids": [random.random(), time.time()]})'
            ),
            r'the output "ids.0" was .*, though every step was replayed',
            id="a random output in Python",
        ),
        pytest.param(
            python(
                'seen = []\nagentrun.call("a", lambda: seen.append(1))\nagentrun.complete({"n": len(seen)})'
            ),
            r'the output "n" was 1, and is now 0',
            id="a step that changes a variable in Python",
        ),
        pytest.param(
            python('agentrun.call("a", int)\nappend("sent")'),
            r'the file "sent" is changed outside any step',
            id="an effect after the last step in Python",
        ),
    ],
)
def test_the_kill_at_the_end_finds(local, agent, told):
    [found] = differences(rehearse(local, agent, *WORKSPACE, "--kill", "end"))
    assert re.search(told, found)


@pytest.mark.parametrize(
    ("agent", "kill"),
    [
        pytest.param(shell("agentrun step mail -- sh -c 'echo mail >>sent'"), "before-1", id="a plain step"),
        pytest.param(
            python('agentrun.run(agentrun.effect("mail", kind="idempotent")(lambda: append("sent")))'),
            "before-2",
            id="an effect that is not idempotent",
        ),
    ],
)
def test_an_effect_that_a_lost_commit_repeats_is_found(local, agent, kill):
    ended = rehearse(local, agent, "--kill", kill)
    assert differences(ended) == ['the file "sent" gains 2 lines, and 1 with no kill.']
    assert f"To repeat it, add --kill {kill}" in ended.stdout


def test_work_that_a_resume_skips_is_found(local):
    agent = """
        item=$(agentrun state)
        for item in $(seq $((${item:-0} + 1)) 2); do
            echo $item | agentrun checkpoint starting
            agentrun step item/$item -- true
        done
    """
    found = differences(rehearse(local, shell(agent), "--kill", "after-1"))
    assert found == ['the step "item/1" is left out, which it is not with no kill.']


def test_state_that_a_checkpoint_lacks_is_found_beside_an_output_that_varies(local):
    agent = """
        import uuid
        import agentrun_client as agentrun

        state, notes = agentrun.state({}), []
        if not state:
            notes.append("seen")
            agentrun.checkpoint("noted", state := {"id": uuid.uuid4().hex})
        if "count" not in state:
            agentrun.checkpoint("counted", state := {**state, "count": len(notes)})
        agentrun.complete(state)
    """
    found = differences(rehearse(local, agent, "--kill", "before-2"))
    assert found == ['the output "count" is 0, and 1 with no kill.']


def test_a_ledger_shows_an_undeclared_call_to_a_service(local, tmp_path_factory):
    service = tmp_path_factory.mktemp("service") / "payments"
    service.touch()
    options = ("--ledger", f"cat {service}", "--kill", "before-1")
    plain, declared = (
        shell(f"agentrun step pay {flag} -- sh -c 'echo $$ >>{service}'") for flag in ("", "--effect once")
    )
    assert differences(rehearse(local, plain, *options)) == ["the ledger gains 2 lines, and 1 with no kill."]
    assert_passes(rehearse(local, declared, *options, "--kill", "before-2"))


def test_todays_date_in_a_key_gets_a_warning_unless_a_step_gave_it(local):
    def warns(day):
        ended = rehearse(local, shell(f'agentrun step "report/$({day})" -- true'), "--kill", "after-1")
        return "has today's date in its key" in ended.stderr

    assert (warns("date +%F"), warns("agentrun step day -- date +%F")) == (True, False)


def test_a_step_that_is_never_completed_is_found(local):
    agent = """
        import os, urllib.request
        import agentrun_client as agentrun

        agentrun.call("first", int)
        urllib.request.urlopen(os.environ["AGENTRUN_URL"] + "/v1/steps/begin", b'{"key": "lost"}')
    """
    [found] = differences(rehearse(local, agent, "--kill", "end"))
    assert found.startswith('the step "lost" never replays: the agent begins it')


def test_a_resume_that_fails_is_found_with_the_agents_last_lines(local):
    agent = """
        agentrun step one -- true
        [ "$AGENTRUN_ATTEMPT" = 1 ] || { echo "cannot go on"; exit 9; }
    """
    ended = rehearse(local, shell(agent), "--kill", "after-1")
    [found] = differences(ended)
    assert "FailureBudgetExhausted" in found
    assert "cannot go on" in ended.stdout


def test_a_resume_that_hangs_is_found(local):
    agent = 'agentrun step one -- true; [ "$AGENTRUN_ATTEMPT" = 1 ] || sleep 3600'
    [found] = differences(rehearse(local, shell(agent), "--kill", "after-1", "--timeout", "5s"))
    assert "did not end within 5s" in found


def test_an_agent_that_records_nothing_does_not_pass(local):
    [found] = differences(rehearse(local, ["true"]))
    assert "records no step" in found


def test_a_subject_that_keeps_changing_ends_the_first_run(local):
    ended = rehearse(local, shell("agentrun approval pay --subject $$"), "--approve")
    assert ended.code == 1
    assert 'the approval "pay" is asked again after its answer: its subject was' in ended.stdout


def test_a_sensitive_input_is_not_shown(local):
    ended = rehearse(
        local, shell('agentrun step a --sensitive --input "\\"secret$$\\"" -- true'), "--kill", "end"
    )
    assert differences(ended) == ['the step "a" never replays: its input has changed.']
    assert "secret" not in ended.stdout + ended.stderr


def test_other_files_can_be_watched_and_differences_ignored(local, tmp_path_factory):
    ledger = tmp_path_factory.mktemp("elsewhere") / "ledger"
    agent = shell(
        f'agentrun step a -- true; echo $$ | tee -a log >>{ledger}; agentrun complete "{{\\"pid\\": $$}}"'
    )
    ignoring = ("--kill", "end", "--ignore-file", "log", "--ignore-output", "pid")
    assert_passes(rehearse(local, agent, *ignoring))
    [found] = differences(rehearse(local, agent, *ignoring, "--watch", ledger))
    assert str(ledger) in found
