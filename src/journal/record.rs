//! What a journal says happened. These types are the stored format: fields may be added with a
//! default, and nothing may be renamed or given another meaning.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Stored;
use crate::ambient::Id;

/// The number of an attempt, from 1. Each has at most one pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Attempt(pub u32);

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    /// Makes `owner` the journal's owner. With an ending, it also fences the current attempt.
    Claim {
        owner: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ending: Option<Box<Ending>>,
    },
    /// The current attempt has a pod, and can never have another.
    Bind(Pod),
    Checkpoint {
        number: u64,
        step: String,
        state: Stored,
        /// The call that wrote it, if that may be sent again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<Id>,
        /// It says the same as the one before it, and so is no progress.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        repeats: bool,
    },
    Step {
        key: String,
        /// A digest of the step's input.
        input: Id,
        /// The `begin` that this is the result of.
        run: Id,
        result: Stored,
    },
    StepFailed {
        key: String,
        run: Id,
        message: String,
    },
    /// The agent's last word in this attempt.
    Verdict(Verdict),
    /// The journal is deleted. Another may begin in the next slot.
    Tombstone,
}

impl Record {
    pub fn value(&self) -> Option<&Stored> {
        match self {
            Self::Checkpoint { state, .. } => Some(state),
            Self::Step { result, .. } => Some(result),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Verdict {
    Complete {
        /// JSON text, as it was sent.
        outputs: Option<String>,
    },
    Fail {
        class: FailureClass,
        message: String,
        retry_after_ms: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// How an attempt ended, what that costs, and what follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub attempt: Attempt,
    pub cause: Cause,
    pub charge: Option<Charge>,
    pub next: Next,
    /// The agent's last lines of output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: EndReason,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Cause {
    pub fn new(reason: EndReason, message: impl AsRef<str>) -> Self {
        Self { reason, message: crate::text::head(message.as_ref(), 1024), exit_code: None, node: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum EndReason {
    Completed,
    Error,
    OOMKilled,
    Transient,
    RateLimited,
    Unavailable,
    ContextOverflow,
    Permission,
    Permanent,
    Final,
    NodeLost,
    PodDeleted,
    Evicted,
    RuntimeStopped,
    NotPickedUp,
    Suspended,
    Replaced,
    StartFailed,
    JournalDamaged,
    RunDeleted,
    Adopted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Charge {
    Failure,
    Disruption,
    Deferral,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Next {
    /// Another attempt if the budget allows: after this long, or else after the backoff.
    Retry {
        after_ms: Option<u64>,
    },
    /// No attempt while the part of the spec that matters to `reason` still has this digest.
    Escalate {
        reason: Escalation,
        spec: Id,
    },
    Succeed {
        outputs: Option<String>,
    },
    Fail,
}

/// Why a run needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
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
