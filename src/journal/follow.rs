//! Follows a journal from a known slot, without listing it or reading what came before.

use futures::future::try_join_all;

use super::{Head, History, Journal, Known, Result, SlotNumber, Written, slot::Slot};

const PARALLEL_READS: u64 = 16;

/// Slots that have been read, and are not yet part of a [`History`].
pub struct NewSlots(Vec<Slot>);

impl NewSlots {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Journal {
    /// The journal as it was at `known`, from which it can be followed.
    pub async fn head_as_of(&self, known: Known) -> Result<Head> {
        self.head_at(known.slot, Some(known)).await
    }

    /// Reads up to `limit` of the slots after `head`, and moves `head` past them. After an error, `head` is as
    /// it was. A deleted journal ends at its tombstone.
    ///
    /// The end is where two slots in a row are absent, so one lost slot is reported as damage. Only a listing,
    /// as by [`Journal::head`], sees past a longer gap.
    pub async fn follow(&self, head: &mut Head, limit: usize) -> Result<Vec<Written>> {
        Ok(self.slots_following(head, limit, true).await?.into_iter().map(Written::from).collect())
    }

    /// Reads up to `limit` of the slots after `head`, for [`Self::extend`]. If there are none, that takes one
    /// request, and so does not show a lost slot.
    pub async fn poll(&self, head: &Head, limit: usize) -> Result<NewSlots> {
        self.slots_following(&mut head.clone(), limit, false).await.map(NewSlots)
    }

    /// Adds the slots that follow its head to `history`.
    pub fn extend(&self, history: &mut History, slots: NewSlots) -> Result<()> {
        history.apply_all(&self.keys.slots(), &slots.0)
    }

    /// With `to_the_end`, this goes on until it finds no slot. Otherwise one absent slot ends it, so that it
    /// does not run after a busy writer for ever.
    async fn slots_following(&self, head: &mut Head, limit: usize, to_the_end: bool) -> Result<Vec<Slot>> {
        let (mut end, mut read) = (head.clone(), Vec::new());
        // Few slots are new as a rule, so the number that are read at once starts small and doubles.

        let mut at_once = if to_the_end { 2 } else { 1 };
        while read.len() < limit && !end.ledger.deleted {
            let slots = self.slots_after(end.slot, at_once).await?;
            let is_last = slots.is_empty() || (!to_the_end && (slots.len() as u64) < at_once);
            for slot in slots.into_iter().take(limit - read.len()) {
                if !end.ledger.deleted {
                    end = end.follow(&self.keys.slot(slot.number()), &slot)?;
                    read.push(slot);
                }
            }
            if is_last {
                break;
            }
            at_once = PARALLEL_READS.min(at_once * 2);
        }
        *head = end;
        Ok(read)
    }

    /// Reads `count` slots at once, and returns them up to the last that exists.
    async fn slots_after(&self, after: SlotNumber, count: u64) -> Result<Vec<Slot>> {
        let numbers: Vec<_> = (1..=count).map(|ahead| SlotNumber(after.0.saturating_add(ahead))).collect();
        let keys: Vec<_> = numbers.iter().map(|number| self.keys.slot(*number)).collect();
        let objects = try_join_all(keys.iter().map(|key| self.store.get(key))).await?;
        let existing = objects.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let mut slots = Vec::new();
        for ((number, key), object) in numbers.into_iter().zip(&keys).zip(objects).take(existing) {
            slots.push(match object {
                Some(object) => Slot::decode(key, number, &object, self.keyring.as_deref())?,
                // A later slot exists, so this one has been written since it was asked for, or is lost.
                None => self.read_slot(number).await?,
            });
        }
        Ok(slots)
    }
}
