"""What a seed decides: the faults, and what each run is to do."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

from .ledger import EFFECTS, FAULTS, NODE_FAULTS, Order

# Long enough for Kubernetes to mark the node as unreachable.
NODE_GIVEN_UP = 60
# The number of a run also decides on its `runId` (2), lag (3) and approval (5), so this length is a prime.
ROTA = ("parent", "gateway", "LangGraph", "workspace", "shell", "gateway", "workspace")


@dataclass(frozen=True)
class Fault:
    kind: str
    # How long after the fault before it it is due, with a mean of 1.
    after: float
    seconds: float
    # From 0 to 1: the node of which agent.
    aim: float


def faults(seed: int, lease: float) -> Iterator[Fault]:
    """Deals the kinds like cards, and each in turn shorter and longer than the Lease.

    Every other deal has only the faults of nodes, as runs are taken over only while the services are up.
    """
    chance = random.Random(f"faults {seed}")
    is_long = {kind: chance.random() < 0.5 for kind in FAULTS}
    for deal in itertools.count():
        deck = NODE_FAULTS if deal % 2 else FAULTS
        given_up = chance.choice(("power cut", "freeze", "partition all")) if deal % 6 == 5 else None
        for kind in chance.sample(deck, len(deck)):
            is_long[kind] = not is_long[kind]
            seconds = lease * (chance.uniform(1.3, 2.7) if is_long[kind] else chance.uniform(0.15, 0.7))
            # They come in bursts, with calm between.
            after = chance.uniform(0.05, 0.45) if chance.random() < 0.5 else chance.uniform(1, 2.5)
            yield Fault(kind, after, NODE_GIVEN_UP if kind == given_up else seconds, chance.random())


def order(seed: int, number: int) -> Order:
    chance = random.Random(f"run {seed} {number}")
    payer = ROTA[(number - 1) % len(ROTA)]
    # A tool has no idempotency key or probe, and a rejection would end its conversation.
    payments = ("once",) if payer == "gateway" else tuple(chance.sample(EFFECTS, len(EFFECTS)))
    return Order(
        payments,
        needs_approval="" if number % 5 else chance.choice(payments),
        answer="Reject" if number % 20 == 0 and payer != "gateway" else "Approve",
        payer=payer,
        lags=number % 3 == 0,
        children=tuple(chance.sample(EFFECTS, 2)) if payer == "parent" else (),
    )
