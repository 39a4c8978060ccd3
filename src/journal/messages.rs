//! The index of a journal's queues of messages, and of the agent's replies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Record, RequestKind, ValueId};

/// Where one queue's records are. A rewind forgets none of them, as it forgets no answer.
#[derive(Default, Serialize, Deserialize)]
pub struct Queue {
    /// The messages, in the order in which they were accepted.
    pub accepted: Vec<ValueId>,
    taken: Vec<ValueId>,
    /// The latest record with what the agent said before each message, by that message's number.
    pub replies: BTreeMap<u64, ValueId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Messages(BTreeMap<String, Queue>);

impl Queue {
    /// The record of the message with this number, from 1.
    pub fn message(&self, number: u64) -> Option<ValueId> {
        self.accepted.get(usize::try_from(number.checked_sub(1)?).ok()?).copied()
    }

    /// How many messages the agent has taken.
    pub fn taken(&self) -> u64 {
        self.taken.len() as u64
    }
}

impl Messages {
    pub fn get(&self, key: &str) -> Option<&Queue> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Queue)> {
        self.0.iter()
    }

    fn queue(&mut self, key: &str) -> &mut Queue {
        self.0.entry(key.to_owned()).or_default()
    }

    pub(super) fn apply(&mut self, record: &Record, at: ValueId) {
        match record {
            Record::Message(message) => {
                self.queue(message.key.as_deref().unwrap_or_default()).accepted.push(at)
            }
            Record::Taken { key, number, reply } => {
                let queue = self.queue(key);
                queue.taken.push(at);
                queue.replies.extend(reply.as_ref().map(|_| (*number, at)));
            }
            // An agent can only wait for the message after the last that it has taken.
            Record::Asked { request, subject, .. } if request.kind == RequestKind::Message => {
                let queue = self.queue(&request.key);
                let number = queue.taken() + 1;
                queue.replies.extend(subject.as_ref().map(|_| (number, at)));
            }
            _ => {}
        }
    }

    /// Keeps only the messages that had been taken at `point`, for a fork.
    pub(super) fn forget_after(&mut self, point: ValueId) {
        for queue in self.0.values_mut() {
            queue.taken.retain(|at| *at <= point);
            queue.accepted.truncate(queue.taken.len());
            queue.replies.retain(|_, at| *at <= point);
        }
    }
}
