//! Which objects hold a journal's slots, and which slots a runtime has yet to read.
//!
//! A history that begins from a snapshot has the index of the earlier slots, but not their bytes. They are
//! fetched when a value in them is needed.

use std::{
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
};

use super::SlotNumber;

/// How many objects are fetched ahead of an agent that reads the slots in order.
const READ_AHEAD: usize = 32;

pub type Packs = HashSet<RangeInclusive<u64>>;

/// One object with slots in it.
#[derive(Clone, Debug)]
pub enum Source {
    Slot(u64),
    Pack(RangeInclusive<u64>),
    /// A pack of the slots that a fork has from its source, which are nowhere else.
    Inherited(RangeInclusive<u64>),
}

impl Source {
    pub fn slots(&self) -> RangeInclusive<u64> {
        match self {
            Self::Slot(number) => *number..=*number,
            Self::Pack(slots) | Self::Inherited(slots) => slots.clone(),
        }
    }
}

#[derive(Default)]
pub struct Archive {
    pub packs: Packs,
    pub inherited: Vec<RangeInclusive<u64>>,
    /// A pack could not be read, and is to be written again.
    pub has_lost_a_pack: bool,
    first: u64,
    /// For each slot that the snapshot covers, whether its bytes have been fetched.
    fetched: Vec<bool>,
}

impl Archive {
    pub fn new(packs: Packs, inherited: Vec<RangeInclusive<u64>>) -> Self {
        Self { packs, inherited, ..Self::default() }
    }

    /// Notes that `count` slots from `first` on are not in the spool.
    pub fn leave_out(&mut self, first: SlotNumber, count: usize) {
        (self.first, self.fetched) = (first.0, vec![false; count]);
    }

    /// `None` for a slot that the snapshot does not cover.
    fn is_fetched(&self, slot: u64) -> Option<bool> {
        self.fetched.get(usize::try_from(slot.checked_sub(self.first)?).ok()?).copied()
    }

    pub fn lacks(&self, slot: SlotNumber) -> bool {
        self.is_fetched(slot.0) == Some(false)
    }

    /// Notes that a slot which the spool lacked is there now.
    pub fn note_fetched(&mut self, slot: SlotNumber) {
        self.fetched[(slot.0 - self.first) as usize] = true;
    }

    pub fn has_snapshot(&self) -> bool {
        !self.fetched.is_empty()
    }

    pub fn lose(&mut self, pack: &RangeInclusive<u64>) {
        self.has_lost_a_pack |= self.packs.remove(pack);
    }

    /// The object with this slot that reaches furthest, but not beyond `last`.
    fn source_of(&self, slot: u64, last: u64) -> Source {
        if let Some(inherited) = self.inherited.iter().find(|pack| pack.contains(&slot)) {
            return Source::Inherited(inherited.clone());
        }
        let packs = self.packs.iter().filter(|pack| pack.contains(&slot) && *pack.end() <= last);
        let longest = packs.max_by_key(|pack| (*pack.end(), std::cmp::Reverse(*pack.start())));
        longest.filter(|pack| pack.start() < pack.end()).cloned().map_or(Source::Slot(slot), Source::Pack)
    }

    /// The fewest objects that hold `slots`, in order. One may begin before the end of the one before it.
    pub fn cover(&self, slots: RangeInclusive<u64>) -> impl Iterator<Item = Source> {
        let last = *slots.end();
        let from = move |slot| (slot <= last).then(|| self.source_of(slot, last));
        std::iter::successors(from(*slots.start()), move |source| from(source.slots().end().checked_add(1)?))
    }

    /// The objects to fetch for these slots, which are sorted.
    pub fn to_fetch(&self, slots: &[SlotNumber], last: u64) -> Vec<Source> {
        let (mut sources, mut covered) = (BTreeMap::new(), 0);
        for slot in slots.iter().filter(|slot| self.lacks(**slot)) {
            if slot.0 > covered {
                let source = self.source_of(slot.0, last);
                covered = *source.slots().end();
                sources.insert(covered, source);
            }
        }
        let start = sources.values().next().map(|source| *source.slots().start());
        if start.is_some_and(|start| self.is_fetched(start.saturating_sub(1)) == Some(true)) {
            let ahead = self.cover(covered.saturating_add(1)..=last).take(READ_AHEAD);
            let ahead = ahead.take_while(|source| self.lacks(SlotNumber(*source.slots().start())));
            sources.extend(ahead.map(|source| (*source.slots().end(), source)));
        }
        sources.into_values().collect()
    }
}
