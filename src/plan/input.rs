//! Detects input conflicts, so that a journal's work and result are never reported for a different input.

use super::{
    Action, Audience, JournalState, PodView,
    context::{PlanContext, SLOW_POLL},
    view::View,
};
use crate::{
    api::{AgentRun, Notice, Phase, Reason},
    journal::Head,
};

/// Whether the plan needs to know if the journal's latest attempt had the run's input.
///
/// An unfinished run's own journal needs no check: editing the input is how a person repairs a run.
pub fn input_matters(run: &AgentRun, head: &Head) -> bool {
    let (ledger, progress) = (&head.ledger, &head.progress);
    if ledger.deleted || run.metadata.deletion_timestamp.is_some() {
        return false;
    }
    if ledger.owner == run.owner_id() {
        return ledger.is_finished() && ledger.cancelled.is_none() && head.may_have_had_other_inputs(run);
    }
    let has_work = progress.steps > 0 || progress.step.is_some() || !progress.unresolved.is_empty();
    let has_requests = !ledger.pending.is_empty() || ledger.decisions > 0;
    ledger.is_finished() || ledger.verdict.is_some() || has_work || has_requests
}

impl PlanContext<'_> {
    /// Escalates the run in its status alone. The journal is unchanged, so that the
    /// original input still gets its result.
    pub(super) fn input_conflict(self, head: &Head) -> Action {
        let mut status = self.status_of(View::new(Phase::Escalated, self.conflict_notice(head)));
        (status.outputs, status.finished_at) = (None, None);
        // Show the journal's own token, so that a Retry which adopts the journal is valid in it.
        status.decision_token = Some(self.token(head.ledger.decisions));
        self.running_pod().map_or(Action::Rest(status, None), PodView::deletion)
    }

    pub(super) fn conflict_notice(self, head: &Head) -> Notice {
        let elsewhere = match &self.seen.audience {
            Audience::Cluster => "create a run with another name and runId",
            Audience::Local(_) if self.own_head().is_some() => "give another --run-id, or --fresh",
            Audience::Local(_) => "give another --run-id",
        };
        let run_id = self.run.run_id();
        let message = if head.ledger.is_finished() {
            format!(
                "The run {run_id} has finished with another input. To run this input, {elsewhere}. To get the \
                 earlier result, give the earlier input."
            )
        } else {
            format!(
                "The run {run_id} has unfinished work for another input. To run this input, {elsewhere}. To resume \
                 that work, give the earlier input or, to keep it under this one, {}.",
                self.how_to_retry()
            )
        };
        Reason::InputConflict.notice(message)
    }

    /// Checks an edited, finished run for an input conflict. The chart's admission policy refuses such an
    /// edit of the input. Without that policy, the status must not go on to show the old result for the new
    /// spec.
    pub(super) fn check_finished_input(self) -> Option<Action> {
        if self.status.phase == Some(Phase::Cancelled) || self.status.journal.is_none() {
            return None;
        }
        match &self.seen.journal {
            JournalState::Read(head) if self.seen.input_differs => Some(self.input_conflict(head)),
            _ if self.is_unedited() => None,
            JournalState::Unread => Some(Action::Observe),
            // The status keeps its old observedGeneration until the journal can be read.
            JournalState::Unavailable(_) => Some(match self.expire() {
                Action::Rest(_, wake) => {
                    Action::Rest(Box::new(self.status.clone()), wake.into_iter().chain([SLOW_POLL]).min())
                }
                other => other,
            }),
            _ => None,
        }
    }
}
