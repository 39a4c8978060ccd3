//! What a run asks of the world, and the answers. Part of the stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Caller, SlotNumber};
use crate::{api::DecisionAction, util::ambient::Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum RequestKind {
    Approval,
    Signal,
    Sleep,
    UnknownEffect,
    DivergedEffect,
}

impl RequestKind {
    pub fn is_about_an_effect(self) -> bool {
        matches!(self, Self::UnknownEffect | Self::DivergedEffect)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: String,
    pub kind: RequestKind,
    pub key: String,
    /// A digest of the approval's subject, or of the effect's input.
    pub about: Id,
    /// The start of that, for the status. Absent if it is sensitive.
    pub subject: Option<String>,
    /// The last attempt to have asked. The code may no longer ask what only earlier ones did.
    pub attempt: Attempt,
    pub since: Timestamp,
    /// When a sleep ends, or a wait times out.
    pub until: Option<Timestamp>,
    /// Set if a divergence is about a step's failure, whose id is then `about`: why it is not replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Request {
    /// The id covers where and what was asked, so that no answer fits another question.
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
        }
    }

    /// Whether the two cannot be pending together.
    pub fn clashes_with(&self, kind: RequestKind, key: &str) -> bool {
        self.key == key
            && (self.kind == kind || (self.kind.is_about_an_effect() && kind.is_about_an_effect()))
    }
}

/// Twelve characters for a person to copy. A letter other than e comes first, or YAML would read
/// some of them as numbers.
pub fn reference(id: Id) -> String {
    format!("{}{}", ["a", "b", "c", "d"][usize::from(id.0[15] % 4)], &id.short(6)[1..])
}

/// A decision that was applied. These are the run's audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The name and UID of its object.
    pub name: String,
    pub uid: String,
    pub action: DecisionAction,
    pub by: String,
    pub comment: Option<String>,
    /// JSON text.
    pub value: Option<String>,
    /// What it answers.
    pub request: Option<Request>,
    /// The key of a signal that came before its wait.
    pub key: Option<String>,
    /// Where a rewind goes.
    pub checkpoint: Option<u64>,
}

/// Why an attempt may begin no new step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub message: String,
    /// The attempt's active time, as the runtime counted it.
    pub active_ms: u64,
    /// It is for a sleep of an agent that has done nothing else for several attempts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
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
    /// The observations that it is based on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<String>,
    /// The failures that the agent answers with it, as with a fallback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Id>,
    /// Those of them that came before it in its own thread or task.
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
    /// How many seconds a resumed agent may take from calling one of them to the effect.
    pub within: f64,
}
