//! The summary of a journal that changes with nearly every commit. Each slot carries it, and it is
//! part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Record, RequestKind, Usage, add_usage};
use crate::{api::DecisionAction, util::ambient::Id};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// Fields of a later release. A pod may outlive an upgrade, and must not drop them.
    #[serde(flatten)]
    pub later: serde_json::Map<String, serde_json::Value>,

    /// How many steps, checkpoints and values have been recorded.
    pub steps: u64,
    /// The name of the last step or checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<CheckpointMark>,
    /// Checkpoints below this number have been pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub kept_from: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// Effects with an intent and no outcome, with the digest of their input.
    #[serde(skip_serializing_if = "is_default")]
    pub unresolved: BTreeMap<String, Id>,
    /// Something sensitive has passed through the agent, and may be in its output.
    #[serde(skip_serializing_if = "is_default")]
    pub sensitive: bool,
    /// A conversation with a model has been saved, so that the agent's own resume finds one.
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: bool,
    /// How many times an effect has been begun.
    #[serde(skip_serializing_if = "is_default")]
    pub effects: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointMark {
    pub number: u64,
    pub step: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub at: Timestamp,
}

impl Progress {
    pub(super) fn apply(&mut self, record: &Record, at: Timestamp) {
        match record {
            Record::Checkpoint { number, step, repeats, .. } => {
                self.checkpoint = Some(CheckpointMark { number: *number, step: step.clone(), at });
                if !repeats {
                    self.advance(step);
                }
            }
            // An observation can be repeated without end, so it does not count as progress.
            Record::Step { key, max_age_ms: Some(_), .. } => self.step = Some(key.clone()),
            Record::Step { key, .. } => self.advance(key),
            Record::Intent(intent) => {
                self.effects = self.effects.saturating_add(1);
                self.unresolved.insert(intent.key.clone(), intent.input);
            }
            Record::Applied { key, .. } => {
                self.unresolved.remove(key);
                self.advance(key);
            }
            Record::NotApplied { key } => drop(self.unresolved.remove(key)),
            Record::Put { .. } => self.steps = self.steps.saturating_add(1),
            Record::Taken { key, number, .. } => self.advance(&format!("{key}/{number}")),
            Record::Forked(fork) => {
                self.usage.clear();
                self.unresolved.retain(|key, _| !fork.repeat.contains(key));
            }
            Record::ModelRequest(request) => self.conversation |= request.saved,
            Record::ModelAnswer(answer) => {
                self.advance(
                    &answer.calls.first().map_or("model".into(), |call| format!("model/{}", call.name)),
                );
            }
            Record::Usage(usage) => add_usage(&mut self.usage, usage, 1.0),
            Record::KeepFrom(number) => self.kept_from = self.kept_from.max(*number),

            Record::Sensitive => self.sensitive = true,
            Record::Decided(decision) if decision.action == DecisionAction::Rewind => {
                // An annotation follows with the checkpoint's own name, unless that could not be read.
                let number = decision.checkpoint.unwrap_or_default();
                self.step = (number > 0).then(|| format!("checkpoint {number}"));
                self.checkpoint = self.step.clone().map(|step| CheckpointMark { number, step, at });
                self.conversation &= number > 0;
            }
            Record::Decided(decision) => {
                if let Some(request) =
                    decision.request.as_ref().filter(|request| request.kind == RequestKind::UnknownEffect)
                {
                    self.unresolved.remove(&request.key);
                }
            }
            Record::Annotation(annotation) => {
                if let Some((checkpoint, step)) = self.checkpoint.as_mut().zip(annotation.step.as_ref()) {
                    (checkpoint.step, self.step) = (step.clone(), Some(step.clone()));
                }
            }
            Record::Tombstone => *self = Self::default(),
            _ => {}
        }
    }

    fn advance(&mut self, step: &str) {
        self.steps = self.steps.saturating_add(1);
        self.step = Some(step.to_owned());
    }
}
