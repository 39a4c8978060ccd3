"""The figures and verdicts of one session, or of several together, as Markdown."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from benches.python.table import markdown

from . import lag
from .judge import KINDS, VERDICTS, Finding, kinds_of, late_notes, payments_in_doubt, takeovers
from .ledger import EFFECTS, FAULTS, Hit, Ledger, only

MAX_FINDINGS = 30
Rows = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Result:
    seed: int
    ledger: Ledger
    findings: list[Finding]


def overlap(one: Hit, other: Hit) -> bool:
    return (
        one is not other
        and one.began <= (other.ended or other.began)
        and other.began <= (one.ended or one.began)
    )


def fault_rows(ledger: Ledger, lease: int) -> Rows:
    rows: Rows = {}
    for kind in FAULTS:
        hits = [hit for hit in ledger.hits if hit.kind == kind]
        rows[kind[0].upper() + kind[1:]] = (
            len(hits),
            sum((hit.ended or hit.began) - hit.began > lease for hit in hits),
            sum(any(overlap(hit, other) for other in ledger.hits) for hit in hits),
            len({run for hit in hits for run in hit.met}),
        )
    return rows


def payer_rows(ledger: Ledger) -> Rows:
    by_run, taken_over = ledger.notes_by_run(), takeovers(ledger)
    in_doubt = Counter(charge.run for charge in payments_in_doubt(ledger))
    rows: Rows = {}
    for kind in KINDS:
        runs = [run for run, order in ledger.orders.items() if kind in kinds_of(order)]
        rows[kind[0].upper() + kind[1:]] = (
            len(runs),
            sum(taken_over[run] for run in runs),
            sum(len(only(by_run[run], "charged")) for run in runs),
            sum(in_doubt[run] for run in runs),
            sum(len(lag.lost(by_run[run], ledger.orders[run], ledger.outcomes[run])) for run in runs),
        )
    return rows


def payment_rows(ledger: Ledger) -> Rows:
    in_doubt = payments_in_doubt(ledger)
    late = [note for notes in ledger.notes_by_run().values() for note in late_notes(notes)]
    rows: Rows = {}
    for kind in EFFECTS:
        key = f"pay-{kind}"
        rows[f"`{kind}`"] = (
            sum(key in order.due for order in ledger.orders.values()),
            len(only(ledger.notes, "charged", key=key)),
            len(only(ledger.notes, "ran", key=key)),
            len(only(in_doubt, "charged", key=key)),
            len(only(late, "charged", "repeated", "refused", key=key)),
        )
    return rows


def summed(heads: list[str], rows_of: Callable[[Ledger], Rows], ledgers: list[Ledger]) -> str:
    tables = [rows_of(ledger) for ledger in ledgers]
    columns = {name: zip(*(table[name] for table in tables), strict=True) for name in tables[0]}
    return markdown(heads, [[name, *(str(sum(column)) for column in row)] for name, row in columns.items()])


def facts(results: list[Result], lease: int) -> str:
    ledgers = [result.ledger for result in results]
    outcomes = [outcome for ledger in ledgers for outcome in ledger.outcomes.values()]
    notes = [note for ledger in ledgers for note in ledger.notes]
    settled = [
        outcome.succeeded_at - ledger.calm_since
        for ledger in ledgers
        for outcome in ledger.outcomes.values()
        if outcome.succeeded_at is not None
    ]
    endings = Counter(attempt.get("reason") for outcome in outcomes for attempt in outcome.attempts.values())
    reasons = ", ".join(f"`{reason}` {count}" for reason, count in endings.most_common() if reason)
    faults = sum(len(ledger.hits) for ledger in ledgers)
    steps = sum(len({(ack.run, ack.key) for ack in only(ledger.notes, "acked")}) for ledger in ledgers)
    return (
        f"Seed{'s' * (len(results) > 1)} {', '.join(str(result.seed) for result in results)}, "
        f"`leaseDuration` {lease} s: {len(outcomes)} runs through {faults} "
        f"faults in {sum(ledger.ended_at for ledger in ledgers) / 60:.1f} minutes. {len(settled)} succeeded, "
        f"the last {max([0, *settled]):.0f} s after the last fault. "
        f"{steps} steps and {len(only(notes, 'saved'))} checkpoints were acknowledged, "
        f"{sum(takeovers(ledger).total() for ledger in ledgers)} agents taken over, "
        f"and {len(only(notes, 'answered'))} decisions made. Attempts ended as {reasons or 'none'}."
    )


def summary(results: list[Result], lease: int) -> str:
    ledgers = [result.ledger for result in results]
    broken = Counter(finding.verdict for result in results for finding in result.findings)
    is_whole = not any(ledger.cut_short for ledger in ledgers)
    holds = dict.fromkeys(VERDICTS, "Yes" if is_whole else "Until it was cut short")
    holds |= {verdict: f"**No**: {count}" for verdict, count in broken.items()}
    found = [
        f"- Seed {result.seed}{finding.run and ', ' + finding.run}: {finding.what}"
        for result in results
        for finding in result.findings
    ]
    if len(found) > MAX_FINDINGS:
        found[MAX_FINDINGS:] = [f"- And {len(found) - MAX_FINDINGS} more"]
    fault_heads = ["Fault", "Times", "Longer than the Lease", "Overlapping another", "Runs met"]
    payer_heads = ["Payer", "Runs", "Takeovers", "Charged", "Paid but not recorded", "Lost within `maxLag`"]
    payment_heads = ["Payment", "Due", "Charged", "Tries", "Paid but not recorded", "Sent by an old attempt"]
    parts = (
        facts(results, lease),
        summed(fault_heads, lambda ledger: fault_rows(ledger, lease), ledgers),
        summed(payer_heads, payer_rows, ledgers),
        summed(payment_heads, payment_rows, ledgers),
        markdown(["Verdict", "Holds"], holds.items()),
        "\n".join(found),
    )
    return "\n\n".join(parts).rstrip()
