//! Approvals, signals, messages, children and sleep.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    capped,
    children::ChildResult,
    fields::{CallDuration, Name},
    raw_json::RawJson,
    steps::Stop,
};
use crate::journal::Until;

/// - `approval` ends with an `Approve` or `Reject` decision.
/// - `signal` ends with a `Signal` decision, which may come first.
/// - `sleep` ends `duration` after the key's first call.
/// - `message` ends when the queue `key` has the message `number`.
/// - `children` ends as `until` says.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WaitKind {
    Approval,
    Signal,
    Sleep,
    Message,
    Children,
}

/// Something to wait for. Use a new key for each round of a loop, or for messages the next number.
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
    /// The run escalates if there is no answer by then. A late one still counts. Not for a sleep or
    /// for children.
    pub timeout: Option<CallDuration>,
    /// Keeps the subject out of the run's status, and from then on the agent's output too.
    pub sensitive: Option<bool>,
    /// For a message, which requires it: which of its queue, from 1. None can be left out, and one that is asked
    /// for again is given again.
    #[schemars(range(min = 1))]
    pub number: Option<u64>,
    /// For a message: any JSON up to 1 MiB, which is shown as the reply to the message before.
    pub reply: Option<RawJson>,
    /// For children, which requires it: the keys that they were spawned with. `key` is then only a label.
    #[serde(default, deserialize_with = "capped::list")]
    #[schemars(with = "Vec<Name>", length(max = 1000))]
    pub children: Vec<String>,
    /// For children. The default is `all`.
    pub until: Option<Until>,
    /// Another wait follows at once. If this one is not over, it is put to people, the reply is `pending`, and
    /// the attempt goes on. Send it again without `more` to wait for it.
    pub more: Option<bool>,
}

impl WaitRequest {
    pub fn new(kind: WaitKind, key: &str) -> Self {
        Self {
            key: key.to_owned(),
            kind,
            subject: None,
            details: None,
            duration: None,
            timeout: None,
            sensitive: None,
            number: None,
            reply: None,
            children: Vec::new(),
            until: None,
            more: None,
        }
    }
}

/// The end of a wait, or the order to exit.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum WaitReply {
    /// The wait is over. An approval, a signal or a message has every field, and a sleep only `action`.
    #[schemars(title = "Resolved")]
    Resolved {
        #[serde(flatten)]
        #[schemars(with = "Answer")]
        answer: Option<Answer>,
    },
    /// A wait for children is over.
    #[schemars(title = "Joined")]
    Joined {
        /// Each child that was asked for, in that order. With `first` or `race`, only the first to have ended.
        children: Vec<ChildResult>,
    },
    /// The wait is not over. Only a call with `more` gets this.
    #[schemars(title = "Pending")]
    Pending,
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
