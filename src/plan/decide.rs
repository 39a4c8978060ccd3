//! The top of the decision: which policy applies to a run.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, AgentState, Finding, JournalState, LeaseState, Observed, PodView,
    children::{CREATION_RETRY, children_to_start},
    context::{POLL, PlanContext},
    ending,
    gate::Gate,
    observed::elapsed,
    view::{View, is_escalated_in_status},
};
use crate::{
    api::{AgentRun, AgentRunStatus, OnDelete, Phase, Reason},
    journal::{Damage, DamageKind, EndReason, Head, Record, SlotNumber},
};

/// Chooses the next action for a run. Caches lag, so cached observations can lead only to a `Rest`, which
/// writes just the status. Any other action is replaced by `Observe`.
pub fn decide(run: &AgentRun, seen: &Observed, now: Timestamp) -> Action {
    let unset = AgentRunStatus::default();
    let context = PlanContext { run, status: run.status.as_ref().unwrap_or(&unset), seen, now };
    let action = context.enforce_deadline(context.decide());
    match context.confirm_decisions(context.give_up_places(action)) {
        Action::Rest(..) if !seen.live && !children_to_start(run, seen, now).is_empty() => Action::Observe,
        Action::Rest(status, wake) if seen.family.obstacle.is_some() => {
            Action::Rest(status, wake.into_iter().chain([CREATION_RETRY]).min())
        }
        action @ Action::Rest(..) => action,
        _ if !seen.live => Action::Observe,
        action => action,
    }
}

impl PlanContext<'_> {
    pub(super) fn decide(self) -> Action {
        if let Some(deleted) = &self.run.metadata.deletion_timestamp {
            return self.delete(deleted.0);
        }
        let is_final = self.status.phase.is_some_and(Phase::is_final);
        // A finished run whose journal stays can be deleted even after the operator is uninstalled.
        match (
            self.has_finalizer(),
            !is_final
                || self.has_unrecorded_cancel()
                || self.run.spec.retention.on_delete == OnDelete::Delete,
        ) {
            (false, true) => return Action::AddFinalizer,
            (true, false) => return Action::RemoveFinalizer { warning: None },
            _ => {}
        }
        // Messages may never stop coming, so they wait until there is nothing else to do.
        match self.process_next_decision(false).unwrap_or_else(|| self.decide_by_state(is_final)) {
            rest @ Action::Rest(..) => self.process_next_decision(true).unwrap_or(rest),
            action => action,
        }
    }

    fn decide_by_state(self, is_final: bool) -> Action {
        if is_final {
            return self.check_finished_input().unwrap_or_else(|| self.expire());
        }
        if let Some(action) = self.cancel_with_parent() {
            return action;
        }
        if self.is_suspended()
            && let Some(action) = self.suspend()
        {
            return action;
        }
        match &self.seen.lease {
            LeaseState::Own(_) => self.decide_from_journal(),
            LeaseState::Free if let Some(refusal) = &self.seen.refusal => {
                self.wait_for_journal(self.waiting(refusal.clone()))
            }
            LeaseState::Free => {
                Action::SetLease { holder: self.running_pod().map(|pod| pod.name.clone()), takeover: None }
            }
            LeaseState::Taken { by } => {
                let message = format!(
                    "the AgentRun {by} has the runId {}; this one waits until that one is deleted",
                    self.run.run_id()
                );
                self.stop_pod_or_rest(self.waiting(Reason::RunIdInUse.notice(message)), Some(POLL))
            }
            LeaseState::Foreign => {
                let message =
                    format!("the Lease {} was not made by this operator; delete it", self.run.lease_name());
                let wait = || self.wait_for_journal(self.waiting(Reason::LeaseConflict.notice(message)));
                self.running_pod().map_or_else(wait, PodView::deletion)
            }
        }
    }

    /// Handles a finished run: records an outstanding Cancel, and deletes the object after its TTL.
    pub(super) fn expire(self) -> Action {
        if self.has_unrecorded_cancel() && self.running_pod().is_none() {
            match (&self.seen.journal, self.record_cancel()) {
                (_, Some(action)) => return action,
                (JournalState::Unread, _) => return Action::Observe,
                (JournalState::Unavailable(_), _) => {
                    return self.rest(View::unchanged(self.status), Some(POLL));
                }
                _ => {}
            }
        }
        let ttl = self.run.spec.ttl_after_finished.as_ref().zip(self.status.finished_at.as_ref());
        match ttl.map(|(ttl, finished)| ttl.get().saturating_sub(elapsed(finished.0, self.now))) {
            // The TTL waits for undelivered notifications. The end of a delivery triggers another pass.
            Some(Duration::ZERO) if !self.status.notifications.is_empty() => {
                self.stop_pod_or_rest(View::unchanged(self.status), None)
            }
            // A decision may be waiting for a store that never comes back.
            Some(Duration::ZERO)
                if self.seen.decisions.is_empty()
                    || matches!(self.seen.journal, JournalState::Unavailable(_)) =>
            {
                Action::DeleteRun
            }
            left => self.stop_pod_or_rest(View::unchanged(self.status), left),
        }
    }

    /// Stops the agent gracefully, so that it can finish a step. This needs no store.
    pub(super) fn suspend(self) -> Option<Action> {
        if let Some(pod) = self.running_pod().filter(|pod| Some(pod.attempt.0) == self.status.attempt) {
            // The status must say why first, or the deletion would be charged as a disruption.
            return Some(match self.noted_stop(pod.attempt) {
                Some(EndReason::Suspended) => pod.deletion(),
                _ => Action::Save(self.status_of(self.stopping(EndReason::Suspended))),
            });
        }
        // A decision may have finished the run, and needs a journal to be recorded in.
        let settled = self.seen.decisions.is_empty()
            && (self.status.journal.is_none() || self.status.phase == Some(Phase::Suspended));
        settled.then(|| self.stop_pod_or_rest(self.suspended(), None))
    }

    /// Decides for a run that holds its Lease, by the state of its journal.
    pub(super) fn decide_from_journal(self) -> Action {
        match &self.seen.journal {
            // Children start and end whatever their parent is waiting for.
            JournalState::Unread
                if self.status.children.as_ref().is_some_and(|children| children.unfinished > 0) =>
            {
                Action::Observe
            }
            JournalState::Unread if self.awaits_edit() => {
                self.stop_pod_or_rest(View::unchanged(self.status), None)
            }
            JournalState::Unread
                if self.stays_queued()
                    && let Some(rest) = self.queue() =>
            {
                rest
            }
            JournalState::Unread => match &self.seen.store {
                Err(notice) if self.status.journal.is_none() => self.rest(self.waiting(notice.clone()), None),
                _ => Action::Observe,
            },
            JournalState::Unavailable(notice) => self.without_store(notice),
            JournalState::Damaged(damage) => self.damaged(damage),
            JournalState::Absent if self.run.spec.resume_only => self.nothing_to_resume(),
            JournalState::Read(head) if head.ledger.deleted && self.run.spec.resume_only => {
                self.nothing_to_resume()
            }
            JournalState::Absent => self.begin(SlotNumber(0)),
            JournalState::Read(head) if head.ledger.deleted && self.status.journal.is_none() => {
                self.begin(head.slot)
            }
            JournalState::Read(head) if head.ledger.deleted => {
                self.damaged(&Damage { kind: DamageKind::Missing, message: "the journal was deleted".into() })
            }
            JournalState::Read(head) if let Some(refusal) = self.refuse_other_journal(head) => refusal,
            JournalState::Read(head) if head.ledger.owner != self.run.owner_id() => self.adopt(head),
            JournalState::Read(head) if self.seen.input_differs => self.input_conflict(head),
            JournalState::Read(head) => self.drive(head),
        }
    }

    /// Whether nothing but an edit can move the run, so that its journal need not be read.
    pub(super) fn awaits_edit(self) -> bool {
        self.status.phase == Some(Phase::Escalated)
            && !self.status.has_reason(Reason::InvalidSpec)
            && self.is_unedited()
            && !is_escalated_in_status(self.status)
            && !matches!(
                self.status.known_reason(),
                Some(
                    Reason::CheckpointMissing
                        | Reason::CheckpointCorrupt
                        | Reason::CheckpointIncompatible
                        | Reason::ForkRefused
                )
            )
    }

    /// Decides for a run that owns a readable journal: ends, supervises or starts an attempt.
    pub(super) fn drive(self, head: &Head) -> Action {
        let current = self.pod_of(head.ledger.attempt);
        if let Some(finding) = self.find_ending(head, current) {
            return self.take_over(head, finding);
        }
        let reported = self.report_of(head.ledger.attempt).and_then(|report| report.ledger_slot);
        if !self.seen.live && reported > Some(head.ledger_slot()) {
            return Action::Observe;
        } else if let Some(action) = self.record_ends(head) {
            return action;
        }
        let gate = current.is_none().then(|| self.gate(head));
        // The last pod of a finished or escalated run stays for `kubectl logs`, if it has stopped.
        let stays = |pod: &PodView| {
            matches!(gate, Some(Gate::Finished(_) | Gate::Escalated(_)))
                && !pod.active
                && head.ledger.last().is_some_and(|last| last.ending.attempt == pod.attempt)
        };
        let mut old = self.seen.pods.iter().filter(|pod| pod.attempt != head.ledger.attempt);
        if let Some(pod) = old.find(|pod| pod.deleting.is_none() && !stays(pod)) {
            return pod.deletion();
        }
        match (current, gate) {
            (Some(pod), _) => self.supervise_pod(head, pod),
            (_, Some(Gate::Finished(_))) if !self.seen.identity_dropped => Action::DropIdentity,
            (_, Some(Gate::Finished(view))) => Action::Save(self.status_of(view)),
            (_, Some(Gate::Escalated(view) | Gate::Suspended(view))) => self.rest(view, None),
            (_, Some(Gate::Later(view, left))) => self.rest(view, left),
            (_, Some(Gate::Open) | None) => self.start(head),
        }
    }

    /// Ends an attempt. The Lease is written first, which makes the takeover final
    /// and keeps its cause, and then the journal.
    pub(super) fn take_over(self, head: &Head, finding: Finding) -> Action {
        if self.lease().and_then(|lease| lease.takeover.as_ref()) != Some(&finding) {
            return Action::SetLease { holder: None, takeover: Some(finding) };
        }
        let pod = self.pod_of(finding.attempt);
        let exited = pod.is_some_and(|pod| matches!(pod.agent, AgentState::Exited(_)));
        // A running agent's node may not answer, and its runtime keeps the log. A Cancel revokes the runtime's
        // right to read it.
        let keeps_log = exited || finding.cause.reason == EndReason::Cancelled;
        match pod {
            Some(pod)
                if self.seen.output.is_none() && (keeps_log || ending::wants_output(head, &finding)) =>
            {
                Action::ReadOutput { pod: pod.name.clone() }
            }
            _ => self.claim(head, Some(&finding), !exited),
        }
    }

    /// Appends a claim that makes this run the journal's owner and, given a finding,
    /// ends the current attempt.
    pub(super) fn claim(self, head: &Head, finding: Option<&Finding>, may_be_writing: bool) -> Action {
        let ending = finding.map(|finding| Box::new(self.classify_ending(head, finding)));
        let mark = may_be_writing && head.ledger.bound.is_some();
        Action::Append { record: Record::Claim { owner: self.run.owner_id().to_owned(), ending }, mark }
    }

    pub(super) fn rest(self, view: View, wake: Option<Duration>) -> Action {
        Action::Rest(self.status_of(view), wake)
    }

    /// Deletes the running pod if there is one, and otherwise rests.
    pub(super) fn stop_pod_or_rest(self, view: View, wake: Option<Duration>) -> Action {
        self.running_pod().map_or_else(|| self.rest(view, wake), PodView::deletion)
    }
}
