//! The keys of a journal's objects.

use std::ops::RangeInclusive;

use super::{Attempt, SlotNumber};
use crate::util::ambient::Id;

/// Slots are spread over folders so that two short listings find the last, in any order.
const SLOTS_PER_FOLDER: u64 = 256;

/// Builds the object keys of one run's journal.
#[derive(Clone)]
pub struct Keys {
    pub root: String,
}

/// The folder that has one folder for each run of a namespace.
pub fn namespace_folder(prefix: &str, namespace: &str) -> String {
    if prefix.is_empty() { format!("{namespace}/") } else { format!("{prefix}/{namespace}/") }
}

/// The folder that the store's probe writes in. No run's folder can clash, as no run id has an underscore.
pub fn probe_folder(prefix: &str, namespace: &str) -> String {
    format!("{}_probe/", namespace_folder(prefix, namespace))
}

impl Keys {
    pub fn new(prefix: &str, namespace: &str, run_id: &str) -> Self {
        Self { root: format!("{}{run_id}/", namespace_folder(prefix, namespace)) }
    }

    /// The keys of another run in the same namespace.
    pub fn sibling(&self, run_id: &str) -> Self {
        let namespace =
            self.root.trim_end_matches('/').rsplit_once('/').map_or("", |(namespace, _)| namespace);
        Self { root: format!("{namespace}/{run_id}/") }
    }

    pub fn summary(&self) -> String {
        format!("{}summary", self.root)
    }

    pub fn slots(&self) -> String {
        format!("{}slots/", self.root)
    }

    pub fn slot_folder(&self, folder: u64) -> String {
        format!("{}{folder:08}/", self.slots())
    }

    pub fn slot(&self, slot: SlotNumber) -> String {
        format!("{}{:012}", self.slot_folder(slot.0 / SLOTS_PER_FOLDER), slot.0)
    }

    /// The folder for everything but slots. It has the journal's id, so that a later
    /// journal shares none of it.
    pub fn own(&self, journal: Id) -> String {
        format!("{}{journal}/", self.root)
    }

    pub fn blobs(&self, journal: Id) -> String {
        format!("{}blobs/", self.own(journal))
    }

    pub fn blob(&self, journal: Id, blob: Id) -> String {
        format!("{}{blob}", self.blobs(journal))
    }

    pub fn packs(&self, journal: Id) -> String {
        format!("{}packs/", self.own(journal))
    }

    pub fn pack(&self, journal: Id, slots: &RangeInclusive<u64>) -> String {
        format!("{}{:012}-{:012}", self.packs(journal), slots.start(), slots.end())
    }

    /// The folder of the slots that a fork has from its source. They are stored as packs, and nowhere else.
    pub fn inherited(&self, journal: Id) -> String {
        format!("{}inherited/", self.own(journal))
    }

    pub fn inherited_pack(&self, journal: Id, slots: &RangeInclusive<u64>) -> String {
        format!("{}{:012}-{:012}", self.inherited(journal), slots.start(), slots.end())
    }

    /// The object that says how much of its source a fork copies.
    pub fn fork_point(&self, journal: Id) -> String {
        format!("{}source", self.own(journal))
    }

    pub fn begun_child(&self, journal: Id, run_id: &str) -> String {
        format!("{}children/{run_id}", self.own(journal))
    }

    /// The folder with one object for each run below a root.
    pub fn tree(&self, journal: Id) -> String {
        format!("{}tree/", self.own(journal))
    }

    pub fn takeover(&self, journal: Id, attempt: Attempt) -> String {
        format!("{}takeovers/{attempt}", self.own(journal))
    }
}

/// Parses the number in the name of a slot or a slot folder. Returns `None` for any other name.
pub fn number_in(name: &str) -> Option<u64> {
    let digits =
        name.strip_suffix('/').filter(|name| name.len() == 8).or((name.len() == 12).then_some(name))?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

pub fn slots_in_pack(name: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = name.split_once('-').filter(|_| !name.contains('/'))?;
    Some(number_in(first)?..=number_in(last)?).filter(|slots| !slots.is_empty())
}
