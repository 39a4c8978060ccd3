//! Two bounded summaries of a journal, which slots carry so that the operator never has to read
//! more than two. Like the records, they are part of the stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Charge, Ending, Next, Pod, Record, SlotNumber, Verdict};

const PAST_ATTEMPTS: usize = 10;
const FORMER_OWNERS: usize = 64;

/// What changes with nearly every commit. Each slot carries it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// Fields of a later release. A pod may outlive an upgrade, and must not drop them.
    #[serde(flatten)]
    pub later: serde_json::Map<String, serde_json::Value>,

    /// How many steps and checkpoints have been recorded.
    pub steps: u64,
    /// The name of the last of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointMark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointMark {
    pub number: u64,
    pub step: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub at: Timestamp,
}

/// Who may write, and what the attempts so far have cost. A slot carries it if it changes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Fields of a later release. A pod may outlive an upgrade, and must not drop them.
    #[serde(flatten)]
    pub later: serde_json::Map<String, serde_json::Value>,

    /// The journal's first slot. Those before it are the remains of deleted journals.
    pub first: SlotNumber,
    /// The UID of the object that drives the run.
    pub owner: String,
    /// Owners that were superseded, and must not adopt the journal again by themselves.
    pub former_owners: Vec<String>,
    /// The only attempt that may write. It may not have started yet.
    pub attempt: Attempt,
    pub bound: Option<Binding>,
    pub verdict: Option<Verdict>,
    /// The latest attempts that have ended, oldest first.
    pub past: Vec<PastAttempt>,
    pub spent: Counts,
    /// The same, since the last attempt that recorded a step.
    pub streak: Counts,
    pub deleted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub pod: Pod,
    pub at: Timestamp,
    /// The checkpoint, and the count of steps, that the attempt began with.
    pub resumed_from: Option<u64>,
    pub steps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastAttempt {
    pub bound: Option<Binding>,
    pub ending: Ending,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub failures: u32,
    pub disruptions: u32,
    pub deferrals: u32,
}

impl Counts {
    fn add(&mut self, charge: Charge) {
        let count = match charge {
            Charge::Failure => &mut self.failures,
            Charge::Disruption => &mut self.disruptions,
            Charge::Deferral => &mut self.deferrals,
        };
        *count = count.saturating_add(1);
    }
}

impl Progress {
    pub(super) fn apply(&mut self, record: &Record, at: Timestamp) {
        match record {
            Record::Checkpoint { number, step, repeats, .. } => {
                self.checkpoint = Some(CheckpointMark { number: *number, step: step.clone(), at });
                if !repeats {
                    self.advance(step);
                }
            }
            Record::Step { key, .. } => self.advance(key),
            Record::Tombstone => *self = Self::default(),
            _ => {}
        }
    }

    fn advance(&mut self, step: &str) {
        self.steps = self.steps.saturating_add(1);
        self.step = Some(step.to_owned());
    }
}

impl Ledger {
    pub(super) fn new(first: SlotNumber) -> Self {
        Self { first, attempt: Attempt(1), ..Self::default() }
    }

    pub fn last(&self) -> Option<&PastAttempt> {
        self.past.last()
    }

    /// Whether the run has a result, which nothing changes any more.
    pub fn is_finished(&self) -> bool {
        self.last().is_some_and(|last| matches!(last.ending.next, Next::Succeed { .. } | Next::Fail))
    }

    pub(super) fn is_changed_by(record: &Record) -> bool {
        !matches!(record, Record::Checkpoint { .. } | Record::Step { .. } | Record::StepFailed { .. })
    }

    pub(super) fn apply(&mut self, record: &Record, progress: &Progress, at: Timestamp) {
        match record {
            Record::Claim { owner, ending } => {
                self.hand_to(owner);
                // A claim for an attempt that has ended already charges nothing twice.
                if let Some(ending) = ending.as_deref().filter(|ending| ending.attempt == self.attempt) {
                    self.end(ending.clone(), progress, at);
                }
            }
            Record::Bind(pod) => {
                let resumed_from = progress.checkpoint.as_ref().map(|checkpoint| checkpoint.number);
                self.bound = Some(Binding { pod: pod.clone(), at, resumed_from, steps: progress.steps });
            }
            Record::Verdict(verdict) => self.verdict = Some(verdict.clone()),
            Record::Tombstone => {
                *self = Self { owner: self.owner.clone(), deleted: true, ..Self::new(self.first) };
            }
            Record::Checkpoint { .. } | Record::Step { .. } | Record::StepFailed { .. } => {}
        }
    }

    fn hand_to(&mut self, owner: &str) {
        let former = std::mem::replace(&mut self.owner, owner.to_owned());
        if !former.is_empty() && former != owner {
            self.former_owners.retain(|other| other != owner);
            push_bounded(&mut self.former_owners, former, FORMER_OWNERS);
        }
    }

    fn end(&mut self, ending: Ending, progress: &Progress, at: Timestamp) {
        let bound = self.bound.take();
        if bound.as_ref().is_some_and(|bound| progress.steps > bound.steps) {
            self.streak = Counts::default();
        }
        if let Some(charge) = ending.charge {
            self.spent.add(charge);
            self.streak.add(charge);
        }
        // Older output stays in the claims' records.
        self.past.iter_mut().for_each(|past| past.ending.output = None);
        push_bounded(&mut self.past, PastAttempt { bound, ending, at }, PAST_ATTEMPTS);
        self.attempt = Attempt(self.attempt.0.saturating_add(1));
        self.verdict = None;
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}
