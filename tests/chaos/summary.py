"""A session's figures and verdicts, as Markdown."""

from collections import Counter

from benches.python.table import markdown

from .judge import VERDICTS, Finding, late_notes, payments_in_doubt, takeovers
from .ledger import EFFECTS, FAULTS, Hit, Ledger, only

MAX_FINDINGS = 30


def overlap(one: Hit, other: Hit) -> bool:
    return (
        one is not other
        and one.began <= (other.ended or other.began)
        and other.began <= (one.ended or one.began)
    )


def faults_table(ledger: Ledger, lease: int) -> str:
    rows = []
    for kind in FAULTS:
        hits = [hit for hit in ledger.hits if hit.kind == kind]
        longer = sum((hit.ended or hit.began) - hit.began > lease for hit in hits)
        overlapping = sum(any(overlap(hit, other) for other in ledger.hits) for hit in hits)
        figures = (len(hits), longer, overlapping, len({run for hit in hits for run in hit.met}))
        rows.append([kind[0].upper() + kind[1:], *map(str, figures)])
    return markdown(["Fault", "Times", "Longer than the Lease", "Overlapping another", "Runs met"], rows)


def payments_table(ledger: Ledger) -> str:
    in_doubt = payments_in_doubt(ledger)
    late = [note for notes in ledger.notes_by_run().values() for note in late_notes(notes)]
    rows = []
    for kind in EFFECTS:
        key = f"pay-{kind}"
        figures = (
            sum(key in order.due for order in ledger.orders.values()),
            len(only(ledger.notes, "charged", key=key)),
            len(only(ledger.notes, "ran", key=key)),
            len(only(in_doubt, "charged", key=key)),
            len(only(late, "charged", "repeated", "refused", key=key)),
        )
        rows.append([f"`{kind}`", *map(str, figures)])
    return markdown(
        ["Payment", "Due", "Charged", "Tries", "Paid but not recorded", "Sent by an old attempt"], rows
    )


def summary(ledger: Ledger, findings: list[Finding], *, seed: int, lease: int) -> str:
    outcomes, notes = ledger.outcomes.values(), ledger.notes
    succeeded = [outcome.succeeded_at for outcome in outcomes if outcome.succeeded_at is not None]
    endings = Counter(attempt.get("reason") for outcome in outcomes for attempt in outcome.attempts.values())
    reasons = ", ".join(f"`{reason}` {count}" for reason, count in endings.most_common() if reason)
    steps = {(ack.run, ack.key) for ack in only(notes, "acked")}
    facts = (
        f"Seed {seed}, `leaseDuration` {lease} s: {len(ledger.orders)} runs through {len(ledger.hits)} "
        f"faults in {ledger.ended_at / 60:.1f} minutes. {len(succeeded)} succeeded, the last "
        f"{max(max(succeeded, default=0) - ledger.calm_since, 0):.0f} s after the last fault. "
        f"{len(steps)} steps and {len(only(notes, 'saved'))} checkpoints were acknowledged, "
        f"{takeovers(ledger)} agents taken over, and {len(only(notes, 'answered'))} decisions made. "
        f"Attempts ended as {reasons or 'none'}."
    )
    broken = Counter(finding.verdict for finding in findings)
    holds = dict.fromkeys(VERDICTS, "Until it was cut short" if ledger.cut_short else "Yes")
    holds |= {verdict: f"**No**: {count}" for verdict, count in broken.items()}
    found = [f"- {finding.run or 'Session'}: {finding.what}" for finding in findings[:MAX_FINDINGS]]
    if len(findings) > MAX_FINDINGS:
        found.append(f"- And {len(findings) - MAX_FINDINGS} more")
    parts = (
        facts,
        faults_table(ledger, lease),
        payments_table(ledger),
        markdown(["Verdict", "Holds"], holds.items()),
    )
    return "\n\n".join([*parts, "\n".join(found)]).rstrip()
