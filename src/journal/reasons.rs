//! The [`Reason`] that a status shows for each stored reason. The two have the same name.

use super::{EndReason, Escalation};
use crate::api::Reason;

/// Maps each variant to the `Reason` of the same name. One that is missing here or there does not compile.
macro_rules! shown_as_reason {
    ($stored:ident: $($variant:ident),*) => {
        impl From<$stored> for Reason {
            fn from(stored: $stored) -> Self {
                match stored {
                    $($stored::$variant => Self::$variant),*
                }
            }
        }
    };
}

shown_as_reason! {
    EndReason: Completed, Error, OOMKilled, Transient, RateLimited, Unavailable, ContextOverflow,
    Permission, Permanent, Final, NodeLost, PodDeleted, Evicted, RuntimeStopped, NotPickedUp, Suspended,
    Replaced, StartFailed, JournalDamaged, RunDeleted, Adopted, Stopped, Hung, Rewound, Cancelled
}

shown_as_reason! {
    Escalation: FailureBudgetExhausted, DisruptionBudgetExhausted, DeferralBudgetExhausted,
    PermanentFailure, PermissionMissing, CheckpointMissing, CheckpointCorrupt, CheckpointIncompatible,
    StartFailed, Superseded, ResourceBudgetExhausted, ApprovalTimedOut, EffectOutcomeUnknown,
    ReplayDiverged, OutputsMissing
}
