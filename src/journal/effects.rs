//! What is known of each effect, and how each wait was answered. A rewind forgets none of it.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{Decision, Intent, Record, RequestKind, ValueId};
use crate::{ambient::Id, api::DecisionAction};

#[derive(Clone, Debug)]
pub struct Effect {
    /// The latest.
    pub intent: Intent,
    /// When its idempotency key was first handed out with no known outcome since.
    pub first_tried: Timestamp,
    /// Whether the latest intent repeats one whose outcome was unknown.
    pub repeated: bool,
    pub outcome: Outcome,
    /// Other inputs for which a person has said that the recorded result stands.
    pub waived: Vec<Id>,
    /// How often a person has allowed it anew. Each time it gets another idempotency key.
    pub generation: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// `since` is the intent, or the failure or takeover after it. `running` until one of those.
    Unknown {
        since: Timestamp,
        running: bool,
    },
    NotApplied,
    Applied(ValueId),
    /// By a person's word, with the JSON text that they gave as its result.
    Marked(Arc<str>),
}

#[derive(Default)]
pub struct Effects {
    effects: HashMap<String, Effect>,
    /// The effects that name each observation.
    users: HashMap<String, Vec<String>>,
    /// With the digest of the subject that was answered.
    answers: HashMap<(RequestKind, String), (Option<Id>, Arc<Decision>)>,
    sleeps: HashMap<String, Timestamp>,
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

    /// A signal has no subject to match, since it may come before its wait.
    pub fn answer(&self, kind: RequestKind, key: &str, subject: Id) -> Option<&Arc<Decision>> {
        let (about, decision) = self.answers.get(&(kind, key.to_owned()))?;
        about.is_none_or(|about| about == subject).then_some(decision)
    }

    pub fn sleep_ends(&self, key: &str) -> Option<Timestamp> {
        self.sleeps.get(key).copied()
    }

    pub(super) fn results(&self) -> impl Iterator<Item = ValueId> {
        self.effects.values().filter_map(|effect| match effect.outcome {
            Outcome::Applied(result) => Some(result),
            _ => None,
        })
    }

    pub(super) fn apply(&mut self, record: &Record, value: ValueId, at: Timestamp) {
        match record {
            Record::Intent(intent) => self.intend(intent, at),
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
                self.sleeps.extend(request.until.map(|until| (request.key.clone(), until)));
            }
            Record::Decided(decision) => self.decide(decision),
            _ => {}
        }
    }

    fn intend(&mut self, intent: &Intent, at: Timestamp) {
        for observation in &intent.uses {
            self.users.entry(observation.clone()).or_default().push(intent.key.clone());
        }
        let earlier = self.effects.get(&intent.key);
        let doubted = earlier.filter(|earlier| earlier.outcome != Outcome::NotApplied);
        let (first_tried, repeated) = (doubted.map_or(at, |earlier| earlier.first_tried), doubted.is_some());
        let generation = earlier.map_or(0, |earlier| earlier.generation);
        let outcome = Outcome::Unknown { since: at, running: true };
        self.effects.insert(
            intent.key.clone(),
            Effect { intent: intent.clone(), first_tried, repeated, outcome, waived: Vec::new(), generation },
        );
    }

    fn settle(&mut self, key: &str, outcome: Outcome) {
        if let Some(effect) = self.effects.get_mut(key) {
            effect.outcome = outcome;
        }
    }

    fn decide(&mut self, decision: &Decision) {
        let Some(request) = &decision.request else {
            let early = decision
                .key
                .clone()
                .map(|key| ((RequestKind::Signal, key), (None, Arc::new(decision.clone()))));
            return self.answers.extend(early);
        };
        let applied = decision.action == DecisionAction::MarkApplied;
        match (request.kind, self.effects.get_mut(&request.key)) {
            (RequestKind::UnknownEffect, Some(effect)) if applied => {
                effect.outcome = Outcome::Marked(decision.value.as_deref().unwrap_or("null").into());
            }
            (RequestKind::UnknownEffect, Some(effect)) => effect.outcome = Outcome::NotApplied,
            (RequestKind::DivergedEffect, Some(effect)) if applied => effect.waived.push(request.about),
            (RequestKind::DivergedEffect, Some(effect)) => {
                effect.outcome = Outcome::NotApplied;
                effect.generation += 1;
            }
            (kind, _) => {
                let about = (kind == RequestKind::Approval).then_some(request.about);
                self.answers.insert((kind, request.key.clone()), (about, Arc::new(decision.clone())));
            }
        }
    }
}

impl Effect {
    fn abandon(&mut self, at: Timestamp) {
        if let Outcome::Unknown { running: true, .. } = self.outcome {
            self.outcome = Outcome::Unknown { since: at, running: false };
        }
    }
}
