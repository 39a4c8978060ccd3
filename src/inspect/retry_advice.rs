//! The escalation reasons for which a Retry is useless or risky.

use crate::{
    api::{AgentRun, Reason, status_of},
    journal::PRUNED,
};

/// Whether the run stays escalated after a Retry, although the Retry is applied.
pub fn retry_cannot_help(run: &AgentRun) -> bool {
    let status = status_of(run);
    match status.reason.as_deref().and_then(Reason::parse) {
        // Most of the gateway's stops ask no question, and their cause may be gone.
        Some(Reason::ReplayDiverged) => run.spec.gateway.is_none() || !status.pending.is_empty(),
        Some(Reason::EffectOutcomeUnknown | Reason::ResourceBudgetExhausted | Reason::ForkRefused) => true,
        Some(Reason::CheckpointMissing) => status.summary().starts_with(PRUNED),
        _ => false,
    }
}

/// Whether a Retry would take another run's journal, which a person must ask for by name.
pub fn retry_takes_a_journal(reason: &str) -> bool {
    matches!(Reason::parse(reason), Some(Reason::Superseded | Reason::InputConflict))
}
