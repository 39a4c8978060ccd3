"""Writes a ledger as agents would, through the real provider and with a clock that is moved by hand."""

from tests.chaos.judge import TRIED, judge
from tests.chaos.ledger import FAULTS, Hit, Ledger, Order, only
from tests.chaos.provider import Provider

RUN = "run-1"


class Story:
    def __init__(self, order):
        self.now = 0
        self.ledger = Ledger(settling=100)
        self.ledger.add(RUN, order)
        self.order, self.outcome = order, self.ledger.outcomes[RUN]
        self.ledger.hits = [Hit(kind, "n2", [RUN], began=1, ended=2) for kind in FAULTS]
        self.provider = Provider(self.ledger, lambda: self.now)

    def send(self, attempt, what, key="", value="", idempotency_key=""):
        return self.provider.answer(RUN, attempt, what, key, value, idempotency_key)

    def start(self, attempt, checkpoint="0", state=""):
        self.send(attempt, "started", "n2", f"agent-{len(self.ledger.notes)}")
        self.send(attempt, "resumed", checkpoint, state)

    def step(self, attempt, key, result):
        self.send(attempt, "ran", key, result)
        self.send(attempt, "acked", key, result)

    def save(self, attempt, checkpoint, state):
        self.send(attempt, "saving", checkpoint, state)
        self.send(attempt, "saved", checkpoint, state)

    def begin(self, attempt, key):
        ticket = self.send(attempt, "open", key)
        self.send(attempt, "ran", key, ticket)
        return ticket

    def pay(self, attempt, key, idempotency_key="key"):
        return self.send(attempt, "pay", key, self.begin(attempt, key), idempotency_key)

    def succeed(self):
        outputs = {ack.key: ack.value for ack in only(self.ledger.notes, "acked")}
        self.outcome.status = {"phase": "Succeeded", "outputs": outputs}
        self.outcome.succeeded_at = self.now

    def findings(self, verdict):
        return [finding.what for finding in judge(self.ledger) if finding.verdict == verdict]

    def faults_found(self):
        """All findings but those about what the session has left untried."""
        return [finding for finding in judge(self.ledger) if finding.verdict != TRIED]


def assert_finds(story, verdict, words):
    assert any(words in finding for finding in story.findings(verdict)), judge(story.ledger)


def taken_over(**order):
    """A correct run: its first agent is lost just after it has paid, and the second finishes."""
    story = Story(Order(("idempotent",), **order))
    story.start(1)
    story.step(1, "before-idempotent", "a")
    story.save(1, "1", "x")
    story.pay(1, "pay-idempotent")
    story.outcome.attempts[1] = {"number": 1, "reason": "NodeLost", "charge": "disruption"}
    story.start(2, "1", "x")
    story.send(2, "acked", "before-idempotent", "a")
    story.send(2, "acked", "pay-idempotent", story.pay(2, "pay-idempotent"))
    story.step(2, "after-idempotent", "b")
    story.succeed()
    return story
