//! What a journal says happened. These types are the stored format: fields may be added with a
//! default, and nothing may be renamed or given another meaning.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Annotation, Attempt, ChildEnd, Decision, Escalation, FailedCall, FailureClass, Intent, ModelAnswer,
    ModelFailure, ModelRequest, Request, SlotNumber, Spawn, Stop, Stored, TurnId, Usage,
};
use crate::util::ambient::Id;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    /// Makes `owner` the journal's owner. With an ending, it also fences the current attempt.
    Claim {
        owner: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ending: Option<Box<Ending>>,
    },
    /// Binds the current attempt to a pod. The attempt can never have another.
    Bind(Pod),
    Checkpoint {
        number: u64,
        step: String,
        state: Stored,
        /// The id of the call that wrote the checkpoint, if that call may be sent again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<Id>,
        /// The checkpoint is the same as the one before it, and so does not count as progress.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        repeats: bool,
    },
    Step {
        key: String,
        /// A digest of the step's input.
        input: Id,
        /// A second digest, by which a client can tell that it would send exactly the same input.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sent: Option<Id>,
        /// The id of the `begin` call that this is the result of.
        run: Id,
        result: Stored,
        /// How long the result stays valid. It makes the step an observation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_age_ms: Option<u64>,
        /// The last slot when the step began, if another step has failed since.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        began: Option<SlotNumber>,
        /// The id of this try, if a nested step has failed within it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closes: Option<Id>,
        /// JSON text that the client gets back with the result, about how to replay it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Intent(Intent),
    /// The effect has happened.
    Applied {
        key: String,
        run: Id,
        result: Stored,
        /// The id of this try, if a nested step has failed within it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        closes: Option<Id>,
        /// JSON text that the client gets back with the result, about how to replay it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    /// The effect is known not to have happened.
    NotApplied {
        key: String,
    },
    /// An effect was refused for the age of these observations, which must now run again.
    Stale(Vec<String>),
    /// Counters to add.
    Usage(Usage),
    /// A call that may be sent again has been carried out in this commit.
    Call(Id),
    Put {
        key: String,
        value: Stored,
    },
    Delete {
        key: String,
    },
    /// File content, for `Files` records to refer to.
    Bundle {
        id: Id,
        data: Stored,
        /// If set, `data` holds the `changes` of a `Files` record that counts only if the run succeeds next.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        final_files: bool,
    },
    /// What has changed in the workspace, and the bundles that no file needs after that.
    Files {
        changes: Stored,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        released: Vec<Id>,
    },
    /// The files saved so far are those that the first agent found, and stay through any rewind.
    Baseline,
    /// A request, with its full subject and details as JSON text.
    Asked {
        request: Box<Request>,
        subject: Option<String>,
        details: Option<String>,
    },
    Decided(Box<Decision>),
    Stop(Stop),
    /// Checkpoints below this number are pruned.
    KeepFrom(u64),
    StateVersion(String),
    Sensitive,
    StepFailed {
        key: String,
        run: Id,
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<Box<FailedCall>>,
    },
    ModelRequest(Box<ModelRequest>),
    ModelAnswer(Box<ModelAnswer>),
    ModelFailed(Box<ModelFailure>),
    /// The tool calls in a turn's answer are about to be handed to the agent.
    Released(TurnId),
    /// The id of something that this run has stored at a provider, such as a file.
    StoredId(String),
    /// Whether the agent has yet to ask again for some of the answers of earlier attempts.
    Replaying(bool),
    /// A Signal that joins the queue of messages under its key.
    Message(Box<Decision>),
    /// The agent has been given the next message of a queue.
    Taken {
        key: String,
        number: u64,
        /// The agent's reply to the message before, as JSON text, unless a request has it already.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reply: Option<String>,
    },
    /// A child is to be run. It follows the intent and the outcome that make it an effect.
    Spawned(Box<Spawn>),
    ChildrenEnded(Vec<ChildEnd>),
    /// A copy of outputs for which a child's end has only a placeholder.
    ChildOutputs {
        child: SlotNumber,
        outputs: Stored,
    },
    /// All earlier slots are a copy of another run's. It follows the rewind to the fork's checkpoint.
    Forked(Box<Fork>),
    /// The agent's report that this attempt has completed or failed.
    Verdict(Verdict),
    /// The journal is deleted. Another may begin in the next slot.
    Tombstone,
    /// A format 2 record that this release cannot read. It keeps its position, as
    /// values are named by position.
    #[serde(skip)]
    Unknown(Box<UnknownRecord>),
    /// An annotation on its way to a slot, where it is kept apart from the records. Unless it is a batch of
    /// events, it is about the record before it.
    #[serde(skip)]
    Annotation(Box<Annotation>),
}

/// What a fork was made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub run_id: String,
    pub checkpoint: u64,
    /// The fork's first slot of its own.
    pub first: SlotNumber,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fork {
    pub origin: Origin,
    /// The keys of the effects that count as never begun.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub repeat: BTreeSet<String>,
    /// The keys of the spawns whose children had not ended. Their outcome is unknown to the fork.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<String>,
    /// Requests about the other effects whose outcome is unknown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asks: Vec<Request>,
}

/// A record as format 2 frames it. A reader needs nothing but these fields to step over it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnknownRecord {
    pub kind: String,
    /// How many of the slot's inline bytes belong to the record.
    pub inline: usize,
    /// Whether a reader that cannot read the body may go on without it.
    pub skippable: bool,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub body: serde_json::Value,
}

impl Record {
    /// The oldest format that can hold the record. A new kind, or a new value of an
    /// enum in one, needs format 2.
    pub fn version(&self) -> u16 {
        match self {
            Self::ModelRequest(_)
            | Self::ModelAnswer(_)
            | Self::ModelFailed(_)
            | Self::Released(_)
            | Self::StoredId(_)
            | Self::Replaying(_)
            | Self::Message(_)
            | Self::Taken { .. }
            | Self::Spawned(_)
            | Self::ChildrenEnded(_)
            | Self::ChildOutputs { .. }
            | Self::Forked(_)
            | Self::Unknown(_) => 2,
            Self::Asked { request, .. } => request.version(),
            Self::Claim { ending: Some(ending), .. } => {
                ending.asks.iter().map(Request::version).fold(1, u16::max)
            }
            _ => 1,
        }
    }

    /// Whether the record is plain work, which `spec.durability.maxLag` lets be acknowledged before its commit.
    pub fn may_lag(&self) -> bool {
        matches!(
            self,
            Self::Step { max_age_ms: None, .. }
                | Self::Checkpoint { .. }
                | Self::KeepFrom(_)
                | Self::Put { .. }
                | Self::Delete { .. }
                | Self::Call(_)
                | Self::Bundle { final_files: false, .. }
                | Self::Files { .. }
                | Self::Annotation(_)
        )
    }

    /// Whether a release that cannot read the record may go on without it. No kind of format 1 is skippable.
    pub fn is_skippable(&self) -> bool {
        matches!(self, Self::Unknown(unknown) if unknown.skippable)
    }

    /// How many of the slot's inline bytes belong to the record.
    pub fn inline_len(&self) -> usize {
        match self {
            Self::Unknown(unknown) => unknown.inline,
            known => known.value().map_or(0, Stored::inline_len),
        }
    }

    pub fn value(&self) -> Option<&Stored> {
        match self {
            Self::Checkpoint { state, .. } => Some(state),
            Self::ModelRequest(request) => Some(&request.body),
            Self::ModelAnswer(answer) => Some(&answer.body),
            Self::Step { result, .. } | Self::Applied { result, .. } => Some(result),
            Self::Put { value, .. }
            | Self::ChildOutputs { outputs: value, .. }
            | Self::Bundle { data: value, .. }
            | Self::Files { changes: value, .. } => Some(value),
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

/// How an agent reports the end of its attempt.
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
        /// The ids of the step failures that ended the attempt.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        retry: Vec<Id>,
        /// The ids of the step failures that ended the attempt after the agent had responded with an effect.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        compensated: Vec<Id>,
        /// The keys of effects that began after the failures in `retry`, and that the next attempt must call
        /// again. If `retry` is empty, the keys of such effects that this attempt did not call.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        revisits: Vec<String>,
    },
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
    /// How long the attempt ran for.
    #[serde(default)]
    pub active_ms: u64,
    /// Whether the attempt's progress refills the retry budgets, before the attempt is charged.
    #[serde(default)]
    pub refill: bool,
    /// Requests about the effects that were unresolved, and the children that had not ended, when the agent reported completion.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asks: Vec<Request>,
}

impl Ending {
    /// An ending that costs nothing and asks nothing.
    pub fn uncharged(attempt: Attempt, cause: Cause, next: Next) -> Self {
        Self {
            attempt,
            cause,
            charge: None,
            next,
            output: None,
            active_ms: 0,
            refill: false,
            asks: Vec::new(),
        }
    }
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
        Self { reason, message: crate::util::text::head(message.as_ref(), 1024), exit_code: None, node: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantNames)]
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
    Stopped,
    Hung,
    Rewound,
    Cancelled,
}

/// The retry budget that an attempt's end is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Charge {
    Failure,
    Disruption,
    Deferral,
}

/// What follows an attempt's end.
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
    /// The attempt was stopped. Its pending requests and the budgets decide when the next one starts.
    Hold,
    Fail,
}
