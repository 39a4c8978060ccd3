//! The end of a journal: finding it, and adding one slot to it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Annotation, Attempt, Damage, Entry, Journal, Ledger, Progress, Record, Result, SlotNumber,
    body::Body,
    format::{self, Header, Kind},
    layout,
    slot::Slot,
};
use crate::{
    api::JournalStatus,
    store::{Creation, ErrorKind, StoreError},
    util::ambient::Id,
};

/// A journal's id and a slot that it has reached, as known from outside the store. A
/// journal that contradicts them is damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    pub id: Id,
    pub slot: SlotNumber,
}

impl From<&JournalStatus> for Known {
    fn from(shown: &JournalStatus) -> Self {
        Self { id: shown.id.parse().unwrap_or_default(), slot: SlotNumber(shown.slot) }
    }
}

/// A journal as of one slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub id: Id,
    pub slot: SlotNumber,
    /// When the slot was written, by its writer's clock.
    pub at: Timestamp,
    #[serde(with = "super::in_arc")]
    pub ledger: Arc<Ledger>,
    pub progress: Progress,
    pub(super) write: Id,
    pub(super) ledger_slot: SlotNumber,
    pub(super) key: Option<super::keyring::KeyId>,
}

/// The result of trying to append one slot.
pub enum Commit {
    Won(Head),
    /// Another writer took the slot. The write must be checked again against this head, which includes it.
    Lost(Head),
}

impl Head {
    /// A journal with no slots, whose first will come after `slot`.
    pub fn empty(id: Id, slot: SlotNumber) -> Self {
        Self {
            id,
            slot,
            at: Timestamp::UNIX_EPOCH,
            ledger: Arc::new(Ledger::new(slot.next())),
            progress: Progress::default(),
            write: Id::default(),
            ledger_slot: SlotNumber(0),
            key: None,
        }
    }

    pub fn known(&self) -> Known {
        Known { id: self.id, slot: self.slot }
    }

    /// Whether an attempt is under way, and may yet write.
    pub fn has_agent(&self) -> bool {
        self.ledger.bound.is_some() && self.ledger.cancelled.is_none()
    }

    /// The last slot that has changed the ledger.
    pub fn ledger_slot(&self) -> SlotNumber {
        self.ledger_slot
    }

    /// A number that changes whenever an effect begins. A rewind that was confirmed at another number may
    /// cross effects that its author has not seen.
    pub fn effects_mark(&self) -> u64 {
        let latest = self.ledger.bound.as_ref().or(self.ledger.last().and_then(|last| last.bound.as_ref()));
        // The first release's runtime does not count effects, so any step of its may be one.
        match latest.is_some_and(|bound| bound.reads == format::FIRST_VERSION) {
            true => self.progress.steps.saturating_add(self.progress.unresolved.len() as u64),
            false => self.progress.effects,
        }
    }

    /// The key that a step with this input sends to its provider, when it happens for the `generation`th time.
    pub fn idempotency_key(&self, key: &str, input: Id, generation: u32) -> Id {
        let key = Id::digest(&[&self.id.0, key.as_bytes(), &input.0]);
        if generation == 0 { key } else { Id::digest(&[&key.0, &generation.to_be_bytes()]) }
    }

    /// Builds the next slot, with `entries`, without writing it.
    pub(super) fn draft(&self, entries: Vec<Entry>, write: Id, now: Timestamp) -> std::io::Result<Slot> {
        let at = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        let (all, inline): (Vec<_>, Vec<_>) =
            entries.into_iter().map(|entry| (entry.record, entry.inline)).unzip();
        let mut progress = self.progress.clone();
        let mut ledger =
            all.iter().any(|record| self.ledger.is_changed_by(record)).then(|| Ledger::clone(&self.ledger));
        let (mut records, mut annotations) = (Vec::new(), Vec::new());
        for record in all {
            if let Some(ledger) = &mut ledger {
                ledger.apply(&record, &progress, at);
            }
            progress.apply(&record, at);
            match record {
                Record::Annotation(annotation) => {
                    let of = (records.len() as u32).checked_sub(1).filter(|_| annotation.events.is_empty());
                    annotations.push(Annotation { of, ..*annotation });
                }
                record => records.push(record),
            }
        }
        let header = Header {
            previous: self.write,
            ledger: self.ledger_slot.0,
            ..Header::new(Kind::Slot, self.id, self.slot.next().0, write)
        };
        Slot::new(header, Body { at, records, progress, ledger, annotations }, &inline)
    }

    /// The journal as of `slot`, given that the ledger has not changed between this head and it.
    fn moved_to(&self, slot: &Slot) -> Self {
        let (ledger, ledger_slot) = match &slot.body.ledger {
            Some(ledger) => (Arc::new(ledger.clone()), slot.number()),
            None => (self.ledger.clone(), self.ledger_slot),
        };
        Self {
            id: slot.header.journal,
            slot: slot.number(),
            at: slot.body.at,
            ledger,
            progress: slot.body.progress.clone(),
            write: slot.header.write,
            ledger_slot,
            key: slot.header.key,
        }
    }

    /// The journal after `slot`, which must be the next one.
    pub(super) fn follow(&self, key: &str, slot: &Slot) -> std::result::Result<Self, Damage> {
        if slot.header.journal != self.id || slot.header.previous != self.write {
            return Err(Damage::corrupt(key, "does not follow from the slot before it"));
        }
        if slot.body.ledger.as_ref().is_some_and(|ledger| ledger.first != self.ledger.first) {
            return Err(Damage::corrupt(key, "differs from other slots on where its journal begins"));
        }
        Ok(self.moved_to(slot))
    }
}

impl Journal {
    /// Finds the journal's head, as of its last slot. Returns `None` if there has never been a journal here.
    pub async fn head(&self, known: Option<Known>) -> Result<Option<Head>> {
        let root = &self.keys.root;
        let Some(last) = self.last_slot().await? else {
            return match known {
                None => Ok(None),
                Some(_) => {
                    Err(Damage::missing(format!("the journal is missing: there are no slots under {root}"))
                        .into())
                }
            };
        };
        self.head_at(last, known).await.map(Some)
    }

    /// Reads the head as of the slot `last`, and checks it against `known`.
    pub(super) async fn head_at(&self, last: SlotNumber, known: Option<Known>) -> Result<Head> {
        let (root, slot) = (&self.keys.root, self.read_slot(last).await?);
        if let Some(known) = known {
            if slot.header.journal != known.id {
                let found = slot.header.journal;
                return Err(Damage::missing(format!(
                    "the journal {} under {root} was replaced by {found}",
                    known.id
                ))
                .into());
            }
            if last < known.slot {
                return Err(truncated(root, last, known.slot).into());
            }
        }
        let mut head = Head::empty(slot.header.journal, last);
        if slot.body.ledger.is_none() {
            let earlier = self.read_slot(SlotNumber(slot.header.ledger)).await?;
            if earlier.body.ledger.is_none() || earlier.header.journal != head.id || earlier.number() > last {
                return Err(
                    Damage::corrupt(&self.keys.slot(earlier.number()), "does not hold the ledger").into()
                );
            }
            head = head.moved_to(&earlier);
        }
        Ok(head.moved_to(&slot))
    }

    pub(super) async fn last_slot(&self) -> Result<Option<SlotNumber>> {
        let numbers = |names: Vec<String>| names.into_iter().filter_map(|name| layout::number_in(&name));
        let mut folders: Vec<u64> = numbers(self.store.list(&self.keys.slots()).await?).collect();
        folders.sort_unstable();
        for folder in folders.into_iter().rev() {
            if let Some(last) = numbers(self.store.list(&self.keys.slot_folder(folder)).await?).max() {
                return Ok(Some(SlotNumber(last)));
            }
        }
        Ok(None)
    }

    pub(super) async fn read_slot(&self, number: SlotNumber) -> Result<Slot> {
        let key = self.keys.slot(number);
        let object = self.store.get(&key).await?;
        let object = object.ok_or_else(|| Damage::corrupt(&key, "is missing, though later slots exist"))?;
        Ok(Slot::decode(&key, number, &object, self.keyring.as_deref())?)
    }

    /// Tries to create `draft`, and returns whichever slot has its number afterwards.
    pub(super) async fn write_slot(&self, draft: Slot) -> Result<Slot> {
        let key = self.keys.slot(draft.number());
        let object = format::encode(&draft.header, &draft.content, self.keyring.as_deref())?;
        if self.store.create(&key, object).await? == Creation::Created {
            return Ok(draft);
        }
        // The slot may be our own, from a try whose reply was lost. The caller compares write ids.
        let vanished = || StoreError::new(ErrorKind::Unavailable, format!("{key} exists but cannot be read"));
        let object = self.store.get(&key).await?.ok_or_else(vanished)?;
        Ok(Slot::decode(&key, draft.number(), &object, self.keyring.as_deref())?)
    }

    /// Tries once to put `record` in the slot after `head`. After an error the record may have been written,
    /// or may still be. A record that is newer than [`Ledger::writable_version`] is refused.
    pub async fn append(&self, head: &Head, record: Record) -> Result<Commit> {
        let write = self.ambient.random_id();
        let step = match &record {
            Record::Decided(decision) if let Some(number) = decision.checkpoint => {
                self.checkpoint_name(head, number).await
            }
            _ => None,
        };
        let named = step.map(|step| Annotation { step: Some(step), ..Annotation::default() }.into());
        let mut draft =
            head.draft([record.into()].into_iter().chain(named).collect(), write, self.ambient.now())?;
        let (needed, readable) = (draft.header.version, head.ledger.writable_version());
        if needed > readable {
            let why =
                format_args!("would need format {needed}, and the running attempt reads only {readable}");
            return Err(Damage::incompatible(&self.keys.slot(draft.number()), why).into());
        }
        // Keep the encryption key of a running runtime, which may not have a key that was added later.
        draft.header.key = head.key.filter(|_| head.ledger.bound.is_some());
        let slot = self.write_slot(draft).await?;
        // Two writers may race to begin a journal, each under its own journal id.
        let next = match head.ledger_slot {
            SlotNumber(0) => head.moved_to(&slot),
            _ => head.follow(&self.keys.slot(slot.number()), &slot)?,
        };
        Ok(if slot.header.write == write { Commit::Won(next) } else { Commit::Lost(next) })
    }

    /// The name of checkpoint `number`, found by bisecting the slots. `None` if one of them cannot be read,
    /// which must not keep a run from being rewound.
    async fn checkpoint_name(&self, head: &Head, number: u64) -> Option<String> {
        let (mut low, mut high) = (head.ledger.own_first().0, head.slot.0);
        while number > 0 && low <= high {
            let middle = self.head_at(SlotNumber(low.midpoint(high)), None).await.ok()?;
            match middle.progress.checkpoint {
                Some(mark) if mark.number == number => return Some(mark.step),
                _ if middle.ledger.last_number(&middle.progress) < number => low = middle.slot.0 + 1,
                _ => high = middle.slot.0.checked_sub(1)?,
            }
        }
        None
    }

    /// Tries to append, after a takeover marker if `mark` is set, and returns the journal's end either way.
    pub async fn advance(&self, head: &Head, record: Record, mark: bool) -> Result<Option<Head>> {
        if mark {
            self.mark_takeover(head.id, head.ledger.attempt).await?;
        }
        match self.append(head, record).await? {
            Commit::Won(head) => {
                tracing::info!(slot = %head.slot, attempt = %head.ledger.attempt, "wrote to the journal");
                Ok(Some(head))
            }
            // The other writer may be many slots further by now.
            Commit::Lost(head) => self.head(Some(head.known())).await,
        }
    }

    /// Asks the writer of `attempt` to leave the next slot free for a claim. Otherwise a writer that commits
    /// continuously would win every race, as it never has to read.
    pub async fn mark_takeover(&self, journal: Id, attempt: Attempt) -> Result<()> {
        let header = Header::new(Kind::Takeover, journal, attempt.0.into(), self.ambient.random_id());
        self.store.create(&self.keys.takeover(journal, attempt), format::encode(&header, &[], None)?).await?;
        Ok(())
    }

    pub async fn takeover_is_marked(&self, journal: Id, attempt: Attempt) -> Result<bool> {
        Ok(self.store.get(&self.keys.takeover(journal, attempt)).await?.is_some())
    }
}

pub(super) fn truncated(root: &str, last: SlotNumber, seen: SlotNumber) -> Damage {
    Damage::missing(format!(
        "the journal under {root} is truncated: it ends at slot {last}, and slot {seen} had been written"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{store::MemoryStore, util::ambient::System};

    #[test]
    fn a_slot_cannot_move_the_beginning_of_its_journal() {
        let head = Head::empty(Id::default(), SlotNumber(4));
        let mut slot = head.draft(vec![Record::Tombstone.into()], Id::default(), head.at).unwrap();
        assert_eq!(head.follow("key", &slot).unwrap().ledger.first, SlotNumber(5));

        slot.body.ledger.as_mut().unwrap().first = SlotNumber(1);
        let damage = head.follow("key", &slot).unwrap_err();
        assert!(damage.message.contains("where its journal begins"), "{damage}");
    }

    #[tokio::test]
    async fn a_slot_cannot_take_its_ledger_from_a_later_one() {
        let journal = Journal::new(Arc::new(MemoryStore::default()), Arc::new(System), "", "a", "b");
        let head = Head::empty(Id::default(), SlotNumber(0));
        let mut first = head.draft(Vec::new(), Id::default(), head.at).unwrap();
        first.header.ledger = 2;
        let later = head.moved_to(&first).draft(vec![Record::Tombstone.into()], Id::default(), head.at);
        journal.write_slot(first).await.unwrap();
        journal.write_slot(later.unwrap()).await.unwrap();

        let error = journal.head_at(SlotNumber(1), None).await.unwrap_err();
        assert!(error.to_string().contains("does not hold the ledger"), "{error}");
    }
}
