//! What a journal says, slot by slot, for a person to read.

use std::{collections::HashMap, path::Path};

use jiff::Timestamp;

use super::{
    Annotation, Head, History, Journal, Known, Record, Request, Result, SlotNumber, ValueId, slot::Slot,
};
use crate::util::{ambient::Id, pretty_json, text};

/// How many slots are searched for a request before the whole journal is.
const RECENT_LEDGERS: usize = 16;

/// The records of one slot.
pub struct Written {
    pub slot: SlotNumber,
    pub at: Timestamp,
    pub records: Vec<Record>,
    pub annotations: Vec<Annotation>,
}

/// The full subject and details of an agent's request, as JSON text.
#[derive(Clone, Debug, Default)]
pub struct Question {
    pub subject: Option<String>,
    pub details: Option<String>,
    /// Whether the text must stay hidden until a person asks to see it.
    pub sensitive: bool,
}

impl From<Slot> for Written {
    fn from(slot: Slot) -> Self {
        Self {
            slot: slot.number(),
            at: slot.body.at,
            records: slot.body.records,
            annotations: slot.body.annotations,
        }
    }
}

fn is_sensitive(request: &Request, head: &Head) -> bool {
    request.subject.is_none() && head.progress.sensitive
}

/// The requests that these records ask, by id, latest first.
fn asked(records: Vec<Record>, head: &Head) -> impl Iterator<Item = (String, Question)> {
    records.into_iter().rev().filter_map(|record| {
        let Record::Asked { request, subject, details } = record else { return None };
        let sensitive = is_sensitive(&request, head);
        Some((request.id, Question { subject, details, sensitive }))
    })
}

impl Journal {
    /// Decodes the object of one slot into the id of its journal and its records.
    pub fn recount(&self, number: SlotNumber, object: &[u8]) -> Result<(Id, Written)> {
        let slot = Slot::decode(&self.keys.slot(number), number, object, self.keyring.as_deref())?;
        Ok((slot.header.journal, slot.into()))
    }

    /// The requests with these ids, as they were last asked. They are usually in the last few slots that have
    /// changed the ledger, and only otherwise is the whole journal read.
    pub async fn questions(
        &self,
        known: Known,
        ids: &[&str],
        scratch: &Path,
    ) -> Result<HashMap<String, Question>> {
        let (head, mut found) = (self.head_as_of(known).await?, HashMap::new());
        let mut next = head.ledger_slot;
        for _ in 0..RECENT_LEDGERS {
            if found.len() == ids.len() || next < head.ledger.own_first() {
                break;
            }
            let slot = self.read_slot(next).await?;
            next = SlotNumber(slot.header.ledger);
            for (id, question) in asked(slot.body.records, &head).filter(|(id, _)| ids.contains(&id.as_str()))
            {
                found.entry(id).or_insert(question);
            }
        }
        if found.len() < ids.len() {
            let history = self.load(known, scratch).await?;
            for id in ids {
                found.extend(history.question(id)?.map(|question| ((*id).to_owned(), question)));
            }
        }
        Ok(found)
    }
}

impl History {
    pub(super) fn slot(&self, number: SlotNumber) -> Result<Slot> {
        if self.archive.lacks(number) {
            return Err(std::io::Error::other(format!("slot {number} has not been fetched")).into());
        }
        let range = self.spooled(number.0, number.0).unwrap_or_default();
        let mut frame = vec![0; (range.end - range.start) as usize];
        self.spool.read(range.start, &mut frame)?;
        Ok(Slot::take_frame("in the scratch file", number, &mut frame.into())?)
    }

    /// Every slot, oldest first, including those that a rewind has set aside.
    pub fn written(&self) -> impl DoubleEndedIterator<Item = Result<Written>> {
        (self.first().0..=self.head.slot.0).map(|number| self.written_at(SlotNumber(number)))
    }

    pub fn written_at(&self, number: SlotNumber) -> Result<Written> {
        self.slot(number).map(Written::from)
    }

    pub fn record_at(&self, ValueId(slot, position): ValueId) -> Result<Option<Record>> {
        Ok(self.slot(slot)?.body.records.into_iter().nth(position as usize))
    }

    /// The error of the `stepFailed` record at this position, as JSON text.
    pub fn error_at(&self, at: ValueId) -> Result<Option<String>> {
        Ok(match self.record_at(at)? {
            Some(Record::StepFailed { call: Some(call), .. }) => call.error,
            _ => None,
        })
    }

    /// Whether a request's text must stay hidden. A sensitive request has no excerpt, but neither has one with
    /// no subject. The run's flag tells the two apart.
    pub fn is_sensitive(&self, request: &Request) -> bool {
        is_sensitive(request, &self.head)
    }

    /// The request with this id, as it was last asked.
    pub fn question(&self, id: &str) -> Result<Option<Question>> {
        for written in self.written().rev() {
            if let Some((_, question)) = asked(written?.records, &self.head).find(|(own, _)| own == id) {
                return Ok(Some(question));
            }
        }
        Ok(None)
    }
}

impl Question {
    /// The subject and the details, where present, each with its name and as text that is safe to print.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, String)> {
        [("subject", &self.subject), ("details", &self.details)].into_iter().filter_map(|(name, json)| {
            let json = json.as_deref()?;
            let is_short = json.len() <= 80 && !json.starts_with('"');
            Some((name, if is_short { text::printable(json) } else { pretty_json::readable(json) }))
        })
    }
}
