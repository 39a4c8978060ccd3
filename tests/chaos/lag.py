"""Which acknowledgements a run with `durability.maxLag` was allowed to lose."""

from .ledger import MAX_LAG, Note, Order, Outcome, only

# The note that comes before each kind of plain write, by the note of its acknowledgement.
SENT = {"acked": "ran", "saved": "saving"}


def is_plain(note: Note) -> bool:
    return note.what in ("saving", "saved") or (
        note.what in ("ran", "acked") and note.key.startswith(("before-", "after-"))
    )


def unflushed(notes: list[Note], order: Order, outcome: Outcome) -> list[Note]:
    """In each attempt, the acknowledged plain writes after the last that must be in the store."""
    # All of a gateway agent's writes are calls of its model.
    if not order.lags or order.payer == "gateway":
        return []
    found = []
    for attempt in sorted({note.attempt for note in notes} - {0}):
        # The wait or the effect that stopped it has flushed.
        if outcome.attempts.get(attempt, {}).get("reason") != "Stopped":
            own = [note for note in notes if note.attempt == attempt]
            later = [note for note in notes if note.attempt > attempt]
            flushed = max((proof(note, own, later) for note in own), default=-1)
            found += [note for note in only(own, *SENT) if note.number > flushed]
    return found


def proof(note: Note, own: list[Note], later: list[Note]) -> int:
    """The number of the last note of its attempt that `note` shows to be in the store, or -1."""
    if not is_plain(note):
        return note.number if note.what in ("ran", "acked", "spawned", "joined", "completed") else -1
    # Only a suffix may be lost, so a write that a later attempt has seen vouches for those before it.
    if note.value in [seen.value for seen in only(later, "acked", "resumed")]:
        return note.number
    if note.what not in SENT:
        return -1
    sent = [before for before in only(own, SENT[note.what], key=note.key) if before.value == note.value]
    if not sent:  # It was replayed.
        return note.number
    # A call waits for every write that is older than the lag.
    return max((ack.number for ack in only(own, *SENT) if ack.at + MAX_LAG < sent[0].at), default=-1)


def lost(notes: list[Note], order: Order, outcome: Outcome) -> list[Note]:
    """Those of them that a later attempt did again."""
    return [
        ack
        for ack in unflushed(notes, order, outcome)
        if any(again.attempt > ack.attempt for again in only(notes, SENT[ack.what], key=ack.key))
    ]
