//! The failed steps that an agent caught and went past.
//!
//! What an agent does after catching a failure depends on it, as it would on a result. So a later
//! attempt must meet the same failure at the same call, or it could take another branch: pay by card
//! after having paid by wallet. But a failure that ended its attempt must be tried again. This index
//! tells the two apart, from the records alone. `docs/failures.md` states the rules for users.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{
    Attempt, Caller, Decision, Effects, EndReason, Ending, FailedCall, Intent, Next, Record, RequestKind,
    SlotNumber, ValueId, Verdict,
};
use crate::{api::DecisionAction, util::ambient::Id};

/// The most significant kind of work that was recorded after a failure, and so may depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LaterWork {
    Nothing,
    /// A sleep, or the start of the same effect's next try.
    Sleep,
    Step,
    /// A checkpoint, a value, or a question to a person.
    State,
    Effect,
}

/// One failed try of a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub id: Id,
    /// The id of the step's `begin` call.
    pub run: Id,
    pub key: String,
    /// The digest of the step's input. Absent for a plain step whose record has no [`FailedCall`].
    input: Option<Id>,
    pub caller: Caller,
    pub round: u32,
    pub position: u32,
    pub attempt: Attempt,
    /// The position of the `stepFailed` record, from which the error is read when it is needed.
    pub record: ValueId,
    pub message: String,
    pub has_error: bool,
    pub exit_code: Option<i32>,
    interrupted: bool,
    is_effect: bool,
    /// The failure made the enclosing step fail. Its own step runs again in the next attempt, unless a retry
    /// that was under way still succeeds.
    failed_its_caller: bool,
    /// The work between the failure and the end of the step's next try, if there was one.
    pub before_retry: Option<LaterWork>,
    /// The work between the failure and the next checkpoint, if there was one.
    pub before_checkpoint: Option<LaterWork>,
    /// A later try has succeeded.
    pub succeeded_later: bool,
    /// The failure ends attempts, and yet later work depends on it, so a person must decide.
    pub disputed: bool,
    /// The agent has declared one of its effects to be a response to this failure.
    answered: bool,
    /// The key of the first effect that the failed step's thread, task or script went on to.
    pub fallback: Option<String>,
    /// A person has decided that the failure is to be replayed.
    pub upheld: bool,
}

impl Failure {
    /// Whether the step succeeded in the end, with no work more significant than
    /// `between` before its next try.
    pub fn was_retried(&self, between: LaterWork) -> bool {
        self.succeeded_later && self.before_retry <= Some(between)
    }

    fn has_input(&self, input: Id) -> bool {
        self.input.is_none_or(|own| own == input)
    }
}

/// Where the latest work of each kind is in the journal.
#[derive(Default, Serialize, Deserialize)]
struct Work {
    sleep: SlotNumber,
    /// Where the latest step began. A step that was under way when another failed
    /// does not depend on that failure.
    step: SlotNumber,
    state: SlotNumber,
    /// The intents since the first failure, without those that are known to have done nothing.
    intents: BTreeMap<ValueId, String>,
    first_effect: Option<ValueId>,
}

impl Work {
    /// The most significant work that was recorded after `failure`.
    fn after(&self, failure: &Failure) -> LaterWork {
        // A record in the same slot as the failure was sent before the agent knew of the failure.
        let at = failure.record.0;
        let intents = || self.intents.range(ValueId(at.next(), 0)..);
        [
            (LaterWork::Effect, intents().any(|(_, key)| *key != failure.key)),
            (LaterWork::State, self.state > at),
            (LaterWork::Step, self.step > at),
            (LaterWork::Sleep, self.sleep > at || intents().next().is_some()),
        ]
        .into_iter()
        .find_map(|(work, found)| found.then_some(work))
        .unwrap_or(LaterWork::Nothing)
    }
}

/// What the current attempt has recorded.
#[derive(Default, Serialize, Deserialize)]
struct Current {
    made_progress: bool,
    stopped: bool,
    verdict: Option<Verdict>,
}

/// The index of a journal's failed steps, which decides whether each is replayed or run again.
#[derive(Default, Serialize, Deserialize)]
pub struct Failures {
    /// The failures of each step key, oldest first.
    by_key: HashMap<String, Vec<Failure>>,
    /// The keys with a failure that no checkpoint has followed yet.
    since_checkpoint: HashSet<String>,
    /// Each failure's key, by its id.
    keys: HashMap<Id, String>,
    /// The keys of failed commands that have no `fallback` yet, by caller. A script cannot say which failure
    /// an effect follows, so the next effect from the same caller becomes their fallback.
    commands_without_fallback: HashMap<Caller, HashSet<String>>,
    /// The ids of the tries within which a nested step has failed.
    scopes: HashSet<Id>,
    latest: Option<ValueId>,
    work: Work,
    current: Current,
    /// The keys of effects that came after a failure which ended its attempt, each with the failed step's
    /// key. If a later attempt does not call such an effect, the effect was a compensation.
    pub revisits: BTreeMap<String, String>,
    /// Ranges of records, each from the failure of a command that is to run again to the end of its attempt.
    after_retried_commands: Vec<Range<ValueId>>,
    last_attempt_failed: bool,
    /// A person has sent a Retry, and no attempt has made progress since.
    retried: bool,
}

impl Failures {
    pub fn has_key(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    /// The failures of one call, oldest first.
    pub fn of(&self, key: &str, input: Id, caller: Caller) -> impl Iterator<Item = &Failure> {
        // A record that does not name its caller matches every caller.
        let fits = move |it: &&Failure| it.has_input(input) && (it.caller == caller || it.input.is_none());
        self.by_key.get(key).into_iter().flatten().filter(fits)
    }

    /// The failures that led to other work, and whose calls the agent should repeat in this task. Each was
    /// called from the task's top level, or from a step that has not ended.
    pub fn open(&self, key: &str, input: Id, task: Option<Id>) -> impl Iterator<Item = &Failure> {
        (self.by_key.get(key).into_iter().flatten())
            .filter(move |it| !it.succeeded_later && it.input == Some(input) && it.caller.task == task)
            .filter(|it| self.later_work(it) >= LaterWork::Step)
            .filter(|it| it.caller.step.is_none_or(|outer| self.all().all(|other| other.id != outer)))
    }

    pub fn get(&self, key: &str, id: Id) -> Option<&Failure> {
        self.by_key.get(key)?.iter().find(|failure| failure.id == id)
    }

    /// The most significant work that was recorded after `failure`.
    pub fn later_work(&self, failure: &Failure) -> LaterWork {
        self.work.after(failure)
    }

    /// The first failure that stopping `attempt` may have caused, and whose step the
    /// next attempt would rerun.
    pub fn first_interrupted(&self, attempt: Attempt) -> Option<&Failure> {
        let is_open = |it: &&Failure| it.attempt == attempt && it.interrupted && !it.succeeded_later;
        self.all()
            .filter(is_open)
            .filter(|it| self.later_work(it) < LaterWork::Effect)
            .min_by_key(|it| it.record)
    }

    /// Whether `record` follows, in the same attempt, the failure of a command that is now to run again.
    pub fn is_after_retried_command(&self, record: ValueId) -> bool {
        self.after_retried_commands.iter().any(|range| range.contains(&record))
    }

    /// Whether a step has failed within the try with this id.
    pub fn has_any_within(&self, id: Id) -> bool {
        self.scopes.contains(&id)
    }

    pub fn has_any_after(&self, slot: SlotNumber) -> bool {
        self.latest.is_some_and(|latest| latest.0 > slot)
    }

    fn all(&self) -> impl Iterator<Item = &Failure> {
        self.by_key.values().flatten()
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Failure> {
        self.by_key.values_mut().flatten()
    }

    /// Drops the failures that match `which`, so that their steps run again when they are next called.
    fn forget(&mut self, which: impl Fn(&Failure, LaterWork) -> bool) {
        self.by_key.retain(|_, failures| {
            failures.retain(|failure| !which(failure, self.work.after(failure)));
            !failures.is_empty()
        });
    }

    /// Indexes a record. `effects` must not have applied the record yet. `attempt` is the current attempt.
    pub(super) fn apply(&mut self, record: &Record, at: ValueId, attempt: Attempt, effects: &Effects) {
        match record {
            Record::StepFailed { key, run, message, call } => {
                let intent = effects.get(key).map(|effect| &effect.intent);
                let bare = FailedCall {
                    id: *run,
                    hidden: intent.is_some_and(|intent| intent.run != *run),
                    interrupted: self.current.stopped,
                    ..FailedCall::default()
                };
                let input = call.as_ref().map(|call| call.input).or(intent.map(|intent| intent.input));
                let call = call.as_deref().unwrap_or(&bare);
                if !call.hidden {
                    self.add(Failure {
                        id: call.id,
                        run: *run,
                        key: key.clone(),
                        input,
                        caller: call.caller,
                        round: call.round,
                        position: call.position,
                        attempt,
                        record: at,
                        message: message.clone(),
                        has_error: call.error.is_some(),
                        exit_code: call.exit_code,
                        interrupted: call.interrupted,
                        is_effect: intent.is_some(),
                        failed_its_caller: false,
                        before_retry: None,
                        before_checkpoint: None,
                        succeeded_later: false,
                        disputed: false,
                        answered: false,
                        fallback: None,
                        upheld: false,
                    });
                }
            }
            Record::Step { key, input, max_age_ms, began, closes, .. } => {
                self.succeed(key, *input, *closes);
                self.work.step = self.work.step.max(began.map_or(at.0, SlotNumber::next));
                self.current.made_progress |= max_age_ms.is_none();
            }
            Record::Intent(intent) if self.latest.is_some() => {
                self.work.intents.insert(at, intent.key.clone());
                for id in &intent.answers {
                    let failures = self.keys.get(id).and_then(|key| self.by_key.get_mut(key));
                    failures.into_iter().flatten().for_each(|it| it.answered |= it.id == *id);
                }
                self.note_fallback(intent);
            }
            Record::NotApplied { key } => self.withdraw_intent(key),
            Record::Applied { key, closes, .. } => {
                if let Some(effect) = effects.get(key) {
                    self.succeed(key, effect.intent.input, *closes);
                }
                if self.has_key(key) {
                    self.work.step = at.0;
                }
                self.work.first_effect.get_or_insert(at);
                self.current.made_progress = true;
            }
            Record::Checkpoint { repeats, .. } => {
                for key in std::mem::take(&mut self.since_checkpoint) {
                    for failure in self.by_key.get_mut(&key).into_iter().flatten() {
                        failure.before_checkpoint =
                            failure.before_checkpoint.or(Some(self.work.after(failure)));
                    }
                }
                self.work.state = at.0;
                self.current.made_progress |= !repeats;
            }
            Record::Put { .. } | Record::Delete { .. } | Record::Taken { .. } => {
                self.work.state = at.0;
                self.current.made_progress = true;
            }
            Record::Asked { request, .. } => match request.kind {
                RequestKind::Sleep => self.work.sleep = at.0,
                RequestKind::Approval
                | RequestKind::Signal
                | RequestKind::Message
                | RequestKind::Children => self.work.state = at.0,
                RequestKind::UnknownEffect | RequestKind::DivergedEffect => {}
            },
            Record::Forked(fork) => {
                self.forget(|it, _| fork.repeat.contains(&it.key));
                self.work.intents.retain(|_, key| !fork.repeat.contains(key));
                (self.last_attempt_failed, self.retried) = (false, false);
            }
            Record::Stop(_) => self.current.stopped = true,
            Record::Verdict(verdict) => {
                self.note_revisits(verdict, effects);
                self.current.verdict = Some(verdict.clone());
            }
            Record::Decided(decision) => self.decide(decision),
            Record::Claim { ending: Some(ending), .. } if ending.attempt == attempt => {
                let commands = self.all().filter(|it| it.attempt == attempt && it.exit_code.is_some());
                let commands: Vec<_> = commands.map(|it| (it.key.clone(), it.id, it.record)).collect();
                self.end(ending);
                let dropped = commands.iter().filter(|(key, id, _)| self.get(key, *id).is_none());
                let first = dropped.map(|(.., record)| *record).min();
                self.after_retried_commands.extend(first.map(|first| first..at));
            }
            _ => {}
        }
    }

    fn add(&mut self, failure: Failure) {
        // A nested failure that no real work followed is taken to be the cause of this failure.
        if self.has_any_within(failure.id) {
            for inner in self.by_key.values_mut().flatten().filter(|it| it.caller.step == Some(failure.id)) {
                inner.failed_its_caller |= self.work.after(inner) <= LaterWork::Sleep;
            }
        }
        self.latest = Some(failure.record);
        self.scopes.extend(failure.caller.step);
        self.since_checkpoint.insert(failure.key.clone());
        if failure.exit_code.is_some() {
            self.commands_without_fallback.entry(failure.caller).or_default().insert(failure.key.clone());
        }
        self.keys.insert(failure.id, failure.key.clone());
        let earlier = self.by_key.entry(failure.key.clone()).or_default();
        if let Some(last) =
            earlier.iter_mut().rfind(|it| failure.input.is_none_or(|input| it.has_input(input)))
        {
            last.before_retry = last.before_retry.or(Some(self.work.after(last)));
        }
        earlier.push(failure);
    }

    /// Records `intent` as the `fallback` of the failures that it follows.
    fn note_fallback(&mut self, intent: &Intent) {
        let commands = self.commands_without_fallback.get_mut(&intent.caller).into_iter();
        let commands = commands.flat_map(|keys| keys.extract_if(|key| *key != intent.key));
        let named = intent.follows.iter().filter_map(|id| self.keys.get(id).cloned());
        for key in commands.chain(named).filter(|key| *key != intent.key) {
            let failures = self.by_key.get_mut(&key).into_iter().flatten();
            for it in failures.filter(|it| !it.succeeded_later && it.caller == intent.caller) {
                if it.exit_code.is_some() || intent.follows.contains(&it.id) {
                    it.fallback.get_or_insert_with(|| intent.key.clone());
                }
            }
        }
    }

    /// Updates `revisits` from a `Fail` verdict.
    fn note_revisits(&mut self, verdict: &Verdict, effects: &Effects) {
        let Verdict::Fail { retry, revisits, .. } = verdict else { return };
        if retry.is_empty() {
            // A verdict with no `retry` is the runtime's own, and has reported these effects to a person.
            return self.revisits.retain(|key, _| !revisits.contains(key));
        }
        let causes = retry.iter().filter_map(|id| self.get(self.keys.get(id)?, *id));
        let mut undoing = causes.filter(|it| self.work.first_effect.is_some_and(|first| first < it.record));
        let Some(step) = undoing.next().map(|it| it.key.clone()) else { return };
        drop(undoing);
        let has_happened = |key: &&String| effects.get(key).is_some_and(|it| !it.results.is_empty());
        self.revisits.extend(revisits.iter().filter(has_happened).map(|key| (key.clone(), step.clone())));
    }

    /// Marks a step's earlier failures as followed by a success, and drops those nested in the try `closes`.
    fn succeed(&mut self, key: &str, input: Id, closes: Option<Id>) {
        for failure in self.by_key.get_mut(key).into_iter().flatten().filter(|it| it.has_input(input)) {
            failure.before_retry = failure.before_retry.or(Some(self.work.after(failure)));
            failure.succeeded_later = true;
        }
        // The steps nested in a recorded step are not called again.
        let mut closed = Vec::from_iter(closes);
        while let Some(id) = closed.pop() {
            if self.scopes.remove(&id) {
                let within = Some(id);
                closed.extend(self.all().filter(|inner| inner.caller.step == within).map(|inner| inner.id));
                self.forget(|inner, _| inner.caller.step == within);
            }
        }
    }

    fn withdraw_intent(&mut self, key: &str) {
        let latest = self.work.intents.iter().rfind(|(_, intended)| *intended == key).map(|(at, _)| *at);
        if let Some(at) = latest {
            self.work.intents.remove(&at);
        }
    }

    fn decide(&mut self, decision: &Decision) {
        self.retried |= decision.action == DecisionAction::Retry;
        let Some(request) = &decision.request else { return };
        let applied = decision.action == DecisionAction::MarkApplied;
        if request.failure.is_some() {
            let Some(asked) = self.get(&request.key, request.about).cloned() else { return };
            let same_call =
                |it: &Failure| (&it.key, it.input, it.caller) == (&asked.key, asked.input, asked.caller);
            if applied {
                for failure in self.all_mut().filter(|it| same_call(it)) {
                    (failure.disputed, failure.upheld) = (false, true);
                }
            } else {
                self.forget(|it, _| same_call(it));
            }
        } else if request.kind == RequestKind::UnknownEffect {
            // A failure that cannot be replayed would make a person decide on the same effect again.
            self.forget(|it, work| it.key == request.key && !it.has_error && work < LaterWork::Effect);
            if applied {
                self.succeed(&request.key, request.about, None);
            } else {
                self.withdraw_intent(&request.key);
            }
        }
    }

    /// Drops the failures after `point`, so that their steps run again. An effect's
    /// failure stays if another effect followed it.
    pub(super) fn rewind(&mut self, point: ValueId) {
        self.revisits.clear();
        self.forget(|it, work| it.record > point && !(it.is_effect && work == LaterWork::Effect));
    }

    /// Decides which failures outlive an attempt.
    fn end(&mut self, ending: &Ending) {
        let Current { made_progress, verdict, .. } = std::mem::take(&mut self.current);
        let failed = is_agents_failure(ending);
        self.forget(|it, _| it.failed_its_caller && !it.succeeded_later);
        self.retried &= !made_progress;
        let fails_again = std::mem::replace(&mut self.last_attempt_failed, failed) && !made_progress;
        // A step that encloses a replayed failure fails with it, and so is not a new cause.
        let fresh: Vec<&Failure> = self.all().filter(|it| it.attempt == ending.attempt).collect();
        let has_own_cause = fresh.iter().any(|it| !self.has_any_within(it.id));
        let scopes: HashSet<Id> = fresh.iter().map(|it| it.id).collect();
        // A sleep before the agent gave up was a pause between tries.
        let harmless = if failed { LaterWork::Sleep } else { LaterWork::Nothing };
        self.forget(|it, work| {
            // A failure with no stored error would be skipped on replay, and later
            // attempts' work must not seem to follow it.
            let harmless = if it.has_error { harmless } else { LaterWork::Sleep };
            (work <= harmless && !it.upheld) || (it.interrupted && work < LaterWork::Effect)
        });
        let has_failed = failed || matches!(verdict, Some(Verdict::Fail { .. }));
        let is_explained = has_failed && self.forget_causes(verdict.as_ref(), ending, made_progress);
        if !failed || is_explained || has_own_cause || !fails_again {
            return;
        }
        let is_suspect = |it: &Failure| {
            !it.succeeded_later
                && (scopes.is_empty() || it.caller.step.is_some_and(|within| scopes.contains(&within)))
        };
        self.break_deadlock(is_suspect, verdict.is_some(), ending);
    }

    /// Forgets the failures that are known to have ended the attempt. Returns whether there were any.
    fn forget_causes(&mut self, verdict: Option<&Verdict>, ending: &Ending, made_progress: bool) -> bool {
        let mut causes = HashSet::new();
        match verdict {
            Some(Verdict::Fail { retry, compensated, .. })
                if !(retry.is_empty() && compensated.is_empty()) =>
            {
                let named = |it: &&mut Failure| retry.contains(&it.id) || compensated.contains(&it.id);
                for failure in self.by_key.values_mut().flatten().filter(named) {
                    // The agent may have undone an earlier effect, which a retry would replay as done.
                    let may_have_undone = compensated.contains(&failure.id)
                        && self.work.first_effect.is_some_and(|first| first < failure.record);
                    // An earlier attempt responded to the failure with an effect that
                    // this one has not called.
                    let had_fallback = failure.answered
                        && !compensated.contains(&failure.id)
                        && self.work.after(failure) == LaterWork::Effect;
                    failure.disputed = may_have_undone || had_fallback;
                    // The step's retry has been recorded meanwhile, and must not be
                    // replayed as the first try.
                    let was_retried = failure.succeeded_later && made_progress;
                    causes.extend((!failure.disputed && !was_retried).then_some(failure.id));
                }
                self.forget(|it, _| causes.contains(&it.id));
                return true;
            }
            // A client that names no failure still quotes one in its message. The
            // failures after the quoted one count as causes too.
            Some(Verdict::Fail { message, .. }) => {
                let is_open = |it: &&Failure| {
                    !it.has_error && !it.succeeded_later && self.later_work(it) < LaterWork::Effect
                };
                let is_quoted = |it: &&Failure| !it.message.is_empty() && message.contains(&it.message);
                if let Some(first) = self.all().filter(is_open).filter(is_quoted).map(|it| it.record).min() {
                    causes.extend(self.all().filter(is_open).filter(|it| it.record >= first).map(|it| it.id));
                }
            }
            // A script exits with the code of its failed step. Code 1 is too common to identify a step.
            _ => {
                let code = ending.cause.exit_code.filter(|code| *code != 1);
                let is_cause = |it: &&Failure| {
                    code.is_some()
                        && it.exit_code == code
                        && !it.succeeded_later
                        && self.later_work(it) <= LaterWork::Step
                };
                causes.extend(self.all().filter(is_cause).map(|it| it.id));
            }
        }
        self.forget(|it, _| causes.contains(&it.id));
        !causes.is_empty()
    }

    /// Handles an attempt that only replayed, and then failed like the one before it. A replayed failure may
    /// be the cause, and would end every further attempt too, so it is dropped or marked as disputed.
    fn break_deadlock(&mut self, is_suspect: impl Fn(&Failure) -> bool, has_verdict: bool, ending: &Ending) {
        // A verdict would have named a single failure, but perhaps not a retry loop that gave up.
        let gave_up: HashSet<String> = self
            .all()
            .filter(|it| !it.succeeded_later && it.before_retry.is_some())
            .map(|it| it.key.clone())
            .collect();
        let runs_again = |it: &Failure, work| {
            is_suspect(it) && work <= LaterWork::Step && (!has_verdict || gave_up.contains(&it.key))
        };
        if self.all().any(|it| runs_again(it, self.later_work(it))) {
            return self.forget(runs_again);
        }
        let (retried, code) = (self.retried, ending.cause.exit_code.filter(|_| !has_verdict));
        let may_be_cause = |it: &&mut Failure| {
            is_suspect(it) && (retried || (code.is_some() && it.exit_code == code && !it.upheld))
        };
        if let Some(latest) = self.all_mut().filter(may_be_cause).max_by_key(|it| it.record) {
            latest.disputed = true;
            self.retried = false;
        }
    }
}

/// Whether the agent ended the attempt by failing, as opposed to being stopped or killed.
fn is_agents_failure(ending: &Ending) -> bool {
    use EndReason::*;
    match ending.cause.reason {
        Transient | RateLimited | Unavailable | ContextOverflow | Permission | Permanent => true,
        Error => ending.cause.exit_code.is_some_and(|code| code < 128),
        Completed => matches!(ending.next, Next::Escalate { .. }),
        _ => false,
    }
}
