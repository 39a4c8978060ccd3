//! Each message is handled once and in its turn, and a run that waits for all answers gets all.

use std::collections::BTreeSet;

use agentrun::{
    api::DecisionAction,
    journal::{Next, Record, RequestKind},
};
use serde_json::Value;

use super::{Book, Oracle};
use crate::{
    machine::Tenant,
    program,
    tally::Event,
    world::{Invariant::Messages, Site},
};

#[derive(Clone, Default)]
pub(super) struct Inbox {
    /// The UID and the value of each message, in the order of their slots.
    accepted: Vec<(String, Value)>,
    taken: u64,
    /// Whether the latest attempt has waited for the next message.
    is_awaited: bool,
    /// The approvals that the latest attempt has asked for, and that are not decided.
    open: BTreeSet<String>,
}

impl Inbox {
    /// A fork has only the messages that its source had taken.
    pub(super) fn for_a_fork(&self) -> Self {
        Self { accepted: self.accepted[..self.taken as usize].to_vec(), taken: self.taken, ..Self::default() }
    }
}

impl Oracle {
    pub(super) fn enter_for_messages(&mut self, book: &mut Book, record: &Record) {
        let (inbox, waits_for_all) = (&mut book.inbox, self.world.settings.spec["waitFor"] == "All");
        match record {
            Record::Message(message) => {
                let (uid, value) =
                    (&message.uid, serde_json::from_str(message.value.as_ref().unwrap()).unwrap());
                let is_new = inbox.accepted.iter().all(|(earlier, _)| earlier != uid);
                self.require(is_new, Messages, || format!("{uid} is accepted twice"));
                self.journalled.insert(uid.clone());
                inbox.accepted.push((uid.clone(), value));
                if inbox.accepted.len() as u64 > inbox.taken + 1 {
                    self.world.count(Event::MessagesQueuedUp);
                } else if inbox.is_awaited && book.pod.is_none() {
                    self.world.count(Event::MessageWokeRun);
                }
            }
            Record::Taken { number, .. } => {
                inbox.taken += 1;
                self.require(
                    *number == inbox.taken && *number <= inbox.accepted.len() as u64,
                    Messages,
                    || format!("message {number} is taken out of turn"),
                );
                if std::mem::take(&mut inbox.is_awaited) {
                    self.world.count(Event::MessageTakenLingering);
                }
            }
            Record::Asked { request, .. } if request.kind == RequestKind::Message => inbox.is_awaited = true,
            Record::Asked { request, .. } if request.kind == RequestKind::Approval => {
                inbox.open.insert(request.key.clone());
            }
            Record::Claim { ending: Some(ending), .. } if ending.next != Next::Hold => inbox.open.clear(),
            Record::Decided(decision)
                if matches!(decision.action, DecisionAction::Retry | DecisionAction::Rewind) =>
            {
                inbox.open.clear();
            }
            Record::Decided(decision) if let Some(request) = &decision.request => {
                let was_open = inbox.open.remove(&request.key);
                if was_open && !inbox.open.is_empty() && waits_for_all && book.pod.is_none() {
                    self.world.count(Event::HeldForAll);
                }
            }
            Record::Bind(pod) => {
                let open = std::mem::take(&mut inbox.open);
                self.require(open.is_empty() || !waits_for_all, Messages, || {
                    format!("{} starts, though the run waits for all of {open:?}", pod.uid)
                });
                inbox.is_awaited = false;
            }
            _ => {}
        }
    }

    pub fn message_given(&self, pod: &Tenant, number: u64, given: &Value) {
        let Some(Book { inbox, .. }) = self.book_of(pod) else { return };
        let accepted = inbox.accepted.get(number as usize - 1).map(|(_, value)| value);
        self.require(accepted == Some(given) && number <= inbox.taken, Messages, || {
            format!(
                "{} is given {given} as message {number}, which is {accepted:?}; {} are taken",
                pod.uid, inbox.taken
            )
        });
        if number < inbox.taken {
            self.world.count(Event::MessageGivenAgain);
        }
    }

    /// That no step is recorded twice is checked for every step.
    pub(super) fn check_messages_are_handled(&self, site: &Site, book: &Book) {
        for number in 1..=program::messages_of(&site.program) {
            self.require(book.step(&format!("handle/{number}")).is_some(), Messages, || {
                format!("the run has succeeded, and has not handled message {number}")
            });
        }
    }
}
