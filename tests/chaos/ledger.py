"""All that the judge knows of a session. Times are seconds since its start, on the driver's clock."""

from dataclasses import dataclass, field
from typing import Any

EFFECTS = ("idempotent", "reconcile", "once")
# The `timeout` of a payment that is reconciled, and the life of a ticket.
EFFECT_TIMEOUT = 8
NODE_FAULTS = ("power cut", "freeze", "partition api", "partition s3", "partition all", "drain")
FAULTS = (*NODE_FAULTS, "operator kill", "S3 outage", "API outage")
PAYERS = ("shell", "gateway", "LangGraph", "workspace", "parent", "child")
# The `durability.maxLag` of the runs that have one.
MAX_LAG = 1


@dataclass(frozen=True)
class Order:
    """What a run is to do."""

    payments: tuple[str, ...]
    needs_approval: str = ""
    answer: str = "Approve"
    payer: str = "shell"
    lags: bool = False
    # The key of each, which is also the kind of its one payment.
    children: tuple[str, ...] = ()

    @property
    def due(self) -> list[str]:
        """The keys of the payments that must be made."""
        rejected = self.needs_approval if self.answer == "Reject" else None
        return [f"pay-{kind}" for kind in self.payments if kind != rejected]

    @property
    def keys(self) -> list[str]:
        """Those of the run's outputs, in the order of its work. The gateway hides an approval."""
        keys = []
        for kind in self.payments:
            asks = kind == self.needs_approval and self.payer != "gateway"
            pays = f"pay-{kind}" in self.due
            keys += [f"before-{kind}", *["approval"] * asks, *[f"pay-{kind}"] * pays, f"after-{kind}"]
        return keys


def child_of(run: str, key: str) -> str:
    """What the ledger calls a child, whatever the cluster does."""
    return f"{run}.{key}"


@dataclass(frozen=True)
class Note:
    """One thing that the provider heard or did, or that the person or the model did, in `attempt` 0.

    | `what`                     | `key`      | `value`                                       |
    | started                    | the node   | random                                        |
    | resumed, saving, saved     | the round  | the state                                     |
    | ran                        | the step   | its result, or for a payment the ticket       |
    | acked                      | the step   | the result that the runtime gave              |
    | opened                     | a payment  | the ticket, which is the number of this note  |
    | charged, repeated, refused | a payment  | the ticket; that of a charge is its receipt   |
    | probed                     | a payment  | the receipt, if any                           |
    | completed                  |            |                                               |
    | asked, answered            | the step   | the request's kind; the receipt or the action |
    | said                       | the turn   | the nonce of the model's answer               |
    | concluded                  |            | any model's last answer: KEY=RESULT,...       |
    | found, left                | a digest   | the workspace's log: KEY=RESULT,...           |
    | spawned, joined            | the child  | its run id; the result of its last step       |
    """

    number: int
    at: float
    run: str
    attempt: int
    what: str
    key: str
    value: str


@dataclass
class Hit:
    """A fault that was inflicted, with the runs whose agents were at work where it struck."""

    kind: str
    target: str
    met: list[str]
    began: float
    ended: float | None = None


@dataclass
class Outcome:
    """What the product has said of a run. It is judged, and proves nothing about steps or payments."""

    status: dict[str, Any] = field(default_factory=dict)
    # By number. A status has only the last ten.
    attempts: dict[int, dict[str, Any]] = field(default_factory=dict)
    # Its name on the cluster, and the uid of each AgentRun that has stood for it.
    name: str = ""
    objects: list[str] = field(default_factory=list)
    # Why it needed a person for more than the order calls for.
    escalation: str = ""
    succeeded_at: float | None = None


@dataclass
class Ledger:
    # How long after the last fault every run must have succeeded.
    settling: float
    orders: dict[str, Order] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    hits: list[Hit] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    left_running: list[str] = field(default_factory=list)
    ended_at: float = 0
    # Why the session did not reach its end.
    cut_short: str = ""

    @property
    def calm_since(self) -> float:
        return max((hit.ended or hit.began for hit in self.hits), default=0)

    def add(self, run: str, order: Order) -> None:
        """With its children."""
        # Another thread may look up the outcome of any run that has an order.
        self.outcomes[run] = Outcome()
        self.orders[run] = order
        for key in order.children:
            self.add(child_of(run, key), Order((key,), payer="child", lags=order.lags))

    def notes_by_run(self) -> dict[str, list[Note]]:
        by_run: dict[str, list[Note]] = {run: [] for run in self.orders}
        for note in self.notes:
            by_run[note.run].append(note)
        return by_run


def only(notes: list[Note], *whats: str, key: str | None = None) -> list[Note]:
    return [note for note in notes if note.what in whats and key in (None, note.key)]
