"""Keeps a number of runs in flight, follows their status, and passes their questions to the person."""

import hashlib
from typing import Any

from tests.python.support import cluster

from . import schedule
from .ledger import child_of
from .manifests import LABEL, Manifests
from .person import Person, is_expected
from .session import TROUBLE, Session, items


class Runs:
    def __init__(self, session: Session, manifests: Manifests, *, seed: int, at_once: int) -> None:
        self.session, self.ledger, self.manifests = session, session.ledger, manifests
        self.seed, self.at_once = seed, at_once
        self.person = Person(session.provider)
        self.submitting = True
        self._submitted = 0
        self._created: set[str] = set()

    def in_flight(self) -> list[str]:
        outcomes = list(self.ledger.outcomes.items())
        return [run for run, outcome in outcomes if outcome.succeeded_at is None and not outcome.escalation]

    def tend(self) -> None:
        """Goes on until the session stops."""
        reachable = True
        while True:
            try:
                self._round()
                reachable = True
            except TROUBLE as error:
                if reachable:
                    self.session.say(f"the driver cannot tend its runs: {str(error).partition(chr(10))[0]}")
                reachable = False
            self.session.pause(0.7)

    def _round(self) -> None:
        if self.submitting and len(self.in_flight()) < self.at_once:
            self._submitted += 1
            self.ledger.add(f"run-{self._submitted}", schedule.order(self.seed, self._submitted))
        if not (roots := sorted({run.partition(".")[0] for run in self.in_flight()})):
            return
        for run in roots:
            if run not in self._created:
                self.session.create(self.manifests.run(run, self.ledger.orders[run]))
                self._created.add(run)
        for found in items(self.session.path("agentruns"), f"{LABEL} in ({','.join(roots)})"):
            self._follow(found)

    def _follow(self, found: dict[str, Any]) -> None:
        metadata, status = found["metadata"], found.get("status", {})
        name, run = metadata["name"], metadata["labels"][LABEL]
        if name != run:
            run = child_of(run, found["spec"]["input"])
        outcome = self.ledger.outcomes[run]
        if metadata["uid"] not in outcome.objects:
            outcome.objects.append(metadata["uid"])
        if outcome.succeeded_at is not None or outcome.escalation:
            return
        outcome.name, outcome.status = name, status
        outcome.attempts |= {attempt["number"]: attempt for attempt in status.get("attempts", [])}
        phase, pending = status.get("phase"), status.get("pending", [])
        foreseen = status.get("reason") == "EffectOutcomeUnknown" and all(map(is_expected, pending))
        if phase == "Succeeded":
            outcome.succeeded_at = self.session.now()
        elif phase in cluster.DEAD_ENDS and not foreseen:
            outcome.escalation = f"{phase} ({status.get('reason')}): {status.get('message')}"
            self.session.say(f"{run} is {outcome.escalation}")
        for request in filter(is_expected, pending):
            if answer := self.person.answer(run, self.ledger.orders[run], request):
                self._decide(name, request["id"], answer)

    def _decide(self, run: str, request: str, answer: dict[str, str]) -> None:
        name = f"{run}-{hashlib.sha256(request.encode()).hexdigest()[:10]}"
        if name not in self._created:
            spec = {"runRef": {"name": run}, "request": request, "by": cluster.administrator(), **answer}
            kind = {"apiVersion": cluster.API_VERSION, "kind": "AgentRunDecision"}
            self.session.create({**kind, "metadata": {"name": name}, "spec": spec})
            self._created.add(name)
