//! Decides the reply to a `begin`. The decision is a pure function, since it is made again whenever another
//! writer commits first.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::limits::{CallContext, is_over};
use crate::{
    journal::{
        Caller, Effect, EffectKind, Entry, History, Intent, Outcome, Outruns, Record, RecordedStep, Request,
        RequestKind, ValueId,
    },
    util::ambient::Id,
};

/// The limit on unresolved effects, all of which are listed in every slot.
const MAX_UNRESOLVED: usize = 256;

/// A `begin` request that has been validated.
#[derive(Clone)]
pub struct StepCall {
    pub key: String,
    pub input: Id,
    /// The start of the input, for a person; absent if it is sensitive.
    pub excerpt: Option<String>,
    /// The id of this `begin`, which stays the same when the call is resent.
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
    /// The id of a replayed failure that the client cannot rebuild, and whether the agent has already seen
    /// it.
    pub declined: Option<(Id, bool)>,
}

impl StepCall {
    /// An effect of the kind `once` that the runtime itself begins.
    pub fn once((key, input, run): (&str, Id, Id), excerpt: Option<String>) -> Self {
        Self {
            key: key.to_owned(),
            input,
            excerpt,
            run,
            effect: Some(EffectKind::Once),
            timeout: None,
            idempotent_for: None,
            max_age: None,
            uses: Vec::new(),
            caller: Caller::default(),
            answers: Vec::new(),
            follows: Vec::new(),
            outruns: None,
            declined: None,
        }
    }

    /// Identifies the step's key, input and caller, and so is the same for every try.
    pub fn call_id(&self) -> Id {
        self.call_id_from(self.caller)
    }

    pub fn call_id_from(&self, caller: Caller) -> Id {
        let (step, task) = (caller.step.unwrap_or_default(), caller.task.unwrap_or_default());
        Id::digest(&[self.key.as_bytes(), &self.input.0, &step.0, &task.0])
    }
}

/// The kind of work that a token was issued for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    Plain {
        max_age_ms: Option<u64>,
    },
    Effect,
    /// A check of whether an effect happened. Holds the `run` of that effect's intent.
    Probe(Id),
}

/// The reply to a `begin`, before any recorded value has been read.
pub enum BeginDecision {
    Replay(ValueId),
    /// Replay the result that a person gave for an effect.
    ReplayText(Arc<str>),
    /// Replay the recorded failure with this id.
    Failed(Id),
    /// Run the step or the probe, with this idempotency key.
    Go(Purpose, Id),
    /// Wait until this time. Before it the effect may still be in flight, so a probe would prove nothing.
    NotBefore(Timestamp),
    /// The effect uses these observations, which are too old.
    Stale(Vec<String>),
    Stop,
    Refused(String),
}

/// The entries to commit, and the reply to give once they are committed.
pub type Planned = (Vec<Entry>, BeginDecision);

pub fn plan(history: &History, call: &StepCall, context: &CallContext) -> Planned {
    if let Some(effect) = history.effects.get(&call.key) {
        return plan_known_effect(history, call, effect, context);
    }
    let recorded = history.steps.get(&call.key).filter(|step| step.input == call.input);
    // An effect that used an observation keeps it from expiring, unless another effect has been refused
    // because that observation was too old.
    let expired = |step| {
        history.stale.contains(&call.key)
            || (call.max_age.is_some_and(|age| is_older(step, age, context))
                && !history.effects.pins(&call.key))
    };
    let plain = Purpose::Plain { max_age_ms: call.max_age.map(|age| age.as_millis() as u64) };
    let go = BeginDecision::Go(plain, history.head.idempotency_key(&call.key, call.input, 0));
    match (recorded, call.effect) {
        // A resent call gets its first reply again, even if the step has completed since.
        (Some(step), _) if step.run == call.run => (vec![], go),
        (Some(step), _) if !expired(step) => (vec![], BeginDecision::Replay(step.result)),
        (_, Some(kind)) => plan_intent(history, call, kind, None, context),
        (_, None) => plan_stop(history, context).unwrap_or((vec![], go)),
    }
}

fn is_older(step: &RecordedStep, age: Duration, context: &CallContext) -> bool {
    context.since(step.at) > age
}

/// The plan that stops the agent, if the attempt is over or a budget is spent.
fn plan_stop(history: &History, context: &CallContext) -> Option<Planned> {
    if is_over(history) {
        return Some((vec![], BeginDecision::Stop));
    }
    let spent = context.spent(history, &history.head.progress.usage)?;
    Some((context.stop(history, spent).into_iter().collect(), BeginDecision::Stop))
}

/// Plans a `begin` whose key is already recorded as an effect.
fn plan_known_effect(history: &History, call: &StepCall, effect: &Effect, context: &CallContext) -> Planned {
    let intent = &effect.intent;
    let same = intent.input == call.input;
    // A key that is recorded as an effect stays one, even if the call no longer declares it.
    let kind = call.effect.unwrap_or(EffectKind::Once);
    let recorded = effect.results.iter().find(|(input, _)| *input == call.input).map(|(_, result)| result);
    let may_begin = same || effect.results.is_empty() || effect.allowed == Some(call.input);
    match recorded.unwrap_or(&effect.outcome) {
        _ if intent.run == call.run => (vec![], BeginDecision::Go(Purpose::Effect, intent.idempotency_key)),
        Outcome::Applied(result) if recorded.is_some() => (vec![], BeginDecision::Replay(*result)),
        Outcome::Marked(result) if recorded.is_some() => (vec![], BeginDecision::ReplayText(result.clone())),
        Outcome::Applied(_) | Outcome::Marked(_) | Outcome::NotApplied if may_begin => {
            plan_intent(history, call, kind, Some(effect), context)
        }
        Outcome::Applied(_) | Outcome::Marked(_) | Outcome::NotApplied => escalate(
            history,
            RequestKind::DivergedEffect,
            (&call.key, call.input, call.excerpt.clone()),
            context,
        ),
        Outcome::Unknown { since, .. } => {
            let remembered =
                call.idempotent_for.is_none_or(|limit| context.since(effect.first_tried) < limit);
            match (kind, call.timeout) {
                // Repeating the effect is safe only if its first try sent the idempotency key too.
                (EffectKind::Idempotent, _) if same && intent.kind == kind && remembered => {
                    plan_intent(history, call, kind, Some(effect), context)
                }
                (EffectKind::Reconcile, Some(timeout)) if same => {
                    plan_stop(history, context).unwrap_or_else(|| match since.checked_add(timeout) {
                        Ok(over) if over > context.now => (vec![], BeginDecision::NotBefore(over)),
                        _ => (vec![], BeginDecision::Go(Purpose::Probe(intent.run), intent.idempotency_key)),
                    })
                }
                _ => escalate(
                    history,
                    RequestKind::UnknownEffect,
                    (&call.key, intent.input, call.excerpt.clone().filter(|_| same)),
                    context,
                ),
            }
        }
    }
}

/// Plans the intent that is committed before an effect runs, unless the effect may not begin.
fn plan_intent(
    history: &History,
    call: &StepCall,
    kind: EffectKind,
    earlier: Option<&Effect>,
    context: &CallContext,
) -> Planned {
    if let Some(planned) = plan_stop(history, context) {
        return planned;
    }
    if let Some(unknown) = call.uses.iter().find(|key| history.steps.get(key).is_none()) {
        return (
            vec![],
            BeginDecision::Refused(format!("uses names {unknown:?}, which is no recorded step")),
        );
    }
    // An effect that may have happened is repeated as it was, however old the observations that it uses.
    let repeats = earlier.is_some_and(Effect::is_unknown);
    let is_stale = |key: &&String| {
        let step = history.steps.get(key);
        step.is_some_and(|step| {
            step.max_age_ms.is_some_and(|age| is_older(step, Duration::from_millis(age), context))
        })
    };
    let stale: Vec<String> = call.uses.iter().filter(is_stale).cloned().collect();
    if !repeats && !stale.is_empty() {
        let has_new_key = stale.iter().any(|key| !history.stale.contains(key));
        return (
            has_new_key.then(|| Record::Stale(stale.clone()).into()).into_iter().collect(),
            BeginDecision::Stale(stale),
        );
    }
    if !repeats && history.head.progress.unresolved.len() >= MAX_UNRESOLVED {
        return (
            vec![],
            BeginDecision::Refused(format!(
                "too many effects are unresolved; the limit is {MAX_UNRESOLVED} at once"
            )),
        );
    }
    let idempotency_key =
        history.head.idempotency_key(&call.key, call.input, earlier.map_or(0, |earlier| earlier.generation));
    let intent = Intent {
        key: call.key.clone(),
        kind,
        input: call.input,
        run: call.run,
        idempotency_key,
        uses: call.uses.clone(),
        answers: call.answers.clone(),
        follows: call.follows.clone(),
        caller: call.caller,
        outruns: call.outruns.clone(),
    };
    (vec![Record::Intent(intent).into()], BeginDecision::Go(Purpose::Effect, idempotency_key))
}

/// Asks a person about an effect, and stops the attempt.
pub fn escalate(
    history: &History,
    kind: RequestKind,
    (key, input, subject): (&str, Id, Option<String>),
    context: &CallContext,
) -> Planned {
    let head = &history.head;
    let asked = head
        .ledger
        .pending
        .iter()
        .any(|request| (request.kind, &*request.key, request.about) == (kind, key, input));
    let request = Request {
        subject,
        ..Request::new(head.id, head.slot.next(), (kind, key, input), head.ledger.attempt, context.now)
    };
    let record = Record::Asked { request: Box::new(request), subject: None, details: None };
    let stop = context.stop(history, format!("a person must decide about the effect {key:?}"));
    (
        (!asked && head.ledger.verdict.is_none()).then(|| record.into()).into_iter().chain(stop).collect(),
        BeginDecision::Stop,
    )
}
