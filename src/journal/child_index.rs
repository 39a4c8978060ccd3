//! The index of a journal's children, by their keys.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{CHILD_KEY_PREFIX, Record, SlotNumber, ValueId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Child {
    pub slot: SlotNumber,
    pub run_id: String,
    /// The record of its end, and its place in that record's list. Ends sort in the order in which they came.
    pub end: Option<(ValueId, usize)>,
    /// Its outputs, if they were too large for that record and have been copied since.
    pub outputs: Option<ValueId>,
    /// It belongs to the run that this one was forked from, and had not ended then.
    pub is_left_behind: bool,
}

/// A rewind forgets no child, as it forgets no effect.
#[derive(Default, Serialize, Deserialize)]
pub struct ChildIndex {
    by_slot: HashMap<SlotNumber, Child>,
    /// The latest child of each key.
    by_key: HashMap<String, SlotNumber>,
    /// The source's children that a fork has been told to run again. A fork of that fork has them again.
    to_repeat: HashMap<String, SlotNumber>,
}

impl ChildIndex {
    pub fn get(&self, key: &str) -> Option<&Child> {
        self.by_slot.get(self.by_key.get(key)?)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> {
        self.by_slot.values().filter_map(|child| child.outputs)
    }

    pub(super) fn apply(&mut self, record: &Record, at: ValueId) {
        match record {
            Record::Spawned(spawn) => {
                let (slot, run_id) = (spawn.child, spawn.run_id.clone());
                self.by_slot
                    .insert(slot, Child { slot, run_id, end: None, outputs: None, is_left_behind: false });
                self.by_key.insert(spawn.key.clone(), slot);
            }
            Record::ChildrenEnded(ends) => {
                for (place, end) in ends.iter().enumerate() {
                    self.by_slot
                        .entry(end.child)
                        .and_modify(|child| child.end = child.end.or(Some((at, place))));
                }
            }
            Record::ChildOutputs { child, .. } => {
                self.by_slot.entry(*child).and_modify(|child| child.outputs = Some(at));
            }
            Record::Forked(fork) => {
                self.by_slot.values_mut().for_each(|child| child.is_left_behind = child.end.is_none());
                for (key, slot) in self.to_repeat.drain() {
                    self.by_key.entry(key).or_insert(slot);
                }
                let is_named = |key: &String| fork.repeat.contains(&format!("{CHILD_KEY_PREFIX}{key}"));
                self.to_repeat = self.by_key.extract_if(|key, _| is_named(key)).collect();
            }
            _ => {}
        }
    }
}
