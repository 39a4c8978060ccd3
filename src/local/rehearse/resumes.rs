//! Checks that each attempt of a run is consistent with the attempts before it.
//!
//! Given the same recorded results, a resumed agent must ask for the same things and finish in the same
//! way. No other run's results come into that, so it does not matter what a step returns.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    advice::{INTO_A_STEP, file_advice, output_advice, output_named},
    kill::Kill,
    report::{Difference, Topic},
    trace::{Call, Event, Finish, Kind, Reply, Trace},
};
use crate::util::{ambient::Id, json_diff};

/// The keys and inputs of the first run. They distinguish a key that varies from one that an earlier attempt
/// had not reached.
type FirstRun<'a> = Option<HashMap<&'a str, HashSet<Id>>>;

#[derive(Default)]
struct Checker<'a> {
    first: FirstRun<'a>,
    /// The latest call of each key, in any attempt.
    latest: HashMap<&'a str, &'a Call>,
    /// Each step's key and input that has had a result.
    recorded: HashSet<(&'a str, Id)>,
    /// The call with which each effect has happened.
    applied: HashMap<&'a str, &'a Call>,
    /// The latest result of each step, or `None` for a failure.
    results: HashMap<&'a str, Option<Id>>,
    /// Steps and approvals since the last save, oldest first. A new attempt should ask for them again.
    unsaved: Vec<&'a Call>,
    /// Steps that began while another was in progress. The agent does not ask for these again when the
    /// enclosing step is replayed.
    nested: HashSet<&'a str>,
    killed_at_end: bool,
    attempt: AttemptState<'a>,
    differences: Vec<Difference>,
}

#[derive(Default)]
struct AttemptState<'a> {
    /// `unsaved` as it was when the attempt began.
    expected: Vec<&'a Call>,
    asked: HashSet<&'a str>,
    under_way: HashSet<&'a str>,
    /// Work and questions whose keys no earlier attempt had.
    new: Vec<&'a Call>,
    /// Whether an observation or a failed step has had a new result, after which the agent may rightly do
    /// anything differently.
    has_new_result: bool,
    has_run_a_step: bool,
    /// Whether the attempt comes after a kill at the end, so that all of its steps should replay.
    follows_the_end: bool,
}

/// The contradictions between the attempts in `trace`. `first` is the first run's trace, or `None` when
/// checking that run itself.
pub fn check(trace: &Trace, first: Option<&Trace>) -> Vec<Difference> {
    let first = first.map(|first| {
        let mut inputs = HashMap::<_, HashSet<_>>::new();
        for call in first.calls() {
            inputs.entry(call.key.as_str()).or_default().insert(call.input);
        }
        inputs
    });
    let mut checker = Checker { first, ..Checker::default() };
    trace.events.iter().for_each(|event| checker.take(event));
    checker.check_keys();
    checker.differences.extend(starts_over(trace));
    if let [lost, redone] = &trace.finishes[..]
        && !checker.attempt.has_new_result
    {
        checker.differences.extend(compare_finishes(lost, redone, checker.attempt.has_run_a_step));
    }
    checker.differences
}

impl<'a> Checker<'a> {
    fn take(&mut self, event: &'a Event) {
        match event {
            Event::AttemptStarted => {
                self.check_keys();
                self.attempt = AttemptState {
                    expected: self.unsaved.clone(),
                    has_new_result: self.attempt.has_new_result && self.attempt.follows_the_end,
                    follows_the_end: self.killed_at_end,
                    ..AttemptState::default()
                };
            }
            Event::Called(call) => self.called(call),
            Event::Finished(key, result) => self.ended(key, Some(*result)),
            Event::Failed(key) => self.ended(key, None),
            Event::Recorded(key) => {
                let Some(call) = self.latest.get(key.as_str()).copied() else { return };
                self.recorded.insert((key, call.input));
                if call.kind == Kind::Effect {
                    self.applied.entry(key).or_insert(call);
                }
                self.unsaved.push(call);
            }
            Event::StateSaved => self.unsaved.clear(),
            Event::Killed(kill) => {
                self.killed_at_end = *kill == Kill::End;
                // An attempt that was killed midway may not have reached its expected calls yet.
                self.attempt.new.retain(|_| self.killed_at_end);
            }
        }
    }

    fn ended(&mut self, key: &'a str, result: Option<Id>) {
        self.attempt.under_way.remove(key);
        let is_observation = self.latest.get(key).is_some_and(|call| call.kind == Kind::Observation);
        let earlier = self.results.insert(key, result);
        // A failure that the agent has gone past, all the way to its end, must come out the same.
        let is_retry = earlier == Some(None) && !self.attempt.follows_the_end;
        if earlier.is_some_and(|earlier| earlier != result) && (is_observation || is_retry) {
            self.attempt.has_new_result = true;
            self.unsaved.clear();
        }
    }

    fn called(&mut self, call: &'a Call) {
        let key = call.key.as_str();
        let is_first_ask = self.attempt.asked.insert(key);
        let earlier = self.latest.insert(key, call);
        if call.reply == Reply::Replay {
            return;
        }
        if !self.attempt.under_way.is_empty() {
            self.nested.insert(key);
        }
        if call.reply == Reply::Run {
            self.attempt.under_way.insert(key);
            self.attempt.has_run_a_step = true;
        }
        let difference = match (call.kind, earlier) {
            (_, None) => {
                self.attempt.new.push(call);
                None
            }
            (Kind::Effect, _) => self.applied.get(key).and_then(|applied| other_input(applied, call)),
            _ if !is_first_ask || self.attempt.has_new_result => None,
            (Kind::Step, Some(earlier)) if call.reply == Reply::Run => self.step_ran_again(earlier, call),
            (Kind::Observation, Some(earlier)) if self.attempt.follows_the_end => other_input(earlier, call),
            (Kind::Approval, _) => self.expected(call).and_then(|asked| other_input(asked, call)),
            _ => None,
        };
        self.differences.extend(difference);
        if call.kind.is_single_call() {
            self.unsaved.push(call);
        }
    }

    fn expected(&self, call: &Call) -> Option<&'a Call> {
        self.attempt
            .expected
            .iter()
            .rfind(|expected| (expected.kind, &expected.key) == (call.kind, &call.key))
            .copied()
    }

    fn step_ran_again(&self, earlier: &Call, call: &Call) -> Option<Difference> {
        let key = call.key.as_str();
        let topic = Topic(Kind::Step, key.into());
        let follows_the_end = self.attempt.follows_the_end;
        match (self.expected(call), self.results.get(key)) {
            (Some(_), _) if self.recorded.contains(&(key, call.input)) => Some(Difference {
                topic,
                what: format!(
                    "the step {key:?} never replays: a later call with the same key and another input replaces \
                     its record, so a resume runs it again."
                ),
                advice: "Give each call its own key, for example with the round's number in it.".into(),
            }),
            (_, Some(None)) => None,
            (_, Some(_)) if follows_the_end => other_input(earlier, call),
            (None, None) if follows_the_end => Some(Difference {
                topic,
                what: format!(
                    "the step {key:?} never replays: the agent begins it, and finishes without its result."
                ),
                advice: "Complete each step that you begin, and wait for it before the agent ends.".into(),
            }),
            // An agent that keeps its place in files may have moved on to an input that the first run had too.
            (Some(expected), _) => {
                let inputs = self.first.as_ref()?.get(key);
                other_input(expected, call)
                    .filter(|_| inputs.is_none_or(|inputs| !inputs.contains(&call.input)))
            }
            _ => None,
        }
    }

    /// Pairs the new keys of an attempt with the earlier ones that it never asked for.
    fn check_keys(&mut self) {
        let new = std::mem::take(&mut self.attempt.new);
        let (Some(first), attempt) = (&self.first, &self.attempt) else { return };
        let is_skipped =
            |call: &&Call| !attempt.asked.contains(&*call.key) && !self.nested.contains(&*call.key);
        let mut skipped: Vec<&Call> = attempt.expected.iter().copied().filter(is_skipped).collect();
        // Unless the kill was at the end, new work is normal, and an agent may skip steps by its own means.
        let is_known = |call: &Call| first.contains_key(&*call.key);
        if attempt.has_new_result || (!attempt.follows_the_end && skipped.iter().any(|call| is_known(call))) {
            return;
        }
        for call in new.into_iter().filter(|call| attempt.follows_the_end || !is_known(call)) {
            let (kind, key) = (call.kind, &call.key);
            let what = match skipped.iter().position(|old| old.kind == kind).map(|at| skipped.remove(at)) {
                Some(old) => format!(
                    "the {kind} {:?} never replays: the resumed agent asked for {key:?} in its place. The key, or \
                     the branch that leads to it, changes from one attempt to the next.",
                    old.key
                ),
                None if attempt.follows_the_end && !self.nested.contains(key.as_str()) => {
                    format!(
                        "the agent had finished without the {kind} {key:?}, and asked for it when it was resumed."
                    )
                }
                None => continue,
            };
            self.differences.push(Difference {
                topic: Topic::of_shape(kind, key),
                what,
                advice: INTO_A_STEP.into(),
            });
        }
    }
}

/// The difference to report if two calls with one key have different inputs.
fn other_input(old: &Call, new: &Call) -> Option<Difference> {
    if old.input == new.input {
        return None;
    }
    let (kind, key) = (new.kind, &new.key);
    let noun = if kind == Kind::Approval { "subject" } else { "input" };
    let found = old.shown.as_ref().zip(new.shown.as_ref()).map(|(old, new)| json_diff::differences(old, new));
    let change = match found.and_then(|found| found.into_iter().next()) {
        Some((path, summary)) if path.is_empty() => format!("its {noun} {summary}"),
        Some((path, summary)) => format!("in its {noun}, {path} {summary}"),
        None => format!("its {noun} has changed"),
    };
    let (what, more) = match kind {
        Kind::Effect => (
            "has happened, and is asked for again, which escalates the run",
            " Give each effect its own key.",
        ),
        Kind::Approval => ("is asked again after its answer", " Give each question its own key."),
        _ => ("never replays", ""),
    };
    let (topic, advice) = (Topic(kind, key.clone()), format!("{INTO_A_STEP}{more}"));
    Some(Difference { topic, what: format!("the {kind} {key:?} {what}: {change}."), advice })
}

/// Detects an agent that has no steps and ignores its checkpoints: after a kill at the end, it makes all of
/// its saves again.
fn starts_over(trace: &Trace) -> Option<Difference> {
    let kill = trace.events.iter().position(|event| matches!(event, Event::Killed(Kill::End)))?;
    let (before, after) = trace.events.split_at(kill);
    let saves = |events: &[Event]| events.iter().filter(|event| matches!(event, Event::StateSaved)).count();
    let has_steps = before.iter().any(|event| matches!(event, Event::Recorded(_)));
    (!has_steps && saves(before) > 1 && saves(after) >= saves(before)).then(|| Difference {
        topic: Topic(Kind::Run, "saves".into()),
        what: "the agent saves its state, and starts from the beginning all the same when it is resumed."
            .into(),
        advice: "Read the last checkpoint at the start, and go on from there.".into(),
    })
}

/// Compares the finish that a kill lost with the resumed agent's. Every step was recorded before `lost`, so
/// the outputs and the files should be the same.
fn compare_finishes(lost: &Finish, redone: &Finish, has_run_a_step: bool) -> Vec<Difference> {
    let (though, place) = match has_run_a_step {
        true => ("after a resume", "outside any step, or in one that does not replay"),
        false => ("though every step was replayed", "outside any step"),
    };
    let outputs =
        json_diff::differences(&lost.outputs, &redone.outputs).into_iter().map(|(path, summary)| {
            Difference {
                what: format!("{} {summary}, {though}.", output_named(&path)),
                advice: output_advice(&path),
                topic: Topic(Kind::Output, path),
            }
        });
    let names: BTreeSet<&String> = lost.files.keys().chain(redone.files.keys()).collect();
    let changed = names.into_iter().filter(|name| lost.files.get(*name) != redone.files.get(*name));
    let files = changed.map(|name| Difference {
        topic: Topic::of_shape(Kind::File, name),
        what: format!("the file {name:?} is changed {place}, and so again by each resume."),
        advice: file_advice(name),
    });
    files.chain(outputs).collect()
}
