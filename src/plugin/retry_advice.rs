//! Which escalations a Retry is no simple cure for.

use crate::api::Reason;

/// A Retry is applied to these too, and leaves them as they are.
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
