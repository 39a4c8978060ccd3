//! Reading the run, saving a checkpoint, and ending an attempt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{
    capped,
    children::Parent,
    fields::{CallDuration, CheckpointNumber, Counters, Draining, Name, StopAction, TryId},
    raw_json::RawJson,
};
use crate::{
    journal::{EndReason, FailureClass, Usage},
    util::ambient::Id,
};

/// The run as one attempt sees it.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The journal's name.
    pub run_id: String,
    /// This attempt's number.
    #[schemars(with = "u64", range(min = 1))]
    pub attempt: u32,
    /// `spec.input`, which is any JSON, or null.
    pub input: RawJson,
    /// The latest checkpoint, or null.
    pub checkpoint: Option<Checkpoint>,
    /// Null unless an earlier attempt has run.
    pub resume: Option<Resume>,
    pub budget: BudgetLeft,
    /// Present if the run is a child.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Parent")]
    pub parent: Option<Parent>,
    /// `spec.linger`, if it is not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub linger_seconds: Option<f64>,
    /// The keys of up to 1,000 effects that a rewind or a fork has gone back over, and that stay happened. An
    /// agent whose keys come from a model's answers may be about to repeat one under a new key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>")]
    pub crossed_effects: Option<Vec<String>>,
    #[schemars(with = "Draining")]
    pub draining: bool,
}

/// A saved state.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    #[schemars(with = "CheckpointNumber")]
    pub number: u64,
    #[schemars(with = "Name")]
    pub step: String,
    /// The state as it was sent, byte for byte.
    pub state: RawJson,
}

/// Why there is another attempt.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// How the last attempt ended. Later releases may add reasons.
    #[schemars(with = "String", extend("x-extensible-enum" = EndReason::VARIANTS))]
    pub reason: EndReason,
    /// How long the run had no agent.
    pub paused_seconds: u64,
}

/// What is left to spend. Time and usage appear only if they are limited.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Budget")]
pub struct BudgetLeft {
    /// Retries after the agent's own failures.
    pub failures: u32,
    /// Retries after lost nodes and evicted or deleted pods.
    pub disruptions: u32,
    /// Restarts in a row without progress.
    pub deferrals: u32,
    /// Time with a running agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub active_seconds: Option<u64>,
    /// Time until the deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub deadline_seconds: Option<u64>,
    /// The rest of each limited counter.
    #[serde(skip_serializing_if = "Usage::is_empty")]
    #[schemars(extend("additionalProperties" = {"type": "number", "format": "double", "minimum": 0}))]
    pub usage: Usage,
}

/// Whether the agent should wind up.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeartbeatReply {
    #[schemars(with = "Draining")]
    pub draining: bool,
}

/// A state to save.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckpointRequest {
    #[schemars(with = "Name")]
    pub step: String,
    /// Any JSON. It comes back byte for byte, with its key order and big integers.
    pub state: RawJson,
    #[serde(default, deserialize_with = "capped::usage")]
    #[schemars(with = "Counters")]
    pub usage: Usage,
}

/// A checkpoint that is in the store.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointReply {
    #[schemars(with = "CheckpointNumber")]
    pub number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "StopAction")]
    pub action: Option<StopAction>,
}

/// The run's result.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CompleteRunRequest {
    /// Any JSON. Up to 64 KiB goes into the run's status, and may be 32 levels deep, with integers that fit
    /// 64 bits. More is kept in the journal.
    pub outputs: Option<RawJson>,
}

/// An attempt's failure.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailAttemptRequest {
    pub class: FailureClass,
    /// The cause, which is cut to 1,000 bytes.
    #[serde(default)]
    pub message: String,
    /// Replaces the backoff before the next attempt.
    pub retry_after: Option<CallDuration>,
    /// The failures of steps that have ended the attempt. The next one runs these steps again.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 1000))]
    pub retry: Vec<Id>,
    /// The same, for failures that the agent first answered with an effect. At most 1,000 with `retry`.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 1000))]
    pub compensated: Vec<Id>,
    /// The keys of effects, outside any step, that began after a failure in `retry`. An attempt that leaves one
    /// out shows that it was a compensation, and its `complete` escalates the run.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Name>", length(max = 64))]
    pub revisits: Vec<String>,
}

/// An object with no fields.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(extend("properties" = {}))]
pub struct EmptyReply {}
