//! Removes the data of a journal that has been deleted or retired.

use std::{collections::HashSet, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Head, Journal, Result, SlotNumber,
    format::{self, Header, Kind},
};
use crate::{store::Creation, util::ambient::Id};

const PARALLEL_DELETES: usize = 16;

impl Journal {
    /// Deletes the journal's data, if `head` is a tombstone. It is safe to repeat after any interruption.
    pub async fn purge(&self, head: &Head) -> Result<()> {
        if !head.ledger.deleted {
            return Ok(());
        }
        self.remove_data(head.id, head.ledger.own_first().0..head.slot.0).await?;
        // A journal that has begun since the tombstone has a summary of its own.
        if !matches!(self.read_summary().await, Ok(Some(summary)) if summary.journal != head.id) {
            self.store.delete(&self.keys.summary()).await?;
        }
        Ok(())
    }

    /// Closes a finished journal for good, and deletes its data. Unlike after a tombstone, no other journal
    /// can begin, since the last slot is a stub. Returns false, and changes nothing, if the journal has not
    /// finished or is being written. It is safe to repeat after any interruption.
    pub async fn retire(&self) -> Result<bool> {
        let Some(last) = self.last_slot().await? else { return Ok(false) };
        let key = self.keys.slot(last);
        let object = self.store.get(&key).await?.unwrap_or_default();
        let (header, content) = format::decode(&key, &object, self.keyring.as_deref())?;
        // The stub that closes a journal holds the number of the journal's first slot.
        if let (Kind::Stub, Ok(first)) = (header.kind, content[..].try_into()) {
            return self.remove_data(header.journal, u64::from_be_bytes(first)..last.0).await.map(|()| true);
        }
        let head = self.head_at(last, None).await?;
        if !head.ledger.is_finished() {
            return Ok(false);
        }
        let stub = Header::new(Kind::Stub, head.id, last.next().0, self.ambient.random_id());
        let stub = Header { ledger: head.ledger_slot.0, ..stub };
        let object = format::encode(&stub, &head.ledger.own_first().0.to_be_bytes(), None)?;
        let creation = self.store.create(&self.keys.slot(last.next()), object).await?;
        if creation == Creation::Exists
            && self.header(last.next()).await?.is_none_or(|it| it.kind != Kind::Stub)
        {
            return Ok(false);
        }
        self.remove_data(head.id, head.ledger.own_first().0..last.next().0).await.map(|()| true)
    }

    /// Deletes `slots`, and all else that belongs to the journal `id`. The slot after them has ended it.
    ///
    /// A stalled writer's next slot is one that another party wrote, and all such slots carry the ledger.
    /// They are replaced by stubs and not deleted, so that the writer stays fenced for ever.
    async fn remove_data(&self, id: Id, slots: Range<u64>) -> Result<()> {
        let mut kept = HashSet::new();
        let mut next = self.header(SlotNumber(slots.end)).await?.map(|header| header.ledger);
        let mut after = slots.end;
        while let Some(number) = next.filter(|number| (slots.start..after).contains(number)) {
            // If a header is unreadable, any earlier slot may be a claim, so go on with the one before it.
            let ledger = self.header(SlotNumber(number)).await?.map_or(number - 1, |header| header.ledger);
            let stub = Header { ledger, ..Header::new(Kind::Stub, id, number, self.ambient.random_id()) };
            self.store.put(&self.keys.slot(SlotNumber(number)), format::encode(&stub, &[], None)?).await?;
            kept.insert(number);
            (after, next) = (number, Some(ledger));
        }

        let slots = slots.filter(|number| !kept.contains(number));
        self.delete_with_own_folder(id, slots.map(|number| self.keys.slot(SlotNumber(number))).collect())
            .await
    }

    /// Deletes `keys`, and all of the journal `id` that is no slot.
    pub(super) async fn delete_with_own_folder(&self, id: Id, mut keys: Vec<String>) -> Result<()> {
        let mut folders = vec![self.keys.own(id)];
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
