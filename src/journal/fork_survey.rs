//! What a fork must know of its source, gathered in one pass over the slots and with none of their values.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CHILD_KEY_PREFIX, ChildEnd, Head, History, Ledger, OutputsPlaceholder, Record, SlotNumber, slot::Slot,
};
use crate::{
    api::ForkFrom,
    util::{ambient::Id, text},
};

pub struct Survey {
    checkpoint: u64,
    /// The checkpoint's name, once it has been passed.
    pub step: Option<String>,
    /// The ledger as of the checkpoint.
    pub ledger_then: Ledger,
    pub blobs: BTreeSet<Id>,
    /// The key of each effect, and whether it was last begun after the checkpoint.
    effects: BTreeMap<String, bool>,
    /// The key of the spawn of each child that has not ended.
    open_children: BTreeMap<SlotNumber, String>,
    /// The ends of the children whose large outputs are only in their own journals.
    pub uncopied: BTreeMap<SlotNumber, ChildEnd>,
}

impl Survey {
    pub fn new(checkpoint: u64) -> Self {
        Self {
            checkpoint,
            step: None,
            ledger_then: Ledger::default(),
            blobs: BTreeSet::new(),
            effects: BTreeMap::new(),
            open_children: BTreeMap::new(),
            uncopied: BTreeMap::new(),
        }
    }

    /// Notes the next slot. `head` includes it.
    pub fn add(&mut self, slot: &Slot, head: &Head) {
        for record in &slot.body.records {
            self.blobs.extend(record.value().into_iter().flat_map(|value| &value.blobs));
            match record {
                Record::Checkpoint { number, step, .. } if *number == self.checkpoint => {
                    (self.step, self.ledger_then) = (Some(step.clone()), Ledger::clone(&head.ledger));
                }
                Record::Intent(intent) => {
                    self.effects.insert(intent.key.clone(), self.checkpoint == 0 || self.step.is_some());
                }
                Record::Spawned(spawn) => {
                    self.open_children.insert(spawn.child, format!("{CHILD_KEY_PREFIX}{}", spawn.key));
                }
                Record::ChildrenEnded(ends) => {
                    ends.iter().for_each(|end| drop(self.open_children.remove(&end.child)));
                    let is_large = |end: &&ChildEnd| {
                        end.outputs.as_deref().and_then(OutputsPlaceholder::parse).is_some()
                    };
                    self.uncopied.extend(ends.iter().filter(is_large).map(|end| (end.child, end.clone())));
                }
                Record::ChildOutputs { child, .. } => drop(self.uncopied.remove(child)),
                // The source is a fork itself, and what it has left behind is in doubt already.
                Record::Forked(_) => self.open_children.clear(),
                _ => {}
            }
        }
    }

    pub fn unfinished_spawns(&self) -> impl Iterator<Item = &String> {
        self.open_children.values()
    }

    /// The keys that the patterns of `forkFrom.repeat` name. The error says which pattern names none.
    pub fn repeated(&self, patterns: &[String], source: &Head) -> Result<BTreeSet<String>, String> {
        let unfinished: BTreeSet<_> =
            self.unfinished_spawns().chain(source.progress.unresolved.keys()).collect();
        let crossed = self.effects.iter().filter(|(key, is_later)| **is_later || unfinished.contains(key));
        let crossed: Vec<String> = crossed.map(|(key, _)| key.clone()).collect();
        let mut keys = BTreeSet::new();
        for pattern in patterns {
            let named: Vec<_> = crossed.iter().filter(|key| ForkFrom::names(pattern, key)).cloned().collect();
            if named.is_empty() {
                let all = if crossed.is_empty() {
                    "there is none".into()
                } else {
                    format!("those are {}", text::some_of(&crossed))
                };
                return Err(format!(
                    "repeat names {pattern:?}, which is no effect since checkpoint {}; {all}",
                    self.checkpoint
                ));
            }
            keys.extend(named);
        }
        Ok(keys)
    }
}

impl History {
    /// The inner error says which entry of `forkFrom.repeat` would get a fork from `checkpoint` refused.
    pub fn check_repeats(&self, checkpoint: u64, patterns: &[String]) -> super::Result<Result<(), String>> {
        let mut survey = Survey::new(checkpoint);
        for number in (self.first().0..=self.head.slot.0).filter(|_| !patterns.is_empty()) {
            survey.add(&self.slot(SlotNumber(number))?, &self.head);
        }
        Ok(survey.repeated(patterns, &self.head).map(drop))
    }
}
