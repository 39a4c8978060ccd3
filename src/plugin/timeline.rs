//! A journal as a list of what happened.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    journal::{self, History, Record, Usage, Verdict},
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
}

/// One event of a timeline. `history -o json` prints these, so fields may be added and none may change.
#[derive(Clone, Default, Serialize)]
pub struct Entry {
    pub slot: u64,
    pub time: Timestamp,
    pub attempt: u32,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A checkpoint's number, or how many values changed.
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

/// The timeline of `history`. With `hide`, the agent's own messages are left out.
pub fn of(history: &History, hide: bool) -> journal::Result<Vec<Entry>> {
    let agent_message = |message: &str| {
        Some(if hide { "(sensitive)".into() } else { text::printable(message) }).filter(|it| !it.is_empty())
    };
    let (mut entries, mut attempt) = (Vec::<Entry>::new(), 1);
    for written in history.written() {
        let (written, mut usage) = (written?, Usage::new());
        let (slot, time) = (written.slot.0, written.at);
        for record in written.records {
            let entry = match record {
                // A usage record precedes the record that it was reported with.
                Record::Usage(reported) => {
                    reported
                        .into_iter()
                        .for_each(|(counter, amount)| *usage.entry(counter).or_default() += amount);
                    continue;
                }
                Record::Bind(pod) => {
                    let state = || entries.iter().rev().filter(|entry| !entry.rewound);
                    let number =
                        state().find(|entry| entry.kind == Kind::Checkpoint).and_then(|entry| entry.number);
                    let last = state()
                        .find(|it| it.key.is_some() && (it.is_state() || it.kind == Kind::EffectApplied));
                    let key = last.and_then(|entry| entry.key.clone());
                    Entry {
                        kind: Kind::AttemptStarted,
                        key,
                        number,
                        node: Some(pod.node),
                        ..Entry::default()
                    }
                }
                Record::Claim { ending: Some(ending), .. } if ending.attempt.0 == attempt => Entry {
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
                Record::Checkpoint { number, step, .. } => Entry {
                    number: Some(number),
                    reason: (number < history.head.progress.kept_from).then(|| "Pruned".into()),
                    ..Entry::new(Kind::Checkpoint, &step)
                },
                Record::Put { .. } | Record::Delete { .. } => {
                    match entries
                        .last_mut()
                        .filter(|last| (last.slot, last.kind) == (slot, Kind::Values) && usage.is_empty())
                    {
                        Some(Entry { number: Some(count), .. }) => {
                            *count += 1;
                            continue;
                        }
                        _ => Entry { number: Some(1), ..Entry::default() },
                    }
                }
                Record::Intent(intent) => Entry {
                    reason: serialized_name(intent.kind),
                    ..Entry::new(Kind::EffectBegun, &intent.key)
                },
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
                Record::Decided(decision) => {
                    decision.checkpoint.inspect(|number| mark_rewound(&mut entries, *number));
                    Entry {
                        key: decision.request.map(|request| request.key).or(decision.key),
                        number: decision.checkpoint,
                        by: Some(decision.by),
                        ..Entry::about(Kind::Decision, serialized_name(decision.action), decision.comment)
                    }
                }
                Record::Stop(stop) => Entry::about(Kind::Stopped, None, Some(stop.message)),
                Record::Verdict(Verdict::Complete { .. }) => Entry::about(Kind::Completed, None, None),
                Record::Verdict(Verdict::Fail { class, message, .. }) => {
                    Entry::about(Kind::Failed, serialized_name(class), agent_message(&message))
                }
                _ => continue,
            };
            let ends = entry.kind == Kind::AttemptEnded;
            // A decision between attempts belongs to the attempt that has just ended.
            let is_between = entries
                .iter()
                .rfind(|it| it.kind != Kind::Decision)
                .is_some_and(|it| it.kind == Kind::AttemptEnded);
            let of = attempt - u32::from(entry.kind == Kind::Decision && is_between);
            entries.push(Entry { slot, time, attempt: of, usage: std::mem::take(&mut usage), ..entry });
            attempt += u32::from(ends);
        }
        if !usage.is_empty() {
            entries.push(Entry { slot, time, attempt, number: Some(0), usage, ..Entry::default() });
        }
    }
    Ok(entries)
}

/// Marks the state entries after checkpoint `number` as rewound.
fn mark_rewound(entries: &mut [Entry], number: u64) {
    let is_target = |entry: &Entry| entry.kind == Kind::Checkpoint && entry.number == Some(number);
    let later = entries.iter_mut().rev().take_while(|entry| !is_target(entry));
    later.for_each(|entry| entry.rewound |= entry.is_state());
}
