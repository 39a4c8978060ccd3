//! Checks or copies every object of a journal.

use std::{collections::BTreeSet, ops::Range, path::Path};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{
    Attempt, Damage, DamageKind, Error, History, Journal, Known, Result, SlotNumber, ValueId,
    format::{self, Header},
    layout, load,
};
use crate::util::ambient::Id;

const PARALLEL_REQUESTS: usize = 16;
/// Fewer blobs than slots are read at once, because each blob takes megabytes of memory.
const PARALLEL_BLOBS: usize = 4;

/// The result of verifying a journal: how many objects were checked, and the damage found.
#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub slots: u64,
    pub packs: usize,
    pub blobs: usize,
    /// Damage that loses data.
    pub problems: Vec<String>,
    /// Damage that no resume suffers from: to a log, or to a pack, which the next attempt writes again.
    pub warnings: Vec<String>,
}

/// Keeps damage as a finding. Any other error, such as an absent key, means that the check could not be made.
fn finding<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Err(Error::Damaged(damage)) if damage.kind != DamageKind::Incompatible => Ok(Err(damage.message)),
        other => other.map(Ok),
    }
}

impl Journal {
    /// Reads a value's bytes from outside the runtime, with no [`Writer`](super::Writer).
    pub async fn read(&self, history: &History, value: ValueId) -> Result<Bytes> {
        self.read_part(history, value, 0..history.len_of(value)).await
    }

    /// Reads as much of `part` as the value has.
    pub async fn read_part(&self, history: &History, value: ValueId, part: Range<usize>) -> Result<Bytes> {
        let (start, len) = (part.start, part.end.min(history.len_of(value)).saturating_sub(part.start));
        let sources = |part: Range<usize>| {
            Some(history.values.sources(value, start + part.start..start + part.end)?.shifted(start))
        };
        let read = self.gather((history.head.id, &history.spool), len, sources).await;
        self.unless_pruned(history, read).await
    }

    /// Reads and checks every object. A resume, by contrast, trusts packs for the slots in them, and reads a
    /// blob only when it needs it.
    pub async fn verify(&self, known: Known, scratch: &Path) -> Result<Audit> {
        let mut history = match finding(self.load(known, scratch).await)? {
            Ok(history) => history,
            Err(problem) => return Ok(Audit { problems: vec![problem], ..Audit::default() }),
        };
        let mut blobs = BTreeSet::new();
        for written in history.written() {
            blobs.extend(
                written?.records.iter().filter_map(|record| record.value()).flat_map(|it| it.blobs.clone()),
            );
        }
        for pruned in history.take_dead_blobs() {
            blobs.remove(&pruned);
        }
        let (history, id) = (&history, history.head.id);
        // Loading has checked the slots that a fork has from its source.
        let numbers = history.head.ledger.own_first().0..=history.head.slot.0;
        let mut audit =
            Audit { slots: numbers.clone().count() as u64, blobs: blobs.len(), ..Audit::default() };

        let slots = stream::iter(numbers.map(SlotNumber)).map(|number| async move {
            if self.read_slot(number).await?.frame() == history.slot(number)?.frame() {
                return Ok(());
            }
            Err(Damage::corrupt(&self.keys.slot(number), "differs from its copy in a pack").into())
        });
        let blobs = stream::iter(blobs).map(|blob| async move {
            self.unless_pruned(history, self.read_blob(id, blob).await).await.map(drop)
        });
        let checked = slots.buffered(PARALLEL_REQUESTS).chain(blobs.buffered(PARALLEL_BLOBS)).map(finding);
        audit.problems =
            checked.try_filter_map(|found| std::future::ready(Ok(found.err()))).try_collect().await?;

        for slots in
            self.store.list(&self.keys.packs(id)).await?.iter().filter_map(|name| layout::slots_in_pack(name))
        {
            let key = self.keys.pack(id, &slots);
            // A longer pack may have replaced this one since the listing.
            if let Some(object) = self.store.get(&key).await? {
                audit.packs += 1;
                audit.warnings.extend(
                    load::unpack(&key, &slots, &object, self.keyring.as_deref())
                        .err()
                        .map(|damage| format!("{damage}; it is only a copy of slots")),
                );
            }
        }
        for attempt in (1..=history.head.ledger.attempt.0).map(Attempt) {
            let damage = finding(self.read_log(id, attempt).await)?.err();
            audit
                .warnings
                .extend(damage.map(|damage| format!("{damage}; it holds only the log of attempt {attempt}")));
        }
        Ok(audit)
    }

    /// Copies the blobs and the slots up to `last` to `target`, encrypted with the
    /// target's keys if it has any.
    pub async fn copy_to(&self, history: &History, last: SlotNumber, target: &Journal) -> Result<()> {
        let id = history.head.id;
        let names = self.store.list(&self.keys.blobs(id)).await?;
        let blobs =
            stream::iter(names.iter().filter_map(|name| name.parse::<Id>().ok())).map(|blob| async move {
                match self.unless_pruned(history, self.read_blob(id, blob).await).await {
                    // The blob was pruned before `history` was loaded, and deleted after the listing.
                    Err(Error::Damaged(_)) if self.store.get(&self.keys.blob(id, blob)).await?.is_none() => {
                        Ok(())
                    }
                    content => target.write_blob(id, blob, content?).await,
                }
            });
        blobs.buffer_unordered(PARALLEL_BLOBS).try_collect::<()>().await?;
        for slots in self.inherited_packs(&history.head).await? {
            let key = self.keys.inherited_pack(id, &slots);
            let (header, frames) = format::decode(
                &key,
                &self.store.get(&key).await?.unwrap_or_default(),
                self.keyring.as_deref(),
            )?;
            let object = format::encode(&Header { key: None, ..header }, &frames, target.keyring.as_deref())?;
            target.store.put(&target.keys.inherited_pack(id, &slots), object).await?;
        }
        let slots = stream::iter(history.head.ledger.own_first().0..=last.0).map(|number| async move {
            let slot = history.slot(SlotNumber(number))?;
            let object = format::encode(
                &Header { key: None, ..slot.header },
                &slot.content,
                target.keyring.as_deref(),
            )?;
            Ok(target.store.put(&target.keys.slot(slot.number()), object).await?)
        });
        slots.buffer_unordered(PARALLEL_REQUESTS).try_collect().await
    }
}
