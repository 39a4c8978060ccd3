//! Compares runs with each other.
//!
//! A run is reduced to small facts, such as how often one effect happened. Facts that vary between runs with
//! no kill come from a model, a clock or an outside service, and are ignored. A kill must not change the
//! rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{
    advice::{DECLARING, file_advice, output_advice, output_named},
    files::{Change, Changes},
    report::{Difference, Report, Topic},
    trace::{Call, Event, Kind, Trace},
};
use crate::util::json_diff;

/// The property of a step, a file or an output that a fact measures. The most informative come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Aspect {
    Times,
    Input,
    Value,
    Lines,
    Bytes,
    Content,
    /// How many there are of the kind, whatever their names.
    Count,
}

/// One measurable property of a run. The string is the key, the file's name or the output's path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact(Kind, Aspect, String);

#[derive(Default)]
pub struct Facts(BTreeMap<Fact, String>);

impl Facts {
    /// The facts of one run. Its id is masked in names and values, since each run has its own. `ledger` is
    /// how many lines the output of `--ledger` has gained.
    pub fn of(run_id: &str, trace: &Trace, outputs: &Value, files: &Changes, ledger: Option<i64>) -> Self {
        let mut facts = Self::default();
        let mut set = |kind, aspect, name: &str, value: String| {
            facts
                .0
                .insert(Fact(kind, aspect, name.replace(run_id, "RUN_ID")), value.replace(run_id, "RUN_ID"));
        };
        let done = done_in(trace);
        for ((kind, key), calls) in &done {
            let inputs: BTreeSet<_> = calls.iter().map(|call| call.input).collect();
            let times = if matches!(kind, Kind::Step | Kind::Effect) { calls.len() } else { 1 };
            set(*kind, Aspect::Times, key, times.to_string());
            set(*kind, Aspect::Input, key, format!("{inputs:?}"));
        }
        for kind in [Kind::Effect, Kind::Step, Kind::Approval, Kind::Signal, Kind::Child] {
            set(kind, Aspect::Count, "", done.keys().filter(|(it, _)| *it == kind).count().to_string());
        }
        let mut tools = BTreeMap::<&str, Vec<_>>::new();
        for (number, (request, calls)) in (1..).zip(&trace.answers) {
            set(Kind::Request, Aspect::Input, &format!("number {number}"), request.to_string());
            calls.iter().for_each(|(name, signature)| tools.entry(name).or_default().push(signature));
        }
        for (name, signatures) in tools {
            set(Kind::Tool, Aspect::Times, name, signatures.len().to_string());
            set(Kind::Tool, Aspect::Input, name, format!("{:?}", BTreeSet::from_iter(signatures)));
        }
        set(Kind::Request, Aspect::Count, "", trace.answers.len().to_string());
        for (path, leaf) in json_diff::leaves(outputs) {
            set(Kind::Output, Aspect::Value, &path, leaf);
        }
        for (name, change) in files {
            let Change::Written { content, lines, bytes, .. } = change else {
                set(Kind::File, Aspect::Content, name, "removed".into());
                continue;
            };
            set(Kind::File, Aspect::Lines, name, lines.to_string());
            set(Kind::File, Aspect::Bytes, name, bytes.to_string());
            set(Kind::File, Aspect::Content, name, format!("{content:?}"));
        }
        if let Some(lines) = ledger {
            set(Kind::Ledger, Aspect::Lines, "", lines.to_string());
        }
        let new = files.values().filter(|change| matches!(change, Change::Written { is_new: true, .. }));
        set(Kind::File, Aspect::Count, "", new.count().to_string());
        facts
    }

    fn get(&self, fact: &Fact) -> Option<&String> {
        self.0.get(fact)
    }

    fn names(&self, kind: Kind) -> BTreeSet<&str> {
        self.0.keys().filter(|fact| fact.0 == kind).map(|fact| fact.2.as_str()).collect()
    }
}

/// The calls that came to a recorded result, and the waits.
fn done_in(trace: &Trace) -> BTreeMap<(Kind, &str), Vec<&Call>> {
    let (mut latest, mut done) = (HashMap::<&str, &Call>::new(), BTreeMap::<_, Vec<_>>::new());
    let mut has_observed_again = false;
    for event in &trace.events {
        let call = match event {
            Event::Called(call) if call.kind.is_single_call() => Some(call),
            Event::Called(call) => latest.insert(&call.key, call).and(None),
            Event::Recorded(key) => latest.get(key.as_str()).copied(),
            _ => None,
        };
        if let Some(call) = call {
            let calls = done.entry((call.kind, call.key.as_str())).or_default();
            has_observed_again |= call.kind == Kind::Observation && !calls.is_empty();
            // A step rightly runs again on the new value of an observation, and then stands for the old one.
            if has_observed_again && call.kind == Kind::Step {
                calls.pop_if(|earlier: &mut &Call| earlier.input != call.input);
            }
            calls.push(call);
        }
    }
    done
}

/// The runs with no kill.
pub struct Baseline {
    /// The first run. It may have set things up for the later runs, or started from another outside state, so
    /// it need not agree with them.
    pub first: Facts,
    pub later: Vec<Facts>,
}

impl Baseline {
    /// The facts in which a trial differs, as far as the runs so far can tell.
    pub fn suspects(&self, trial: &Facts) -> Vec<Fact> {
        let facts: BTreeSet<&Fact> = trial.0.keys().chain(self.first.0.keys()).collect();
        let mut suspects: Vec<Fact> =
            facts.into_iter().filter(|fact| trial.get(fact) != self.first.get(fact)).cloned().collect();
        self.narrow(&mut suspects, trial);
        suspects
    }

    /// Whether one more run with no kill may well show that some of `suspects` vary without a kill too.
    pub fn is_unsettled(&self, suspects: &[Fact]) -> bool {
        let [only] = &self.later[..] else { return false };
        suspects.iter().any(|fact| only.get(fact) != self.first.get(fact) || only.get(fact).is_none())
    }

    /// Keeps the suspects on which the later runs agree with each other and differ from the trial.
    pub fn narrow(&self, suspects: &mut Vec<Fact>, trial: &Facts) {
        let Some((one, others)) = self.later.split_first() else { return };
        let kinds: BTreeSet<Kind> = suspects.iter().map(|fact| fact.0).collect();
        let has_varying_names =
            |kind: &Kind| others.iter().any(|other| other.names(*kind) != one.names(*kind));
        let varying: BTreeSet<Kind> = kinds.into_iter().filter(has_varying_names).collect();
        suspects.retain(|fact| {
            let usual = one.get(fact);
            let is_steady = others.iter().all(|other| other.get(fact) == usual);
            // If names vary between runs anyway, a new name is no difference. Their count still is.
            is_steady && trial.get(fact) != usual && (usual.is_some() || !varying.contains(&fact.0))
        });
    }

    pub fn difference(&self, fact: &Fact, trial: &Facts) -> Difference {
        let Fact(kind, aspect, name) = fact;
        let (usual, found) = (self.later.first().unwrap_or(&self.first).get(fact), trial.get(fact));
        let number = |value: Option<&String>| value.map_or("0".into(), String::clone);
        let (many, usually) = (number(found), number(usual));
        let what = match (kind, aspect) {
            (Kind::File, Aspect::Count) => {
                format!("the run makes {many} new files, and {usually} with no kill.")
            }
            (_, Aspect::Count) => {
                format!("the number of {kind}s is {many}, and {usually} with no kill.")
            }
            (Kind::Ledger, _) => format!("the ledger gains {many} lines, and {usually} with no kill."),
            (Kind::Output, _) => {
                let (found, usual) = (json_diff::show(found), json_diff::show(usual));
                format!("{} is {found}, and {usual} with no kill.", output_named(name))
            }
            (Kind::File, _) if found.is_none() => format!("the file {name:?} is written only with no kill."),
            (Kind::File, _) if usual.is_none() => format!("the file {name:?} is changed only after a kill."),
            (_, Aspect::Lines) => {
                format!("the file {name:?} gains {many} lines, and {usually} with no kill.")
            }
            (_, Aspect::Bytes) => {
                format!("the file {name:?} gains {many} bytes, and {usually} with no kill.")
            }
            (Kind::File, _) => format!("the file {name:?} ends with other content than with no kill."),
            _ if found.is_none() => format!("the {kind} {name:?} is left out, which it is not with no kill."),
            _ if usual.is_none() => format!("the {kind} {name:?} happens only after a kill."),
            (_, Aspect::Times) => {
                format!("the {kind} {name:?} is recorded {many} times, and {usually} with no kill.")
            }
            _ => format!("the {kind} {name:?} gets another input than with no kill."),
        };
        let advice = match kind {
            Kind::File if *aspect == Aspect::Count => {
                "Make files inside an effect, or in the workspace inside a step. --ignore-file leaves some out.".into()
            }
            Kind::File => file_advice(name),
            Kind::Ledger => format!("Call the service only inside effects. {DECLARING}"),
            Kind::Output => output_advice(name),
            Kind::Request | Kind::Tool => "A resumed agent never sees the tool calls that have finished. Declare a tool \
                                           that changes its memory as stateful, and build no prompt from a count of turns \
                                           or a part of the history."
                .into(),
            _ => "A resumed agent has only its input, its last checkpoint, its workspace and the results of its \
                  steps. Build keys, inputs and branches from those alone."
                .into(),
        };
        Difference { topic: fact.topic(), what, advice }
    }
}

impl Fact {
    fn topic(&self) -> Topic {
        match self {
            Self(kind @ (Kind::File | Kind::Request), _, name) => Topic::of_shape(*kind, name),
            Self(kind, _, name) => Topic(*kind, name.clone()),
        }
    }

    /// Whether the report still needs this fact. A count is left out once the report has any difference of
    /// the same kind.
    pub fn is_wanted_by(&self, report: &Report) -> bool {
        if self.1 == Aspect::Count { !report.has_any(self.0) } else { report.wants(&self.topic()) }
    }

    /// Whether an interrupted effect explains this difference. The agent is not at fault for what such an
    /// effect left behind, nor for its inner steps that never ran because it was found to have happened.
    pub fn is_excused_by(&self, trace: &Trace) -> bool {
        match self.0 {
            Kind::File | Kind::Ledger => !trace.guessed.is_empty(),
            Kind::Step => trace.has_cut_an_effect,
            Kind::Request | Kind::Tool => !trace.guessed.is_empty(),
            _ => false,
        }
    }
}
