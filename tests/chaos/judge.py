"""The verdicts, as a pure function of the ledger.

A note can be late, as when its node is frozen, so its arrival proves only that what the agent did
next came later still. Attempts are therefore compared by number, and never by when an
acknowledgement was heard of.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .lag import is_plain, unflushed
from .ledger import EFFECT_TIMEOUT, FAULTS, PAYERS, Ledger, Note, Order, Outcome, child_of, only

LOST = "No acknowledged step or checkpoint lost"
FENCED = "No write of an old attempt acknowledged"
PAID = "No payment doubled or missing"
FILES = "Files agree with steps"
FAMILY = "No child lost, doubled or misreported"
STUCK = "No run stuck, escalated or charged a failure"
LEFT = "No pod left running"
TRIED = "Every kind of fault struck, and every kind of payer was taken over"
VERDICTS = (LOST, FENCED, PAID, FILES, FAMILY, STUCK, LEFT, TRIED)
LAGGING = "`maxLag`"
KINDS = (*PAYERS, LAGGING)


@dataclass(frozen=True)
class Finding:
    verdict: str
    run: str
    what: str


def judge(ledger: Ledger) -> list[Finding]:
    findings = []
    for run, notes in ledger.notes_by_run().items():
        order, outcome = ledger.orders[run], ledger.outcomes[run]
        excused = unflushed(notes, order, outcome)
        binding = [note for note in notes if note not in excused]
        checks = (
            (LOST, lost_steps(binding)),
            (LOST, lost_checkpoints(binding)),
            (LOST, wrong_outputs(notes, order, outcome)),
            (FENCED, unfenced_writes(binding)),
            (PAID, wrong_payments(notes, order, outcome)),
            (PAID, early_probes(notes)),
            (FILES, wrong_files(notes, binding, order, outcome)),
            (FAMILY, wrong_children(ledger, run, notes)),
            (STUCK, bad_ending(ledger, outcome)),
        )
        findings += [Finding(verdict, run, what) for verdict, found in checks for what in found]
    findings += [Finding(LEFT, "", what) for what in ledger.left_running]
    return findings + [Finding(TRIED, "", what) for what in untried(ledger)]


def lost_steps(notes: list[Note]) -> Iterator[str]:
    for key in dict.fromkeys(ack.key for ack in only(notes, "acked")):
        acks = only(notes, "acked", key=key)
        first = min(acks, key=lambda ack: ack.attempt)
        for ack in acks:
            if ack.value != first.value:
                yield f"{key} was {first.value} in attempt {first.attempt}, and {ack.value} in {ack.attempt}"
        if first.value not in [made.value for made in only(notes, "ran", "answered", "said", key=key)]:
            yield f"{key} has the result {first.value}, which nobody produced"
        for again in only(notes, "ran", "probed", key=key):
            # A probe's request can be sent twice, and the first arrive last.
            later = again.what == "ran" and again.attempt == first.attempt and again.number > first.number
            if later or again.attempt > first.attempt:
                yield f"{key}, acknowledged in attempt {first.attempt}, {again.what} in {again.attempt}"
        if any(asked.number > first.number for asked in only(notes, "asked", key=key)):
            yield f"{key} was acknowledged in attempt {first.attempt}, and then put to a person"
    for completed in only(notes, "completed"):
        if any(start.attempt > completed.attempt for start in only(notes, "started")):
            yield f"attempt {completed.attempt} completed the run, and another followed"


def lost_checkpoints(notes: list[Note]) -> Iterator[str]:
    for resumed in only(notes, "resumed"):
        earlier = [note for note in notes if note.attempt < resumed.attempt]
        said = f"attempt {resumed.attempt} resumed from checkpoint {resumed.key}"
        sent = [saving.value for saving in only(earlier, "saving", key=resumed.key)]
        if resumed.key != "0" and resumed.value not in sent:
            yield f"{said} with a state that nobody saved"
        for known in only(earlier, "saved", "resumed"):
            if int(known.key) > int(resumed.key) or (
                known.key == resumed.key and known.value != resumed.value
            ):
                yield f"{said}, without the checkpoint {known.key} that attempt {known.attempt} had"


def pairs(text: str) -> list[tuple[str, str]]:
    return [(key, value) for key, _, value in (pair.partition("=") for pair in text.split(",") if pair)]


def wrong_outputs(notes: list[Note], order: Order, outcome: Outcome) -> Iterator[str]:
    if outcome.succeeded_at is None:
        return
    outputs = outcome.status.get("outputs") or {}
    if order.payer == "gateway":
        # It completes with no outputs, and tells its model's last answer instead.
        conclusions = list(dict.fromkeys(note.value for note in only(notes, "concluded")))
        outputs = dict(pairs(conclusions[-1])) if conclusions else {}
        if len(conclusions) > 1 or any(len(pairs(text)) > len(order.keys) for text in conclusions):
            yield f"the model was shown a turn twice, or two conversations: {conclusions}"
    for key in order.keys:
        if outputs.get(key) not in [ack.value for ack in only(notes, "acked", key=key)]:
            yield f"the outputs have {outputs.get(key)} for {key}, which was never acknowledged"


def late_notes(notes: list[Note]) -> list[Note]:
    """Those of an agent that arrived after a newer one had started."""
    newest, late = 0, []
    for note in notes:
        newest = max(newest, note.attempt)
        if 0 < note.attempt < newest:
            late.append(note)
    return late


def unfenced_writes(notes: list[Note]) -> Iterator[str]:
    # The agent sends a write only once the first note is answered, and the second once it is acknowledged.
    proof = {"ran": "acked", "charged": "acked", "saving": "saved", "opened": "ran"}
    for before in only(late_notes(notes), *proof):
        for after in only(notes, proof[before.what], key=before.key):
            same_try = before.what != "opened" or after.value == before.value
            if after.attempt == before.attempt and after.number > before.number and same_try:
                yield f"attempt {after.attempt} wrote {after.key} ({after.what}) after a newer one began"
    for attempt, agents in Counter(start.attempt for start in only(notes, "started")).items():
        if agents > 1:
            yield f"attempt {attempt} had {agents} agents"


def wrong_payments(notes: list[Note], order: Order, outcome: Outcome) -> Iterator[str]:
    for kind in order.payments:
        key = f"pay-{kind}"
        charges, due = only(notes, "charged", key=key), int(key in order.due)
        if len(charges) > due or (len(charges) < due and outcome.succeeded_at is not None):
            yield f"{key} was charged {len(charges)} times instead of {due}"
        receipts = [charge.value for charge in charges]
        for ack in only(notes, "acked", key=key):
            if ack.value not in receipts:
                yield f"{key} has the receipt {ack.value} in attempt {ack.attempt}, of no charge"
        # Being told to pay again is the fault, whether or not that ticket reached the provider in time.
        for again in only(notes, "ran", key=key) if kind != "idempotent" else []:
            if any(int(again.value) > int(receipt) for receipt in receipts):
                yield f"{key} was paid, and attempt {again.attempt} was told to pay it again"
        if kind == order.needs_approval and charges:
            answers = only(notes[: notes.index(charges[0])], "answered", key="approval")
            if "Approve" not in [answer.value for answer in answers]:
                yield f"{key} was charged without an approval"


def early_probes(notes: list[Note]) -> Iterator[str]:
    """A probe that finds nothing while a payment may still arrive doubles it only with bad luck."""
    for probe in only(notes, "probed"):
        tried = [ran.value for ran in only(notes, "ran", key=probe.key) if ran.number < probe.number]
        # A probe that was answered can arrive a second time, after the try that it allowed.
        first = next(note for note in only(notes, "probed", key=probe.key) if note.attempt == probe.attempt)
        for opened in only(notes, "opened", key=probe.key):
            relevant = probe is first and opened.attempt <= probe.attempt and opened.value in tried
            if relevant and probe.at < opened.at + EFFECT_TIMEOUT:
                yield f"attempt {probe.attempt} probed {probe.key} within the timeout of an earlier try"


def wrong_files(notes: list[Note], binding: list[Note], order: Order, outcome: Outcome) -> Iterator[str]:
    """The log has a line for each plain step that is recorded, and the other file is as the last left it."""
    if order.payer != "workspace":
        return
    steps = [note for note in only(notes, "ran", "acked") if is_plain(note)]
    for shown in only(notes, "found", "left"):
        said, log = f"attempt {shown.attempt} {shown.what}", pairs(shown.value)
        own = [step for step in steps if step.attempt == shown.attempt]
        acked = [(ack.key, ack.value) for ack in only(own, "acked")]
        if shown.key != (log[-1][1] if log else ""):
            yield f"{said} two files that are of different steps"
        if shown.what == "left":
            if log != acked:
                yield f"{said} the log {log} after the steps {acked}"
            continue
        ran = [step.key for step in only(own, "ran")]
        earlier = [step for step in steps if step.attempt < shown.attempt]
        recorded = [pair for pair in acked if pair[0] not in ran]
        recorded += [(ack.key, ack.value) for ack in only(earlier, "acked") if ack in binding]
        for key, value in dict.fromkeys(recorded):
            if (key, value) not in log:
                yield f"{said} no edit of {key}, which is recorded"
        made = [(step.key, step.value) for step in only(earlier, "ran")]
        for key, value in log:
            if key in ran or (key, value) not in made or [logged for logged, _ in log].count(key) > 1:
                yield f"{said} an edit of {key} that is not recorded"
    if outcome.succeeded_at is not None and not (only(notes, "found") and only(notes, "left")):
        yield "it succeeded, and never showed its files"


def wrong_children(ledger: Ledger, run: str, notes: list[Note]) -> Iterator[str]:
    if (objects := len(ledger.outcomes[run].objects)) > 1:
        yield f"it had {objects} AgentRuns"
    for key in ledger.orders[run].children:
        child = ledger.outcomes[child_of(run, key)]
        ids = {note.value for note in only(notes, "spawned", key=key)} | {child.status.get("runId")}
        if len(ids := ids - {None}) > 1:
            yield f"the child {key} had the run ids {sorted(map(str, ids))}"
        joins = only(notes, "joined", key=key)
        if ledger.outcomes[run].succeeded_at is not None and not joins:
            yield f"it succeeded without the child {key}"
        # The driver may have been cut short before it saw the child's end.
        for join in joins if child.succeeded_at is not None or not ledger.cut_short else []:
            if join.value != (result := (child.status.get("outputs") or {}).get(f"after-{key}")):
                yield f"attempt {join.attempt} got {join.value} from the child {key}, which gave {result}"


def bad_ending(ledger: Ledger, outcome: Outcome) -> Iterator[str]:
    status = outcome.status
    if outcome.escalation:
        yield f"it stopped as {outcome.escalation}"
    elif outcome.succeeded_at is None:
        if not ledger.cut_short or ledger.ended_at - ledger.calm_since >= ledger.settling:
            yield f"it is still {status.get('phase')} ({status.get('reason')}): {status.get('message')}"
    elif (late := outcome.succeeded_at - ledger.calm_since) > ledger.settling:
        yield f"it succeeded only {late:.0f} s after the last fault"
    if failures := status.get("spent", {}).get("failures"):
        charged = [attempt for attempt in outcome.attempts.values() if attempt.get("charge") == "failure"]
        why = "; ".join(f"attempt {attempt['number']}: {attempt.get('message')}" for attempt in charged)
        yield f"its healthy agent was charged {failures} failures ({why})"


def kinds_of(order: Order) -> list[str]:
    return [order.payer, LAGGING] if order.lags else [order.payer]


def takeovers(ledger: Ledger) -> Counter[str]:
    """Agents that were disrupted, and followed by another, by their run."""
    counts: Counter[str] = Counter()
    for run, notes in ledger.notes_by_run().items():
        replaced = sorted({start.attempt for start in only(notes, "started")})[:-1]
        attempts = ledger.outcomes[run].attempts
        counts[run] = sum(attempts.get(number, {}).get("charge") == "disruption" for number in replaced)
    return +counts


def payments_in_doubt(ledger: Ledger) -> list[Note]:
    """The charges that were made by one attempt, and left for a later one to find out about."""
    return [
        charge
        for notes in ledger.notes_by_run().values()
        for charge in only(notes, "charged")
        if any(
            note.attempt > charge.attempt or (note.what, note.value) == ("answered", charge.value)
            for note in only(notes, "repeated", "probed", "answered", key=charge.key)
        )
    ]


def untried(ledger: Ledger) -> Iterator[str]:
    """A session that put nothing to the test must not pass."""
    if ledger.cut_short:
        yield f"the session was cut short: {ledger.cut_short}"
    for kind in FAULTS:
        if not any(hit.kind == kind for hit in ledger.hits):
            yield f"there was no {kind}"
    taken_over = {kind for run in takeovers(ledger) for kind in kinds_of(ledger.orders[run])}
    for kind in KINDS:
        if kind not in taken_over:
            yield f"no {kind} run was taken over"
    if not payments_in_doubt(ledger):
        yield "no fault fell between a payment and its record"
