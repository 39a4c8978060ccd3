//! The requests that a run is waiting to have answered, as its status shows them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DecisionAction;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PendingRequest {
    /// What an AgentRunDecision gives as its request.
    pub id: String,
    /// approval, signal, message, children, sleep, unknownEffect or divergedEffect.
    pub kind: String,
    /// The wait's or the effect's key.
    pub key: String,
    /// The start of what is to be approved, of the reply before a message, or of the effect's input, unless that
    /// is sensitive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// When the sleep ends, or the wait times out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl PendingRequest {
    pub fn is_answered_by(&self, action: DecisionAction) -> bool {
        use DecisionAction::*;
        matches!(
            (self.kind.as_str(), action),
            ("approval", Approve | Reject)
                | ("signal" | "message", Signal)
                | ("unknownEffect" | "divergedEffect", MarkApplied | MarkNotApplied)
        )
    }

    /// Whether `name` is the request's id or its key. The key matches as the agent wrote it, or with its
    /// invisible characters spelled out.
    pub fn is_named(&self, name: &str) -> bool {
        name == self.id || text::printable(name) == text::printable(&self.key)
    }

    pub fn needs_a_person(&self) -> bool {
        !matches!(self.kind.as_str(), "sleep" | "children")
    }
}
