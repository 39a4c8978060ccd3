"""Decisions that are typed at a terminal."""

import contextlib
import json
import shlex

import pytest
from support.local import FAST_RETRIES, binary, wait_until

from .agents import ASKS, ESCALATED, HANG, PAYS_AND_DIES, WAITING, sh, wait_for_death
from .terminal import Terminal

QUESTION = 'Approve "pay"? [y/n'


@pytest.fixture
def terminal(local):
    """Runs an agent in local mode at a terminal. `shell` is a script that gets the command for {}."""
    with contextlib.ExitStack() as stack:

        def start(agent, *options, shell=None):
            line = [binary(), "local", "--run-id", local.run_id, *FAST_RETRIES, *options, "--", *agent]
            line = ["bash", "-mc", shell.format(shlex.join(line))] if shell else line
            return stack.enter_context(contextlib.closing(Terminal(line, cwd=local.directory, env=local.env)))

        yield start


def outputs(local, at):
    assert at.wait() == 0, at.screen
    return local.status()["outputs"]


@pytest.mark.parametrize(
    ("typed", "approved", "value"), [("y", True, None), ("No", False, None), ('yes {"a": 1}', True, {"a": 1})]
)
def test_a_typed_answer_reaches_the_agent(local, terminal, typed, approved, value):
    at = terminal(ASKS)
    at.expect(QUESTION)
    at.type(typed + "\n")
    answer = outputs(local, at)
    assert (answer["approved"], answer.get("value")) == (approved, value)


def test_what_was_typed_before_the_question_does_not_answer_it(local, terminal):
    at = terminal(sh("echo working; until [ -e go ]; do sleep 0.05; done; " + ASKS[-1]))
    at.expect("working")
    at.type("y\nyes ")
    at.expect("yes ")
    (local.directory / "go").touch()
    at.expect(QUESTION)
    at.type("n\n")
    assert outputs(local, at)["approved"] is False


def test_a_second_pasted_line_does_not_answer_the_next_question(local, terminal):
    at = terminal(sh("agentrun approval first; " + ASKS[-1]))
    at.expect('Approve "first"?')
    at.type("y\ny\n")
    at.expect(QUESTION)
    at.type("n\n")
    assert outputs(local, at)["approved"] is False


def test_an_empty_or_unclear_line_decides_nothing(local, terminal):
    at = terminal(ASKS)
    for line in ["", "maybe", "y but not today"]:
        at.expect(QUESTION)
        at.type(line + "\n")
    at.expect("must be JSON")
    at.expect(QUESTION)
    assert list(local.pending()) == ["pay"]


def test_escape_sequences_in_a_request_are_defused(terminal):
    at = terminal(
        sh(r"""t=$(printf 'a\033[2K\rb\302\233c'); agentrun approval pay --subject "$t" --details "$t" """)
    )
    at.expect(QUESTION)
    assert at.screen.count("a\ufffd[2K\ufffdb\ufffdc") == 2
    assert not {"\x1b", "\x9b"} & set(at.screen)


def test_a_sensitive_request_is_shown_only_on_demand(local, terminal):
    at = terminal(sh("agentrun approval pay --sensitive --subject hunter2 --details swordfish"))
    at.expect(QUESTION + ", s to show it]")
    assert "hunter2" not in at.screen
    assert "swordfish" not in at.screen
    at.type("s\n")
    for text in ["hunter2", "swordfish", QUESTION]:
        at.expect(text)
    assert list(local.pending()) == ["pay"]


def test_a_signal_is_typed_as_json(local, terminal):
    at = terminal(sh('signal=$(agentrun signal go); agentrun complete "$signal"'))
    for line in ["not json", json.dumps({"to": "a b"})]:
        at.expect('the signal "go", as JSON:')
        at.type(line + "\n")
    assert outputs(local, at)["value"] == {"to": "a b"}


@pytest.mark.parametrize(("typed", "paid", "payments"), [("y 5", 5, 1), ("n", 7, 2)])
def test_an_effect_in_doubt_is_settled_at_the_prompt(local, terminal, typed, paid, payments):
    at = terminal(PAYS_AND_DIES)
    at.expect('Did "pay" happen?')
    at.type(typed + "\n")
    assert outputs(local, at) == {"paid": paid}
    assert len(local.lines("ran")) == payments


def test_ctrl_d_leaves_an_effect_in_doubt(local, terminal):
    at = terminal(PAYS_AND_DIES)
    at.expect('Did "pay" happen?')
    at.type("\x04")
    assert at.wait() == ESCALATED
    assert list(local.pending()) == ["pay"]


def test_a_second_command_answers_while_the_prompt_is_open(local, terminal):
    at = terminal(ASKS)
    at.expect(QUESTION)
    at.type("y")
    local.decide("reject")
    assert outputs(local, at)["approved"] is False


def test_ctrl_c_at_the_prompt_leaves_the_request_for_the_next_time(local, terminal):
    at = terminal(ASKS)
    at.expect(QUESTION)
    at.type("\x03")
    assert at.wait() == 130
    terminal(ASKS).expect(QUESTION)
    assert local.status()["attempt"] == 1


def test_no_wait_asks_nothing(terminal):
    at = terminal(ASKS, "--no-wait")
    assert at.wait() == WAITING
    assert QUESTION not in at.screen


def test_a_job_in_the_background_asks_once_it_is_in_the_foreground(local, terminal):
    at = terminal(ASKS, shell="{} & read -r _; fg >/dev/null")
    at.expect('pending approval "pay"')
    at.type("\n")
    at.expect(QUESTION)
    at.type("y\n")
    assert outputs(local, at)["approved"] is True


def test_closing_the_terminal_ends_the_agent(local):
    at = Terminal([binary(), "local", "--", *sh(HANG)], cwd=local.directory, env=local.env)
    with contextlib.closing(at):
        wait_until(lambda: local.lines("hanging"))
        at.hang_up()
        wait_for_death([at.process.pid, *local.lines("hanging")])


@pytest.mark.parametrize("use", ["read -r password </dev/tty", "stty -echo </dev/tty"])
def test_an_agent_that_uses_the_terminal_fails_and_does_not_hang(local, terminal, use):
    at = terminal(sh(use), "--no-wait", "--set", "budget.failures=0")
    at.expect("tried to use the terminal")
    assert at.wait() == ESCALATED
