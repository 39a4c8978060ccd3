//! Approvals, signals and sleep. An unresolved wait stops the attempt, so that no pod sits idle.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Session;
use crate::{
    api::DecisionAction,
    journal::{Decision, Entry, History, Record, Request, RequestKind, SavedWith},
    protocol::{Answer, CallError, RawJson, WaitKind, WaitReply, WaitRequest, check_name},
    runtime::{
        canonical::{self, DEEPEST_INPUT},
        excerpt::excerpt,
        limits::{CallContext, is_over},
    },
    telemetry,
    util::ambient::Id,
};

/// A sleep up to this long is waited out in the pod, which costs less than starting a new one.
const LONGEST_SLEEP_IN_POD: Duration = Duration::from_secs(5);
const MAX_PENDING: usize = 64;
const LARGEST_TEXT: usize = 1 << 20;

/// A [`WaitRequest`] that has been checked.
pub(super) struct WaitCall {
    kind: RequestKind,
    key: String,
    about: Id,
    excerpt: Option<String>,
    subject: Option<String>,
    details: Option<String>,
    /// The sleep's duration, or the timeout.
    lasts: Option<Duration>,
}

pub(super) enum WaitDecision {
    Answered(Arc<Decision>),
    /// The sleep ends at this time, which is soon or has passed.
    At(Timestamp),
    Stop,
    TooMany,
}

impl WaitCall {
    pub(super) fn check(request: WaitRequest) -> Result<Self, CallError> {
        check_name("key", &request.key)?;
        let (kind, lasts) = match (request.kind, request.duration, request.timeout) {
            (WaitKind::Sleep, lasts @ Some(_), None) => (RequestKind::Sleep, lasts),
            (WaitKind::Approval, None, lasts) => (RequestKind::Approval, lasts),
            (WaitKind::Signal, None, lasts) => (RequestKind::Signal, lasts),
            _ => {
                return Err(CallError::BadRequest(
                    "a sleep needs a duration and takes no timeout; other waits take no duration".into(),
                ));
            }
        };
        if request.subject.iter().chain(&request.details).map(|text| text.size()).sum::<usize>()
            > LARGEST_TEXT
        {
            return Err(CallError::TooLarge(format!(
                "subject and details are over the limit of {} MiB together",
                LARGEST_TEXT >> 20
            )));
        }
        let decisive = request.subject.as_ref().filter(|_| kind == RequestKind::Approval);
        Ok(Self {
            about: canonical::digest("subject", decisive.map_or("null", RawJson::text), DEEPEST_INPUT)?,
            excerpt: request.subject.as_ref().filter(|_| request.sensitive != Some(true)).and_then(excerpt),
            subject: request.subject.map(|subject| subject.text().to_owned()),
            details: request.details.map(|details| details.text().to_owned()),
            key: request.key,
            kind,
            lasts: lasts.map(|lasts| lasts.0),
        })
    }
}

pub(super) fn too_many() -> CallError {
    CallError::TooLarge(format!("too many waits are pending; the limit is {MAX_PENDING}"))
}

pub(super) fn plan(history: &History, wait: &WaitCall, context: &CallContext) -> (Vec<Entry>, WaitDecision) {
    if let Some(decision) = history.effects.answer(wait.kind, &wait.key, wait.about) {
        return (vec![], WaitDecision::Answered(decision.clone()));
    }
    let (head, ledger) = (&history.head, &history.head.ledger);
    let slept = history.effects.sleep_ends(&wait.key).filter(|_| wait.kind == RequestKind::Sleep);
    if let Some(ended) = slept.filter(|ends| *ends <= context.now) {
        return (vec![], WaitDecision::At(ended));
    }
    if ledger.verdict.is_some() {
        return (vec![], WaitDecision::Stop);
    }
    let clashing = ledger.pending.iter().find(|request| request.clashes_with(wait.kind, &wait.key));
    if clashing.is_none() && ledger.pending.len() >= MAX_PENDING {
        return (vec![], WaitDecision::TooMany);
    }
    // A request that is raised again keeps its id and its start time from one attempt to the next.
    let earlier = clashing.filter(|request| request.about == wait.about);
    let fresh = || {
        Request::new(
            head.id,
            head.slot.next(),
            (wait.kind, &wait.key, wait.about),
            ledger.attempt,
            context.now,
        )
    };
    let mut request = Request {
        attempt: ledger.attempt,
        subject: wait.excerpt.clone(),
        ..earlier.cloned().unwrap_or_else(fresh)
    };
    request.until = slept.or_else(|| request.since.checked_add(wait.lasts?).ok());

    let is_short_sleep = |ends: &Timestamp| {
        wait.kind == RequestKind::Sleep
            && !is_over(history)
            && ends.duration_since(context.now).unsigned_abs() <= LONGEST_SLEEP_IN_POD
    };
    let wake_at = request.until.filter(is_short_sleep);
    let stop = context.stop_to_wait(history, wait.kind, &wait.key).filter(|_| wake_at.is_none());
    let asked = (earlier != Some(&request)).then(|| Record::Asked {
        request: Box::new(request),
        subject: wait.subject.clone(),
        details: wait.details.clone(),
    });
    (
        asked.map(Entry::from).into_iter().chain(stop).collect(),
        wake_at.map_or(WaitDecision::Stop, WaitDecision::At),
    )
}

/// Sends the span of a sleep as it begins: its end is known, and no process may be there to see it.
fn record_sleep(History { head, .. }: &History, key: &str) {
    let sleep = head.ledger.pending.iter().find(|request| request.clashes_with(RequestKind::Sleep, key));
    if let Some(sleep @ Request { until: Some(end), .. }) = sleep {
        telemetry::record(|| telemetry::wait_span(head.id, sleep, *end));
    }
}

impl Session {
    pub async fn wait_for(&self, request: WaitRequest) -> Result<WaitReply, CallError> {
        let _call = self.enter_new_work().await?;
        let sensitive = request.sensitive;
        let (wait, context) = (WaitCall::check(request)?, self.context());
        self.note_sensitive(sensitive).await?;
        self.check_for_repeated_edits(|| SavedWith::Wait(wait.key.clone())).await;
        let (subject, key) = (format!("wait/{}", wait.key), wait.key.clone());
        let is_new_sleep = wait.kind == RequestKind::Sleep
            && self.writer.look(|history| history.effects.sleep_ends(&key).is_none());
        let plan = move |history: &History| plan(history, &wait, &context);
        let decision = self.decide_saving(self.wait_saves(), subject, plan).await?;
        if is_new_sleep {
            self.writer.look(|history| record_sleep(history, &key));
        }
        match decision {
            WaitDecision::Answered(decision) => Ok(WaitReply::Resolved {
                answer: Some(Answer {
                    approved: decision.action != DecisionAction::Reject,
                    by: decision.by.clone(),
                    comment: decision.comment.clone(),
                    value: decision.value.clone().map(RawJson::stored).unwrap_or_default(),
                }),
            }),
            WaitDecision::At(ends) => {
                self.sleep_until(ends, LONGEST_SLEEP_IN_POD).await?;
                Ok(WaitReply::Resolved { answer: None })
            }
            WaitDecision::Stop => Ok(WaitReply::Stop(self.stop())),
            WaitDecision::TooMany => Err(too_many()),
        }
    }
}
