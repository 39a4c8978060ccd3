"""Answers approvals as the order says, and unknown outcomes from the provider's books."""

from typing import Any

from .ledger import EFFECT_TIMEOUT, Order
from .provider import Provider


def key_of(request: dict[str, Any]) -> str:
    """The ledger's. The gateway and LangGraph choose keys of their own."""
    if request["kind"] == "approval" and request["key"].startswith(("tool:pay/", "interrupt/")):
        return "approval"
    return "pay-once" if request["key"].startswith("tool:pay/") else str(request["key"])


def is_expected(request: dict[str, Any]) -> bool:
    return (request["kind"], key_of(request)) in (("approval", "approval"), ("unknownEffect", "pay-once"))


class Person:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        # Both by run and request.
        self._asked_at: dict[tuple[str, str], float] = {}
        self._answers: dict[tuple[str, str], dict[str, str]] = {}

    def answer(self, run: str, order: Order, request: dict[str, Any]) -> dict[str, str] | None:
        """The fields of a decision, the same each time, or None while the truth may still change."""
        question, key = (run, request["id"]), key_of(request)
        if question not in self._asked_at:
            self._asked_at[question] = self.provider.clock()
            self.provider.note(run, 0, "asked", key, request["kind"])
        if question not in self._answers:
            # The clock is read before the books. Any try took its ticket before the question was asked.
            expired = self.provider.clock() >= self._asked_at[question] + EFFECT_TIMEOUT
            if request["kind"] == "approval":
                answer = {"action": order.answer}
            elif receipt := self.provider.receipt(run, key):
                answer = {"action": "MarkApplied", "value": receipt}
            elif expired:
                answer = {"action": "MarkNotApplied"}
            else:
                return None
            self._answers[question] = answer
            self.provider.note(run, 0, "answered", key, answer.get("value", answer["action"]))
        return self._answers[question]
