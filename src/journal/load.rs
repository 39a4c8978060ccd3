//! Reads a journal: from packs where there are any, and from slots for the rest.

use std::{collections::BTreeMap, ops::RangeInclusive, path::Path};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{
    Damage, Error, Head, History, Journal, Known, Result, SlotNumber,
    archive::{Archive, Packs, Source},
    format::{self, Kind},
    head::truncated,
    layout,
    slot::Slot,
    snapshot::{Mark, Snapshot, Snapshotter},
    spool::Spool,
};
use crate::util::ambient::Id;

const PARALLEL_READS: usize = 16;

impl Journal {
    /// Reads and checks everything but the blobs. `scratch` is a folder for a temporary file.
    pub async fn load(&self, known: Known, scratch: &Path) -> Result<History> {
        let (head, names) = self.locate(known, false).await?;
        let history = History::new(head.id, head.ledger.first, scratch)?;
        self.read_rest(history, &head, &names).await
    }

    /// Loads the journal for a writer, from its latest snapshot if it has one.
    pub(super) async fn load_to_resume(
        &self,
        known: Known,
        was_last: bool,
        scratch: &Path,
    ) -> Result<(History, Snapshotter)> {
        let (head, names) = self.locate(known, was_last).await?;
        if let Some(snapshot) = Snapshot::latest(&names) {
            let from_snapshot = async {
                let (mut history, size) = self.read_snapshot(&head, snapshot).await?;
                history.spool = Spool::new(scratch)?;
                let snapshotter = Snapshotter::new(&names, Mark::of(&history, size));
                Ok((self.read_rest(history, &head, &names).await?, snapshotter))
            };
            match from_snapshot.await {
                Err(Error::Damaged(damage)) => {
                    tracing::warn!(%damage, "reading the journal without its snapshot")
                }
                other => return other,
            }
        }
        let history = History::new(head.id, head.ledger.first, scratch)?;
        Ok((self.read_rest(history, &head, &names).await?, Snapshotter::new(&names, Mark::default())))
    }

    /// Finds the head, and the names in the folder of the packs. `was_last` says that a listing has just found
    /// `known` to be the last slot. Unless a slot has been added since, that saves a second listing, the slowest
    /// part of a resume.
    async fn locate(&self, known: Known, was_last: bool) -> Result<(Head, Vec<String>)> {
        let folder = self.keys.packs(known.id);
        let unmoved = async { Ok(if was_last { self.head_if_still_last(known).await } else { None }) };
        let (names, unmoved) = tokio::try_join!(self.store.list(&folder), unmoved)?;
        let packed = packs_named(&names).iter().map(|pack| SlotNumber(*pack.end())).max().unwrap_or_default();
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
        Ok((head, names))
    }

    /// Adds the slots up to `head` that `history` does not index yet. Its spool must be empty.
    async fn read_rest(&self, mut history: History, head: &Head, names: &[String]) -> Result<History> {
        if self.keyring.is_some() {
            history.spool.encrypt();
        }
        let (first, next) = (history.first(), history.head.slot.next());
        history.archive = Archive::new(packs_named(names), self.inherited_packs(head).await?);
        history.archive.leave_out(first, (next.0 - first.0) as usize);
        let mut batches = self.read_sources(head.id, history.archive.cover(next.0..=head.slot.0).collect());
        while let Some(mut batch) = batches.try_next().await? {
            let new =
                batch.slots.split_off(batch.slots.partition_point(|slot| slot.number() <= history.head.slot));
            history.apply_all(&batch.key, &new)?;
            history.take_in(batch)?;
        }
        Ok(history)
    }

    /// The head at `known`, if no later slot exists. Errors are dropped, since the search for the head that
    /// follows meets them again and reports them.
    async fn head_if_still_last(&self, known: Known) -> Option<Head> {
        let next = self.keys.slot(known.slot.next());
        let (head, next) = tokio::join!(self.head_at(known.slot, Some(known)), self.store.get(&next));
        head.ok().filter(|_| matches!(next, Ok(None)))
    }

    /// Reads every slot up to `head`, in order. `packs` are those that the journal has.
    pub(super) async fn all_slots<'a>(
        &'a self,
        head: &Head,
        packs: &Packs,
    ) -> Result<BoxStream<'a, Result<Batch>>> {
        let archive = Archive::new(packs.clone(), self.inherited_packs(head).await?);
        let mut last = SlotNumber(0);
        let batches = self.read_sources(head.id, archive.cover(head.ledger.first.0..=head.slot.0).collect());
        let each_once = batches.map_ok(move |mut batch| {
            batch.slots.retain(|slot| slot.number() > last);
            last = batch.slots.last().map_or(last, Slot::number);
            batch
        });
        Ok(each_once.boxed())
    }

    /// Reads objects of the journal `id`, in order.
    pub(super) fn read_sources(&self, id: Id, sources: Vec<Source>) -> BoxStream<'_, Result<Batch>> {
        let fetched = stream::iter(sources).map(move |source| async move {
            let key = match &source {
                Source::Slot(number) => self.keys.slot(SlotNumber(*number)),
                Source::Pack(slots) => self.keys.pack(id, slots),
                Source::Inherited(slots) => self.keys.inherited_pack(id, slots),
            };
            (self.store.get(&key).await, key, source)
        });
        let batches = fetched.buffered(PARALLEL_READS).then(move |(object, key, source)| async move {
            let (keyring, missing) = (self.keyring.as_deref(), "is missing, though later slots exist");
            let decode = if matches!(source, Source::Slot(_)) { unpack } else { unpack_all };
            let object = object?.ok_or_else(|| Damage::corrupt(&key, missing));
            match (object.and_then(|object| decode(&key, &source.slots(), &object, keyring)), source) {
                (Ok(slots), _) => Ok(Batch { key, slots, damaged_pack: None }),
                (Err(damage), Source::Pack(slots)) => {
                    // A pack is only a copy. It is written again from the slots.
                    tracing::warn!(%damage, "reading slots instead of their pack");
                    let reads = stream::iter(slots.clone()).map(|number| self.read_slot(SlotNumber(number)));
                    let read = reads.buffered(PARALLEL_READS).try_collect().await?;
                    Ok(Batch { key: self.keys.slots(), slots: read, damaged_pack: Some(slots) })
                }
                (Err(damage), _) => Err(damage.into()),
            }
        });
        batches.boxed()
    }

    /// The packs that hold the slots which a fork has from its source, in order.
    pub(super) async fn inherited_packs(&self, head: &Head) -> Result<Vec<RangeInclusive<u64>>> {
        let Some(origin) = &head.ledger.origin else { return Ok(Vec::new()) };
        let folder = self.keys.inherited(head.id);
        let packs = packs_named(&self.store.list(&folder).await?);
        let wanted = head.ledger.first.0..=origin.first.0.saturating_sub(1);
        let listed = |slots: RangeInclusive<u64>| match packs.contains(&slots) {
            true => Ok(slots),
            false => {
                Err(Damage::missing(format!("{folder} lacks slot {} of the fork's source", slots.start()))
                    .into())
            }
        };
        cover(wanted, &packs).map(listed).collect()
    }
}

/// The slots of one object, with its key.
pub(super) struct Batch {
    pub key: String,
    pub slots: Vec<Slot>,
    /// The pack that could not be read, and whose slots these are.
    pub damaged_pack: Option<RangeInclusive<u64>>,
}

pub(super) fn packs_named(names: &[String]) -> Packs {
    names.iter().filter_map(|name| layout::slots_in_pack(name)).collect()
}

/// The fewest packs and single slots that make up `slots`, in order.
fn cover(slots: RangeInclusive<u64>, packs: &Packs) -> impl Iterator<Item = RangeInclusive<u64>> + use<> {
    let mut longest = BTreeMap::new();
    // A journal that has grown since may have packs that reach further.
    for pack in packs.iter().filter(|pack| pack.end() <= slots.end()) {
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
    unpack_all(key, slots, object, keyring)
}

fn unpack_all(
    key: &str,
    slots: &RangeInclusive<u64>,
    object: &[u8],
    keyring: Option<&super::Keyring>,
) -> std::result::Result<Vec<Slot>, Damage> {
    let (header, mut frames) = format::decode(key, object, keyring)?;
    if header.kind != Kind::Pack {
        return Err(Damage::corrupt(key, "is not a pack"));
    }
    slots.clone().map(|number| Slot::take_frame(key, SlotNumber(number), &mut frames)).collect()
}
