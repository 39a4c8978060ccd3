//! What the journal records about the call of a step that failed. Part of the stored format.

use serde::{Deserialize, Serialize};

use crate::util::ambient::Id;

/// What a `stepFailed` record says beyond its message. Part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FailedCall {
    /// Names this try of the step, in every attempt.
    pub id: Id,
    pub input: Id,
    pub caller: Caller,
    /// Tells apart the tries of one call, from 0.
    pub round: u32,
    /// For an observation, how often the attempt had called it before.
    pub position: u32,
    /// The JSON text from which the client makes the failure again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The attempt was being stopped, which may be all that went wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// It is no new failure to the agent: a probe's answer, or a recorded failure that came again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

/// What a step was called from. Its failure is replayed only for a call from the same place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// The try of the step around it.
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

    pub fn is_top(&self) -> bool {
        *self == Self::default()
    }
}
