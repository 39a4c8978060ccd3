//! Reads a whole journal: from packs where there are any, and from slots for the rest.

use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

use futures::{StreamExt, stream};

use super::{
    Damage, Head, History, Journal, Known, Result, SlotNumber,
    format::{self, Kind},
    head::truncated,
    layout,
    pack::Packs,
    slot::Slot,
};
use crate::util::ambient::Id;

const PARALLEL_READS: usize = 16;

impl Journal {
    /// Reads and checks everything but the blobs. `scratch` is a folder for a temporary file.
    pub async fn load(&self, known: Known, scratch: &Path) -> Result<History> {
        self.load_with_packs(known, false, scratch).await.map(|(history, _)| history)
    }

    /// Loads the journal, and lists its packs. `was_last` says that a listing has just found `known` to be
    /// the last slot. Unless a slot has been added since, that saves a second listing, the slowest part of a
    /// resume.
    pub(super) async fn load_with_packs(
        &self,
        known: Known,
        was_last: bool,
        scratch: &Path,
    ) -> Result<(History, Packs)> {
        let folder = self.keys.packs(known.id);
        let unmoved = async { Ok(if was_last { self.head_if_still_last(known).await } else { None }) };
        let (names, unmoved) = tokio::try_join!(self.store.list(&folder), unmoved)?;
        let mut packs: Packs = names.iter().filter_map(|name| layout::slots_in_pack(name)).collect();
        let packed = packs.iter().map(|pack| SlotNumber(*pack.end())).max().unwrap_or_default();
        let head = match unmoved.filter(|head| head.slot >= packed) {
            Some(head) => Some(head),
            // Find the head after listing the packs. A later listing could show a
            // pack beyond the head of a healthy journal.
            None => self.head(Some(known)).await?,
        };
        let head = head.filter(|head| !head.ledger.deleted);
        let head =
            head.ok_or_else(|| Damage::missing(format!("the journal under {} was deleted", self.keys.root)))?;
        if packed > head.slot {
            return Err(truncated(&self.keys.root, head.slot, packed).into());
        }
        let mut history = History::new(head.id, head.ledger.first, scratch)?;
        if self.keyring.is_some() {
            history.spool.encrypt();
        }
        self.load_up_to(&mut history, head.slot, &mut packs).await?;
        Ok((history, packs))
    }

    /// The head at `known`, if no later slot exists. Errors are dropped, since the search for the head that
    /// follows meets them again and reports them.
    async fn head_if_still_last(&self, known: Known) -> Option<Head> {
        let next = self.keys.slot(known.slot.next());
        let (head, next) = tokio::join!(self.head_at(known.slot, Some(known)), self.store.get(&next));
        head.ok().filter(|_| matches!(next, Ok(None)))
    }

    /// Adds the slots up to `last` to `history`. A pack that proves damaged is removed from `packs`.
    async fn load_up_to(&self, history: &mut History, last: SlotNumber, packs: &mut Packs) -> Result<()> {
        let id = history.head.id;
        let mut reads = stream::iter(cover(history.head.slot.next().0..=last.0, packs))
            .map(|slots| async move { (self.fetch(id, &slots).await, slots) })
            .buffered(PARALLEL_READS);
        while let Some((object, slots)) = reads.next().await {
            let (key, object) = object?;
            let keyring = self.keyring.as_deref();
            match object.and_then(|object| unpack(&key, &slots, &object, keyring)) {
                Ok(read) => history.apply_all(&key, &read)?,
                Err(damage) if slots.start() == slots.end() => return Err(damage.into()),
                Err(damage) => {
                    // A pack is only a copy. It is written again from the slots.
                    tracing::warn!(%damage, "reading slots instead of their pack");
                    packs.remove(&slots);
                    self.load_slots(slots, history).await?;
                }
            }
        }
        Ok(())
    }

    /// Gets the key and the object for `slots`: a slot if the range has one, and otherwise a pack.
    async fn fetch(
        &self,
        journal: Id,
        slots: &RangeInclusive<u64>,
    ) -> Result<(String, std::result::Result<bytes::Bytes, Damage>)> {
        let key = if slots.start() == slots.end() {
            self.keys.slot(SlotNumber(*slots.start()))
        } else {
            self.keys.pack(journal, slots)
        };
        let object = self.store.get(&key).await?;
        let object = object.ok_or_else(|| Damage::corrupt(&key, "is missing, though later slots exist"));
        Ok((key, object))
    }

    async fn load_slots(&self, slots: RangeInclusive<u64>, history: &mut History) -> Result<()> {
        let mut reads =
            stream::iter(slots).map(|number| self.read_slot(SlotNumber(number))).buffered(PARALLEL_READS);
        while let Some(slot) = reads.next().await {
            let slot = slot?;
            history.apply(&self.keys.slot(slot.number()), &slot)?;
        }
        Ok(())
    }
}

/// The fewest packs and single slots that make up `slots`, in order.
fn cover(slots: RangeInclusive<u64>, packs: &Packs) -> impl Iterator<Item = RangeInclusive<u64>> + use<> {
    let mut longest = BTreeMap::new();
    for pack in packs {
        let end = longest.entry(*pack.start()).or_insert(0);
        *end = *pack.end().max(end);
    }
    let from = move |start: u64| start..=longest.get(&start).copied().unwrap_or(start);
    let last = *slots.end();
    std::iter::successors(Some(from(*slots.start())), move |part| Some(from(part.end().saturating_add(1))))
        .take_while(move |part| *part.end() <= last)
}

/// Decodes the slots in an object, which is a single slot or a pack.
pub(crate) fn unpack(
    key: &str,
    slots: &RangeInclusive<u64>,
    object: &[u8],
    keyring: Option<&super::Keyring>,
) -> std::result::Result<Vec<Slot>, Damage> {
    if slots.start() == slots.end() {
        return Ok(vec![Slot::decode(key, SlotNumber(*slots.start()), object, keyring)?]);
    }
    let (header, mut frames) = format::decode(key, object, keyring)?;
    if header.kind != Kind::Pack {
        return Err(Damage::corrupt(key, "is not a pack"));
    }
    slots.clone().map(|number| Slot::take_frame(key, SlotNumber(number), &mut frames)).collect()
}
