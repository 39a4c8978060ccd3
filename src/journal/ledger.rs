//! The summary of a journal that changes rarely. The slots that change it carry a copy, so that the operator
//! never has to read more than two slots. It is part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Attempt, Charge, ChildLedger, Decision, Ending, Fork, Next, Origin, Pod, Progress, ProviderFailure,
    Record, Request, RequestKind, SlotNumber, SlotSet, Stop, Until, Verdict,
    format::{FIRST_VERSION, VERSION},
};
use crate::{api::DecisionAction, util::ambient::Id};

const PAST_ATTEMPTS: usize = 10;
const FORMER_OWNERS: usize = 64;
const RECENT_DECISIONS: usize = 16;
const STATE_VERSIONS: usize = 64;
/// How many keys of signals the ledger remembers.
pub const RECENT_SIGNALS: usize = 1024;
/// How many queues of messages a run may have.
pub const MAX_QUEUES: usize = 16;

/// Who may write, and what the attempts so far have cost. Each slot that changes the ledger carries a copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Fields of a later release. A pod may outlive an upgrade, and must not drop them.
    #[serde(flatten)]
    pub later: serde_json::Map<String, serde_json::Value>,

    /// The journal's first slot. Earlier slots are the remains of deleted journals.
    pub first: SlotNumber,
    /// The UID of the object that drives the run.
    pub owner: String,
    /// Owners that were superseded, and must not adopt the journal again by themselves.
    pub former_owners: Vec<String>,
    /// The only attempt that may write. It may not have started yet.
    pub attempt: Attempt,
    /// The current attempt's pod, once its runtime has opened the journal.
    pub bound: Option<Binding>,
    pub verdict: Option<Verdict>,
    /// The latest attempts that have ended, oldest first.
    pub past: Vec<PastAttempt>,
    /// The charges to the retry budgets since they were last refilled.
    pub spent: Counts,
    /// The charges since the last attempt that recorded a step.
    pub streak: Counts,
    /// The count of steps when the last charge was made.
    pub steps_at_charge: u64,
    /// How long the attempts that have ended ran for.
    pub active_ms: u64,
    /// Why the current attempt may begin no new step.
    pub stop: Option<Stop>,
    /// How the current attempt's latest call to a model has failed, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_failure: Option<ProviderFailure>,
    /// The current attempt's agent has not come back to where its conversations were, so it cannot have finished.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaying: bool,
    pub pending: Vec<Request>,
    /// How many decisions have been applied.
    pub decisions: u64,
    /// The UIDs of the latest decisions that were applied.
    pub decided: Vec<String>,
    /// A request has been answered since the latest attempt began.
    pub answered: bool,
    /// A Retry or a Rewind has overridden the backoff or escalation that the last ending called for.
    pub overruled: bool,
    /// For each rewind that still counts: its target checkpoint, and the highest checkpoint number before it.
    pub rewinds: Vec<(u64, u64)>,
    /// Each spec.stateVersion that has recorded anything, with the first checkpoint that it could write.
    pub state_versions: Vec<(u64, String)>,
    /// Digests of the keys of the latest signals.
    pub signalled: Vec<Id>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub messages: BTreeMap<String, MessageCounts>,
    #[serde(skip_serializing_if = "ChildLedger::is_empty")]
    pub children: ChildLedger,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub cancelled: Option<Cancellation>,
    pub deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageCounts {
    pub accepted: u64,
    pub taken: u64,
}

impl MessageCounts {
    pub fn unread(self) -> u64 {
        self.accepted.saturating_sub(self.taken)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cancellation {
    pub by: String,
    pub at: Timestamp,
}

/// The pod that an attempt is bound to, and the state that the attempt began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub pod: Pod,
    pub at: Timestamp,
    /// The checkpoint, and the count of steps, that the attempt began with.
    pub resumed_from: Option<u64>,
    pub steps: u64,
    /// The newest format that the attempt's runtime reads. The first release does not record this field.
    #[serde(default = "first_version")]
    pub reads: u16,
}

fn first_version() -> u16 {
    FIRST_VERSION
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

impl Ledger {
    pub(super) fn new(first: SlotNumber) -> Self {
        Self { first, attempt: Attempt(1), ..Self::default() }
    }

    pub fn last(&self) -> Option<&PastAttempt> {
        self.past.last()
    }

    /// The first slot that is an object of its own. A fork has those before it from its source.
    pub fn own_first(&self) -> SlotNumber {
        self.origin.as_ref().map_or(self.first, |origin| origin.first)
    }

    /// The oldest format that can hold the ledger.
    pub(super) fn version(&self) -> u16 {
        let is_plain = self.messages.is_empty() && self.children.is_empty() && self.origin.is_none();
        self.pending.iter().map(Request::version).fold(if is_plain { FIRST_VERSION } else { 2 }, u16::max)
    }

    /// Whether a queue with this key exists, or there is room for it.
    pub fn has_room_for_queue(&self, key: &str) -> bool {
        self.messages.contains_key(key) || self.messages.len() < MAX_QUEUES
    }

    /// The children that the agent waits to have cancelled.
    pub fn cancelling(&self) -> SlotSet {
        let awaited = self.pending.iter().filter_map(|request| request.children.as_ref());
        awaited
            .filter(|awaited| awaited.until == Until::Cancelled)
            .flat_map(|awaited| awaited.open.iter())
            .collect()
    }

    /// The newest format that other writers may use while the current attempt's runtime may read the journal.
    pub fn writable_version(&self) -> u16 {
        self.bound.as_ref().map_or(VERSION, |bound| bound.reads)
    }

    /// Whether the run has a result, which nothing changes any more.
    pub fn is_finished(&self) -> bool {
        self.cancelled.is_some()
            || self.last().is_some_and(|last| matches!(last.ending.next, Next::Succeed { .. } | Next::Fail))
    }

    /// The `spec.stateVersion` of the state that a new attempt would resume from.
    pub fn state_version(&self) -> &str {
        self.state_versions.last().map_or("", |(_, version)| version)
    }

    pub fn was_signalled(&self, key: &str) -> bool {
        self.signalled.contains(&Id::digest(&[key.as_bytes()]))
    }

    /// The highest number that a checkpoint has had. No number is used twice, even after a rewind.
    pub fn last_number(&self, progress: &Progress) -> u64 {
        let rewound = self.rewinds.last().map(|(_, highest)| *highest);
        progress.checkpoint.as_ref().map(|checkpoint| checkpoint.number).max(rewound).unwrap_or_default()
    }

    /// Whether checkpoint `number` still exists. The beginning, 0, always does: it
    /// needs nothing that is pruned.
    pub fn can_rewind_to(&self, number: u64, progress: &Progress) -> bool {
        let forgotten = self.rewinds.iter().any(|(to, highest)| *to < number && number <= *highest);
        number == 0 || ((progress.kept_from..=self.last_number(progress)).contains(&number) && !forgotten)
    }

    pub(super) fn is_changed_by(&self, record: &Record) -> bool {
        match record {
            Record::Applied { key, .. } | Record::NotApplied { key } => {
                self.pending.iter().any(|request| request.clashes_with(RequestKind::UnknownEffect, key))
            }
            Record::ModelAnswer(_) => self.provider_failure.is_some(),
            Record::ModelFailed(failure) => !failure.provisional,
            Record::Replaying(_) | Record::Message(_) | Record::Taken { .. } => true,
            Record::Spawned(_) | Record::ChildrenEnded(_) | Record::Forked(_) => true,
            Record::Claim { .. } | Record::Bind(_) | Record::Verdict(_) | Record::Tombstone => true,
            other => matches!(
                other,
                Record::Asked { .. } | Record::Decided(_) | Record::Stop(_) | Record::StateVersion(_)
            ),
        }
    }

    /// Applies a record to the ledger. `progress` is the progress before the record.
    pub(super) fn apply(&mut self, record: &Record, progress: &Progress, at: Timestamp) {
        match record {
            Record::Claim { owner, ending } => {
                self.set_owner(owner);
                // A claim for an attempt that has ended already charges nothing twice.
                if let Some(ending) = ending.as_deref().filter(|ending| ending.attempt == self.attempt) {
                    self.end(ending.clone(), progress, at);
                }
            }
            Record::Bind(pod) => {
                // Only a runtime writes this record, so the format is the one that this process reads.
                let resumed_from = progress.checkpoint.as_ref().map(|checkpoint| checkpoint.number);
                self.bound = Some(Binding {
                    pod: pod.clone(),
                    at,
                    resumed_from,
                    steps: progress.steps,
                    reads: VERSION,
                });
                self.answered = false;
                self.drop_finished_sleeps(at);
            }
            Record::Applied { key, .. } | Record::NotApplied { key } => {
                self.pending.retain(|request| !request.clashes_with(RequestKind::UnknownEffect, key));
            }
            Record::Asked { request, .. } => self.ask(request, at),
            Record::Decided(decision) => self.decide(decision, progress, at),
            Record::StateVersion(version) => {
                let from = self.last_number(progress).saturating_add(1);
                push_bounded(&mut self.state_versions, (from, version.clone()), STATE_VERSIONS);
            }
            Record::Stop(stop) if self.stop.is_none() => {
                self.answered &= !stop.lingered;
                self.stop = Some(stop.clone());
            }
            Record::Message(message) => self.accept(message),
            Record::Taken { key, number, .. } => {
                self.messages.entry(key.clone()).or_default().taken = *number
            }
            Record::Spawned(spawn) => self.children.note_spawn(spawn),
            Record::ChildrenEnded(ends) => {
                for end in ends {
                    self.children.note_end(end);
                    self.answer_where(|request| {
                        request.children.as_mut().is_some_and(|it| it.note_end(end.child))
                    });
                }
            }
            Record::Forked(fork) => self.start_as_fork(fork),
            Record::Replaying(replaying) => (self.replaying, self.provider_failure) = (*replaying, None),
            Record::ModelAnswer(_) => self.provider_failure = None,
            Record::ModelFailed(failure) if !failure.provisional => {
                self.provider_failure = Some(failure.cause.clone());
            }
            Record::Verdict(verdict) => self.verdict = Some(verdict.clone()),
            Record::Tombstone => {
                *self = Self {
                    owner: self.owner.clone(),
                    origin: self.origin.take(),
                    deleted: true,
                    ..Self::new(self.first)
                };
            }
            _ => {}
        }
    }

    fn answer_where(&mut self, is_answered: impl FnMut(&mut Request) -> bool) {
        self.answered |= self.pending.extract_if(.., is_answered).count() > 0;
    }

    /// A message leaves the count of decisions alone, or a busy conversation would outdate every token.
    fn accept(&mut self, message: &Decision) {
        let key = message.key.clone().unwrap_or_default();
        push_bounded(&mut self.decided, message.uid.clone(), RECENT_DECISIONS);
        self.answer_where(|request| request.clashes_with(RequestKind::Message, &key));
        let counts = self.messages.entry(key).or_default();
        counts.accepted = counts.accepted.saturating_add(1);
    }

    /// Keeps only what describes the stored work. The source's attempts, costs and result are its own.
    fn start_as_fork(&mut self, fork: &Fork) {
        let source = std::mem::take(self);
        *self = Self {
            owner: source.owner,
            attempt: source.attempt,
            rewinds: source.rewinds,
            state_versions: source.state_versions,
            signalled: source.signalled,
            messages: source.messages,
            pending: fork.asks.clone(),
            origin: Some(fork.origin.clone()),
            ..Self::new(source.first)
        };
    }

    /// Drops the sleeps that are over.
    fn drop_finished_sleeps(&mut self, now: Timestamp) {
        self.pending.retain(|request| request.kind != RequestKind::Sleep || request.until > Some(now));
    }

    fn ask(&mut self, request: &Request, at: Timestamp) {
        // Once the attempt is stopping, a sleep that ends is the reason to start the next one.
        if self.stop.is_none() {
            self.drop_finished_sleeps(at);
        }
        if request.kind == RequestKind::Message {
            self.messages.entry(request.key.clone()).or_default();
        }
        match self
            .pending
            .iter_mut()
            .find(|earlier| earlier.is_replaced_by((request.kind, &request.key, request.about)))
        {
            Some(earlier) => *earlier = request.clone(),
            None => self.pending.push(request.clone()),
        }
    }

    fn decide(&mut self, decision: &Decision, progress: &Progress, at: Timestamp) {
        self.decisions = self.decisions.saturating_add(1);
        push_bounded(&mut self.decided, decision.uid.clone(), RECENT_DECISIONS);
        if let Some(answered) = &decision.request {
            self.pending.retain(|request| request.id != answered.id);
            self.answered = true;
        }
        match decision.action {
            DecisionAction::Retry => {
                (self.spent, self.streak, self.overruled) = (Counts::default(), Counts::default(), true);
                for request in self.pending.iter_mut().filter(|request| request.kind != RequestKind::Sleep) {
                    if let Some(until) = request.until.filter(|until| *until <= at) {
                        request.until = at.checked_add(until.duration_since(request.since)).ok();
                        request.since = at;
                    }
                }
            }
            DecisionAction::Rewind => {
                let rewind = (decision.checkpoint.unwrap_or_default(), self.last_number(progress));
                self.rewinds.retain(|(to, _)| *to < rewind.0);
                self.rewinds.push(rewind);
                self.state_versions.retain(|(from, _)| *from <= rewind.0);
                // The agent asks again for what it still needs. An unknown effect stays unknown.
                self.pending.retain(|request| request.kind == RequestKind::UnknownEffect);
                self.overruled = true;
            }
            DecisionAction::Signal => {
                let key = decision.request.as_ref().map(|request| &request.key).or(decision.key.as_ref());
                push_bounded(
                    &mut self.signalled,
                    Id::digest(&[key.map_or(&[], |key| key.as_bytes())]),
                    RECENT_SIGNALS,
                );
            }
            DecisionAction::Cancel => self.cancelled = Some(Cancellation { by: decision.by.clone(), at }),
            _ => {}
        }
    }

    fn set_owner(&mut self, owner: &str) {
        let former = std::mem::replace(&mut self.owner, owner.to_owned());
        if !former.is_empty() && former != owner {
            self.former_owners.retain(|other| other != owner);
            push_bounded(&mut self.former_owners, former, FORMER_OWNERS);
        }
    }

    fn end(&mut self, mut ending: Ending, progress: &Progress, at: Timestamp) {
        let bound = self.bound.take();
        if bound.as_ref().is_some_and(|bound| progress.steps > bound.steps) {
            self.streak = Counts::default();
        }
        if ending.refill {
            self.spent = Counts::default();
        }
        self.active_ms = self.active_ms.saturating_add(ending.active_ms);
        std::mem::take(&mut ending.asks).iter().for_each(|request| self.ask(request, at));
        if let Some(charge) = ending.charge {
            self.steps_at_charge = progress.steps;
            self.spent.add(charge);
            self.streak.add(charge);
        }
        // Older output stays in the claims' records.
        self.past.iter_mut().for_each(|past| past.ending.output = None);
        push_bounded(&mut self.past, PastAttempt { bound, ending, at }, PAST_ATTEMPTS);
        self.attempt = Attempt(self.attempt.0.saturating_add(1));
        (self.verdict, self.stop, self.provider_failure, self.overruled) = (None, None, None, false);
        self.replaying = false;
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}
