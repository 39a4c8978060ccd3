//! Approvals, signals and sleep.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    fields::{CallDuration, Name},
    raw_json::RawJson,
    steps::Stop,
};

/// - `approval` ends with an `Approve` or `Reject` decision.
/// - `signal` ends with a `Signal` decision, which may come first.
/// - `sleep` ends `duration` after the key's first call.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WaitKind {
    Approval,
    Signal,
    Sleep,
}

/// Something to wait for. Use a new key for each round of a loop.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitRequest {
    #[schemars(with = "Name")]
    pub key: String,
    pub kind: WaitKind,
    /// Any JSON, up to 128 levels deep. An approval holds for this subject, and another is asked about
    /// again. The run's status shows its first 256 bytes.
    pub subject: Option<RawJson>,
    /// Any JSON for the approver, which may change freely. At most 1 MiB together with `subject`.
    pub details: Option<RawJson>,
    /// How long to sleep. A sleep requires it, and the other kinds refuse it.
    pub duration: Option<CallDuration>,
    /// The run escalates if there is no answer by then. A late one still counts. Not for a sleep.
    pub timeout: Option<CallDuration>,
    /// Keeps the subject out of the run's status, and from then on the agent's output too.
    pub sensitive: Option<bool>,
}

/// The end of a wait, or the order to exit.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum WaitReply {
    /// The wait is over. An approval or a signal has every field, and a sleep only `action`.
    #[schemars(title = "Resolved")]
    Resolved {
        #[serde(flatten)]
        #[schemars(with = "Answer")]
        answer: Option<Answer>,
    },
    /// The attempt is over. Finish the steps under way, for up to 10 minutes, and exit.
    #[schemars(title = "Stop")]
    Stop(Stop),
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline, extend("required" = []))]
pub struct Answer {
    /// False only for a rejected approval.
    pub approved: bool,
    /// Who decided.
    pub by: String,
    /// The decision's comment.
    pub comment: Option<String>,
    /// The decision's value, which is any JSON, or null.
    pub value: RawJson,
}
