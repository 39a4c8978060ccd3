//! Copies ranges of slots into single objects, called packs, so that a resume needs few requests.
//!
//! Packed slots are never deleted, because a free slot key would let a stalled writer commit.

use std::ops::RangeInclusive;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    History, Journal, Result, SlotNumber,
    format::{self, Header, Kind},
    slot,
};
use crate::util::blocking::off_thread;

/// The numbers of slots that a pack can hold, longest first. A long pack replaces the short ones within it,
/// so one pack is written for every `MIN_SPAN` slots.
const SPANS: [u64; 9] = [4096, 2048, 1024, 512, 256, 128, 64, 32, MIN_SPAN];
const MIN_SPAN: u64 = 16;
/// The size limit of a shortest pack. Slots that are larger than this together are worth their own requests.
const MAX_PACK_LEN: u64 = 8 << 20;
/// The least size limit of a longer pack. It is lower, because a pack is held in memory whole to be written or read.
const MERGED_PACK_LEN: u64 = 1 << 20;
/// The limit of a longer pack rises with the journal, up to `MAX_PACK_LEN`, so that it has about this many or
/// twice as many.
const PACKS_IN_A_JOURNAL: u64 = 24;

/// Writes the packs of one journal as the journal grows.
#[derive(Default)]
pub struct Packer {
    /// The packs that a longer one has replaced, and that have not been deleted yet.
    replaced: Vec<RangeInclusive<u64>>,
    /// The last slot that has been considered.
    done: u64,
    /// The size limit of a longer pack when that slot was considered.
    limit: u64,
}

impl Packer {
    /// The slot number at which the next pack is due.
    pub fn next_due(&self) -> u64 {
        (self.done + 1).next_multiple_of(MIN_SPAN)
    }

    /// Writes the packs that are complete and not yet there.
    pub async fn catch_up(&mut self, journal: &Journal, history: &Mutex<History>) -> Result<()> {
        let (first, last, limit, has_lost_a_pack) = {
            let mut history = history.lock();
            let share = (history.spooled_len() / PACKS_IN_A_JOURNAL).clamp(MERGED_PACK_LEN, MAX_PACK_LEN);
            let has_lost_a_pack = std::mem::take(&mut history.archive.has_lost_a_pack);
            (history.head.ledger.own_first().0, history.head.slot.0, 1 << share.ilog2(), has_lost_a_pack)
        };
        if std::mem::replace(&mut self.limit, limit) != limit || has_lost_a_pack {
            self.done = 0;
        }
        for span in SPANS {
            let largest = if span == MIN_SPAN { MAX_PACK_LEN } else { limit };
            for index in self.done.max(first) / span..last / span {
                let slots = first.max(index * span + 1)..=(index + 1) * span;
                let is_packed = history.lock().archive.packs.iter().any(|pack| encloses(pack, &slots));
                if slots.start() < slots.end() && !is_packed {
                    self.write(journal, history, slots, largest).await?;
                }
            }
        }
        self.done = last;
        Ok(())
    }

    async fn write(
        &mut self,
        journal: &Journal,
        history: &Mutex<History>,
        slots: RangeInclusive<u64>,
        largest: u64,
    ) -> Result<()> {
        let (id, spool, part) = {
            let history = history.lock();
            (history.head.id, history.spool.clone(), history.spooled(*slots.start(), *slots.end()))
        };
        let Some(part) = part.filter(|part| part.end - part.start <= largest) else { return Ok(()) };
        journal.fetch_slots(history, slots.clone().map(SlotNumber).collect()).await?;
        let header = Header::new(Kind::Pack, id, *slots.start(), journal.ambient.random_id());
        let len = (part.end - part.start) as usize;
        let keyring = journal.keyring.clone();
        let object = off_thread(len, move || {
            let mut frames = vec![0; len];
            spool.read(part.start, &mut frames)?;
            let frames = Bytes::from(frames);
            format::encode(
                &Header { version: slot::newest_version(frames.clone()), ..header },
                &frames,
                keyring.as_deref(),
            )
        });
        journal.store.put(&journal.keys.pack(id, &slots), object.await??).await?;
        {
            let packs = &mut history.lock().archive.packs;
            self.replaced.extend(packs.extract_if(|pack| encloses(&slots, pack) && *pack != slots));
            packs.insert(slots);
        }
        self.replaced.sort_by_key(|pack| (*pack.start(), *pack.end()));
        journal.delete_replaced(&mut self.replaced, |pack| journal.keys.pack(id, pack)).await;
        Ok(())
    }
}

fn encloses(outer: &RangeInclusive<u64>, inner: &RangeInclusive<u64>) -> bool {
    outer.start() <= inner.start() && inner.end() <= outer.end()
}
