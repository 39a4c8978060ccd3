//! Finds where the journal has what bears on an entry or on a request. It reads no value.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    reader::Reader,
    timeline::{Entry, Kind},
};
use crate::{
    journal::{
        self, OUTPUTS_KEY, OutputsPlaceholder, Record, RecordedInput, Request, RequestKind, SlotNumber,
        ValueId, Verdict, Written,
    },
    util::{ambient::Id, text},
};

const NO_INPUT: &str =
    "not recorded: it is sensitive, or its runtime had restarted or was of an earlier release";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<Id>,
    /// When the effect was last begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begun_at: Option<Timestamp>,
    /// Where the step or the effect ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// Where a part's bytes are.
pub(super) enum Source {
    Json(String),
    Text(String),
    Value(ValueId),
    Input(SlotNumber, RecordedInput),
    /// There are none, for this reason.
    Absent(&'static str),
}

/// Details whose parts have been found and not read.
#[derive(Default)]
pub(super) struct Found {
    pub facts: Facts,
    /// Each part's name and source, and whether it is sensitive.
    pub parts: Vec<(String, Source, bool)>,
}

/// The input that is annotated to the record at `position`.
fn input_in(written: &Written, position: u32) -> Option<Source> {
    let annotation = written.annotations.iter().find(|it| it.of == Some(position))?;
    Some(Source::Input(written.slot, annotation.input.clone()?))
}

impl Reader {
    fn add(&self, found: &mut Found, name: &str, source: Source) {
        found.parts.push((text::printable(name), source, self.is_sensitive()));
    }

    /// The last entry before `index` that is of this kind and about this key.
    fn last_before(&self, index: usize, kind: Kind, key: &str) -> Option<&Entry> {
        self.timeline.entries[..index].iter().rfind(|it| it.kind == kind && it.key.as_deref() == Some(key))
    }

    fn record_of(&self, entry: &Entry) -> journal::Result<(Option<Record>, Written)> {
        let written = self.history.written_at(SlotNumber(entry.slot))?;
        Ok((written.records.get(entry.position as usize).cloned(), written))
    }

    fn add_place(&self, found: &mut Found, entry: &Entry) {
        let mut earlier = self.timeline.entries[..=entry.index].iter().rev();
        let start =
            earlier.find(|it| it.kind == Kind::AttemptStarted).filter(|it| it.attempt == entry.attempt);
        (found.facts.pod, found.facts.node) =
            start.map(|it| (it.pod.clone(), it.node.clone())).unwrap_or_default();
    }

    pub(super) fn find(&self, entry: &Entry) -> journal::Result<Found> {
        let (mut details, (record, written)) = (Found::default(), self.record_of(entry)?);
        let (found, value) = (&mut details, Source::Value(entry.value_id()));
        self.add_place(found, entry);
        let add_input = |found: &mut Found, key: &str, input: Option<Id>| {
            found.facts.idempotency_key = input.map(|input| self.history.head.idempotency_key(key, input, 0));
            self.add(found, "input", input_in(&written, entry.position).unwrap_or(Source::Absent(NO_INPUT)));
        };
        match record {
            Some(Record::Step { key, input, .. }) => {
                add_input(found, &key, Some(input));
                self.add(found, "result", value);
            }
            Some(Record::Intent(intent)) => {
                self.add_intent(found, (&intent.key, entry.index + 1), "input")?
            }
            Some(Record::NotApplied { key }) => self.add_intent(found, (&key, entry.index), "input")?,
            Some(Record::Applied { key, .. }) => {
                self.add_intent(found, (&key, entry.index), "input")?;
                self.add(found, "result", value);
            }
            Some(Record::StepFailed { key, call, message, .. }) => {
                match self.last_before(entry.index, Kind::EffectBegun, &key) {
                    Some(_) => self.add_intent(found, (&key, entry.index), "input")?,
                    None => add_input(found, &key, call.as_ref().map(|call| call.input)),
                }
                self.add(found, "error", Source::Text(message));
                call.and_then(|call| call.error)
                    .into_iter()
                    .for_each(|it| self.add(found, "errorData", Source::Json(it)));
            }
            Some(Record::Checkpoint { .. }) => self.add(found, "state", value),
            Some(Record::Message(message)) => {
                message.value.into_iter().for_each(|value| self.add(found, "value", Source::Json(value)))
            }
            Some(Record::Taken { reply: Some(reply), .. }) => self.add(found, "reply", Source::Json(reply)),
            Some(Record::Spawned(spawn)) => self.add(found, "input", Source::Json(spawn.input)),
            Some(Record::ChildrenEnded(ends)) => {
                for end in ends {
                    self.add(found, &end.run_id, end.outputs.map_or(Source::Text(end.message), Source::Json));
                }
            }
            Some(Record::ModelAnswer(_)) => self.add(found, "answer", value),
            Some(Record::Put { .. } | Record::Delete { .. }) => {
                let changes = (0..).zip(&written.records).skip(entry.position as usize).filter_map(
                    |(at, it)| match it {
                        Record::Put { key, .. } => Some((key, Source::Value(ValueId(written.slot, at)))),
                        Record::Delete { key } => Some((key, Source::Absent("deleted"))),
                        _ => None,
                    },
                );
                for (key, source) in changes.take(entry.number.unwrap_or_default() as usize) {
                    self.add(found, key.trim_start_matches('\0'), source);
                }
            }
            Some(Record::Asked { request, .. }) => self.add_request(found, &request, entry.index + 1)?,
            Some(Record::Decided(decision)) => {
                decision
                    .request
                    .iter()
                    .try_for_each(|request| self.add_request(found, request, entry.index))?;
                decision.value.into_iter().for_each(|value| self.add(found, "value", Source::Json(value)));
            }
            Some(Record::Verdict(Verdict::Complete { outputs: Some(outputs) })) => {
                let is_whole =
                    |record: &Record| matches!(record, Record::Put { key, .. } if key == OUTPUTS_KEY);
                let whole = written
                    .records
                    .iter()
                    .position(is_whole)
                    .filter(|_| OutputsPlaceholder::parse(&outputs).is_some());
                let whole = whole.map(|at| Source::Value(ValueId(written.slot, at as u32)));
                self.add(found, "outputs", whole.unwrap_or(Source::Json(outputs)));
            }
            _ => {}
        }
        Ok(details)
    }

    /// Adds what the last intent of the effect `key` before the entry `index` has, with its input under `name`.
    fn add_intent(&self, found: &mut Found, (key, index): (&str, usize), name: &str) -> journal::Result<()> {
        let Some(begun) = self.last_before(index, Kind::EffectBegun, key) else { return Ok(()) };
        if let (Some(Record::Intent(intent)), written) = self.record_of(begun)? {
            self.add_place(found, begun);
            (found.facts.idempotency_key, found.facts.begun_at) =
                (Some(intent.idempotency_key), Some(begun.time));
            self.add(found, name, input_in(&written, begun.position).unwrap_or(Source::Absent(NO_INPUT)));
        }
        Ok(())
    }

    /// Adds all that bears on a request, from the entries before `index`.
    pub(super) fn add_request(
        &self,
        found: &mut Found,
        request: &Request,
        index: usize,
    ) -> journal::Result<()> {
        let (key, mut new_input) = (request.key.as_str(), None);
        let asked = match self.timeline.requests.get(&request.id) {
            // A request may have been asked again since, with other details.
            Some(last) if *last >= index => self.last_before(index, Kind::Asked, key),
            last => last.map(|last| &self.timeline.entries[*last]),
        };
        if let Some(asked) = asked
            && let (Some(Record::Asked { subject, details, .. }), written) = self.record_of(asked)?
        {
            new_input = input_in(&written, asked.position);
            for (name, json) in [("subject", subject), ("details", details)] {
                found.parts.extend(
                    json.map(|json| (name.into(), Source::Json(json), self.history.is_sensitive(request))),
                );
            }
        }
        let failed = self.last_before(index, Kind::StepFailed, key);
        match request.kind {
            RequestKind::DivergedEffect if request.failure.is_none() => {
                // The latest intent may be of a try that did not happen, and so not have the result's input.
                let is_result = |it: &&Entry| it.key.as_deref() == Some(key) && it.settles() == Some(true);
                let applied = self.timeline.entries[..index]
                    .iter()
                    .rfind(|it| is_result(it) && it.kind == Kind::EffectApplied);
                let applied = applied.or_else(|| self.timeline.entries[..index].iter().rfind(is_result));
                self.add_intent(found, (key, applied.map_or(index, |it| it.index)), "recordedInput")?;
                self.add(found, "newInput", new_input.unwrap_or(Source::Absent(NO_INPUT)));
                let result =
                    match applied.map(|entry| self.record_of(entry).map(|it| (entry, it.0))).transpose()? {
                        Some((_, Some(Record::Decided(decision)))) => {
                            Some(Source::Json(decision.value.unwrap_or("null".into())))
                        }
                        other => other.map(|(entry, _)| Source::Value(entry.value_id())),
                    };
                result.into_iter().for_each(|result| self.add(found, "recordedResult", result));
            }
            RequestKind::DivergedEffect => {
                failed
                    .map(|failed| self.find(failed))
                    .transpose()?
                    .into_iter()
                    .for_each(|failure| *found = failure);
            }
            RequestKind::UnknownEffect => {
                self.add_intent(found, (key, index), "input")?;
                // With no failure of its own, it was the end of its attempt that cut the effect short.
                let begun = self.last_before(index, Kind::EffectBegun, key).map_or(0, |begun| begun.index);
                let ended =
                    self.timeline.entries[begun..index].iter().find(|it| it.kind == Kind::AttemptEnded);
                let cause =
                    failed.filter(|failed| failed.index > begun && failed.message.is_some()).or(ended);
                let message = cause.and_then(|cause| cause.message.clone());
                message.into_iter().for_each(|message| self.add(found, "error", Source::Text(message)));
            }
            _ => {}
        }
        Ok(())
    }
}
