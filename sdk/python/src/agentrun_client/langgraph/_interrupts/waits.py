"""Turns interrupts and breakpoints into the run's waits, and their answers into resume values."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentrun_client._api import calls
from agentrun_client._api.calls import Answer
from agentrun_client._api.waits import Pending
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Final, Permanent, Refused, Stop
from agentrun_client._base.validation import Duration
from agentrun_client._http.transport import run_blocking
from agentrun_client.langgraph._base.display import plain, shortened, size
from agentrun_client.langgraph._base.versions import Interrupt
from agentrun_client.langgraph._storage.runner_state import RunnerState

from . import reviews

# The protocol's limit on pending waits. Further questions are asked as these are answered.
_MAX_PENDING = 64
# The most bytes of a subject or of its details, which share a limit of 1 MiB.
_MAX_SHOWN_BYTES = 500_000


@dataclass(frozen=True, kw_only=True)
class Approval:
    """Asks a person about an interrupt. `subject` is the interrupt's value unless it is given.

    `resume` turns their answer into what `interrupt()` returns; `bool` makes it True or False. Without
    it, an approval gives the decision's value, or True if it has none, and a rejection escalates.
    """

    subject: object = None
    details: object = None
    timeout: Duration | None = None
    sensitive: bool = False
    resume: Callable[[Answer], Any] | None = None


@dataclass(frozen=True)
class Signal:
    """Waits for a signal, whose value `interrupt()` returns.

    The first interrupt that names `key` waits for that, the second for `key/2`, and so on. `subject`
    stands in for the interrupt's value in telling whether a node that runs again asks the same.
    """

    key: str
    timeout: Duration | None = None
    subject: object = None


InterruptHandler = Callable[[Interrupt], Approval | Signal | None]
# Waits for one answer. Given True, it raises `Pending` in place of waiting.
_Question = Callable[[bool], None]


def collect(
    runner_state: RunnerState,
    interrupts: Sequence[Interrupt],
    breakpoints: Mapping[str, object],
    choose: InterruptHandler | None,
    reviewed: Collection[str],
) -> dict[str, Any]:
    """Returns once every question has its answer in the journal. Until then it raises `Stop`.

    `reviewed` has the ids of the interrupts that are reviews of tool calls.
    """
    answers: dict[str, Any] = {}
    chosen: dict[str, Approval | Signal | None] = {}

    def ask(interrupt: Interrupt, only_register: bool) -> None:
        if interrupt.id not in chosen:
            chosen[interrupt.id] = choose(interrupt) if choose else None
        how, is_review = chosen[interrupt.id], interrupt.id in reviewed
        answers[interrupt.id] = _answer(runner_state, interrupt, how, is_review, only_register)

    questions: list[_Question] = [partial(_approve_breakpoint, *point) for point in breakpoints.items()]
    questions += [partial(ask, interrupt) for interrupt in interrupts]
    if len(questions) > 1 and run_blocking(current().blocking.lingers()):
        # A wait stays in its call, so the others are put to people first.
        while questions := _register(questions):
            questions.pop(0)(False)
    stops: list[Stop] = []
    for question in questions:
        try:
            question(False)
        except Stop as stop:
            stops.append(stop)
            if len(stops) == _MAX_PENDING:
                break
        except Refused:
            # Other calls' questions fill the limit, and this one is asked when they have been answered.
            if not current().stopped:
                raise
            raise Stop(current().stopped) from None
    if stops:
        raise stops[0]
    return answers


def _register(questions: list[_Question]) -> list[_Question]:
    """Puts as many of the questions to people as may be pending, and returns those without an answer."""
    unanswered: list[_Question] = []
    for position, question in enumerate(questions):
        try:
            question(True)
        except Pending:
            unanswered.append(question)
        except Refused:
            # If the limit is the cause, it is asked when the others have been answered.
            if not unanswered:
                raise
            return unanswered + questions[position:]
    return unanswered


def _approval(key: str, subject: object, details: object, how: Approval, only_register: bool) -> Answer:
    asking = calls.approvals(
        current().blocking,
        {key: subject},
        details,
        how.timeout,
        how.sensitive,
        only_register=only_register,
        in_turn=False,
    )
    return run_blocking(asking)[key]


def _approve_breakpoint(checkpoint_id: str, where: object, only_register: bool) -> None:
    if not (answer := _approval(f"breakpoint/{checkpoint_id}", where, None, Approval(), only_register)):
        raise _rejected(f"the breakpoint {json.dumps(where)}", answer)


def _rejected(what: str, answer: Answer) -> Final:
    return Final(f"{answer.by} rejected {what}" + (f": {answer.comment}" if answer.comment else ""))


def _numbered(key: str, earlier: int) -> str:
    return f"{key}/{earlier + 1}" if earlier else key


def _answer(
    runner_state: RunnerState,
    interrupt: Interrupt,
    how: Approval | Signal | None,
    is_review: bool,
    only_register: bool,
) -> Any:
    """Waits for an interrupt's answer. Its id names the same call of `interrupt()` in every attempt."""
    refusals = runner_state.refused.get(interrupt.id, [])
    if isinstance(how, Signal):
        with runner_state.lock:
            question, earlier = (
                _numbered(interrupt.id, len(refusals)),
                runner_state.signals.setdefault(how.key, []),
            )
            if question not in earlier:
                earlier.append(question)
                runner_state.save()
        key = _numbered(how.key, earlier.index(question))
        return run_blocking(
            calls.signal(
                current().blocking, key, Any, how.timeout, only_register=only_register, in_turn=False
            )
        )
    if not isinstance(how, Approval | None):
        raise TypeError(f"on_interrupt must return an Approval, a Signal or None, not {type(how).__name__}")
    how = how or Approval()
    subject = _shown(interrupt.value if how.subject is None else how.subject)
    details = reviews.HELP if is_review and how.details is None and not how.resume else how.details
    details = {"refused": refusals[-1], "details": details} if refusals else details
    for turn in range(len(refusals) + 1):
        key = _numbered(f"interrupt/{interrupt.id}", turn)
        answer = _approval(key, subject, _shown(details), how, only_register)
        if not answer and turn < len(refusals):
            limit = "allowed_decisions have" if is_review else "response_schema has"
            raise _rejected(f"{key}, whose {limit} no place for a rejection", answer)
    if is_review and not answer:
        resumed = how.resume(answer) if how.resume else reviews.rejection(interrupt, answer)
        reviews.check_rejection(interrupt, resumed)
        return resumed
    if how.resume:
        return how.resume(answer)
    if not answer:
        # No single value means "rejected" to every graph: one that tests for "no" would take False for a yes.
        raise Permanent(
            f"{_rejected(key, answer)}. The graph was not resumed. Cancel the run, or say how the graph "
            "takes a rejection, as with on_interrupt=lambda _: Approval(resume=bool), and retry"
        )
    return True if answer.value is None else answer.value


def _shown(value: object) -> object:
    """A value as JSON for a person. If it must be cut it gets a digest, so an approval covers the whole."""
    shown = plain(value)
    if size(shown) <= _MAX_SHOWN_BYTES:
        return shown
    digest = hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
    return {"shortened": shortened(shown, _MAX_SHOWN_BYTES), "sha256": digest}
