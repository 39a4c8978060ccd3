//! Decides the reply to a wait. As for a `begin`, the decision is a pure function.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    begin,
    canonical::{self, DEEPEST_INPUT},
    excerpt::excerpt,
    limits::{CallContext, is_over},
};
use crate::{
    journal::{
        Awaited, CHILD_KEY_PREFIX, Child, Decision, Entry, Escalation, History, MAX_QUEUES, Outcome, Record,
        Request, RequestKind, SlotSet, Until, ValueId,
    },
    protocol::{CallError, MAX_ITEMS_KEPT, RawJson, WaitKind, WaitRequest, check_name},
    util::ambient::Id,
};

/// A sleep up to this long is waited out in the pod, which costs less than starting a new one.
const LONGEST_SLEEP_IN_POD: Duration = Duration::from_secs(5);
const MAX_PENDING: usize = 64;
const LARGEST_TEXT: usize = 1 << 20;

/// A [`WaitRequest`] that has been checked.
pub struct WaitCall {
    pub kind: RequestKind,
    pub key: String,
    about: Id,
    excerpt: Option<String>,
    /// An approval's subject, or the reply before a message.
    subject: Option<String>,
    details: Option<String>,
    /// The sleep's duration, or the timeout.
    lasts: Option<Duration>,
    number: u64,
    children: Vec<String>,
    until: Until,
}

/// Whether a wait that is not over keeps the attempt going.
#[derive(Clone, Copy, PartialEq)]
pub enum Staying {
    No,
    Yes,
    /// Only if the run has done something since [`activity`] gave this.
    IfActiveSince(u64),
}

pub enum WaitDecision {
    Answered(Arc<Decision>),
    /// The message is in this record.
    Message(ValueId),
    /// The children to report, each with its key.
    Joined(Vec<(String, Ended)>),
    /// The sleep ends at this time, which is soon or has passed.
    At(Timestamp),
    /// The request is pending, with this timeout, and the attempt goes on.
    Pending(Option<Timestamp>),
    Stop,
    Refused(CallError),
}

pub struct Ended {
    pub child: Child,
    /// The outputs that a person has given, for a child that a fork has left behind.
    pub marked: Option<Arc<str>>,
}

type Planned = (Vec<Entry>, WaitDecision);

/// A number that grows with each step and each answer.
pub fn activity(History { head, .. }: &History) -> u64 {
    let (ledger, children) = (&head.ledger, &head.ledger.children);
    let ended = [children.succeeded, children.failed, children.cancelled].map(u64::from);
    [head.progress.steps, ledger.decisions].into_iter().chain(ended).fold(0, u64::wrapping_add)
}

/// When a wait first saw the run's present [`activity`]. It outlasts the call, which a client may send again.
#[derive(Default)]
pub struct Idleness(Mutex<Option<(u64, Instant)>>);

impl Idleness {
    pub fn since(&self, activity: u64) -> Instant {
        let mut seen = self.0.lock();
        seen.take_if(|(earlier, _)| *earlier != activity);
        seen.get_or_insert_with(|| (activity, Instant::now())).1
    }
}

/// The longest sleep that does not end the attempt.
pub fn longest_sleep_in_pod(context: &CallContext) -> Duration {
    LONGEST_SLEEP_IN_POD.max(Duration::from_millis(context.assignment.linger_ms.unwrap_or_default()))
}

impl WaitCall {
    pub fn check(request: WaitRequest) -> Result<Self, CallError> {
        check_name("key", &request.key)?;
        let kind = match request.kind {
            WaitKind::Approval => RequestKind::Approval,
            WaitKind::Signal => RequestKind::Signal,
            WaitKind::Sleep => RequestKind::Sleep,
            WaitKind::Message => RequestKind::Message,
            WaitKind::Children => RequestKind::Children,
        };
        check_fields(kind, &request)?;
        let subject = request.subject.or(request.reply);
        if subject.iter().chain(&request.details).map(|text| text.size()).sum::<usize>() > LARGEST_TEXT {
            let first = if kind == RequestKind::Message { "reply" } else { "subject" };
            return Err(CallError::TooLarge(format!(
                "{first} and details are over the limit of {} MiB together",
                LARGEST_TEXT >> 20
            )));
        }
        let (number, until) = (request.number.unwrap_or_default(), request.until.unwrap_or_default());
        let about = match kind {
            RequestKind::Message => Id::digest(&[&number.to_be_bytes()]),
            RequestKind::Children => Id::digest(&[&[until as u8], request.children.join("\n").as_bytes()]),
            RequestKind::Approval => {
                canonical::digest("subject", subject.as_ref().map_or("null", RawJson::text), DEEPEST_INPUT)?
            }
            _ => canonical::digest("subject", "null", DEEPEST_INPUT)?,
        };
        Ok(Self {
            excerpt: subject.as_ref().filter(|_| request.sensitive != Some(true)).and_then(excerpt),
            subject: subject.map(|subject| subject.text().to_owned()),
            details: request.details.map(|details| details.text().to_owned()),
            key: request.key,
            lasts: request.duration.or(request.timeout).map(|lasts| lasts.0),
            children: request.children,
            kind,
            about,
            number,
            until,
        })
    }
}

/// Refuses a field that the kind needs and lacks, or has no use for.
fn check_fields(kind: RequestKind, request: &WaitRequest) -> Result<(), CallError> {
    let is = |wanted| kind == wanted;
    let (is_sleep, is_message, is_join) =
        (is(RequestKind::Sleep), is(RequestKind::Message), is(RequestKind::Children));
    let mistakes = [
        (
            request.duration.is_some() != is_sleep || (is_sleep && request.timeout.is_some()),
            "a sleep needs a duration and takes no timeout; other waits take no duration",
        ),
        (
            request.number.is_some() != is_message || request.number == Some(0),
            "a message needs a number, from 1; other waits take none",
        ),
        (request.reply.is_some() && !is_message, "reply is for a message"),
        (request.subject.is_some() && is_message, "a message takes a reply, and no subject"),
        (
            request.children.is_empty() == is_join,
            "a wait for children needs their keys; other waits take none",
        ),
        (request.until.is_some() && !is_join, "until is for children"),
        (
            request.timeout.is_some() && is_join,
            "a wait for children takes no timeout; they have the run's deadline",
        ),
    ];
    if let Some((_, mistake)) = mistakes.into_iter().find(|(made, _)| *made) {
        return Err(CallError::BadRequest(mistake.into()));
    } else if request.children.len() >= MAX_ITEMS_KEPT {
        return Err(CallError::TooLarge(format!(
            "children has too many keys; the limit is {}",
            MAX_ITEMS_KEPT - 1
        )));
    }
    request.children.iter().try_for_each(|key| check_name("a key in children", key))
}

fn refused(why: String) -> Planned {
    (vec![], WaitDecision::Refused(CallError::BadRequest(why)))
}

pub fn plan(history: &History, wait: &WaitCall, staying: Staying, context: &CallContext) -> Planned {
    let (mut slept, mut awaited) = (None, None);
    let over = match wait.kind {
        RequestKind::Message => plan_message(history, wait),
        RequestKind::Children => plan_join(history, wait, context).map_err(|open| awaited = Some(open)).ok(),
        RequestKind::Sleep => {
            slept = history.effects.sleep_ends(&wait.key);
            slept.filter(|ends| *ends <= context.now).map(|ended| (vec![], WaitDecision::At(ended)))
        }
        kind => history
            .effects
            .answer(kind, &wait.key, wait.about)
            .map(|it| (vec![], WaitDecision::Answered(it.clone()))),
    };
    over.unwrap_or_else(|| plan_request(history, wait, (slept, awaited), staying, context))
}

/// Asks for what the wait needs, and stops the attempt unless the wait stays in the pod.
fn plan_request(
    history: &History,
    wait: &WaitCall,
    (slept, children): (Option<Timestamp>, Option<Awaited>),
    staying: Staying,
    context: &CallContext,
) -> Planned {
    let (head, ledger, named) = (&history.head, &history.head.ledger, (wait.kind, &*wait.key, wait.about));
    if ledger.verdict.is_some() {
        return (vec![], WaitDecision::Stop);
    }
    let clashing = ledger.pending.iter().find(|request| request.is_replaced_by(named));
    if clashing.is_none() && ledger.pending.len() >= MAX_PENDING {
        let why = format!("too many waits are pending; the limit is {MAX_PENDING}");
        return (vec![], WaitDecision::Refused(CallError::TooLarge(why)));
    }
    // A request that is raised again keeps its id and its start time from one attempt to the next.
    let earlier = clashing.filter(|request| request.about == wait.about);
    let fresh = || Request::new(head.id, head.slot.next(), named, ledger.attempt, context.now);
    let mut request = Request {
        attempt: ledger.attempt,
        subject: wait.excerpt.clone(),
        children,
        ..earlier.cloned().unwrap_or_else(fresh)
    };
    request.until = slept.or_else(|| request.since.checked_add(wait.lasts?).ok());
    let stays = match staying {
        Staying::IfActiveSince(mark) => activity(history) != mark,
        other => other == Staying::Yes,
    };
    let decision = match request.until {
        _ if is_over(history) => WaitDecision::Stop,
        Some(ends)
            if wait.kind == RequestKind::Sleep
                && ends.duration_since(context.now).unsigned_abs() <= longest_sleep_in_pod(context) =>
        {
            WaitDecision::At(ends)
        }
        until if stays => WaitDecision::Pending(until),
        _ => WaitDecision::Stop,
    };
    let stop = context
        .stop_to_wait(history, wait.kind, &wait.key)
        .filter(|_| matches!(decision, WaitDecision::Stop));
    let asked = (earlier != Some(&request)).then(|| Record::Asked {
        request: Box::new(request),
        subject: wait.subject.clone(),
        details: wait.details.clone(),
    });
    (asked.map(Entry::from).into_iter().chain(stop).collect(), decision)
}

/// Takes the message if its queue has it. `None` if the agent must wait.
fn plan_message(history: &History, wait: &WaitCall) -> Option<Planned> {
    let (key, number, queue) = (&wait.key, wait.number, history.messages.get(&wait.key));
    let taken = queue.map_or(0, |queue| queue.taken());
    if number > taken + 1 {
        return Some(refused(format!(
            "message {} of {key:?} has not been taken, and none can be left out",
            taken + 1
        )));
    } else if !history.head.ledger.has_room_for_queue(key) {
        return Some(refused(format!("the run has too many queues of messages; the limit is {MAX_QUEUES}")));
    }
    let (queue, at) = (queue?, queue?.message(number)?);
    let reply = wait.subject.clone().filter(|_| !queue.replies.contains_key(&number));
    Some(match number <= taken {
        true => (vec![], WaitDecision::Message(at)),
        false if history.head.ledger.verdict.is_some() => (vec![], WaitDecision::Stop),
        false => (vec![Record::Taken { key: key.clone(), number, reply }.into()], WaitDecision::Message(at)),
    })
}

/// Gives the children's results if the wait is over, and otherwise those that it still waits for.
fn plan_join(history: &History, wait: &WaitCall, context: &CallContext) -> Result<Planned, Awaited> {
    let (mut ended, mut open) = (Vec::new(), SlotSet::default());
    let has_ended = |key: &String| history.children.get(key).is_some_and(|child| child.end.is_some());
    let has_winner = matches!(wait.until, Until::First | Until::Race) && wait.children.iter().any(has_ended);
    for key in &wait.children {
        let Some(child) = history.children.get(key).cloned() else {
            return Ok(refused(format!("no child has been spawned with the key {key:?}")));
        };
        match child {
            Child { is_left_behind: true, .. } if has_winner => {}
            Child { is_left_behind: true, .. } => match marked_outputs(history, key, context) {
                Ok(outputs) => ended.push((key.clone(), Ended { child, marked: Some(outputs) })),
                Err(entries) => return Ok((entries, WaitDecision::Stop)),
            },
            Child { end: Some(_), .. } => ended.push((key.clone(), Ended { child, marked: None })),
            Child { slot, .. } => open.insert(slot),
        }
    }
    match wait.until {
        Until::First | Until::Race if ended.is_empty() => return Err(Awaited { open, until: wait.until }),
        Until::First => {}
        Until::All if !open.is_empty() => return Err(Awaited { open, until: Until::All }),
        _ if !open.is_empty() => return Err(Awaited { open, until: Until::Cancelled }),
        _ => {}
    }
    if matches!(wait.until, Until::First | Until::Race) {
        // The order of the ends is in the journal, so every attempt finds the same one first.
        ended = ended
            .into_iter()
            .min_by_key(|(_, it)| (it.child.end.is_none(), it.child.end))
            .into_iter()
            .collect();
    }
    Ok((vec![], WaitDecision::Joined(ended)))
}

/// The outputs of a child that had not ended when the run was forked, or else the entries that stop the attempt.
fn marked_outputs(history: &History, key: &str, context: &CallContext) -> Result<Arc<str>, Vec<Entry>> {
    let effect = format!("{CHILD_KEY_PREFIX}{key}");
    match history.effects.get(&effect).map(|it| (&it.outcome, it.intent.input)) {
        Some((Outcome::Marked(outputs), _)) => Ok(outputs.clone()),
        Some((Outcome::Unknown { .. }, input)) => {
            Err(begin::escalate(history, RequestKind::UnknownEffect, (&effect, input, None), context).0)
        }
        _ => {
            let why = format!(
                "the child {key:?} is to run again, and the agent waits for it without spawning it. Fork from a checkpoint before the spawn"
            );
            Err(context.escalate(history, why, Escalation::PermanentFailure).into_iter().collect())
        }
    }
}
