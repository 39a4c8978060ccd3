//! Follows a journal from a known slot, without listing it or reading what came before.

use futures::{StreamExt, stream};

use super::{Head, Journal, Known, Result, SlotNumber, Written, slot::Slot};

const PARALLEL_READS: usize = 16;

impl Journal {
    /// The journal's head as of `known`, to pass to [`Journal::follow`].
    pub async fn head_as_of(&self, known: Known) -> Result<Head> {
        self.head_at(known.slot, Some(known)).await
    }

    /// Reads up to `limit` of the slots after `head`, and moves `head` past them. It takes two requests to find
    /// that there is nothing new. A deleted journal ends at its tombstone. After an error, `head` is as it was.
    pub async fn follow(&self, head: &mut Head, limit: usize) -> Result<Vec<Written>> {
        let (mut end, mut read) = (head.clone(), Vec::new());
        // Few slots are new as a rule, so the number that are read at once starts small and doubles.
        let mut at_once = 2;
        'reading: while read.len() < limit && !end.ledger.deleted {
            let numbers = (1..=at_once as u64).map(|ahead| SlotNumber(end.slot.0.saturating_add(ahead)));
            let numbers: Vec<_> = numbers.collect();
            let objects = stream::iter(numbers.clone())
                .map(|number| async move { self.store.get(&self.keys.slot(number)).await });
            let objects: Vec<_> = objects.buffered(at_once).collect().await;
            let objects = objects.into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
            let Some(last) = objects.iter().rposition(Option::is_some) else { break };
            for (number, object) in numbers.into_iter().zip(objects).take(last + 1) {
                let key = self.keys.slot(number);
                let slot = match object {
                    Some(object) => Slot::decode(&key, number, &object, self.keyring.as_deref())?,
                    // A later slot exists, so this slot was written after our read, or is lost.
                    None => self.read_slot(number).await?,
                };
                end = end.follow(&key, &slot)?;
                read.push(Written::from(slot));
                if read.len() == limit || end.ledger.deleted {
                    break 'reading;
                }
            }
            at_once = PARALLEL_READS.min(at_once * 2);
        }
        *head = end;
        Ok(read)
    }
}
