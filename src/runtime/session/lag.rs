//! `spec.durability.maxLag`: plain work is acknowledged at once, and committed in the background.
//!
//! The history holds only what is committed. So a call that reads it, or whose plan depends on earlier work, first
//! waits for what lags. The writer keeps the order, so that a crash loses only a suffix.

use std::time::Duration;

use super::Session;
use crate::{
    handoff::LagReport,
    journal::{Entry, Halt, History, ValueId},
    runtime::limits::is_over,
    util::ambient::Id,
};

impl Session {
    pub(super) fn may_lag(&self) -> bool {
        self.assignment.max_lag_ms.is_some()
    }

    /// Waits until all that has been acknowledged is committed.
    pub async fn flush(&self) -> Result<(), Halt> {
        self.writer.flush().await
    }

    /// The name under which a checkpoint or a write of values lags. A resent call has the same, and so waits.
    pub(super) fn lag_name(&self, call: Option<Id>) -> Option<String> {
        let id = || call.unwrap_or_else(|| self.writer.journal().ambient().random_id());
        self.may_lag().then(|| format!("call/{}", id()))
    }

    /// Has the entries of `plan` committed in the background, if they are all plain work. Returns its outcome then.
    pub(super) fn try_to_lag<T>(
        &self,
        name: &str,
        plan: impl FnOnce(&History) -> (Vec<Entry>, T),
    ) -> Option<T> {
        let max_lag = Duration::from_millis(self.assignment.max_lag_ms.filter(|_| !self.is_draining())?);
        // Under the history's lock, an earlier call of this name is either in the history or still under way.
        self.writer.look(|history| {
            let (entries, outcome) = plan(history);
            let is_plain = !entries.is_empty() && entries.iter().all(|entry| entry.record.may_lag());
            (is_plain && !is_over(history) && self.writer.try_commit_later(name, entries, max_lag))
                .then_some(outcome)
        })
    }

    /// Whether a checkpoint that is not committed yet could have the blobs of `base` pruned, while a new value is
    /// about to build on them.
    pub(super) fn may_be_pruned(&self, base: ValueId) -> bool {
        self.assignment.keep_checkpoints.is_some() && self.writer.look(|history| history.is_in_blobs(base))
    }

    pub(super) fn lag_report(&self) -> Option<LagReport> {
        // In this order, `caught_up` stays true once both are.
        let is_over = self.writer.look(is_over);
        self.may_lag().then(|| LagReport { caught_up: !self.writer.is_lagging(), is_over, renewals: 0 })
    }
}
