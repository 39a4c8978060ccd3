//! What one run did, in order, as seen between the agent, its runtime and the store.

use std::collections::HashMap;

use serde_json::Value;
use tokio::time::Instant;

use super::{files::Changes, kill::Kill};
use crate::{
    journal::{OutputsPlaceholder, TurnId},
    util::ambient::Id,
};

/// What a call, a fact or a difference is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Effect,
    Step,
    Observation,
    Approval,
    Signal,
    Sleep,
    Message,
    /// A spawn.
    Child,
    #[strum(serialize = "wait for children")]
    Join,
    /// A request to a model.
    Request,
    #[strum(serialize = "tool call")]
    Tool,
    File,
    Ledger,
    Output,
    Run,
}

impl Kind {
    /// Whether one call settles it, and every later one is given the same.
    pub fn is_single_call(self) -> bool {
        matches!(self, Self::Approval | Self::Signal | Self::Sleep | Self::Message | Self::Child | Self::Join)
    }
}

/// A `begin` or a wait, with the runtime's reply.
pub struct Call {
    pub kind: Kind,
    pub key: String,
    /// A digest of the step's input, or of the approval's subject.
    pub input: Id,
    /// The input or the subject itself, unless it is sensitive or large.
    pub shown: Option<Value>,
    pub reply: Reply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// The agent is to do the work.
    Run,
    /// The agent has got the recorded result, failure or answer.
    Replay,
    Other,
}

pub enum Event {
    AttemptStarted,
    Called(Call),
    /// The agent has sent a step's result, which has this digest. The commit may yet be lost.
    Finished(String, Id),
    Failed(String),
    /// The result of a step or an effect is durable.
    Recorded(String),
    /// A checkpoint or a value is durable. The agent may go on from there, and skip the steps before it.
    StateSaved,
    Killed(Kill),
}

/// What is known of an effect that has an intent and no outcome in the journal.
#[derive(Clone, PartialEq)]
pub enum EffectState {
    NotPerformed,
    UnderWay,
    /// The attempt ended while the effect was in progress.
    Interrupted,
    Failed,
    /// The effect has happened, and this is the JSON text of its result.
    Performed(String),
}

/// The outputs and the changed files at the moment when the agent reported completion.
pub struct Finish {
    pub at: Instant,
    pub outputs: Value,
    pub files: Changes,
}

#[derive(Default)]
pub struct Trace {
    pub events: Vec<Event>,
    /// How many attempts have started.
    pub attempt: u32,
    /// The outputs that the agent has sent last. The journal's records have only a placeholder for large ones.
    pub sent_outputs: Value,
    /// How many commits the agent has made or tried.
    pub commits: u64,
    /// The kill that has happened, and what the commit there held.
    pub killed: Option<(Kill, String)>,
    /// Whether an effect was in progress at the kill.
    pub has_cut_an_effect: bool,
    /// After a kill at the end: the finish that was lost, and those that followed.
    pub finishes: Vec<Finish>,
    pub unresolved: HashMap<String, EffectState>,
    /// The results of effects that the rehearsal has marked as applied, as the agent sent them.
    pub marked: HashMap<String, String>,
    /// The idempotency keys of the effects that are declared idempotent.
    pub idempotency_keys: Vec<String>,
    /// Effects that were cut short and run again, with no knowledge of how far they had come.
    pub guessed: Vec<String>,
    /// Whether any step's result has had today's date in it.
    pub date_is_recorded: bool,
    /// The first key that had today's date in it, or in its input, before any step's result had.
    pub dated: Option<String>,
    /// Whether the run has `gateway.resume` or a `resumeCommand`, and so can go on from a model's answer.
    pub gateway_resumes: bool,
    /// The identity of each recorded request to a model.
    pub requests: HashMap<TurnId, Id>,
    /// For each recorded answer: its request's identity, and the name and signature of each tool call.
    pub answers: Vec<(Id, Vec<(String, Id)>)>,
}

impl Trace {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.events.iter().filter_map(|event| match event {
            Event::Called(call) => Some(call),
            _ => None,
        })
    }

    /// Whether a later attempt could find anything to go on from.
    pub fn records_anything(&self) -> bool {
        (self.gateway_resumes && !self.answers.is_empty())
            || self.events.iter().any(|event| match event {
                Event::Called(call) => call.kind.is_single_call(),
                other => matches!(other, Event::Recorded(_) | Event::StateSaved),
            })
    }

    /// The whole outputs, given the JSON text that a record or a status has.
    pub fn whole_outputs(&self, recorded: Option<&str>) -> Value {
        match recorded {
            Some(json) if OutputsPlaceholder::parse(json).is_some() => self.sent_outputs.clone(),
            json => json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
        }
    }

    pub fn start_attempt(&mut self) {
        self.events.push(Event::AttemptStarted);
        self.attempt += 1;
        for state in self.unresolved.values_mut().filter(|state| **state == EffectState::UnderWay) {
            *state = EffectState::Interrupted;
        }
    }
}
