"""What `transcript` shows of a run's model calls."""

import pytest

from .test_resuming import PLAIN
from .world import RESULT, Say


def test_the_transcript_has_each_message_once_with_each_calls_cost(run):
    run.use_provider(prices={"*": {"input": 1, "output": 1}})
    run.gateway["sensitive"] = True
    run.kill_at(PLAIN, "tool note")
    run.prints(PLAIN)
    assert "--show-sensitive" in run.transcript().stderr
    lines = [
        line
        for line in run.transcript("--show-sensitive").stdout.splitlines()
        if not line.startswith("Call ")
    ]
    assert lines[:9] == [
        "  system: You handle refunds.",
        "  user: Refund A-17",
        "  assistant: Step 1.",
        '  call: lookup {"order": "A-17"}',
        "  (110 tokens in, 7 out, $0.000117)",
        "",
        "  result: lookup A-17",
        "  assistant: Step 2.",
        '  call: refund {"order": "A-17", "cents": 4500}',
    ]
    assert lines[-4:] == [
        f"  assistant: {RESULT}",
        "  (200 tokens in, 7 out, $0.000207)",
        "",
        "In all: 620 tokens in, 28 out, $0.000648",
    ]


def said(run):
    """The lines of each call, without its usage."""
    calls = run.transcript().stdout.split("\n\n")[:-1]
    return [[line.strip() for line in call.splitlines()[1:-1]] for call in calls]


def ask(clients, **messages):
    """Each keyword is a role, with a digit at its end if it comes twice."""
    sent = [{"role": role.rstrip("2"), "content": text} for role, text in messages.items()]
    clients.openai.chat.completions.create(model="m", messages=sent)


def test_a_system_prompt_that_comes_back_is_not_taken_for_the_one_in_between(run):
    run.world.script = lambda _: Say("Yes")
    with run.clients() as clients:
        for system, user in [("Be kind", "one"), ("Be rude", "two"), ("Be kind", "three")]:
            ask(clients, system=system, user=user)
    assert [call[0] for call in said(run)] == ["system: Be kind", "system: Be rude", "system: (as in call 1)"]
    assert run.transcript().stdout.count(", a new conversation") == 2


@pytest.mark.parametrize(("echo", "shown"), [("No", []), ("Of course", ["assistant: Of course"])])
def test_an_answer_is_shown_again_only_if_the_agent_has_rewritten_it(run, echo, shown):
    run.world.script = lambda moves: Say("No" if len(moves) == 1 else "Done")
    with run.clients() as clients:
        ask(clients, user="May I?")
        ask(clients, user="May I?", assistant=echo, user2="Go on")
    assert said(run) == [["user: May I?", "assistant: No"], [*shown, "user: Go on", "assistant: Done"]]


@pytest.mark.parametrize(
    ("choice", "shown"),
    [
        ({"finish_reason": "length"}, ["assistant: Do not", "cut short: length"]),
        ({"message": {"role": "assistant", "content": None, "refusal": "I cannot"}}, ["refusal: I cannot"]),
    ],
)
def test_an_answer_that_was_cut_short_or_refused_says_so(run, choice, shown):
    run.world.script = lambda _: Say("Do not", choice=choice)
    with run.clients() as clients:
        ask(clients, user="Delete it?")
    assert said(run) == [["user: Delete it?", *shown]]
