//! What `begin` answers. Pure: it is asked again whenever another writer gets in first.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::{Moment, is_over};
use crate::{
    ambient::Id,
    journal::{
        Caller, Effect, EffectKind, Entry, History, Intent, Outcome, Outruns, Record, RecordedStep, Request,
        RequestKind, ValueId,
    },
};

/// Each slot lists them.
const MOST_UNRESOLVED: usize = 256;

/// A `begin`, checked.
#[derive(Clone)]
pub struct Ask {
    pub key: String,
    pub input: Id,
    /// The start of the input, for a person; absent if it is sensitive.
    pub excerpt: Option<String>,
    /// The same when the call is sent again.
    pub run: Id,
    pub effect: Option<EffectKind>,
    pub timeout: Option<Duration>,
    pub idempotent_for: Option<Duration>,
    pub max_age: Option<Duration>,
    pub uses: Vec<String>,
    pub caller: Caller,
    pub answers: Vec<Id>,
    pub follows: Vec<Id>,
    pub outruns: Option<Box<Outruns>>,
    /// A replayed failure that the client cannot make, and whether the agent has been given it already.
    pub declined: Option<(Id, bool)>,
}

impl Ask {
    /// The same for every try of this step from this place.
    pub fn call_id(&self) -> Id {
        self.call_id_from(self.caller)
    }

    pub fn call_id_from(&self, caller: Caller) -> Id {
        let (step, task) = (caller.step.unwrap_or_default(), caller.task.unwrap_or_default());
        Id::digest(&[self.key.as_bytes(), &self.input.0, &step.0, &task.0])
    }
}

/// What a token is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    Plain {
        max_age_ms: Option<u64>,
    },
    Effect,
    /// With the run of the intent that it looks into.
    Probe(Id),
}

pub enum Begun {
    Replay(ValueId),
    ReplayText(Arc<str>),
    /// With the id of the failure to replay.
    Failed(Id),
    /// With the idempotency key.
    Go(Purpose, Id),
    /// The effect may still be on its way until then, so a probe would prove nothing.
    NotBefore(Timestamp),
    Stale(Vec<String>),
    Stop,
    Refused(String),
}

pub type Planned = (Vec<Entry>, Begun);

pub fn plan(history: &History, ask: &Ask, moment: &Moment) -> Planned {
    if let Some(effect) = history.effects.get(&ask.key) {
        return again(history, ask, effect, moment);
    }
    let recorded = history.steps.get(&ask.key).filter(|step| step.input == ask.input);
    // Once an effect has been refused for its age, no other effect holds it in place.
    let expired = |step| {
        history.stale.contains(&ask.key)
            || (ask.max_age.is_some_and(|age| is_older(step, age, moment)) && !history.effects.pins(&ask.key))
    };
    let plain = Purpose::Plain { max_age_ms: ask.max_age.map(|age| age.as_millis() as u64) };
    let go = Begun::Go(plain, idempotency_key(history, ask, 0));
    match (recorded, ask.effect) {
        // A resent call gets its first reply, even once that has been acted on.
        (Some(step), _) if step.run == ask.run => (vec![], go),
        (Some(step), _) if !expired(step) => (vec![], Begun::Replay(step.result)),
        (_, Some(kind)) => intend(history, ask, kind, None, moment),
        (_, None) => held(history, moment).unwrap_or((vec![], go)),
    }
}

fn is_older(step: &RecordedStep, age: Duration, moment: &Moment) -> bool {
    moment.since(step.at) > age
}

fn idempotency_key(history: &History, ask: &Ask, generation: u32) -> Id {
    let key = Id::digest(&[&history.head.id.0, ask.key.as_bytes(), &ask.input.0]);
    if generation == 0 { key } else { Id::digest(&[&key.0, &generation.to_be_bytes()]) }
}

/// Why no new work may begin.
fn held(history: &History, moment: &Moment) -> Option<Planned> {
    if is_over(history) {
        return Some((vec![], Begun::Stop));
    }
    let spent = moment.spent(history, &history.head.progress.usage)?;
    Some((moment.stop(history, spent).into_iter().collect(), Begun::Stop))
}

/// `begin` on a key that has been an effect before.
fn again(history: &History, ask: &Ask, effect: &Effect, moment: &Moment) -> Planned {
    let intent = &effect.intent;
    let same = intent.input == ask.input;
    // A step that no longer says that it is an effect has been one all the same.
    let kind = ask.effect.unwrap_or(EffectKind::Once);
    let recorded = effect.results.iter().find(|(input, _)| *input == ask.input).map(|(_, result)| result);
    let may_begin = same || effect.results.is_empty() || effect.allowed == Some(ask.input);
    match recorded.unwrap_or(&effect.outcome) {
        _ if intent.run == ask.run => (vec![], Begun::Go(Purpose::Effect, intent.idempotency_key)),
        Outcome::Applied(result) if recorded.is_some() => (vec![], Begun::Replay(*result)),
        Outcome::Marked(result) if recorded.is_some() => (vec![], Begun::ReplayText(result.clone())),
        Outcome::Applied(_) | Outcome::Marked(_) | Outcome::NotApplied if may_begin => {
            intend(history, ask, kind, Some(effect), moment)
        }
        Outcome::Applied(_) | Outcome::Marked(_) | Outcome::NotApplied => {
            escalate(history, RequestKind::DivergedEffect, (&ask.key, ask.input, ask.excerpt.clone()), moment)
        }
        Outcome::Unknown { since, .. } => {
            let remembered = ask.idempotent_for.is_none_or(|limit| moment.since(effect.first_tried) < limit);
            match (kind, ask.timeout) {
                // The first try must have sent the key too.
                (EffectKind::Idempotent, _) if same && intent.kind == kind && remembered => {
                    intend(history, ask, kind, Some(effect), moment)
                }
                (EffectKind::Reconcile, Some(timeout)) if same => {
                    held(history, moment).unwrap_or_else(|| match since.checked_add(timeout) {
                        Ok(over) if over > moment.now => (vec![], Begun::NotBefore(over)),
                        _ => (vec![], Begun::Go(Purpose::Probe(intent.run), intent.idempotency_key)),
                    })
                }
                _ => escalate(
                    history,
                    RequestKind::UnknownEffect,
                    (&ask.key, intent.input, ask.excerpt.clone().filter(|_| same)),
                    moment,
                ),
            }
        }
    }
}

fn intend(
    history: &History,
    ask: &Ask,
    kind: EffectKind,
    earlier: Option<&Effect>,
    moment: &Moment,
) -> Planned {
    if let Some(held) = held(history, moment) {
        return held;
    }
    if let Some(unknown) = ask.uses.iter().find(|key| history.steps.get(key).is_none()) {
        return (vec![], Begun::Refused(format!("uses names {unknown:?}, which is no recorded step")));
    }
    // An effect that may have happened is repeated as it was, however old its grounds.
    let repeats = earlier.is_some_and(Effect::is_unknown);
    let is_stale = |key: &&String| {
        let step = history.steps.get(key);
        step.is_some_and(|step| {
            step.max_age_ms.is_some_and(|age| is_older(step, Duration::from_millis(age), moment))
        })
    };
    let stale: Vec<String> = ask.uses.iter().filter(is_stale).cloned().collect();
    if !repeats && !stale.is_empty() {
        let news = stale.iter().any(|key| !history.stale.contains(key));
        return (
            news.then(|| Record::Stale(stale.clone()).into()).into_iter().collect(),
            Begun::Stale(stale),
        );
    }
    if !repeats && history.head.progress.unresolved.len() >= MOST_UNRESOLVED {
        return (
            vec![],
            Begun::Refused(format!(
                "too many effects are unresolved; the limit is {MOST_UNRESOLVED} at once"
            )),
        );
    }
    let idempotency_key = idempotency_key(history, ask, earlier.map_or(0, |earlier| earlier.generation));
    let intent = Intent {
        key: ask.key.clone(),
        kind,
        input: ask.input,
        run: ask.run,
        idempotency_key,
        uses: ask.uses.clone(),
        answers: ask.answers.clone(),
        follows: ask.follows.clone(),
        caller: ask.caller,
        outruns: ask.outruns.clone(),
    };
    (vec![Record::Intent(intent).into()], Begun::Go(Purpose::Effect, idempotency_key))
}

/// Asks a person about an effect, and stops the attempt.
pub fn escalate(
    history: &History,
    kind: RequestKind,
    (key, input, subject): (&str, Id, Option<String>),
    moment: &Moment,
) -> Planned {
    let head = &history.head;
    let asked = head
        .ledger
        .pending
        .iter()
        .any(|request| (request.kind, &*request.key, request.about) == (kind, key, input));
    let request = Request {
        subject,
        ..Request::new(head.id, head.slot.next(), (kind, key, input), head.ledger.attempt, moment.now)
    };
    let ask = Record::Asked { request: Box::new(request), subject: None, details: None };
    let stop = moment.stop(history, format!("a person must decide about the effect {key:?}"));
    (
        (!asked && head.ledger.verdict.is_none()).then(|| ask.into()).into_iter().chain(stop).collect(),
        Begun::Stop,
    )
}
