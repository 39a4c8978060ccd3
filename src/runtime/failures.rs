//! Replays the step failures of earlier attempts in this one, each at the call where it happened.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    begin::{BeginDecision, Planned, StepCall},
    excerpt::LONGEST_EXCERPT,
    limits::CallContext,
};
use crate::{
    journal::{Attempt, Failure, History, LaterWork, Record, Request, RequestKind, SlotNumber, ValueId},
    protocol::{RawJson, ReplayedFailure},
    util::{ambient::Id, text},
};

/// How many extra times a failure that a person has upheld is replayed to a retry loop that does not give up.
const MAX_EXTRA_TRIES: u32 = 10_000;

/// What the recorded failures mean for one `begin`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureHandling {
    None,
    /// The agent is given the failure with this id.
    Replay(Id),
    /// A plain step runs again in the hope that it fails again. If it does not, a person decides.
    Repeat(Id, ReplayObstacle),
    /// A person must decide about the failure with this id.
    Escalate(Id, ReplayObstacle),
    /// The runtime has restarted, and its earlier process may have replayed the failure already.
    CursorsLost,
}

/// Why a failure cannot just be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReplayObstacle {
    NotRebuilt,
    BeforeCheckpoint,
    EndsAttempts,
    OtherCaller,
    MoreTries,
}

impl ReplayObstacle {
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

/// This attempt's position in the recorded failures of one call, which is a key, an input and a caller.
#[derive(Default)]
struct Cursor {
    calls: u32,
    /// The record of the last failure that was used or skipped.
    passed: Option<ValueId>,
    /// The number of tries beyond the recorded ones, made where the agent went to its fallback before.
    extra_tries: u32,
    /// The handling and position given to each `begin`, by its id, so that a resent call gets the same.
    given: HashMap<Id, (FailureHandling, u32)>,
}

#[derive(Default)]
struct State {
    cursors: HashMap<Id, Cursor>,
    /// For each step under way, by the id of its `begin`, the journal's last slot when it began.
    began: HashMap<Id, SlotNumber>,
    /// The keys of the effects that this attempt has called.
    effects_called: HashSet<String>,
    /// The checkpoint that the agent has read, and is assumed to resume from.
    resumed_from: Option<ValueId>,
}

impl State {
    /// The call's last failure, if this attempt has replayed it and has not yet called its fallback effect.
    fn before_fallback<'a>(
        &self,
        history: &'a History,
        call: &StepCall,
        attempt: Attempt,
    ) -> Option<&'a Failure> {
        let last = history.failures.of(&call.key, call.input, call.caller).last()?;
        let was_replayed = last.attempt < attempt
            && self.cursors.get(&call.call_id())?.passed == Some(last.record)
            && Some(last.record) > self.resumed_from;
        let is_skipped = !self.effects_called.contains(last.fallback.as_ref()?);
        (was_replayed && is_skipped && !last.succeeded_later && call.declined.is_none()).then_some(last)
    }
}

/// Tracks which recorded failures this attempt has replayed.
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

    /// The effects that followed a failure in an earlier attempt and that this one has not called, each with
    /// the step that had failed. Empty unless the agent is known to have run from its beginning.
    pub fn not_revisited(&self, history: &History) -> Vec<(String, String)> {
        let state = self.state.lock();
        if self.restarted || state.resumed_from.is_some() {
            return Vec::new();
        }
        let left_out =
            history.failures.revisits.iter().filter(|(key, _)| !state.effects_called.contains(*key));
        left_out.map(|(key, step)| (key.clone(), step.clone())).collect()
    }

    /// Whether this call should wait, so that parallel work can first call the fallback of its replayed
    /// failure.
    pub fn awaits_fallback(&self, history: &History, call: &StepCall) -> bool {
        let state = self.state.lock();
        state.before_fallback(history, call, self.attempt).is_some()
            && (state.cursors.get(&call.call_id()))
                .is_some_and(|it| it.extra_tries == 0 && !it.given.contains_key(&call.run))
    }

    /// Advances the call's cursor, and returns how to handle the call. For an observation, the number is how
    /// often this attempt has called it before.
    pub fn next(&self, history: &History, call: &StepCall) -> (FailureHandling, u32) {
        let state = &mut *self.state.lock();
        if call.effect.is_some() {
            state.effects_called.insert(call.key.clone());
        }
        if !history.failures.has_key(&call.key) && call.max_age.is_none() {
            return (FailureHandling::None, 0);
        }
        let given_up_on = state.before_fallback(history, call, self.attempt);
        let State { cursors, resumed_from, .. } = state;
        let is_ahead = |it: &&Failure| {
            let passed = cursors.get(&call.call_id_from(it.caller)).and_then(|cursor| cursor.passed);
            it.attempt < self.attempt && it.caller != call.caller && passed < Some(it.record)
        };
        let elsewhere = history.failures.open(&call.key, call.input, call.caller.task).find(is_ahead);
        let cursor = cursors.entry(call.call_id()).or_default();
        if let Some(given) = cursor.given.get(&call.run) {
            return *given;
        }
        let position = cursor.calls;
        let handling = match call.declined {
            Some((id, too_late)) => match history.failures.get(&call.key, id) {
                Some(_) if too_late => FailureHandling::Escalate(id, ReplayObstacle::NotRebuilt),
                Some(failure) => without_error(history, call, failure, LaterWork::Sleep)
                    .unwrap_or_else(|| self.choose(history, call, cursor, *resumed_from)),
                None => FailureHandling::None,
            },
            None => {
                cursor.calls += u32::from(call.max_age.is_some());
                self.choose(history, call, cursor, *resumed_from)
            }
        };
        let handling = match (handling, elsewhere) {
            (FailureHandling::None, _) if let Some(failure) = given_up_on => {
                cursor.extra_tries += 1;
                if failure.upheld && cursor.extra_tries <= MAX_EXTRA_TRIES {
                    FailureHandling::Replay(failure.id)
                } else {
                    repeat_or_escalate(history, call, failure, ReplayObstacle::MoreTries)
                }
            }
            (FailureHandling::None, Some(failure)) if failure.upheld => FailureHandling::Replay(failure.id),
            (FailureHandling::None, Some(failure)) => {
                repeat_or_escalate(history, call, failure, ReplayObstacle::OtherCaller)
            }
            _ => handling,
        };
        if handling != FailureHandling::None || call.max_age.is_some() {
            cursor.given.insert(call.run, (handling, position));
        }
        (handling, position)
    }

    /// Moves `cursor` to the call's next recorded failure that cannot be skipped, and returns its handling.
    fn choose(
        &self,
        history: &History,
        call: &StepCall,
        cursor: &mut Cursor,
        resumed_from: Option<ValueId>,
    ) -> FailureHandling {
        let passed = cursor.passed;
        let earlier = history.failures.of(&call.key, call.input, call.caller);
        let left: Vec<&Failure> =
            earlier.filter(|it| it.attempt < self.attempt && Some(it.record) > passed).collect();
        if self.restarted && left.iter().any(|it| it.has_error || it.upheld) {
            return FailureHandling::CursorsLost;
        }
        for (index, failure) in left.iter().enumerate() {
            let is_behind = Some(failure.record) < resumed_from && !failure.upheld;
            if !is_behind && call.max_age.is_some() && cursor.calls <= failure.position {
                break;
            }
            cursor.passed = Some(failure.record);
            let handling = if is_behind {
                // The failure is older than the checkpoint. An agent that resumes from the checkpoint is
                // making a new try. One that read it and still ran from its beginning is not, which matters
                // if the failure led to other work. For clients that record no errors such a call has always
                // run, so they are stopped only if the failure led to an effect.
                let led_to_work = (failure.has_error && failure.before_checkpoint >= Some(LaterWork::Step))
                    || history.failures.later_work(failure) == LaterWork::Effect;
                (index + 1 == left.len() && led_to_work && !failure.succeeded_later)
                    .then(|| repeat_or_escalate(history, call, failure, ReplayObstacle::BeforeCheckpoint))
            } else if failure.disputed {
                Some(FailureHandling::Escalate(failure.id, ReplayObstacle::EndsAttempts))
            } else if failure.has_error || failure.upheld {
                Some(FailureHandling::Replay(failure.id))
            } else {
                without_error(history, call, failure, LaterWork::State)
            };
            if let Some(handling) = handling {
                return handling;
            }
        }
        FailureHandling::None
    }
}

/// Handles a failure whose error cannot be replayed. `None` skips it, if it was one round of a retry loop or
/// led to no other work.
fn without_error(
    history: &History,
    call: &StepCall,
    failure: &Failure,
    between: LaterWork,
) -> Option<FailureHandling> {
    (!failure.was_retried(between) && history.failures.later_work(failure) > LaterWork::Sleep)
        .then(|| repeat_or_escalate(history, call, failure, ReplayObstacle::NotRebuilt))
}

fn repeat_or_escalate(
    history: &History,
    call: &StepCall,
    failure: &Failure,
    obstacle: ReplayObstacle,
) -> FailureHandling {
    let is_effect = call.effect.is_some() || history.effects.get(&call.key).is_some();
    if is_effect {
        FailureHandling::Escalate(failure.id, obstacle)
    } else {
        FailureHandling::Repeat(failure.id, obstacle)
    }
}

/// Applies `handling` to `planned`, which is the plan for a `begin` that ignores recorded failures.
pub fn apply_handling(
    history: &History,
    key: &str,
    handling: FailureHandling,
    planned: Planned,
    context: &CallContext,
) -> Planned {
    match (handling, &planned.1) {
        (FailureHandling::CursorsLost, _) => {
            let why = format!(
                "its runtime has restarted, and cannot tell which failures of {key:?} it has replayed"
            );
            (context.stop(history, why).into_iter().collect(), BeginDecision::Stop)
        }
        (FailureHandling::Replay(id), _) => (vec![], BeginDecision::Failed(id)),
        (FailureHandling::None, _)
        | (_, BeginDecision::Stop | BeginDecision::Refused(_))
        | (FailureHandling::Repeat(..), BeginDecision::Go(..)) => planned,
        (FailureHandling::Repeat(id, obstacle) | FailureHandling::Escalate(id, obstacle), _) => {
            escalate(history, key, id, obstacle, context)
        }
    }
}

/// The recorded failure `id` of the step `key`, as the agent is given it again.
pub fn replayed_failure(history: &History, key: &str, id: Id) -> crate::journal::Result<ReplayedFailure> {
    let failure = history.failures.get(key, id);
    let failure = failure.ok_or_else(|| std::io::Error::other(format!("a failure of {key:?} is gone")))?;
    Ok(ReplayedFailure {
        id,
        attempt: failure.attempt.0,
        message: failure.message.clone(),
        exit_code: failure.exit_code,
        error: history.error_at(failure.record)?.and_then(|error| RawJson::parse(&error)).unwrap_or_default(),
        upheld: failure.upheld,
        retried: failure.was_retried(LaterWork::Sleep),
    })
}

/// Asks a person whether the failure stands, and stops the attempt.
pub fn escalate(
    history: &History,
    key: &str,
    id: Id,
    obstacle: ReplayObstacle,
    context: &CallContext,
) -> Planned {
    let (head, kind) = (&history.head, RequestKind::DivergedEffect);
    let message = history.failures.get(key, id).map(|failure| &failure.message);
    let request = Request {
        subject: (message.filter(|message| !message.is_empty() && !head.progress.sensitive))
            .map(|message| text::printable(&text::head(message, LONGEST_EXCERPT))),
        failure: Some(obstacle.explain().into()),
        ..Request::new(head.id, head.slot.next(), (kind, key, id), head.ledger.attempt, context.now)
    };
    let is_asked = head.ledger.pending.iter().any(|it| it.clashes_with(kind, key) && it.about == id);
    let record = Record::Asked { request: Box::new(request), subject: None, details: None };
    let stop = context.stop(history, format!("a person must decide about the failure of the step {key:?}"));
    (
        (!is_asked && head.ledger.verdict.is_none()).then(|| record.into()).into_iter().chain(stop).collect(),
        BeginDecision::Stop,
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
