//! The `AgentRunDecision` resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, LocalRef};

/// What is decided. Immutable.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentrun.dev",
    version = "v1alpha1",
    kind = "AgentRunDecision",
    namespaced,
    status = "AgentRunDecisionStatus",
    shortname = "ard",
    doc = "What a person tells a run. It acts once, and only on the request that its author saw.",
    printcolumn(name = "Run", type_ = "string", json_path = ".spec.runRef.name"),
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"),
    printcolumn(name = "By", type_ = "string", json_path = ".spec.by"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "is immutable"},
    {
        "rule": "has(self.checkpoint) == (self.action == 'Rewind')",
        "fieldPath": ".checkpoint",
        "message": "is needed for Rewind, and for nothing else",
    },
    {"rule": "!has(self.key) || self.action == 'Signal'", "fieldPath": ".key", "message": "is for Signal only"},
]))]
pub struct AgentRunDecisionSpec {
    /// The AgentRun.
    pub run_ref: LocalRef,

    /// Approve, Reject, Signal, MarkApplied and MarkNotApplied answer a request. Retry refills
    /// the retry budgets, Rewind goes back to a checkpoint, and Cancel ends the run.
    pub action: DecisionAction,

    /// An id from the run's status.pending. For Retry, Rewind, Cancel and a Signal that comes
    /// before its wait, the run's status.decisionToken. The word message makes a Signal one of a queue.
    #[schemars(length(min = 1, max = 64))]
    pub request: String,

    /// Who decides. It must be the user who creates this object; see `kubectl auth whoami`.
    #[schemars(length(min = 1, max = 512))]
    pub by: String,

    /// Kept in the journal, and handed to the agent with an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub comment: Option<String>,

    /// Any JSON up to 256 KiB: the answer, the signal, or the effect's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,

    /// For Rewind: the number of the checkpoint to go back to, or 0 for the beginning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<u64>,

    /// For a Signal that comes before its wait, or is a message: the wait's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub key: Option<String>,
}

/// These names are stored in journals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum DecisionAction {
    Approve,
    Reject,
    Signal,
    MarkApplied,
    MarkNotApplied,
    Retry,
    Rewind,
    Cancel,
}

/// What came of the decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentRunDecisionStatus {
    /// Pending, or the final Applied or Refused.
    pub phase: DecisionPhase,
    /// Why, in one word.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DecisionPhase {
    #[default]
    Pending,
    Applied,
    Refused,
}

impl AgentRunDecisionSpec {
    /// The `request` of a Signal that joins the queue of messages under its key. No request has this id.
    pub const MESSAGE: &str = "message";

    pub fn is_message(&self) -> bool {
        self.action == DecisionAction::Signal && self.request == Self::MESSAGE
    }
}

impl AgentRunDecision {
    pub fn is_pending(&self) -> bool {
        self.status.as_ref().is_none_or(|status| status.phase == DecisionPhase::Pending)
    }
}
