//! Approvals, signals and sleep. A wait that is not over stops the attempt, so that no pod waits.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    canonical,
    error::{CallError, check_name},
    limits::{Moment, is_over},
    session::{Reply, Session, duration, excerpt, reply},
    steps::DEEPEST_INPUT,
};
use crate::{
    ambient::Id,
    api::DecisionAction,
    journal::{Decision, Entry, History, Record, Request, RequestKind, SavedWith},
};

/// A sleep up to this long costs less than a new pod.
const LONGEST_NAP: Duration = Duration::from_secs(5);
const MOST_PENDING: usize = 64;
const LARGEST_TEXT: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Approval,
    Signal,
    Sleep,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait<'a> {
    key: String,
    kind: Kind,
    #[serde(borrow)]
    subject: Option<&'a RawValue>,
    #[serde(borrow)]
    details: Option<&'a RawValue>,
    duration: Option<Box<RawValue>>,
    timeout: Option<Box<RawValue>>,
    sensitive: Option<bool>,
}

/// A wait, checked.
struct Ask {
    kind: RequestKind,
    key: String,
    about: Id,
    excerpt: Option<String>,
    subject: Option<String>,
    details: Option<String>,
    /// The sleep's duration, or the timeout.
    lasts: Option<Duration>,
}

enum Waited {
    Answered(Arc<Decision>),
    /// The sleep ends soon, or has.
    At(Timestamp),
    Stop,
    TooMany,
}

impl Wait<'_> {
    fn check(self) -> Result<Ask, CallError> {
        check_name("key", &self.key)?;
        let (kind, lasts) =
            match (self.kind, duration("duration", self.duration)?, duration("timeout", self.timeout)?) {
                (Kind::Sleep, lasts @ Some(_), None) => (RequestKind::Sleep, lasts),
                (Kind::Approval, None, lasts) => (RequestKind::Approval, lasts),
                (Kind::Signal, None, lasts) => (RequestKind::Signal, lasts),
                _ => {
                    return Err(CallError::BadRequest(
                        "a sleep needs a duration and takes no timeout; other waits take no duration".into(),
                    ));
                }
            };
        if self.subject.iter().chain(&self.details).map(|text| text.get().len()).sum::<usize>() > LARGEST_TEXT
        {
            return Err(CallError::TooLarge(format!(
                "subject and details are over the limit of {} MiB together",
                LARGEST_TEXT >> 20
            )));
        }
        let decisive = self.subject.filter(|_| kind == RequestKind::Approval);
        Ok(Ask {
            about: canonical::digest("subject", decisive.unwrap_or(RawValue::NULL), DEEPEST_INPUT)?,
            excerpt: self.subject.filter(|_| self.sensitive != Some(true)).and_then(excerpt),
            subject: self.subject.map(|subject| subject.get().to_owned()),
            details: self.details.map(|details| details.get().to_owned()),
            key: self.key,
            kind,
            lasts,
        })
    }
}

fn plan(history: &History, ask: &Ask, moment: &Moment) -> (Vec<Entry>, Waited) {
    if let Some(decision) = history.effects.answer(ask.kind, &ask.key, ask.about) {
        return (vec![], Waited::Answered(decision.clone()));
    }
    let (head, ledger) = (&history.head, &history.head.ledger);
    let slept = history.effects.sleep_ends(&ask.key).filter(|_| ask.kind == RequestKind::Sleep);
    if let Some(ended) = slept.filter(|ends| *ends <= moment.now) {
        return (vec![], Waited::At(ended));
    }
    if ledger.verdict.is_some() {
        return (vec![], Waited::Stop);
    }
    let clashing = ledger.pending.iter().find(|request| request.clashes_with(ask.kind, &ask.key));
    if clashing.is_none() && ledger.pending.len() >= MOST_PENDING {
        return (vec![], Waited::TooMany);
    }
    // The same question keeps its id and its clock from one attempt to the next.
    let earlier = clashing.filter(|request| request.about == ask.about);
    let fresh = || {
        Request::new(head.id, head.slot.next(), (ask.kind, &ask.key, ask.about), ledger.attempt, moment.now)
    };
    let mut request = Request {
        attempt: ledger.attempt,
        subject: ask.excerpt.clone(),
        ..earlier.cloned().unwrap_or_else(fresh)
    };
    request.until = slept.or_else(|| request.since.checked_add(ask.lasts?).ok());

    let is_nap = |ends: &Timestamp| {
        ask.kind == RequestKind::Sleep
            && !is_over(history)
            && ends.duration_since(moment.now).unsigned_abs() <= LONGEST_NAP
    };
    let nap = request.until.filter(is_nap);
    let stop = moment.stop_to_wait(history, ask.kind, &ask.key).filter(|_| nap.is_none());
    let asked = (earlier != Some(&request)).then(|| Record::Asked {
        request: Box::new(request),
        subject: ask.subject.clone(),
        details: ask.details.clone(),
    });
    (asked.map(Entry::from).into_iter().chain(stop).collect(), nap.map_or(Waited::Stop, Waited::At))
}

impl Session {
    pub async fn wait(&self, request: Wait<'_>) -> Result<Reply, CallError> {
        let sensitive = request.sensitive;
        let (ask, moment) = (request.check()?, self.moment());
        self.note_sensitive(sensitive).await?;
        self.note_replayed(|| SavedWith::Wait(ask.key.clone())).await;
        let subject = format!("wait/{}", ask.key);
        let plan = move |history: &History| plan(history, &ask, &moment);
        match self.decide_saving(self.wait_saves(), subject, plan).await? {
            Waited::Answered(decision) => {
                let approved = decision.action != DecisionAction::Reject;
                let mut start = json!({"action": "resolved", "approved": approved, "by": decision.by, "comment": decision.comment}).to_string();
                start.pop();
                Ok(vec![
                    format!(r#"{start},"value":{}}}"#, decision.value.as_deref().unwrap_or("null")).into(),
                ])
            }
            Waited::At(ends) => {
                self.sleep_until(ends, LONGEST_NAP).await?;
                Ok(reply(json!({"action": "resolved"})))
            }
            Waited::Stop => Ok(self.stop_reply()),
            Waited::TooMany => {
                Err(CallError::TooLarge(format!("too many waits are pending; the limit is {MOST_PENDING}")))
            }
        }
    }
}
