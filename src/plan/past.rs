//! The status of a run whose AgentRun is gone, from its journal alone.

use super::{JournalState, LeaseState, Observed, context::PlanContext, gate::Gate, view::View};
use crate::{
    api::{AgentRun, AgentRunStatus, Phase, Reason},
    journal::Head,
};

/// `run` stands in for the object that owned the journal, and has its UID.
pub fn past_status(run: &AgentRun, head: Head) -> AgentRunStatus {
    let now = head.at;
    let seen = Observed::new(true, Ok(()), JournalState::Read(head.clone()), LeaseState::Free);
    let context = PlanContext { run, status: &AgentRunStatus::default(), seen: &seen, now };
    let view = match context.gate(&head) {
        Gate::Finished(view) => view,
        _ => {
            let id = run.run_id();
            let message = format!(
                "the journal has not finished; only an AgentRun with the runId {id} can go on with it"
            );
            View::new(Phase::Suspended, Reason::NotRunning.notice(message))
        }
    };
    AgentRunStatus { decision_token: None, ..*context.status_of(view) }
}
