//! Removes the data of a journal that ends in a tombstone.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Head, Journal, Result, SlotNumber,
    format::{self, Header, Kind},
};

const PARALLEL_DELETES: usize = 16;

impl Journal {
    /// Deletes the journal's data, if `head` is a tombstone. It is safe to repeat after any interruption.
    ///
    /// A stalled writer's next slot is one that another party wrote, and all such slots carry the ledger.
    /// They are replaced by stubs and not deleted, so that the writer stays fenced for ever.
    pub async fn purge(&self, head: &Head) -> Result<()> {
        if !head.ledger.deleted {
            return Ok(());
        }
        let mut kept = HashSet::new();
        let mut next = self.header(head.slot).await?.map(|header| header.ledger);
        let mut after = head.slot.0;
        while let Some(number) = next.filter(|number| (head.ledger.first.0..after).contains(number)) {
            // If a header is unreadable, any earlier slot may be a claim, so go on with the one before it.
            let ledger = self.header(SlotNumber(number)).await?.map_or(number - 1, |header| header.ledger);
            let stub =
                Header { ledger, ..Header::new(Kind::Stub, head.id, number, self.ambient.random_id()) };
            self.store.put(&self.keys.slot(SlotNumber(number)), format::encode(&stub, &[], None)?).await?;
            kept.insert(number);
            (after, next) = (number, Some(ledger));
        }

        let slots = (head.ledger.first.0..head.slot.0).filter(|number| !kept.contains(number));
        let mut keys: Vec<String> = slots.map(|number| self.keys.slot(SlotNumber(number))).collect();
        let mut folders = vec![self.keys.own(head.id)];
        while let Some(folder) = folders.pop() {
            for name in self.store.list(&folder).await? {
                if name.ends_with('/') { &mut folders } else { &mut keys }.push(format!("{folder}{name}"));
            }
        }
        let deletions = stream::iter(keys).map(|key| async move { self.store.delete(&key).await });
        Ok(deletions.buffer_unordered(PARALLEL_DELETES).try_collect().await?)
    }

    async fn header(&self, slot: SlotNumber) -> Result<Option<Header>> {
        let key = self.keys.slot(slot);
        let object = self.store.get(&key).await?;
        Ok(object.and_then(|object| format::verify(&key, &object).ok().map(|(header, _)| header)))
    }
}
