//! What the journal records about the call of a step that failed. Part of the stored format.

use serde::{Deserialize, Serialize};

use crate::util::ambient::Id;

/// The fields of a `stepFailed` record other than its key and message. Part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FailedCall {
    /// The id of this try of the step, which is the same in every attempt.
    pub id: Id,
    pub input: Id,
    pub caller: Caller,
    /// The number of this try among those of one call, from 0.
    pub round: u32,
    /// For an observation, how often the attempt had called it before.
    pub position: u32,
    /// The JSON text from which the client rebuilds the error on replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The attempt was being stopped, which may be the only cause of the failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// The agent does not see this as a new failure: it is a probe's answer, or repeats a recorded failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

/// Where a step was called from. A step's failure is replayed only for a call with the same `Caller`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// The id of the enclosing step's try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Id>,
    /// A digest of the name of a framework's own unit of work, which it runs again or skips as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Id>,
}

impl Caller {
    pub fn new(step: Option<Id>, task: Option<&str>) -> Self {
        Self { step, task: task.map(|name| Id::digest(&[name.as_bytes()])) }
    }

    /// Whether the call came from the agent's top level, outside any step or task.
    pub fn is_top(&self) -> bool {
        *self == Self::default()
    }
}
