//! The Events that a change of status calls for.

use crate::{
    api::{AgentRunStatus, Phase, Reason},
    util::text,
};

/// The API server's limit on the length of an Event's note.
const MAX_NOTE_LEN: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

impl Event {
    pub fn normal(reason: Reason, note: &str) -> Self {
        Self::new(false, reason.as_str(), note)
    }

    pub fn warning(reason: Reason, note: &str) -> Self {
        Self::new(true, reason.as_str(), note)
    }

    /// Builds an Event whose reason is text taken from a status.
    pub fn new(warning: bool, reason: &str, note: &str) -> Self {
        Self { warning, reason: reason.to_owned(), note: text::head(&text::printable(note), MAX_NOTE_LEN) }
    }
}

pub fn events(old: &AgentRunStatus, new: &AgentRunStatus) -> Vec<Event> {
    let mut events = Vec::new();
    for attempt in new.attempts.iter().filter(|attempt| attempt.ended_at.is_some()) {
        let was_open = old.attempts.iter().any(|old| old.number == attempt.number && old.ended_at.is_none());
        let reported_by_phase = new.phase == Some(Phase::Succeeded) || attempt.reason == new.reason;
        if let Some(reason) = attempt.reason.as_ref().filter(|_| was_open && !reported_by_phase) {
            let note = format!(
                "Attempt {} ended: {}",
                attempt.number,
                attempt.message.as_deref().unwrap_or_default()
            );
            events.push(Event::new(attempt.charge.is_some(), reason, &note));
        }
    }
    if let Some(reason) = &new.reason
        && (old.phase, &old.reason, old.attempt) != (new.phase, &new.reason, new.attempt)
    {
        events.push(Event::new(
            !new.known_reason().is_some_and(|reason| Reason::ORDINARY.contains(&reason)),
            reason,
            new.message.as_deref().unwrap_or_default(),
        ));
    }
    let unreported = |status: &AgentRunStatus| {
        status
            .conditions
            .iter()
            .find(|condition| condition.type_ == Reason::UsageUnreported.as_str())
            .map(|condition| condition.message.clone())
    };
    if let (None, Some(message)) = (unreported(old), unreported(new)) {
        events.push(Event::warning(Reason::UsageUnreported, &message));
    }
    events
}
