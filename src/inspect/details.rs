//! All that the journal has about one entry of the timeline: inputs, results, errors and requests.

use bytes::Bytes;

use serde::Serialize;

use super::{
    errors::{NotFound, Sensitive},
    reader::Reader,
    sources::{Facts, Found, Source},
    timeline::{Entry, Kind},
};
use crate::{
    journal,
    util::{pretty_json, text},
};

/// How much to show.
#[derive(Clone, Copy)]
pub struct Showing {
    /// Also what is sensitive.
    pub reveal: bool,
    /// The most bytes of values to read. An input or a request has a limit of its own, and is never cut.
    pub limit: usize,
}

#[derive(Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub facts: Facts,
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
        Found { facts, parts }: Found,
        mut showing: Showing,
    ) -> anyhow::Result<Details> {
        let mut details = Details { facts, parts: Vec::new() };
        for (name, source, is_sensitive) in parts {
            let part = match source {
                Source::Absent(why) => Part { note: Some(why.into()), ..Part::default() },
                _ if is_sensitive && !showing.reveal => Part { hidden: true, ..Part::default() },
                source => self.read_part(&source, &mut showing.limit).await?,
            };
            details.parts.push(Part { name, ..part });
        }
        if let [recorded, new, ..] = &mut details.parts[..]
            && new.name == "newInput"
            && new.text.is_some()
            && new.text == recorded.text
        {
            new.note =
                Some("it differs only in what is not recorded, such as a field that its client hides".into());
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
