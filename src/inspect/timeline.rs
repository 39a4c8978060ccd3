//! A journal as a list of what happened.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use super::saves::Saves;
use crate::{
    journal::{self, History, Record, SlotNumber, Usage, ValueId, Verdict, Written},
    util::text,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Kind {
    AttemptStarted,
    AttemptEnded,
    Step,
    Observation,
    Checkpoint,
    #[default]
    Values,
    EffectBegun,
    EffectApplied,
    EffectNotApplied,
    StepFailed,
    ModelAnswer,
    ModelFailed,
    Asked,
    Decision,
    Stopped,
    Completed,
    Failed,
    Message,
    MessageTaken,
    Spawned,
    ChildrenEnded,
    Forked,
}

/// One event of a timeline. `history -o json` prints these, so fields may be added and none may change.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The entry's place in the timeline, from 0.
    pub index: usize,
    /// The position of its record in its slot.
    #[serde(skip)]
    pub(super) position: u32,
    pub slot: u64,
    pub time: Timestamp,
    pub attempt: u32,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A checkpoint's or a message's number, or how many values changed or children ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// How long a step ran for, if its runtime has recorded that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<String>,
    /// The last lines of an attempt that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rewound: bool,
}

impl Entry {
    fn new(kind: Kind, key: &str) -> Self {
        Self { kind, key: Some(key.to_owned()), ..Self::default() }
    }

    fn about(kind: Kind, reason: Option<String>, message: Option<String>) -> Self {
        Self { kind, reason, message, ..Self::default() }
    }

    pub(super) fn value_id(&self) -> ValueId {
        ValueId(SlotNumber(self.slot), self.position)
    }

    /// Whether an effect has happened, if this entry says so either way.
    pub fn settles(&self) -> Option<bool> {
        match (self.kind, self.reason.as_deref()) {
            (Kind::EffectApplied, _) | (Kind::Decision, Some("MarkApplied")) => Some(true),
            (Kind::EffectNotApplied, _) | (Kind::Decision, Some("MarkNotApplied")) => Some(false),
            _ => None,
        }
    }

    /// Whether the entry is state that a rewind discards.
    fn is_state(&self) -> bool {
        matches!(
            self.kind,
            Kind::Step | Kind::Observation | Kind::Checkpoint | Kind::Values | Kind::ModelAnswer
        )
    }
}

fn serialized_name(value: impl Serialize) -> Option<String> {
    serde_json::to_value(value).ok()?.as_str().map(str::to_owned)
}

/// The entry for a record, if it has one, as far as the record alone tells.
fn entry_for(record: Record) -> Option<Entry> {
    let agent_message = |message: &str| Some(text::printable(message)).filter(|it| !it.is_empty());
    Some(match record {
        Record::Bind(pod) => Entry {
            kind: Kind::AttemptStarted,
            node: Some(pod.node),
            pod: Some(pod.name),
            ..Entry::default()
        },
        Record::Claim { ending: Some(ending), .. } => Entry {
            node: ending.cause.node,
            charge: ending.charge.map(|charge| charge.to_string()),
            output: ending.output,
            ..Entry::about(
                Kind::AttemptEnded,
                serialized_name(ending.cause.reason),
                Some(ending.cause.message),
            )
        },
        Record::Step { key, max_age_ms: None, .. } => Entry::new(Kind::Step, &key),
        Record::Step { key, .. } => Entry::new(Kind::Observation, &key),
        Record::Checkpoint { number, step, .. } => {
            Entry { number: Some(number), ..Entry::new(Kind::Checkpoint, &step) }
        }
        Record::Put { .. } | Record::Delete { .. } => Entry { number: Some(1), ..Entry::default() },
        Record::Intent(intent) => {
            Entry { reason: serialized_name(intent.kind), ..Entry::new(Kind::EffectBegun, &intent.key) }
        }
        Record::Applied { key, .. } => Entry::new(Kind::EffectApplied, &key),
        Record::NotApplied { key } => Entry::new(Kind::EffectNotApplied, &key),
        Record::StepFailed { key, message, .. } => {
            Entry { message: agent_message(&message), ..Entry::new(Kind::StepFailed, &key) }
        }
        Record::ModelAnswer(answer) => {
            let names: Vec<_> = answer.calls.iter().map(|call| text::printable(&call.name)).collect();
            let calls = (!names.is_empty()).then(|| format!("calls {}", names.join(", ")));
            Entry::about(Kind::ModelAnswer, None, calls)
        }
        Record::ModelFailed(failure) => {
            let class = failure.cause.class.and_then(serialized_name);
            Entry::about(Kind::ModelFailed, class, agent_message(&failure.cause.message))
        }
        Record::Asked { request, .. } => Entry {
            key: Some(request.key),
            ..Entry::about(Kind::Asked, serialized_name(request.kind), request.subject)
        },
        Record::Decided(decision) => Entry {
            key: decision.request.map(|request| request.key).or(decision.key),
            number: decision.checkpoint,
            by: Some(decision.by),
            ..Entry::about(Kind::Decision, serialized_name(decision.action), decision.comment)
        },
        Record::Message(message) => Entry {
            key: message.key,
            by: Some(message.by),
            ..Entry::about(Kind::Message, None, message.comment)
        },
        Record::Taken { key, number, .. } => {
            Entry { number: Some(number), ..Entry::new(Kind::MessageTaken, &key) }
        }
        Record::Spawned(spawn) => {
            Entry { message: Some(spawn.run_id), ..Entry::new(Kind::Spawned, &spawn.key) }
        }
        Record::ChildrenEnded(ends) => {
            let mut each: Vec<_> =
                ends.iter().take(5).map(|end| format!("{} {:?}", end.run_id, end.phase)).collect();
            each.extend((ends.len() > each.len()).then(|| format!("{} more", ends.len() - each.len())));
            Entry {
                number: Some(ends.len() as u64),
                ..Entry::about(Kind::ChildrenEnded, None, Some(each.join(", ")))
            }
        }
        Record::Forked(fork) => {
            let repeated: Vec<_> = fork.repeat.iter().cloned().collect();
            let repeats = (!repeated.is_empty()).then(|| format!("repeats {}", text::some_of(&repeated)));
            Entry {
                number: Some(fork.origin.checkpoint),
                message: repeats,
                ..Entry::new(Kind::Forked, &fork.origin.run_id)
            }
        }
        Record::Stop(stop) => Entry::about(Kind::Stopped, None, Some(stop.message)),
        Record::Verdict(Verdict::Complete { .. }) => Entry::about(Kind::Completed, None, None),
        Record::Verdict(Verdict::Fail { class, message, .. }) => {
            Entry::about(Kind::Failed, serialized_name(class), agent_message(&message))
        }
        _ => return None,
    })
}

/// The entries of a journal, oldest first, with the indexes that lead into them. It grows with the journal.
pub(super) struct Timeline {
    pub entries: Vec<Entry>,
    /// The entry at which each request was last asked, by the request's id.
    pub requests: HashMap<String, usize>,
    /// The slots that begin an attempt or have progress events, each with its attempt.
    pub streamed: Vec<(SlotNumber, u32)>,
    pub saves: Saves,
    /// For each rewind: its entry, and the first entry that it has changed.
    rewinds: Vec<(usize, usize)>,
    next_slot: SlotNumber,
    attempt: u32,
}

impl Timeline {
    /// A timeline that has yet to catch up.
    pub fn new(history: &History) -> Self {
        Self {
            entries: Vec::new(),
            requests: HashMap::new(),
            streamed: Vec::new(),
            saves: Saves::default(),
            rewinds: Vec::new(),
            next_slot: history.head.ledger.first,
            attempt: 1,
        }
    }

    pub fn catch_up(&mut self, history: &History) -> journal::Result<()> {
        while self.next_slot <= history.head.slot {
            self.add_slot(history.written_at(self.next_slot)?);
            self.next_slot = self.next_slot.next();
        }
        Ok(())
    }

    pub fn changed_since(&self, count: usize) -> usize {
        let changes = self.rewinds.iter().filter(|(at, _)| *at >= count).map(|(_, first)| *first);
        changes.fold(count.min(self.entries.len()), usize::min)
    }

    fn add_slot(&mut self, Written { slot, at, records, annotations }: Written) {
        let binds = records.iter().any(|record| matches!(record, Record::Bind(_)));
        if binds || annotations.iter().any(|annotation| !annotation.events.is_empty()) {
            self.streamed.push((slot, self.attempt));
        }
        let mut usage = Usage::new();
        for (position, record) in (0..).zip(records) {
            self.saves.apply(&record, ValueId(slot, position));
            match &record {
                // A usage record precedes the record that it was reported with.
                Record::Usage(reported) => {
                    reported
                        .iter()
                        .for_each(|(counter, amount)| *usage.entry(counter.clone()).or_default() += amount);
                }
                Record::Claim { ending: Some(ending), .. } if ending.attempt.0 != self.attempt => continue,
                Record::Asked { request, .. } => {
                    self.requests.insert(request.id.clone(), self.entries.len());
                }
                _ => {}
            }
            if let Some(entry) = entry_for(record) {
                let duration_ms = annotations.iter().find(|it| it.of == Some(position)).and_then(|it| it.ms);
                self.add(Entry {
                    slot: slot.0,
                    position,
                    time: at,
                    duration_ms,
                    usage: std::mem::take(&mut usage),
                    ..entry
                });
            }
        }
        if !usage.is_empty() {
            self.add(Entry {
                slot: slot.0,
                position: u32::MAX,
                time: at,
                number: Some(0),
                usage,
                ..Entry::default()
            });
        }
    }

    fn add(&mut self, mut entry: Entry) {
        (entry.index, entry.attempt) = (self.entries.len(), self.attempt);
        match entry.kind {
            Kind::Values => {
                let last = self
                    .entries
                    .last_mut()
                    .filter(|last| (last.slot, last.kind) == (entry.slot, Kind::Values));
                if let Some(Entry { number: Some(count), .. }) = last.filter(|_| entry.usage.is_empty()) {
                    return *count += 1;
                }
            }
            Kind::AttemptStarted => {
                let state = || self.entries.iter().rev().filter(|entry| !entry.rewound);
                entry.number = state().find(|it| it.kind == Kind::Checkpoint).and_then(|it| it.number);
                let last =
                    state().find(|it| it.key.is_some() && (it.is_state() || it.kind == Kind::EffectApplied));
                entry.key = last.and_then(|last| last.key.clone());
            }
            Kind::AttemptEnded => self.attempt += 1,
            Kind::Decision => {
                // A decision between attempts belongs to the attempt that has just ended.
                let last = self.entries.iter().rfind(|it| it.kind != Kind::Decision);
                entry.attempt -= u32::from(last.is_some_and(|last| last.kind == Kind::AttemptEnded));
                entry.number.into_iter().for_each(|number| self.mark_rewound(number));
            }
            _ => {}
        }
        self.entries.push(entry);
    }

    /// The entry of a checkpoint, even of one that has been rewound over.
    pub fn checkpoint(&self, number: u64) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.kind == Kind::Checkpoint && entry.number == Some(number))
    }

    /// Marks the state entries after checkpoint `number` as rewound.
    fn mark_rewound(&mut self, number: u64) {
        let first = self.checkpoint(number).map_or(0, |target| target.index + 1);
        self.entries[first..].iter_mut().for_each(|entry| entry.rewound |= entry.is_state());
        self.rewinds.push((self.entries.len(), first));
    }
}
