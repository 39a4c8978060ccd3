//! A run's progress events as one stream, with a mark at each new attempt and at the run's end.
//!
//! An event's id is its place in the journal, so any reader can go on from any id.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde_json::json;

use super::reader::Reader;
use crate::{
    api::Phase,
    journal::{Record, SlotNumber},
    util::{ambient::Id, text},
};

/// About how many bytes of events are read at once.
const PAGE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId {
    pub journal: Id,
    slot: SlotNumber,
    position: usize,
}

impl EventId {
    /// The id of the event that ends a journal's stream.
    pub fn end(journal: Id) -> Self {
        Self { journal, slot: SlotNumber(u64::MAX), position: 0 }
    }

    pub fn is_end(self) -> bool {
        self == Self::end(self.journal)
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_end() {
            true => write!(f, "{}-end", self.journal),
            false => write!(f, "{}-{}-{}", self.journal, self.slot, self.position),
        }
    }
}

impl FromStr for EventId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let parsed = || match id.split('-').collect::<Vec<_>>()[..] {
            [journal, "end"] => Some(Self::end(journal.parse().ok()?)),
            [journal, slot, position] => Some(Self {
                journal: journal.parse().ok()?,
                slot: SlotNumber(slot.parse().ok()?),
                position: position.parse().ok()?,
            }),
            _ => None,
        };
        parsed().ok_or_else(|| format!("{:?} is not the id of an event", text::head(id, 100)))
    }
}

pub struct StreamEvent {
    pub id: EventId,
    /// `attempt`, `event` or `end`.
    pub name: &'static str,
    /// A JSON object on one line.
    pub json: String,
}

impl StreamEvent {
    pub fn end(journal: Id, phase: Phase, time: Option<Timestamp>) -> Self {
        Self {
            id: EventId::end(journal),
            name: "end",
            json: json!({"phase": phase, "time": time}).to_string(),
        }
    }
}

impl Reader {
    /// The next few events after `last`, or from the first on. None means that the reader has no more.
    pub fn events_after(&self, last: Option<EventId>, reveal: bool) -> anyhow::Result<Vec<StreamEvent>> {
        let (head, streamed) = (&self.history.head, &self.timeline.streamed);
        if last.is_some_and(|last| last.journal != head.id) {
            anyhow::bail!(
                "the event to go on from is of another journal: the run has been started afresh since"
            );
        }
        let (mut events, mut size) = (Vec::new(), 0);
        let first = last.map_or(0, |last| streamed.partition_point(|(slot, _)| *slot < last.slot));
        for &(slot, attempt) in &streamed[first..] {
            let written = self.history.written_at(slot)?;
            let binds = written.records.iter().any(|record| matches!(record, Record::Bind(_)));
            let published = written.annotations.iter().flat_map(|annotation| &annotation.events).map(Some);
            for (position, event) in binds.then_some(None).into_iter().chain(published).enumerate() {
                let id = EventId { journal: head.id, slot, position };
                if Some(id) <= last {
                    continue;
                }
                let common = format!(r#""attempt":{attempt},"time":"{}""#, written.at);
                let json = match event.map(|event| (json!(event.kind), &event.data)) {
                    None => format!("{{{common}}}"),
                    Some((kind, _)) if self.is_sensitive() && !reveal => {
                        format!(r#"{{{common},"type":{kind},"hidden":true}}"#)
                    }
                    // JSON has line breaks only as white space.
                    Some((kind, data)) => {
                        format!(r#"{{{common},"type":{kind},"data":{}}}"#, data.replace(['\n', '\r'], " "))
                    }
                };
                size += json.len();
                let name = if event.is_some() { "event" } else { "attempt" };
                events.push(StreamEvent { id, name, json: text::printable_json(&json) });
            }
            if size >= PAGE {
                return Ok(events);
            }
        }
        let result = head.result().filter(|_| !last.is_some_and(EventId::is_end));
        events.extend(result.map(|(phase, at)| StreamEvent::end(head.id, phase, Some(at))));
        Ok(events)
    }
}
