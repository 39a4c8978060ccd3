//! What is known of each effect, and how each wait was answered. A rewind forgets none of it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Decision, EffectKind, Fork, Intent, Record, RequestKind, ValueId};
use crate::{api::DecisionAction, util::ambient::Id};

/// The recorded state of one effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect {
    /// The effect's latest intent.
    pub intent: Intent,
    /// Where that intent is.
    pub begun: ValueId,
    /// When the effect's idempotency key was first handed out, with no known outcome since.
    pub first_tried: Timestamp,
    /// Whether the latest intent repeats one whose outcome was unknown.
    pub repeated: bool,
    pub outcome: Outcome,
    /// The result to replay for each input digest: the inputs that the effect has happened with, and those
    /// for which a person has said that the latest result stands.
    pub results: Vec<(Id, Outcome)>,
    /// The one other input with which a person has allowed the effect to happen again.
    pub allowed: Option<Id>,
    /// How many times the effect has happened. Each time gets a new idempotency key.
    pub generation: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The effect may or may not have happened. While `running`, `since` is the time of its intent. After a
    /// failure or a takeover, `running` is false and `since` is the time of that event.
    Unknown {
        since: Timestamp,
        running: bool,
    },
    NotApplied,
    Applied(ValueId),
    /// A person has marked the effect as applied, and gave this JSON text as its result.
    Marked(#[serde(with = "super::in_arc")] Arc<str>),
}

#[derive(Serialize, Deserialize)]
struct Answer {
    #[serde(serialize_with = "as_the_agent_gets_it", deserialize_with = "super::in_arc::deserialize")]
    decision: Arc<Decision>,
    /// The digest of the subject that was answered.
    about: Option<Id>,
    at: ValueId,
}

/// Leaves out which decision it was, and of which request. Those random ids would be most of a snapshot.
fn as_the_agent_gets_it<S: serde::Serializer>(
    decision: &Arc<Decision>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Decision { name: String::new(), uid: String::new(), request: None, ..Decision::clone(decision) }
        .serialize(serializer)
}

/// The index of a journal's effects, answers and sleeps.
#[derive(Default, Serialize, Deserialize)]
pub struct Effects {
    effects: HashMap<String, Effect>,
    /// For each observation, the keys of the effects that use it.
    users: HashMap<String, Vec<String>>,
    answers: HashMap<(RequestKind, String), Answer>,
    /// When each sleep ends, and where it was first asked for.
    sleeps: HashMap<String, (Timestamp, ValueId)>,
    /// The source's effects that a fork has been told to repeat. A fork of that fork has them again.
    to_repeat: HashMap<String, Effect>,
    /// The keys of the effects that a rewind or a fork has gone back over.
    crossed: BTreeSet<String>,
    /// For a step, the latest effect that did not wait for it to end.
    outrun_by: HashMap<String, String>,
    /// How many attempts have been stopped since the last work, observation or decision was recorded.
    pub idle_stops: u32,
}

impl Effects {
    pub fn get(&self, key: &str) -> Option<&Effect> {
        self.effects.get(key)
    }

    /// Whether an effect that has happened, or may have, is based on this observation.
    pub fn pins(&self, observation: &str) -> bool {
        let mut users =
            self.users.get(observation).into_iter().flatten().filter_map(|key| self.effects.get(key));
        users.any(|effect| {
            effect.outcome != Outcome::NotApplied && effect.intent.uses.iter().any(|used| used == observation)
        })
    }

    /// The decision that answers a wait. A signal matches any subject, since it may come before its wait. One
    /// from before a snapshot has no name, UID or request.
    pub fn answer(&self, kind: RequestKind, key: &str, subject: Id) -> Option<&Arc<Decision>> {
        let Answer { about, decision, .. } = self.answers.get(&(kind, key.to_owned()))?;
        about.is_none_or(|about| about == subject).then_some(decision)
    }

    /// The intent of the latest effect that began while this step was under way.
    pub fn outrunning(&self, key: &str) -> Option<&Intent> {
        Some(&self.effects.get(self.outrun_by.get(key)?)?.intent)
    }

    pub fn sleep_ends(&self, key: &str) -> Option<Timestamp> {
        self.sleeps.get(key).map(|(ends, _)| *ends)
    }

    pub(super) fn results(&self) -> impl Iterator<Item = ValueId> {
        self.effects.values().flat_map(|effect| &effect.results).filter_map(|(_, outcome)| match outcome {
            Outcome::Applied(result) => Some(*result),
            _ => None,
        })
    }

    pub(super) fn apply(&mut self, record: &Record, value: ValueId, at: Timestamp) {
        self.idle_stops = match record {
            Record::Stop(_) => self.idle_stops.saturating_add(1),
            Record::Step { .. }
            | Record::Applied { .. }
            | Record::Put { .. }
            | Record::Checkpoint { repeats: false, .. }
            | Record::Taken { .. }
            | Record::Decided(_) => 0,
            _ => self.idle_stops,
        };
        match record {
            Record::Intent(intent) => self.record_intent(intent, value, at),
            Record::Applied { key, .. } => self.settle(key, Outcome::Applied(value)),
            Record::NotApplied { key } => self.settle(key, Outcome::NotApplied),
            Record::StepFailed { key, run, .. } => {
                self.effects
                    .get_mut(key)
                    .filter(|effect| effect.intent.run == *run)
                    .into_iter()
                    .for_each(|effect| effect.abandon(at));
            }
            Record::Claim { ending: Some(_), .. } => {
                self.effects.values_mut().for_each(|effect| effect.abandon(at))
            }
            Record::Asked { request, .. } if request.kind == RequestKind::Sleep => {
                let first = self.sleeps.get(&request.key).map_or(value, |(_, first)| *first);
                self.sleeps.extend(request.until.map(|until| (request.key.clone(), (until, first))));
            }
            Record::Decided(decision) => self.decide(decision, value),
            _ => {}
        }
    }

    fn record_intent(&mut self, intent: &Intent, begun: ValueId, at: Timestamp) {
        for observation in &intent.uses {
            self.users.entry(observation.clone()).or_default().push(intent.key.clone());
        }
        for key in intent.outruns.iter().flat_map(|outruns| &outruns.keys) {
            self.outrun_by.insert(key.clone(), intent.key.clone());
        }
        let earlier = self.effects.remove(&intent.key);
        let unresolved = earlier.as_ref().filter(|earlier| earlier.is_unknown());
        let (first_tried, repeated) =
            (unresolved.map_or(at, |earlier| earlier.first_tried), unresolved.is_some());
        let (results, generation) =
            earlier.map(|earlier| (earlier.results, earlier.generation)).unwrap_or_default();
        let outcome = Outcome::Unknown { since: at, running: true };
        let effect = Effect {
            intent: intent.clone(),
            begun,
            first_tried,
            repeated,
            outcome,
            results,
            allowed: None,
            generation,
        };
        self.effects.insert(intent.key.clone(), effect);
    }

    fn settle(&mut self, key: &str, outcome: Outcome) {
        if let Some(effect) = self.effects.get_mut(key) {
            effect.settle(outcome);
        }
    }

    /// The keys of the effects that have happened, or may have, and that a rewind or a fork has gone back over.
    pub fn crossed(&self) -> impl Iterator<Item = &String> {
        self.crossed.iter().filter(|key| {
            self.get(key).is_some_and(|it| it.outcome != Outcome::NotApplied || !it.results.is_empty())
        })
    }

    pub(super) fn rewind(&mut self, point: ValueId) {
        let later = self.effects.iter().filter(|(_, effect)| effect.begun > point);
        self.crossed.extend(later.map(|(key, _)| key.clone()));
    }

    pub fn is_to_repeat(&self, key: &str) -> bool {
        self.to_repeat.contains_key(key)
    }

    /// Forgets the answers and the sleeps after `point`, and the effects that the fork repeats.
    pub(super) fn fork(&mut self, fork: &Fork, point: ValueId, at: Timestamp) {
        self.answers.retain(|_, answer| answer.at <= point);
        self.sleeps.retain(|_, (_, first)| *first <= point);
        for (key, effect) in self.to_repeat.drain() {
            if self.effects.get(&key).is_none_or(|own| matches!(own.outcome, Outcome::NotApplied)) {
                self.effects.insert(key, effect);
            }
        }
        self.to_repeat = self.effects.extract_if(|key, _| fork.repeat.contains(key)).collect();
        for key in &fork.unfinished {
            if let Some(effect) = self.effects.get_mut(key) {
                effect.results.clear();
                effect.outcome = Outcome::Unknown { since: at, running: false };
            }
        }
        for effect in self.effects.values_mut() {
            // The fork has other idempotency keys, so that no effect of its source is safe to repeat.
            (effect.intent.kind, effect.allowed) = (EffectKind::Once, None);
        }
        self.idle_stops = 0;
    }

    fn decide(&mut self, decision: &Decision, at: ValueId) {
        let answer = |about| Answer { decision: Arc::new(decision.clone()), about, at };
        let Some(request) = &decision.request else {
            if let Some(key) = decision.key.clone() {
                self.answers.entry((RequestKind::Signal, key)).or_insert(answer(None));
            }
            return;
        };
        let applied = decision.action == DecisionAction::MarkApplied;
        match (request.kind, self.effects.get_mut(&request.key)) {
            _ if request.failure.is_some() => {}
            (RequestKind::UnknownEffect, Some(effect)) if applied => {
                effect.settle(Outcome::Marked(decision.value.as_deref().unwrap_or("null").into()));
            }
            (RequestKind::UnknownEffect, Some(effect)) => effect.outcome = Outcome::NotApplied,
            (RequestKind::DivergedEffect, Some(effect)) if applied => {
                let latest = effect.results.last().map(|(_, result)| (request.about, result.clone()));
                effect.results.extend(latest);
            }
            (RequestKind::DivergedEffect, Some(effect)) => effect.allowed = Some(request.about),
            (kind, _) => {
                let about = (kind == RequestKind::Approval).then_some(request.about);
                self.answers.insert((kind, request.key.clone()), answer(about));
            }
        }
    }
}

impl Effect {
    pub fn is_unknown(&self) -> bool {
        matches!(self.outcome, Outcome::Unknown { .. })
    }

    fn settle(&mut self, outcome: Outcome) {
        if outcome != Outcome::NotApplied {
            self.results.push((self.intent.input, outcome.clone()));
            self.generation += 1;
        }
        self.outcome = outcome;
    }

    /// Notes that the effect is no longer running, while its outcome stays unknown.
    fn abandon(&mut self, at: Timestamp) {
        if let Outcome::Unknown { running: true, .. } = self.outcome {
            self.outcome = Outcome::Unknown { since: at, running: false };
        }
    }
}
