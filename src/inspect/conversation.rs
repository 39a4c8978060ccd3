//! A run's messages, and the agent's replies to them.

use jiff::Timestamp;
use serde::Serialize;

use super::reader::Reader;
use crate::{
    journal::{Next, Record, RequestKind, ValueId},
    util::text,
};

/// A message or a reply. `messages -o json` prints these, so fields may be added and none may change.
#[derive(Serialize)]
pub struct Said {
    /// The queue's key.
    pub key: String,
    /// `message` or `reply`.
    pub kind: &'static str,
    /// The message's number. A reply has that of the message that it follows, or 0 before the first.
    pub number: u64,
    pub time: Timestamp,
    /// Who has sent a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The value, as JSON text.
    pub json: String,
    /// The agent has not taken the message.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

impl Said {
    /// The value for a person: a string as it is, and anything else as JSON.
    pub fn text(&self) -> String {
        serde_json::from_str::<String>(&self.json)
            .map_or_else(|_| self.json.clone(), |text| text::printable(&text))
    }
}

/// How far the agent has got with one message.
pub enum Handling {
    UnderWay,
    /// It has asked for the next message, with this reply if it gave one.
    Done(Option<Said>),
    /// The run has ended or is escalated, as this says, and the agent has not asked for another message.
    Stopped(&'static str),
}

impl Reader {
    /// What was said at `at`, which is the record of a message or of a reply.
    fn said(&self, key: &str, number: u64, at: ValueId) -> anyhow::Result<Said> {
        let written = self.history.written_at(at.0)?;
        let (by, json) = match written.records.into_iter().nth(at.1 as usize) {
            Some(Record::Message(message)) => (Some(text::printable(&message.by)), message.value),
            Some(Record::Asked { subject: reply, .. } | Record::Taken { reply, .. }) => (None, reply),
            _ => (None, None),
        };
        let taken = self.history.messages.get(key).map_or(0, |queue| queue.taken());
        Ok(Said {
            key: text::printable(key),
            kind: if by.is_some() { "message" } else { "reply" },
            unread: by.is_some() && number > taken,
            json: text::printable_json(json.as_deref().unwrap_or("null")),
            time: written.at,
            number,
            by,
        })
    }

    /// The last `tail` messages of the queue `only`, or of each queue in turn, with the replies between them.
    pub fn conversation(&self, only: Option<&str>, tail: usize, reveal: bool) -> anyhow::Result<Vec<Said>> {
        self.ensure_shown("conversation", reveal)?;
        let mut all = Vec::new();
        for (key, queue) in self
            .history
            .messages
            .iter()
            .filter(|(key, _)| only.is_none_or(|only| text::printable(only) == text::printable(key)))
        {
            let last = queue.accepted.len() as u64;
            let before = last.saturating_sub(tail as u64);
            for number in before..=last {
                let message = queue.message(number).filter(|_| number > before);
                for at in message.into_iter().chain(queue.replies.get(&(number + 1)).copied()) {
                    all.push(self.said(key, number, at)?);
                }
            }
        }
        Ok(all)
    }

    /// The number of the message that the decision with this UID has brought to the queue `key`.
    pub fn number_of_message(&self, key: &str, uid: &str) -> anyhow::Result<Option<u64>> {
        for (index, at) in
            self.history.messages.get(key).iter().flat_map(|queue| queue.accepted.iter().enumerate().rev())
        {
            if matches!(self.history.record_at(*at)?, Some(Record::Message(message)) if message.uid == uid) {
                return Ok(Some(index as u64 + 1));
            }
        }
        Ok(None)
    }

    pub fn handling_of(&self, key: &str, number: u64) -> anyhow::Result<Handling> {
        let ledger = &self.history.head.ledger;
        let Some(queue) = self.history.messages.get(key) else { return Ok(Handling::UnderWay) };
        let asks_again = ledger.pending.iter().any(|request| request.clashes_with(RequestKind::Message, key));
        let is_escalated = ledger.pending.iter().any(|request| request.kind.is_about_an_effect())
            || (ledger.bound.is_none()
                && !ledger.overruled
                && ledger.last().is_some_and(|last| matches!(last.ending.next, Next::Escalate { .. })));
        Ok(match queue.replies.get(&(number + 1)) {
            Some(at) => Handling::Done(Some(self.said(key, number, *at)?)),
            None if queue.taken() > number || (queue.taken() == number && asks_again) => Handling::Done(None),
            None if ledger.is_finished() && queue.taken() == number => Handling::Done(None),
            None if ledger.is_finished() => Handling::Stopped("the run has ended without taking the message"),
            None if is_escalated => Handling::Stopped("the run is escalated, and keeps the message"),
            None => Handling::UnderWay,
        })
    }
}
