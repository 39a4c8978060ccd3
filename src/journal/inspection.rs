//! What a journal says, slot by slot, for a person to read.

use jiff::Timestamp;

use super::{Annotation, History, Journal, Record, Request, Result, SlotNumber, ValueId, slot::Slot};
use crate::util::{ambient::Id, pretty_json, text};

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

impl Journal {
    /// Decodes the object of one slot into the id of its journal and its records.
    pub fn recount(&self, number: SlotNumber, object: &[u8]) -> Result<(Id, Written)> {
        let slot = Slot::decode(&self.keys.slot(number), number, object, self.keyring.as_deref())?;
        Ok((slot.header.journal, slot.into()))
    }
}

impl History {
    pub(super) fn slot(&self, number: SlotNumber) -> Result<Slot> {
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
        request.subject.is_none() && self.head.progress.sensitive
    }

    /// The request with this id, as it was last asked.
    pub fn question(&self, id: &str) -> Result<Option<Question>> {
        for written in self.written().rev() {
            for record in written?.records.into_iter().rev() {
                if let Record::Asked { request, subject, details } = record
                    && request.id == id
                {
                    return Ok(Some(Question { subject, details, sensitive: self.is_sensitive(&request) }));
                }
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
