//! The small types that several kinds of record share. Part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Counters by name.
pub type Usage = BTreeMap<String, f64>;

/// Adds `factor` times `more`. The sums are rounded, or a cost of 0.1 and one of 0.2 would go over a budget of 0.3.
pub fn add_usage(total: &mut Usage, more: &Usage, factor: f64) {
    for (counter, amount) in more {
        let total = total.entry(counter.clone()).or_default();
        *total = ((*total + factor * amount) * 1e9).round() / 1e9;
    }
}

/// - `transient` charges a failure, and retries after `retryAfter` or the backoff.
/// - `rateLimited` and `unavailable` charge a deferral, and retry after `retryAfter` or the backoff.
/// - `contextOverflow` charges a deferral, and retries at once.
/// - `permission` and `permanent` escalate the run.
/// - `final` ends the run as `Failed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FailureClass {
    Transient,
    RateLimited,
    Unavailable,
    ContextOverflow,
    Permission,
    Permanent,
    Final,
}

/// Why a run needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantNames)]
pub enum Escalation {
    FailureBudgetExhausted,
    DisruptionBudgetExhausted,
    DeferralBudgetExhausted,
    PermanentFailure,
    PermissionMissing,
    CheckpointMissing,
    CheckpointCorrupt,
    CheckpointIncompatible,
    StartFailed,
    Superseded,
    ResourceBudgetExhausted,
    ApprovalTimedOut,
    EffectOutcomeUnknown,
    ReplayDiverged,
    OutputsMissing,
}

impl From<super::DamageKind> for Escalation {
    fn from(kind: super::DamageKind) -> Self {
        match kind {
            super::DamageKind::Missing => Self::CheckpointMissing,
            super::DamageKind::Corrupt => Self::CheckpointCorrupt,
            super::DamageKind::Incompatible => Self::CheckpointIncompatible,
        }
    }
}
