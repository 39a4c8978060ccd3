//! Validates a message, which is a Signal that joins the queue under its key.

use crate::{
    api::{AgentRunDecisionSpec, DecisionAction, Notice, Reason},
    journal::{Ledger, MAX_QUEUES, RequestKind},
    util::text,
};

/// The most messages in one queue that the agent has not taken.
const MAX_UNREAD: u64 = 10_000;

/// Whether a signal's key has what a careless paste leaves, so that no wait is likely ever to have it.
pub(super) fn is_mistyped(key: &str) -> bool {
    key != key.trim() || key != text::printable(key) || key.contains(|c: char| c.is_whitespace() && c != ' ')
}

/// The key of the queue that the decision is a message for, or why it cannot join one. `None` for any other decision.
pub(super) fn queue_of<'a>(
    spec: &'a AgentRunDecisionSpec,
    ledger: &'a Ledger,
) -> Option<Result<&'a str, Notice>> {
    let awaited = ledger
        .pending
        .iter()
        .find(|request| request.id == spec.request && request.kind == RequestKind::Message);
    let wrong = |why: String| Some(Err(Reason::WrongAction.notice(why)));
    let key = match (awaited, spec.key.as_deref()) {
        _ if spec.action != DecisionAction::Signal => return None,
        (Some(request), key) if key.is_none_or(|key| key == request.key) => &*request.key,
        (None, Some(key)) if spec.is_message() => key,
        (None, None) if spec.is_message() => return wrong("a message needs spec.key".into()),
        (None, Some(key)) if ledger.messages.contains_key(key) => {
            return wrong(format!(
                "{key:?} takes a queue of messages, and would never get a single signal; use send, or the request {}",
                AgentRunDecisionSpec::MESSAGE
            ));
        }
        _ => return None,
    };
    let (queue, too_many) = (ledger.messages.get(key), |why: String| Some(Err(Reason::TooLarge.notice(why))));
    match queue {
        None if ledger.pending.iter().any(|request| request.clashes_with(RequestKind::Signal, key)) => {
            wrong(format!("the run waits for a single signal {key:?}, and not for messages"))
        }
        None if is_mistyped(key) => {
            wrong(format!("the key {key:?} has a space at either end or an invisible character; check it"))
        }
        None if !ledger.has_room_for_queue(key) => {
            too_many(format!("the run has too many queues of messages; the limit is {MAX_QUEUES}"))
        }
        Some(queue) if queue.unread() >= MAX_UNREAD => too_many(format!(
            "the queue {key:?} is full, with {MAX_UNREAD} messages that the agent has not taken"
        )),
        _ => Some(Ok(key)),
    }
}
