//! The phase and reason that the plan chooses for a run, from which `status` builds the whole status.

use jiff::Timestamp;

use crate::{
    api::{AgentRunStatus, Notice, Phase, Reason},
    journal::{EndReason, Escalation},
};

/// The part of a status that the plan decides, as opposed to the part that it copies from observations.
pub(super) struct View {
    pub phase: Phase,
    pub notice: Notice,
    pub next_attempt_at: Option<Timestamp>,
    pub starting_since: Option<Timestamp>,
    pub start_time_used: Option<std::time::Duration>,
    /// Why the current attempt is being stopped.
    pub stopping: Option<EndReason>,
    pub blockage: Option<Blockage>,
}

impl View {
    pub fn new(phase: Phase, notice: Notice) -> Self {
        Self {
            phase,
            notice,
            next_attempt_at: None,
            starting_since: None,
            start_time_used: None,
            stopping: None,
            blockage: None,
        }
    }

    pub fn unchanged(status: &AgentRunStatus) -> Self {
        let notice = Notice {
            reason: status.reason.clone().unwrap_or_default(),
            message: status.message.clone().unwrap_or_default(),
        };
        let blockage = is_escalated_in_status(status).then_some(Blockage::JournalInaccessible);
        Self { blockage, ..Self::new(status.phase.unwrap_or(Phase::Pending), notice) }
    }

    pub fn cancelled(by: &str, comment: Option<&str>) -> Self {
        let comment = comment.map(|comment| format!(": {comment}")).unwrap_or_default();
        Self::new(Phase::Cancelled, Reason::Cancelled.notice(format!("{by} cancelled the run{comment}")))
    }

    pub fn escalated(reason: Escalation, message: String) -> Self {
        Self::new(Phase::Escalated, Reason::from(reason).notice(message))
    }
}

/// The type of the condition that times an obstacle.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub(super) enum Blockage {
    /// The operator can use the store, and the run's pod cannot.
    PodCannotUseStore,
    /// The operator cannot read or write the journal, or get the Lease that goes with it.
    JournalInaccessible,
}

impl Blockage {
    pub fn since(self, status: &AgentRunStatus) -> Option<jiff::Timestamp> {
        let shown = status.conditions.iter().find(|shown| shown.type_ == <&str>::from(self))?;
        Some(shown.last_transition_time.0)
    }
}

/// Whether the run is held up by something that its store's status does not show.
pub fn is_blocked(status: &AgentRunStatus) -> bool {
    let blockages = [Blockage::PodCannotUseStore, Blockage::JournalInaccessible];
    status.phase != Some(Phase::Escalated) && blockages.iter().any(|it| it.since(status).is_some())
}

/// Whether the run has an escalation that its journal does not know of.
pub(super) fn is_escalated_in_status(status: &AgentRunStatus) -> bool {
    status.phase == Some(Phase::Escalated) && Blockage::JournalInaccessible.since(status).is_some()
}
