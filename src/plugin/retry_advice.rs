//! The escalation reasons for which a Retry is useless or risky.

use crate::api::Reason;

/// Whether a run with this reason stays escalated after a Retry, although the Retry is applied.
pub fn retry_cannot_help(reason: &str) -> bool {
    matches!(
        Reason::parse(reason),
        Some(Reason::EffectOutcomeUnknown | Reason::ReplayDiverged | Reason::ResourceBudgetExhausted)
    )
}

/// Whether a Retry would take another run's journal, which a person must ask for by name.
pub fn retry_takes_a_journal(reason: &str) -> bool {
    matches!(Reason::parse(reason), Some(Reason::Superseded | Reason::InputConflict))
}
