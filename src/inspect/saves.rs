//! Which saves make up the workspace at each checkpoint. A rewind starts a new branch, so the saves form a tree.

use std::collections::HashMap;

use crate::journal::{Record, ValueId};

#[derive(Default)]
pub struct Saves {
    /// Each save's changes, and the position in this list of the save that it builds on.
    all: Vec<(ValueId, Option<usize>)>,
    latest: Option<usize>,
    /// The latest save at each checkpoint. Checkpoint 0 has the files that the first agent found, if saved.
    at_checkpoint: HashMap<u64, usize>,
}

impl Saves {
    pub fn apply(&mut self, record: &Record, at: ValueId) {
        match record {
            Record::Files { .. } => {
                self.all.push((at, self.latest));
                self.latest = Some(self.all.len() - 1);
            }
            Record::Baseline => self.at_checkpoint.extend(self.latest.map(|save| (0, save))),
            Record::Checkpoint { number, .. } => {
                self.at_checkpoint.extend(self.latest.map(|save| (*number, save)))
            }
            Record::Decided(decision) if let Some(number) = decision.checkpoint => {
                self.latest = self.at_checkpoint.get(&number).copied();
            }
            _ => {}
        }
    }

    /// The changes that lead to a checkpoint's files, oldest first.
    pub fn up_to(&self, checkpoint: u64) -> Vec<ValueId> {
        let chain =
            std::iter::successors(self.at_checkpoint.get(&checkpoint).copied(), |save| self.all[*save].1);
        let mut changes: Vec<_> = chain.map(|save| self.all[save].0).collect();
        changes.reverse();
        changes
    }
}
