//! A run with `spec.forkFrom`, until it has its journal.

use super::{
    Action,
    context::{POLL, PlanContext, SLOW_POLL},
    view::View,
};
use crate::{
    api::{ForkFrom, Phase, Reason},
    journal::{Forking, Head, SlotNumber},
};

impl PlanContext<'_> {
    /// Begins the journal after this slot, unless this pass has found that its source cannot be forked.
    pub(super) fn begin(self, after: SlotNumber) -> Action {
        let Some(ForkFrom { run_id, checkpoint, .. }) = &self.run.spec.fork_from else {
            return Action::Begin { after };
        };
        match &self.seen.forking {
            Some(Forking::SourceIsRunning) => {
                let message = format!(
                    "the run {run_id} has a running agent, whose later effects the fork would not know of. The fork \
                     waits until that has stopped, as after a suspension; one with allowRunning does not"
                );
                self.rest(self.waiting(Reason::SourceRunning.notice(message)), Some(POLL))
            }
            Some(Forking::Refused(why)) => self.refuse_fork(why),
            // Copying may take a while, so the status says so first.
            _ if self.status.phase.is_none() => {
                let message = format!("the run {run_id} is being forked at checkpoint {checkpoint}");
                Action::Save(self.status_of(self.waiting(Reason::Starting.notice(message))))
            }
            _ => Action::Begin { after },
        }
    }

    /// Escalates the run if its run id has a journal that is not the fork which its spec describes.
    pub(super) fn refuse_other_journal(self, head: &Head) -> Option<Action> {
        let wanted = self.run.spec.fork_from.as_ref()?;
        let origin = head.ledger.origin.as_ref().map(|origin| (&origin.run_id, origin.checkpoint));
        (origin != Some((&wanted.run_id, wanted.checkpoint))).then(|| {
            self.refuse_fork(&format!("the runId {} has the journal of another run", self.run.run_id()))
        })
    }

    fn refuse_fork(self, why: &str) -> Action {
        let message = format!(
            "The fork cannot be made: {why}. spec.forkFrom cannot be edited, so create another fork."
        );
        self.rest(View::new(Phase::Escalated, Reason::ForkRefused.notice(message)), Some(SLOW_POLL))
    }
}
