//! A run's requests, the decisions that answer them, and the intents of effects. Part of the stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Awaited, Caller, Escalation, ProviderFailure, SlotNumber};
use crate::{api::DecisionAction, util::ambient::Id};

/// What the keys of the gateway's effects and approvals start with. A tool's name follows.
pub const TOOL_KEY_PREFIX: &str = "tool:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum RequestKind {
    Approval,
    Signal,
    Sleep,
    UnknownEffect,
    DivergedEffect,
    /// From format 2, as is the next.
    Message,
    Children,
}

impl RequestKind {
    pub fn is_about_an_effect(self) -> bool {
        matches!(self, Self::UnknownEffect | Self::DivergedEffect)
    }
}

/// Something that a run waits for: an approval, a signal, a message, children, the end of a sleep, or a
/// decision on an effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: String,
    pub kind: RequestKind,
    pub key: String,
    /// A digest of the approval's subject, or of the effect's input.
    pub about: Id,
    /// The start of the subject or the input, for the status. Absent if it is sensitive.
    pub subject: Option<String>,
    /// The last attempt to make this request. The agent may no longer need what only earlier attempts asked.
    pub attempt: Attempt,
    pub since: Timestamp,
    /// When a sleep ends, or a wait times out.
    pub until: Option<Timestamp>,
    /// For a divergence over a step's failure: why the failure is not replayed. `about` is then its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children: Option<Awaited>,
}

impl Request {
    /// Makes a request whose id is a digest of where and what was asked, so that no
    /// answer fits another request.
    pub fn new(
        journal: Id,
        slot: SlotNumber,
        (kind, key, about): (RequestKind, &str, Id),
        attempt: Attempt,
        since: Timestamp,
    ) -> Self {
        let id = Id::digest(&[
            &journal.0,
            &slot.0.to_be_bytes(),
            kind.to_string().as_bytes(),
            key.as_bytes(),
            &about.0,
        ]);
        Self {
            id: reference(id),
            kind,
            key: key.to_owned(),
            about,
            subject: None,
            attempt,
            since,
            until: None,
            failure: None,
            children: None,
        }
    }

    /// The oldest format that can hold the request.
    pub(super) fn version(&self) -> u16 {
        if matches!(self.kind, RequestKind::Message | RequestKind::Children) { 2 } else { 1 }
    }

    /// Whether `new` is this request asked again, or takes its place. Waits for other children may share a key.
    pub fn is_replaced_by(&self, (kind, key, about): (RequestKind, &str, Id)) -> bool {
        self.clashes_with(kind, key) && (kind != RequestKind::Children || self.about == about)
    }

    /// Whether this request and one with this `kind` and `key` cannot both be pending.
    pub fn clashes_with(&self, kind: RequestKind, key: &str) -> bool {
        self.key == key
            && (self.kind == kind || (self.kind.is_about_an_effect() && kind.is_about_an_effect()))
    }
}

/// Shortens an id to twelve characters for a person to copy. The first is a letter other than e, or YAML
/// would read some ids as numbers.
pub fn reference(id: Id) -> String {
    format!("{}{}", ["a", "b", "c", "d"][usize::from(id.0[15] % 4)], &id.short(6)[1..])
}

/// A decision that was applied. These records are the run's audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The name and UID of the AgentRunDecision.
    pub name: String,
    pub uid: String,
    pub action: DecisionAction,
    pub by: String,
    pub comment: Option<String>,
    /// The decision's value, as JSON text.
    pub value: Option<String>,
    /// The request that the decision answers.
    pub request: Option<Request>,
    /// The key of a signal that came before its wait.
    pub key: Option<String>,
    /// The checkpoint that a rewind goes to.
    pub checkpoint: Option<u64>,
}

impl Decision {
    /// A decision that no AgentRunDecision stands for. `by` says what has made it.
    pub fn own(action: DecisionAction, by: &str) -> Self {
        let (name, uid, by) = (by.into(), by.into(), by.into());
        Self { name, uid, action, by, comment: None, value: None, request: None, key: None, checkpoint: None }
    }
}

/// Why an attempt may begin no new step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub message: String,
    /// The attempt's active time, as the runtime counted it.
    pub active_ms: u64,
    /// The stop is for a sleep, and the agent has done nothing but sleep for several attempts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// The run escalates for this reason, whatever the agent's exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalation: Option<Escalation>,
    /// The attempt ends with the class of this failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<ProviderFailure>,
    /// The agent's waits have stayed in the pod, so it has had every answer so far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lingered: bool,
}

/// Makes the step an effect, and decides what follows an unknown outcome.
///
/// - `idempotent`: it runs again with the same idempotency key.
/// - `reconcile`: the agent is asked to find out whether it happened.
/// - `once`: the run escalates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum EffectKind {
    Idempotent,
    Reconcile,
    Once,
}

/// An effect is about to be performed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub key: String,
    pub kind: EffectKind,
    pub input: Id,
    pub run: Id,
    pub idempotency_key: Id,
    /// The keys of the observations that the effect is based on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<String>,
    /// The ids of the step failures that the effect responds to, for example as a fallback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Id>,
    /// The failures in `answers` that came before the effect in its own thread or task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<Id>,
    #[serde(default, skip_serializing_if = "Caller::is_top")]
    pub caller: Caller,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outruns: Option<Box<Outruns>>,
}

/// Steps that were still under way when the agent went on to an effect, as after a timeout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outruns {
    pub keys: Vec<String>,
    /// How many seconds a resumed agent may take from calling one of those steps to beginning the effect.
    pub within: f64,
}
