//! Steps and effects: beginning one, reporting its end, and reading recorded ones in pages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    capped,
    fields::{CallDuration, Counters, EffectKey, Name, StopAction, Token, TryId, WatchPort},
    raw_json::RawJson,
};
use crate::{
    journal::{EffectKind, Usage},
    util::ambient::Id,
};

/// A plain step, an effect (with `effect`) or an observation (with `maxAge`).
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BeginRequest {
    #[schemars(with = "Name")]
    pub key: String,
    /// Any JSON that the result depends on, up to 8 MiB and 128 levels deep. White space, key order
    /// and string escapes do not count; `1` and `1.0` differ. With another input a plain step runs
    /// again, and an effect that has happened escalates the run.
    pub input: Option<RawJson>,
    /// Any JSON that people are shown in place of `input`, such as the same without its secrets. It has no
    /// bearing on replay.
    pub shown: Option<RawJson>,
    pub effect: Option<EffectKind>,
    /// The longest that the effect can take. A `reconcile` effect requires it.
    pub timeout: Option<CallDuration>,
    /// How long the provider remembers an idempotency key. Only for an `idempotent` effect.
    pub idempotent_for: Option<CallDuration>,
    /// The result is replayed only while it is younger than this. Not for an effect.
    pub max_age: Option<CallDuration>,
    /// The recorded observations behind an effect. Only for an effect.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Name>", length(max = 64))]
    pub uses: Vec<String>,
    /// Keeps the input out of the journal and the run's status, and from then on the agent's output out of
    /// the status too.
    pub sensitive: Option<bool>,
    /// The `id` of the step around this one. A failure is replayed only for a call from the same place.
    #[schemars(with = "Option<TryId>")]
    pub within: Option<Id>,
    /// Likewise, a framework's name for the task that calls it, if it skips finished tasks on a resume.
    #[schemars(with = "Option<Name>")]
    pub task: Option<String>,
    /// The failures that an effect is a fallback or a compensation for. Only for an effect.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 64))]
    pub answers: Vec<Id>,
    /// Those of `answers` that came before the effect in its own thread or task. Only for an effect.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<TryId>", length(max = 64))]
    pub follows: Vec<Id>,
    /// The steps under way that the agent has stopped waiting for. Only for an effect.
    pub outruns: Option<AbandonedSteps>,
    /// The client has just got `failed` with this id, and cannot make that error.
    #[schemars(with = "Option<TryId>")]
    pub cannot_replay: Option<Id>,
    /// The agent needs more of this replayed failure than was recorded. The run escalates.
    #[schemars(with = "Option<TryId>")]
    pub diverged: Option<Id>,
    /// Begins nothing. The reply is `replay` or `absent`.
    pub peek: Option<bool>,
    /// Asks for a `watchPort`, so that the step fails if its process is killed.
    pub watch: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(inline)]
pub struct AbandonedSteps {
    /// Their keys.
    #[serde(deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Name>", length(max = 64))]
    pub keys: Vec<String>,
    /// How many seconds a resumed agent may take from calling one of them to the effect.
    pub within: f64,
}

/// What to do about a step.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum BeginReply {
    /// The step has been done with this input. Use its result.
    #[schemars(title = "ReplayStep")]
    Replay(ReplayedResult),
    /// Do the work, then call `completeStep` or `failStep`.
    #[schemars(title = "RunStep")]
    Run(StartedStep),
    /// The effect may have happened, so ask the provider. If it did, call `completeStep`. If it did not,
    /// call `failStep` with `notApplied` and begin again. If nobody can tell, call `failStep` without that.
    #[schemars(title = "ReconcileStep")]
    Reconcile(StartedStep),
    /// This call failed in an earlier attempt, which went on. Fail it in the same way. Only a failure that was
    /// recorded with an `error`, or that a person has upheld, is answered so.
    #[schemars(title = "FailedStep")]
    Failed(ReplayedFailure),
    /// The reply to `peek` when there is no result to replay.
    #[schemars(title = "AbsentStep")]
    Absent,
    /// The effect was not begun. Run these observations again, then begin it again.
    #[schemars(title = "StaleStep")]
    Stale {
        /// The keys in `uses` that are too old.
        #[schemars(with = "Vec<Name>", length(min = 1))]
        keys: Vec<String>,
    },
    /// The attempt is over. Finish the steps under way, for up to 10 minutes, and exit.
    #[schemars(title = "Stop")]
    Stop(Stop),
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct ReplayedResult {
    /// The note that came with the result, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "RawJson")]
    pub note: Option<RawJson>,
    /// It has a note, and was recorded after a failure with an `exitCode` whose step runs again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_failure: bool,
    /// The result as it was sent, byte for byte.
    pub result: RawJson,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct StartedStep {
    #[schemars(with = "TryId")]
    pub id: Id,
    #[schemars(with = "Token")]
    pub token: String,
    #[schemars(with = "EffectKey")]
    pub idempotency_key: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "WatchPort")]
    pub watch_port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OutrunBy")]
    pub outrun_by: Option<OutrunBy>,
}

/// The latest effect that named this step in `outruns`. Hold the step's result until that is called.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutrunBy {
    /// The effect's key.
    pub key: String,
    /// As it was sent.
    pub within: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct ReplayedFailure {
    #[schemars(with = "TryId")]
    pub id: Id,
    /// The attempt in which it failed.
    #[schemars(with = "u64", range(min = 1))]
    pub attempt: u32,
    /// As it was sent to `failStep`.
    pub message: String,
    /// As it was sent to `failStep`.
    pub exit_code: Option<i32>,
    /// As it was sent to `failStep`, byte for byte, or null.
    pub error: RawJson,
    /// A person has decided that it stands, even if it cannot be made as it was.
    pub upheld: bool,
    /// The agent only tried again, and succeeded in the end. `cannotReplay` then skips it.
    pub retried: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct Stop {
    /// Why. Absent if the agent itself has completed or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub message: Option<String>,
}

/// A step's result.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CompleteStepRequest {
    #[schemars(with = "Token")]
    pub token: String,
    /// Any JSON, null if absent. It is replayed byte for byte.
    pub result: Option<RawJson>,
    /// Any JSON of up to 8 KiB about how to replay the result. It comes back with that.
    pub note: Option<RawJson>,
    #[serde(default, deserialize_with = "capped::usage")]
    #[schemars(with = "Counters")]
    pub usage: Usage,
}

/// Whether this result is the one that is replayed.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompleteStepReply {
    /// False if another run of the step completed first. Begin again to get its result.
    pub recorded: bool,
}

/// A step's failure.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailStepRequest {
    #[schemars(with = "Token")]
    pub token: String,
    /// The cause, which is cut to 1,000 bytes.
    #[serde(default)]
    pub message: String,
    #[serde(default, deserialize_with = "capped::usage")]
    #[schemars(with = "Counters")]
    pub usage: Usage,
    pub outcome: Option<FailedEffectOutcome>,
    /// Any JSON, up to 1 MiB, from which the client can make the failure again. After `reconcile`, it says
    /// that the probe's error went to the agent, and the run does not escalate.
    pub error: Option<RawJson>,
    /// The code that the agent will exit with if this failure ends it.
    pub exit_code: Option<i32>,
    /// The step failed only because the agent is being stopped.
    pub interrupted: Option<bool>,
}

/// What is known of a failed effect: `unknown` unless stated. Say `notApplied` only when it is certain
/// that the effect did not happen, since it may then run again.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Outcome")]
pub enum FailedEffectOutcome {
    NotApplied,
    Unknown,
}

/// Empty, unless the call has put a question to a person.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct FailStepReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "StopAction")]
    pub action: Option<StopAction>,
    /// Why the attempt was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub message: Option<String>,
}

/// Which page of recorded steps to read.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepsQuery {
    /// The key of the step before the page.
    pub after: String,
}

/// Recorded steps.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepPage {
    /// The steps, in the order of recording.
    pub items: Vec<StepPageItem>,
}

/// A plain step's latest record.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "RecordedStep")]
pub struct StepPageItem {
    /// The step's key.
    pub key: String,
    /// The first 32 hex digits of the SHA-256 of the `input` text as it was sent, or of `null`.
    #[schemars(with = "String")]
    pub sent: Id,
    /// The note that came with the result, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "RawJson")]
    pub note: Option<RawJson>,
    /// The result as it was sent, byte for byte.
    pub result: RawJson,
}
