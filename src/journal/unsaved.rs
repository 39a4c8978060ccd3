//! The steps that have failed since the workspace was last saved. Their edits are in the agent's files,
//! and belong in a save only if the failure will be replayed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Effects, Record};

#[derive(Default, Serialize, Deserialize)]
pub struct UnsavedFailures {
    /// The keys of the failed steps that a later attempt replays, once the agent has gone past them.
    pub replayed: HashSet<String>,
    /// Whether any of the failed steps runs again in a later attempt.
    pub any_runs_again: bool,
}

impl UnsavedFailures {
    pub(super) fn apply(&mut self, record: &Record, effects: &Effects) {
        match record {
            Record::StepFailed { key, call: Some(call), .. } if call.error.is_some() && !call.interrupted => {
                self.replayed.insert(key.clone());
            }
            // An effect whose outcome is unknown is not simply run again.
            Record::StepFailed { key, .. } => self.any_runs_again |= effects.get(key).is_none(),
            Record::Bind(_)
            | Record::Step { .. }
            | Record::Applied { .. }
            | Record::Checkpoint { .. }
            | Record::Put { .. }
            | Record::Delete { .. }
            | Record::Files { .. } => *self = Self::default(),
            _ => {}
        }
    }
}
