//! All that the journal has about one entry of the timeline: inputs, results, errors and requests.

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    errors::{NotFound, Sensitive},
    reader::Reader,
    timeline::{Entry, Kind},
};
use crate::{
    journal::{
        self, OUTPUTS_KEY, OutputsPlaceholder, Record, RecordedInput, Request, RequestKind, SlotNumber,
        ValueId, Verdict, Written,
    },
    util::{ambient::Id, pretty_json, text},
};

const NO_INPUT: &str =
    "not recorded: it is sensitive, or its runtime had restarted or was of an earlier release";

/// How much to show.
#[derive(Clone, Copy)]
pub struct Showing {
    /// Also what is sensitive.
    pub reveal: bool,
    /// The most bytes of values to read. An input or a request has a limit of its own, and is never cut.
    pub limit: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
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
    pub parts: Vec<Part>,
}

/// One text of an entry, such as its input.
#[derive(Default, Serialize)]
pub struct Part {
    pub name: String,
    /// Absent if it is hidden, or if `note` says why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// It is sensitive, and was not asked for.
    pub hidden: bool,
    /// The journal has more than `text`.
    pub truncated: bool,
}

/// Where a part's bytes are.
enum Source {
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
    details: Details,
    /// Each part's name and source, and whether it is sensitive.
    parts: Vec<(String, Source, bool)>,
}

/// The input that is annotated to the record at `position`.
fn input_in(written: &Written, position: u32) -> Option<Source> {
    let annotation = written.annotations.iter().find(|it| it.of == Some(position))?;
    Some(Source::Input(written.slot, annotation.input.clone()?))
}

impl Reader {
    pub fn entry(&self, index: usize, reveal: bool) -> Result<Entry, NotFound> {
        let entry = self.timeline.entries.get(index).map(|entry| self.shown(entry, reveal));
        entry.ok_or_else(|| NotFound(format!("there is no entry {index}")))
    }

    /// The entries about `key`. The beginning of an effect is left out if the entry of its end follows.
    pub fn entries_about(&self, key: &str, reveal: bool) -> Vec<Entry> {
        let is_about = |entry: &&Entry| {
            entry.kind != Kind::AttemptStarted
                && entry.key.as_deref().is_some_and(|own| own == key || text::printable(own) == key)
        };
        let mut entries = Vec::<Entry>::new();
        for entry in self.timeline.entries.iter().filter(is_about) {
            let is_end = matches!(entry.kind, Kind::EffectApplied | Kind::StepFailed);
            entries.pop_if(|last| is_end && last.kind == Kind::EffectBegun);
            entries.push(self.shown(entry, reveal));
        }
        entries
    }

    pub async fn details(&self, entry: &Entry, showing: Showing) -> anyhow::Result<Details> {
        self.read_found(self.find(entry)?, showing).await
    }

    /// One part of an entry, byte for byte as it was recorded.
    pub async fn raw_part(&self, entry: &Entry, name: &str, reveal: bool) -> anyhow::Result<Bytes> {
        let parts = self.find(entry)?.parts;
        let names: Vec<_> = parts.iter().map(|(name, ..)| name.clone()).collect();
        match parts.into_iter().find(|(own, ..)| own == name) {
            None => {
                Err(NotFound(format!("it has no part {name:?}; it has: {}", text::some_of(&names))).into())
            }
            Some((.., true)) if !reveal => Err(Sensitive("steps").into()),
            Some((_, Source::Absent(why), _)) => Err(NotFound(format!("its {name} is {why}")).into()),
            Some((_, Source::Input(_, input), _)) if input.omitted > 0 => {
                Err(NotFound(format!("its {name} was too long to be recorded whole")).into())
            }
            Some((_, source, _)) => Ok(self.read_source(&source, usize::MAX).await?),
        }
    }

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
        (found.details.pod, found.details.node) =
            start.map(|it| (it.pod.clone(), it.node.clone())).unwrap_or_default();
    }

    fn find(&self, entry: &Entry) -> journal::Result<Found> {
        let (mut details, (record, written)) = (Found::default(), self.record_of(entry)?);
        let (found, value) = (&mut details, Source::Value(entry.value_id()));
        self.add_place(found, entry);
        let add_input = |found: &mut Found, key: &str, input: Option<Id>| {
            found.details.idempotency_key =
                input.map(|input| self.history.head.idempotency_key(key, input, 0));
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
            (found.details.idempotency_key, found.details.begun_at) =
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

    async fn read_source(&self, source: &Source, limit: usize) -> journal::Result<Bytes> {
        Ok(match source {
            Source::Json(text) | Source::Text(text) => text.clone().into(),
            Source::Value(value) => self.journal.read_part(&self.history, *value, 0..limit).await?,
            Source::Input(slot, input) => self.history.input_text(*slot, input)?.into(),
            Source::Absent(_) => Bytes::new(),
        })
    }

    pub(super) async fn read_found(
        &self,
        Found { mut details, parts }: Found,
        mut showing: Showing,
    ) -> anyhow::Result<Details> {
        for (name, source, is_sensitive) in parts {
            let part = match source {
                Source::Absent(why) => Part { note: Some(why.into()), ..Part::default() },
                _ if is_sensitive && !showing.reveal => Part { hidden: true, ..Part::default() },
                source => self.read_part(&source, &mut showing.limit).await?,
            };
            details.parts.push(Part { name, ..part });
        }
        Ok(details)
    }

    /// Reads a part, and takes a value's bytes off `limit`.
    async fn read_part(&self, source: &Source, limit: &mut usize) -> anyhow::Result<Part> {
        let bytes = match self.read_source(source, *limit).await {
            Err(journal::Error::Damaged(damage)) if self.history.head.progress.kept_from > 0 => {
                let note = format!("not there, as after retention.keepCheckpoints has pruned it: {damage}");
                return Ok(Part { note: Some(note), ..Part::default() });
            }
            read => read?,
        };
        let mut part = Part::default();
        match source {
            Source::Value(value) => {
                part.truncated = self.history.len_of(*value) > bytes.len();
                *limit -= bytes.len();
            }
            Source::Input(_, input) if input.omitted > 0 => {
                part.note = Some("only its start and its end are recorded".into())
            }
            _ => {}
        }
        // A cut may be in the middle of a character.
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        match source {
            _ if bytes.len() - valid.len() > 3 * usize::from(part.truncated) => {
                part.note = Some("bytes that are not text".into())
            }
            Source::Text(_) => part.text = Some(text::printable(valid)),
            _ => part.text = Some(pretty_json::readable(valid)),
        }
        Ok(part)
    }
}
