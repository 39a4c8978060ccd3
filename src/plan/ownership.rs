//! A journal that the run cannot simply drive: one that is absent, damaged, or another object's.

use super::{
    Action, Finding, PodView,
    context::{POLL, PlanContext, SLOW_POLL},
    view::View,
};
use crate::{
    api::Reason,
    journal::{Cause, Damage, EndReason, Escalation, Head, PRUNED},
};

impl PlanContext<'_> {
    pub(super) fn nothing_to_resume(self) -> Action {
        let message = format!(
            "spec.resumeOnly is true, and the runId {} has no journal. Create the run again with the right \
             runId and store, or clear spec.resumeOnly to start afresh.",
            self.run.run_id()
        );
        self.rest(View::escalated(Escalation::CheckpointMissing, message), Some(SLOW_POLL))
    }

    /// Escalates in the status alone: the journal's end cannot be read, so nothing can be appended either.
    pub(super) fn damaged(self, damage: &Damage) -> Action {
        if let Some(pod) =
            self.running_pod().filter(|_| self.lease().is_some_and(|lease| lease.holder.is_some()))
        {
            let cause = Cause::new(EndReason::JournalDamaged, &damage.message);
            return Action::SetLease { holder: None, takeover: Some(Finding::new(pod.attempt, cause)) };
        }
        if self.is_suspended() {
            return self.stop_pod_or_rest(self.suspended(), None);
        }
        let message = match damage.message.starts_with(PRUNED) {
            true => format!("{damage}. To run it again, create a run with another runId."),
            false => format!("{damage}. {}", self.remedy(damage.kind.into())),
        };
        self.stop_pod_or_rest(View::escalated(damage.kind.into(), message), Some(SLOW_POLL))
    }

    /// Adopts a journal that another AgentRun owns, unless this run was superseded, has another input, or
    /// must wait for the other run's pod.
    pub(super) fn adopt(self, head: &Head) -> Action {
        if head.ledger.former_owners.iter().any(|owner| owner == self.run.owner_id()) {
            let message = format!(
                "the AgentRun with UID {} has adopted the journal of {}. {}",
                head.ledger.owner,
                self.run.run_id(),
                self.remedy(Escalation::Superseded)
            );
            return self.stop_pod_or_rest(View::escalated(Escalation::Superseded, message), None);
        }
        if self.seen.input_differs {
            return self.input_conflict(head);
        }
        if let Some(pod) = self.running_pod_of_other_run() {
            let message =
                format!("the pod {} of an earlier AgentRun with this runId is still running", pod.name);
            return self.rest(self.waiting(Reason::RunIdInUse.notice(message)), Some(POLL));
        }
        self.take_journal(head)
    }

    /// A pod, possibly still running, of an earlier AgentRun with the same run id.
    pub(super) fn running_pod_of_other_run(&self) -> Option<&PodView> {
        self.seen.strangers.iter().find(|pod| pod.may_be_running(self.now))
    }

    pub(super) fn take_journal(self, head: &Head) -> Action {
        let cause = Cause::new(EndReason::Adopted, "another AgentRun adopted the journal");
        let ending = head.ledger.bound.is_some().then(|| Finding::new(head.ledger.attempt, cause));
        self.claim(head, ending.as_ref(), true)
    }
}
