//! Hands the failures of earlier attempts to this one, each at the call that it belongs to.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    begin::{Ask, Begun, Planned},
    limits::Moment,
};
use crate::{
    ambient::Id,
    journal::{Attempt, Failure, History, Record, Request, RequestKind, Sequel, SlotNumber, ValueId},
    text,
};

/// How often a failure that a person has upheld is given to a loop that does not give up.
const MOST_EXTRA_TRIES: u32 = 10_000;

/// What the recorded failures mean for one `begin`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedent {
    None,
    /// The agent is given the failure with this id.
    Replay(Id),
    /// A plain step runs again in the hope that it fails again. If it does not, a person decides.
    Repeat(Id, Doubt),
    Escalate(Id, Doubt),
    /// An earlier process of this runtime may have handed the failure out already.
    PlaceLost,
}

/// Why a failure cannot just be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    NotRebuilt,
    BeforeCheckpoint,
    EndsAttempts,
    OtherCaller,
    MoreTries,
}

impl Doubt {
    fn explain(self) -> &'static str {
        match self {
            Self::NotRebuilt => "its error cannot be rebuilt for the resumed agent",
            Self::BeforeCheckpoint => {
                "the agent has read a later checkpoint, so this call may be the same one or a new try"
            }
            Self::OtherCaller => "it is now called from another step, or from one with another input",
            Self::MoreTries => {
                "it now tries once more where it gave up before, as a loop with a time limit does"
            }
            Self::EndsAttempts => "the attempts now end with it, though what followed it stays done",
        }
    }
}

/// How far this attempt has come with one call: a key, an input and a place that it is called from.
#[derive(Default)]
struct Cursor {
    calls: u32,
    /// The record of the last failure that was used or skipped.
    passed: Option<ValueId>,
    /// The calls beyond the recorded ones, made in place of the fallback.
    extra_tries: u32,
    /// By the id of the `begin`, so that one that is sent again gets the same.
    given: HashMap<Id, (Precedent, u32)>,
}

#[derive(Default)]
struct State {
    cursors: HashMap<Id, Cursor>,
    /// The last slot when each plain step that is under way began.
    began: HashMap<Id, SlotNumber>,
    /// The keys of the effects that this attempt has called.
    effects_called: HashSet<String>,
    /// The checkpoint that the agent has read, and so is taken to go on from.
    resumed_from: Option<ValueId>,
}

impl State {
    /// The call's last failure, if this attempt has replayed it and has not come by its fallback since.
    fn before_fallback<'a>(&self, history: &'a History, ask: &Ask, attempt: Attempt) -> Option<&'a Failure> {
        let last = history.failures.of(&ask.key, ask.input, ask.caller).last()?;
        let was_replayed = last.attempt < attempt
            && self.cursors.get(&ask.call_id())?.passed == Some(last.record)
            && Some(last.record) > self.resumed_from;
        let is_skipped = !self.effects_called.contains(last.fallback.as_ref()?);
        (was_replayed && is_skipped && !last.overcome && ask.declined.is_none()).then_some(last)
    }
}

pub struct FailureReplay {
    attempt: Attempt,
    /// The runtime has restarted within the attempt, and has lost its cursors.
    restarted: bool,
    state: Mutex<State>,
}

impl FailureReplay {
    pub fn new(attempt: Attempt, restarted: bool) -> Self {
        Self { attempt, restarted, state: Mutex::default() }
    }

    pub fn note_state_read(&self, checkpoint: ValueId) {
        self.state.lock().resumed_from.get_or_insert(checkpoint);
    }

    pub fn note_begun(&self, run: Id, slot: SlotNumber) {
        self.state.lock().began.entry(run).or_insert(slot);
    }

    /// Returns the slot that `note_begun` was given.
    pub fn note_ended(&self, run: Id) -> Option<SlotNumber> {
        self.state.lock().began.remove(&run)
    }

    /// The effects that an agent which began from its top has left out, each with the step that had failed.
    pub fn not_revisited(&self, history: &History) -> Vec<(String, String)> {
        let state = self.state.lock();
        if self.restarted || state.resumed_from.is_some() {
            return Vec::new();
        }
        let left_out =
            history.failures.revisits.iter().filter(|(key, _)| !state.effects_called.contains(*key));
        left_out.map(|(key, step)| (key.clone(), step.clone())).collect()
    }

    /// Whether this call should first give parallel work the time to come by its failure's fallback.
    pub fn awaits_fallback(&self, history: &History, ask: &Ask) -> bool {
        let state = self.state.lock();
        state.before_fallback(history, ask, self.attempt).is_some()
            && (state.cursors.get(&ask.call_id()))
                .is_some_and(|it| it.extra_tries == 0 && !it.given.contains_key(&ask.run))
    }

    /// Moves on by one call. Also returns how often an observation had been called before.
    pub fn next(&self, history: &History, ask: &Ask) -> (Precedent, u32) {
        let state = &mut *self.state.lock();
        if ask.effect.is_some() {
            state.effects_called.insert(ask.key.clone());
        }
        if !history.failures.has_key(&ask.key) && ask.max_age.is_none() {
            return (Precedent::None, 0);
        }
        let given_up_on = state.before_fallback(history, ask, self.attempt);
        let State { cursors, resumed_from, .. } = state;
        let is_ahead = |it: &&Failure| {
            let passed = cursors.get(&ask.call_id_from(it.caller)).and_then(|cursor| cursor.passed);
            it.attempt < self.attempt && it.caller != ask.caller && passed < Some(it.record)
        };
        let elsewhere = history.failures.open(&ask.key, ask.input, ask.caller.task).find(is_ahead);
        let cursor = cursors.entry(ask.call_id()).or_default();
        if let Some(given) = cursor.given.get(&ask.run) {
            return *given;
        }
        let position = cursor.calls;
        let precedent = match ask.declined {
            Some((id, too_late)) => match history.failures.get(&ask.key, id) {
                Some(_) if too_late => Precedent::Escalate(id, Doubt::NotRebuilt),
                Some(failure) => without_error(history, ask, failure, Sequel::Sleep)
                    .unwrap_or_else(|| self.choose(history, ask, cursor, *resumed_from)),
                None => Precedent::None,
            },
            None => {
                cursor.calls += u32::from(ask.max_age.is_some());
                self.choose(history, ask, cursor, *resumed_from)
            }
        };
        let precedent = match (precedent, elsewhere) {
            (Precedent::None, _) if let Some(failure) = given_up_on => {
                cursor.extra_tries += 1;
                if failure.upheld && cursor.extra_tries <= MOST_EXTRA_TRIES {
                    Precedent::Replay(failure.id)
                } else {
                    repeat_or_escalate(history, ask, failure, Doubt::MoreTries)
                }
            }
            (Precedent::None, Some(failure)) if failure.upheld => Precedent::Replay(failure.id),
            (Precedent::None, Some(failure)) => repeat_or_escalate(history, ask, failure, Doubt::OtherCaller),
            _ => precedent,
        };
        if precedent != Precedent::None || ask.max_age.is_some() {
            cursor.given.insert(ask.run, (precedent, position));
        }
        (precedent, position)
    }

    fn choose(
        &self,
        history: &History,
        ask: &Ask,
        cursor: &mut Cursor,
        resumed_from: Option<ValueId>,
    ) -> Precedent {
        let passed = cursor.passed;
        let earlier = history.failures.of(&ask.key, ask.input, ask.caller);
        let left: Vec<&Failure> =
            earlier.filter(|it| it.attempt < self.attempt && Some(it.record) > passed).collect();
        if self.restarted && left.iter().any(|it| it.has_error || it.upheld) {
            return Precedent::PlaceLost;
        }
        for (index, failure) in left.iter().enumerate() {
            let is_behind = Some(failure.record) < resumed_from && !failure.upheld;
            if !is_behind && ask.max_age.is_some() && cursor.calls <= failure.position {
                break;
            }
            cursor.passed = Some(failure.record);
            let precedent = if is_behind {
                // An agent that goes on from its checkpoint is making a new try. But one that read it and
                // began from the top is not, which matters if the failure led to other work.
                // Clients that record no errors have always had such a call run, so only an effect stops them.
                let led_to_work = (failure.has_error && failure.before_checkpoint >= Some(Sequel::Step))
                    || history.failures.sequel(failure) == Sequel::Effect;
                (index + 1 == left.len() && led_to_work && !failure.overcome)
                    .then(|| repeat_or_escalate(history, ask, failure, Doubt::BeforeCheckpoint))
            } else if failure.disputed {
                Some(Precedent::Escalate(failure.id, Doubt::EndsAttempts))
            } else if failure.has_error || failure.upheld {
                Some(Precedent::Replay(failure.id))
            } else {
                without_error(history, ask, failure, Sequel::State)
            };
            if let Some(precedent) = precedent {
                return precedent;
            }
        }
        Precedent::None
    }
}

/// For a failure that the agent cannot be given. It is skipped if it was one round of a retry loop.
fn without_error(history: &History, ask: &Ask, failure: &Failure, between: Sequel) -> Option<Precedent> {
    (!failure.was_retried(between) && history.failures.sequel(failure) > Sequel::Sleep)
        .then(|| repeat_or_escalate(history, ask, failure, Doubt::NotRebuilt))
}

fn repeat_or_escalate(history: &History, ask: &Ask, failure: &Failure, doubt: Doubt) -> Precedent {
    let is_effect = ask.effect.is_some() || history.effects.get(&ask.key).is_some();
    if is_effect { Precedent::Escalate(failure.id, doubt) } else { Precedent::Repeat(failure.id, doubt) }
}

/// What `begin` answers, given what it would without the precedent.
pub fn overrule(
    history: &History,
    key: &str,
    precedent: Precedent,
    planned: Planned,
    moment: &Moment,
) -> Planned {
    match (precedent, &planned.1) {
        (Precedent::PlaceLost, _) => {
            let why = format!(
                "its runtime has restarted, and cannot tell which failures of {key:?} it has replayed"
            );
            (moment.stop(history, why).into_iter().collect(), Begun::Stop)
        }
        (Precedent::Replay(id), _) => (vec![], Begun::Failed(id)),
        (Precedent::None, _)
        | (_, Begun::Stop | Begun::Refused(_))
        | (Precedent::Repeat(..), Begun::Go(..)) => planned,
        (Precedent::Repeat(id, doubt) | Precedent::Escalate(id, doubt), _) => {
            escalate(history, key, id, doubt, moment)
        }
    }
}

/// The reply to a `begin` whose failure is replayed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failed<'a> {
    action: &'static str,
    id: Id,
    attempt: u32,
    message: &'a str,
    exit_code: Option<i32>,
    error: Option<Box<RawValue>>,
    upheld: bool,
    retried: bool,
}

pub fn reply(history: &History, key: &str, id: Id) -> crate::journal::Result<Bytes> {
    let failure = history.failures.get(key, id);
    let failure = failure.ok_or_else(|| std::io::Error::other(format!("a failure of {key:?} is gone")))?;
    let failed = Failed {
        action: "failed",
        id,
        attempt: failure.attempt.0,
        message: &failure.message,
        exit_code: failure.exit_code,
        error: history.error_at(failure.record)?.and_then(|error| RawValue::from_string(error).ok()),
        upheld: failure.upheld,
        retried: failure.was_retried(Sequel::Sleep),
    };
    Ok(serde_json::to_vec(&failed).map_err(std::io::Error::from)?.into())
}

/// Asks a person whether the failure stands, and stops the attempt.
pub fn escalate(history: &History, key: &str, id: Id, doubt: Doubt, moment: &Moment) -> Planned {
    let (head, kind) = (&history.head, RequestKind::DivergedEffect);
    let message = history.failures.get(key, id).map(|failure| &failure.message);
    let request = Request {
        subject: (message.filter(|message| !message.is_empty() && !head.progress.sensitive))
            .map(|message| text::printable(&text::head(message, super::session::LONGEST_EXCERPT))),
        failure: Some(doubt.explain().into()),
        ..Request::new(head.id, head.slot.next(), (kind, key, id), head.ledger.attempt, moment.now)
    };
    let is_asked = head.ledger.pending.iter().any(|it| it.clashes_with(kind, key) && it.about == id);
    let ask = Record::Asked { request: Box::new(request), subject: None, details: None };
    let stop = moment.stop(history, format!("a person must decide about the failure of the step {key:?}"));
    (
        (!is_asked && head.ledger.verdict.is_none()).then(|| ask.into()).into_iter().chain(stop).collect(),
        Begun::Stop,
    )
}

/// Whether two messages begin with the names of different error types, as in `ValueError: ...`.
pub fn are_of_different_types(first: &str, second: &str) -> bool {
    let type_of = |message: &str| {
        let name = message.split(':').next().unwrap_or_default();
        (name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric))
            .then(|| name.to_owned())
    };
    type_of(first).zip(type_of(second)).is_some_and(|(first, second)| first != second)
}
