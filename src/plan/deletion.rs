//! Finalizes a run that is being deleted: stops its agent, closes or removes its
//! journal, and drops the finalizer.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, Finding, JournalState,
    context::{POLL, PlanContext},
    observed::elapsed,
};
use crate::{api::OnDelete, journal::Record};

/// How long a store that cannot be used may hold up a deletion. Deleting a namespace can take the
/// store's Secret first, and must still finish.
const STORE_WAIT_LIMIT: Duration = Duration::from_secs(60);

impl PlanContext<'_> {
    pub(super) fn delete(self, deleted: Timestamp) -> Action {
        let wait = |wake| Action::Rest(Box::new(self.status.clone()), wake);
        if !self.has_finalizer() {
            return wait(None);
        }
        if let Some(pod) = self.running_pod() {
            return pod.deletion();
        }
        // Wait for the agent to stop: the Lease is freed with the object, and another
        // run may then adopt the journal.
        let renewed = self.lease().is_none_or(|lease| {
            lease.holder.is_some() && lease.silent_for < self.run.spec.lease_duration.get()
        });
        if renewed && self.seen.pods.iter().any(|pod| pod.agent.is_running() && pod.may_be_running(self.now))
        {
            return wait(Some(POLL));
        }
        if let Some(action) = self.confirm_before_deletion() {
            return action;
        }
        let remove = self.run.spec.retention.on_delete == OnDelete::Delete;
        let left_behind = |why: &str| {
            let had_journal = remove && self.status.journal.is_some();
            Action::RemoveFinalizer {
                warning: had_journal
                    .then(|| format!("the journal of {} is left in the bucket: {why}", self.run.run_id())),
            }
        };
        match &self.seen.journal {
            JournalState::Unread => Action::Observe,
            JournalState::Unavailable(_)
                if remove
                    && self.status.journal.is_some()
                    && elapsed(deleted, self.now) < STORE_WAIT_LIMIT =>
            {
                wait(Some(POLL))
            }
            JournalState::Unavailable(notice) => left_behind(&notice.message),
            // A fork that was never finished may have copied some of its source.
            JournalState::Absent if self.run.spec.fork_from.is_some() && !self.seen.purged => Action::Purge,
            JournalState::Damaged(damage) => left_behind(&damage.message),
            JournalState::Read(head) if head.ledger.owner != self.run.owner_id() => {
                left_behind("another AgentRun owns it")
            }
            JournalState::Read(head) if head.ledger.deleted && !self.seen.purged => Action::Purge,
            JournalState::Read(head) if remove && !head.ledger.deleted => {
                Action::Append { record: Record::Tombstone, mark: head.ledger.bound.is_some() }
            }
            JournalState::Read(_) if let Some(action) = self.record_cancel() => action,
            JournalState::Read(head) if head.ledger.bound.is_some() => {
                let attempt = head.ledger.attempt;
                let found = self.find_ending(head, self.pod_of(attempt));
                self.claim(
                    head,
                    Some(&found.unwrap_or_else(|| Finding::new(attempt, self.deletion_cause(attempt, None)))),
                    true,
                )
            }
            JournalState::Read(_) | JournalState::Absent => Action::RemoveFinalizer { warning: None },
        }
    }
}
