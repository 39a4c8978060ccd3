//! Snapshots of the runtime's index, so that a resume reads only the slots that came after the latest.
//!
//! A snapshot is a cache. One that is missing, damaged or of another build is passed over, and the journal is
//! read from its start.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Damage, Head, History, Journal, Result};
use crate::util::{ambient::Id, blocking::heavy};

/// A snapshot is due once the slots since the last one hold `Journal::snapshot_after` bytes, or once this many attempts
/// have read them. They must also hold half as much as that snapshot, which bounds the work of writing them all.
const SNAPSHOT_AFTER_ATTEMPTS: u32 = 8;
const PART_LEN: usize = 8 << 20;
/// A larger index gets no new snapshot, since commits wait while one is taken.
const MAX_PARTS: usize = 32;
const PARALLEL_PARTS: usize = 4;

/// A digest of the code that builds the index. A change to any of it may give a field another meaning, so each
/// build trusts only the snapshots of the same code.
#[allow(long_running_const_eval, reason = "it hashes about 150 kB")]
const INDEXER: u64 = fnv(&[
    include_bytes!("annotation.rs"),
    include_bytes!("child_index.rs"),
    include_bytes!("effects.rs"),
    include_bytes!("failed_call.rs"),
    include_bytes!("failures.rs"),
    include_bytes!("head.rs"),
    include_bytes!("history.rs"),
    include_bytes!("ledger.rs"),
    include_bytes!("messages.rs"),
    include_bytes!("model_call.rs"),
    include_bytes!("progress.rs"),
    include_bytes!("record.rs"),
    include_bytes!("request.rs"),
    include_bytes!("turns.rs"),
    include_bytes!("unsaved.rs"),
    include_bytes!("value.rs"),
    include_bytes!("versioned.rs"),
]);

/// FNV-1a, which can be worked out while compiling.
const fn fnv(mut files: &[&[u8]]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    while let [file, later @ ..] = files {
        let mut bytes = *file;
        while let [byte, rest @ ..] = bytes {
            (hash, bytes) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
        }
        files = later;
    }
    hash
}

/// What the names of a snapshot's objects say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Snapshot {
    /// The last slot that it covers.
    slot: u64,
    indexer: u64,
    /// Random, so that the parts of two writers are never mixed.
    id: Id,
    parts: usize,
}

impl Snapshot {
    fn name(&self, part: usize) -> String {
        format!("snapshot.{:012}.{:016x}.{}.{}.{part}", self.slot, self.indexer, self.id, self.parts)
    }

    fn of_name(name: &str) -> Option<Self> {
        let ["snapshot", slot, indexer, id, parts, _] = name.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (slot, indexer) = (slot.parse().ok()?, u64::from_str_radix(indexer, 16).ok()?);
        let parts = parts.parse().ok().filter(|parts| (1..=MAX_PARTS).contains(parts))?;
        Some(Self { slot, indexer, id: id.parse().ok()?, parts })
    }

    /// The latest snapshot among `names` that this build can use, and that has all its parts.
    pub fn latest(names: &[String]) -> Option<Self> {
        let mut found = BTreeMap::<_, usize>::new();
        for snapshot in names.iter().filter_map(|name| Self::of_name(name)) {
            *found.entry(snapshot).or_default() += 1;
        }
        found.into_iter().rfind(|(it, parts)| it.indexer == INDEXER && it.parts == *parts).map(|(it, _)| it)
    }

    /// The id in the envelope of a part, which ties it to its name.
    fn part_id(&self, part: usize) -> Id {
        Id::digest(&[self.name(part).as_bytes()])
    }
}

/// Parses an index. It has no spool yet.
pub(crate) fn decode(key: &str, bytes: &[u8]) -> std::result::Result<History, Damage> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    // Fields of a later release may hold any JSON, which is nested at most this deep.
    reader.set_max_depth(140);
    match <History as serde::Deserialize>::deserialize(&mut reader) {
        Ok(history) if history.is_consistent() => Ok(history),
        Ok(_) => Err(Damage::corrupt(key, "has positions that do not fit together")),
        Err(error) => Err(Damage::corrupt(key, format_args!("is no index: {error}"))),
    }
}

pub(crate) fn encode(history: &History) -> std::io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(history).map_err(std::io::Error::other)
}

impl Journal {
    /// Reads a snapshot of the journal that ends at `head`. Returns its index and its size.
    pub(super) async fn read_snapshot(&self, head: &Head, snapshot: Snapshot) -> Result<(History, usize)> {
        let key = |part| format!("{}{}", self.keys.packs(head.id), snapshot.name(part));
        let parts = stream::iter(0..snapshot.parts).map(|part| async move {
            let content = self.read_object(key(part), Some((head.id, snapshot.part_id(part)))).await?;
            Result::Ok(content.ok_or_else(|| Damage::corrupt(&key(part), "has been deleted"))?)
        });
        let bytes = (parts.buffered(PARALLEL_PARTS))
            .try_fold(Vec::new(), async |mut all, part| {
                all.extend_from_slice(&part);
                Ok(all)
            })
            .await?;
        let history = heavy(bytes.len(), || decode(&key(0), &bytes))?;
        let own = &history.head;
        let is_of_this_journal = (own.id, history.first(), own.slot.0)
            == (head.id, head.ledger.first, snapshot.slot)
            && (own.slot < head.slot || (own.slot, own.write) == (head.slot, head.write));
        match is_of_this_journal {
            true => Ok((history, bytes.len())),
            false => Err(Damage::corrupt(&key(0), "is not of this journal").into()),
        }
    }
}

/// Writes the snapshots of one journal as the journal grows.
pub struct Snapshotter {
    /// The names of the parts that the next snapshot replaces.
    outdated: Vec<String>,
    latest: Mark,
}

/// Where the journal was at a snapshot, and that snapshot's size.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    spooled: u64,
    attempt: u32,
    size: usize,
}

impl Mark {
    pub fn of(history: &History, size: usize) -> Self {
        Self { spooled: history.spooled_len(), attempt: history.head.ledger.attempt.0, size }
    }
}

impl Snapshotter {
    /// `names` are those in the folder of the packs.
    pub fn new(names: &[String], latest: Mark) -> Self {
        let mut outdated: Vec<_> =
            names.iter().filter(|name| Snapshot::of_name(name).is_some()).cloned().collect();
        outdated.sort_unstable();
        Self { outdated, latest }
    }

    /// Writes a snapshot if one is due.
    pub async fn catch_up(&mut self, journal: &Journal, history: &Mutex<History>) -> Result<()> {
        let (then, now) = (self.latest, Mark::of(&history.lock(), 0));
        let (bytes, attempts) = (now.spooled - then.spooled, now.attempt.saturating_sub(then.attempt));
        let is_due = bytes >= journal.snapshot_after || attempts >= SNAPSHOT_AFTER_ATTEMPTS;
        if !is_due || bytes < then.size as u64 / 2 || then.size > MAX_PARTS * PART_LEN {
            return Ok(());
        }
        let (head, mark, bytes) = heavy(then.size, || {
            let history = history.lock();
            encode(&history)
                .map(|bytes| (history.head.known(), Mark::of(&history, bytes.len()), Bytes::from(bytes)))
        })?;
        self.latest = mark;
        let (id, parts) = (journal.ambient.random_id(), bytes.len().div_ceil(PART_LEN));
        if parts > MAX_PARTS {
            return Ok(());
        }
        let (snapshot, folder) =
            (Snapshot { slot: head.slot.0, indexer: INDEXER, id, parts }, journal.keys.packs(head.id));
        for (part, content) in bytes.chunks(PART_LEN).enumerate() {
            let key = format!("{folder}{}", snapshot.name(part));
            journal.write_object(&key, (head.id, snapshot.part_id(part)), bytes.slice_ref(content)).await?;
        }
        journal.delete_replaced(&mut self.outdated, |name| format!("{folder}{name}")).await;
        self.outdated.extend((0..parts).map(|part| snapshot.name(part)));
        Ok(())
    }
}
