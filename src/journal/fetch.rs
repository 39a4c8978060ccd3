//! Fetches the slots that a history from a snapshot has left out.

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{Damage, History, Journal, Result, SlotNumber, load::Batch};

impl Journal {
    /// Puts those of `slots` in the spool that it lacks.
    pub(super) async fn fetch_slots(
        &self,
        history: &Mutex<History>,
        mut slots: Vec<SlotNumber>,
    ) -> Result<()> {
        slots.sort_unstable();
        let (id, sources) = {
            let history = history.lock();
            (history.head.id, history.archive.to_fetch(&slots, history.head.slot.0))
        };
        let mut batches = self.read_sources(id, sources);
        while let Some(batch) = batches.try_next().await? {
            history.lock().take_in(batch)?;
        }
        Ok(())
    }
}

impl History {
    /// Writes slots that are in the index already to their places in the spool.
    pub(super) fn take_in(&mut self, Batch { key, slots, damaged_pack }: Batch) -> Result<()> {
        damaged_pack.iter().for_each(|pack| self.archive.lose(pack));
        if slots.windows(2).any(|pair| pair[1].header.previous != pair[0].header.write) {
            return Err(
                Damage::corrupt(&key, "has a slot that does not follow from the one before it").into()
            );
        }
        for slot in slots {
            let number = slot.header.number;
            if self.archive.lacks(slot.number()) {
                let frame = slot.frame();
                let place = self.spooled(number, number).filter(|place| {
                    place.end - place.start == frame.len() as u64 && slot.header.journal == self.head.id
                });
                let place =
                    place.ok_or_else(|| Damage::corrupt(&key, "is not what the snapshot was made from"))?;
                self.spool.write(place.start, &frame)?;
                self.archive.note_fetched(slot.number());
            }
        }
        Ok(())
    }
}
