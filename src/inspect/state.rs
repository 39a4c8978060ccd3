//! The state at a checkpoint, and the difference between two.

use std::time::Duration;

use similar::TextDiff;

use super::{errors::NotFound, reader::Reader};
use crate::{
    journal::ValueId,
    util::{blocking::heavy, pretty_json, text},
};

/// The time limit of a diff, after which the rest is compared coarsely.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// A unified diff of two texts with these names. It is empty if they are the same.
pub(super) fn unified_diff((old, new): (&str, &str), (old_name, new_name): (&str, &str)) -> String {
    heavy(usize::MAX, || {
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        diff.unified_diff().header(old_name, new_name).to_string()
    })
}

impl Reader {
    /// Where the state of a checkpoint is, even of one that has been rewound over.
    pub(super) fn checkpoint(&self, number: u64) -> Result<ValueId, NotFound> {
        let head = &self.history.head;
        if number < head.progress.kept_from {
            return Err(NotFound(format!("checkpoint {number} has been pruned")));
        }
        let last = head.ledger.last_number(&head.progress);
        let entry = self.timeline.checkpoint(number).map(|entry| entry.value_id());
        entry.ok_or_else(|| NotFound(format!("there is no checkpoint {number}; the last is {last}")))
    }

    /// The state at a checkpoint, as indented JSON. Checkpoint 0, the beginning, has an empty one.
    pub async fn state(&self, number: u64, reveal: bool) -> anyhow::Result<String> {
        self.ensure_shown("state", reveal)?;
        if number == 0 {
            return Ok(String::new());
        }
        let state = self.journal.read(&self.history, self.checkpoint(number)?).await?;
        Ok(text::printable_json(&pretty_json::indent(&String::from_utf8_lossy(&state))) + "\n")
    }

    /// A unified diff of the states at two checkpoints.
    pub async fn diff(&self, from: u64, to: u64, reveal: bool) -> anyhow::Result<String> {
        let (old, new) = (self.state(from, reveal).await?, self.state(to, reveal).await?);
        Ok(unified_diff((&old, &new), (&format!("checkpoint {from}"), &format!("checkpoint {to}"))))
    }
}
