"""Where a fault can strike now, if anywhere."""

from collections import Counter

from .ledger import NODE_FAULTS, Hit, Ledger
from .provider import Provider
from .schedule import Fault

# The longest that a working agent says nothing to the provider, with a margin.
SILENCE = 2
MAX_OVERLAP = 4
SERVICES = {"operator kill": "operator", "S3 outage": "s3", "API outage": "apiserver"}


def ongoing(ledger: Ledger) -> list[Hit]:
    return [hit for hit in ledger.hits if hit.ended is None]


def at_work(provider: Provider) -> dict[str, str]:
    """The node of each run whose agent has just been heard, or has been held up by an outage of S3 since."""
    ledger, now = provider.ledger, provider.clock()
    since = min([now, *(hit.began for hit in ongoing(ledger) if hit.kind == "S3 outage")]) - SILENCE
    # An agent has not outlived one of these unless it has been heard after it.
    emptied = {hit.target: hit.ended or now for hit in ledger.hits if hit.kind in ("power cut", "drain")}
    return {
        run: node
        for run, (node, last) in provider.agents().items()
        if last.at >= max(since, emptied.get(node, 0))
        and not ledger.outcomes[run].attempts.get(last.attempt, {}).get("endedAt")
    }


def starting(provider: Provider) -> Counter[str]:
    """How many pods each node has whose agent has not been heard yet."""
    heard = provider.newest_attempts()
    return Counter(
        attempt.get("node", "")
        for run, outcome in list(provider.ledger.outcomes.items())
        for attempt in outcome.status.get("attempts", [])[-1:]
        if not attempt.get("endedAt") and attempt["number"] > heard.get(run, 0)
    )


def aim(fault: Fault, provider: Provider) -> Hit | None:
    busy = {hit.target for hit in ongoing(provider.ledger)}
    if len(busy) >= MAX_OVERLAP or ("apiserver" in busy and fault.kind in ("drain", "operator kill")):
        return None
    nodes = {run: node for run, node in at_work(provider).items() if node not in busy}
    if fault.kind in NODE_FAULTS:
        # Striking the first agent that is back would kill the same starting pods again and again.
        working, waking = Counter(nodes.values()), starting(provider)
        targets = sorted(node for node in nodes.values() if working[node] >= waking[node])
    else:
        targets = [SERVICES[fault.kind]] if nodes else []
    # A node comes once for each of its agents, so the busier ones are struck more often.
    if not targets or (target := targets[int(fault.aim * len(targets))]) in busy:
        return None
    met = [run for run, node in nodes.items() if node == target or fault.kind not in NODE_FAULTS]
    return Hit(fault.kind, target, met, provider.clock())
