//! The index of a journal's calls to models.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Attempt, ModelAnswer, ModelApi, ModelFailure, ModelRequest, Record, TurnId, ValueId};
use crate::util::ambient::Id;

/// One request to a model, and what has come of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub request: ModelRequest,
    /// The request's body, and so its position in the journal.
    pub at: ValueId,
    pub attempt: Attempt,
    /// The answer, and its body.
    pub answer: Option<(ModelAnswer, ValueId)>,
    /// The latest try that failed, and its attempt.
    pub failure: Option<(ModelFailure, Attempt)>,
    /// Where the answer's tool calls were first handed to the agent, and the latest attempt that got them.
    pub released: Option<(ValueId, Attempt)>,
    /// For each call that has a result, the turn whose request holds it.
    pub results: HashMap<usize, TurnId>,
    /// The turns that go on from the answer.
    pub children: Vec<TurnId>,
}

/// A rewind forgets the turns after its checkpoint. It keeps the counts and the stored ids.
#[derive(Default, Serialize, Deserialize)]
pub struct Turns {
    all: Vec<Turn>,
    by_id: HashMap<TurnId, usize>,
    by_history: HashMap<Id, Vec<usize>>,
    /// How many calls have each call id. Some servers use the same ids in every answer.
    call_ids: HashMap<String, u32>,
    /// The ids of what this run has stored at a provider.
    stored_ids: HashSet<String>,
    /// How many calls with each signature have been released.
    releases: HashMap<Id, u32>,
    /// The names of the tools that were released in turns that a rewind has forgotten.
    rewound_tools: HashSet<String>,
    /// How many answers there have been, other than embeddings.
    pub answers: u64,
}

impl Turn {
    pub fn id(&self) -> TurnId {
        self.request.turn
    }

    pub fn calls(&self) -> &[super::ToolCallMark] {
        self.answer.as_ref().map_or(&[], |(answer, _)| &answer.calls)
    }
}

impl Turns {
    /// Every turn, oldest first.
    pub fn all(&self) -> &[Turn] {
        &self.all
    }

    pub fn get(&self, id: TurnId) -> Option<&Turn> {
        self.all.get(*self.by_id.get(&id)?)
    }

    fn get_mut(&mut self, id: TurnId) -> Option<&mut Turn> {
        self.all.get_mut(*self.by_id.get(&id)?)
    }

    /// The turns whose requests have these messages, oldest first.
    pub fn with_history(&self, history: Id) -> impl DoubleEndedIterator<Item = &Turn> + Clone {
        self.by_history.get(&history).into_iter().flatten().filter_map(|at| self.all.get(*at))
    }

    pub fn is_unique_call_id(&self, id: &str) -> bool {
        self.call_ids.get(id) == Some(&1)
    }

    pub fn has_stored(&self, id: &str) -> bool {
        self.stored_ids.contains(id)
    }

    pub fn times_released(&self, signature: Id) -> u32 {
        self.releases.get(&signature).copied().unwrap_or_default()
    }

    pub fn was_rewound(&self, tool: &str) -> bool {
        self.rewound_tools.contains(tool)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> {
        self.all
            .iter()
            .flat_map(|turn| [Some(turn.at), turn.answer.as_ref().map(|(_, body)| *body)])
            .flatten()
    }

    pub(super) fn apply(&mut self, record: &Record, at: ValueId, attempt: Attempt) {
        match record {
            Record::ModelRequest(request) => self.add(request, at, attempt),
            Record::ModelAnswer(answer) => {
                let Some(turn) = self.get_mut(answer.turn).filter(|turn| turn.answer.is_none()) else {
                    return;
                };
                turn.answer = Some(((**answer).clone(), at));
                self.answers += u64::from(turn.request.api != ModelApi::Embeddings);
                for call in &answer.calls {
                    *self.call_ids.entry(call.id.clone()).or_default() += 1;
                }
                self.stored_ids.extend(answer.ids.iter().cloned());
            }
            Record::ModelFailed(failure) if !failure.provisional => {
                if let Some(turn) = self.get_mut(failure.turn) {
                    turn.failure = Some(((**failure).clone(), attempt));
                }
            }
            Record::Released(id) => {
                let Some(turn) = self.by_id.get(id).and_then(|at| self.all.get_mut(*at)) else { return };
                for call in turn.calls().iter().filter(|_| turn.released.is_none()) {
                    *self.releases.entry(call.signature).or_default() += 1;
                }
                turn.released = Some((turn.released.map_or(at, |(first, _)| first), attempt));
            }
            Record::StoredId(id) => drop(self.stored_ids.insert(id.clone())),
            // Only the turns up to its checkpoint count for a fork.
            Record::Forked(_) => {
                let counts = |turn: &&Turn| turn.answer.is_some() && turn.request.api != ModelApi::Embeddings;
                self.answers = self.all.iter().filter(counts).count() as u64;
            }
            _ => {}
        }
    }

    fn add(&mut self, request: &ModelRequest, at: ValueId, attempt: Attempt) {
        if self.by_id.contains_key(&request.turn) {
            return;
        }
        for (turn, call) in &request.results {
            if let Some(turn) = self.get_mut(*turn) {
                turn.results.entry(*call).or_insert(request.turn);
            }
        }
        if let Some(parent) = request.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children.push(request.turn);
        }
        self.by_id.insert(request.turn, self.all.len());
        self.by_history.entry(request.history).or_default().push(self.all.len());
        self.all.push(Turn {
            request: request.clone(),
            at,
            attempt,
            answer: None,
            failure: None,
            released: None,
            results: HashMap::new(),
            children: Vec::new(),
        });
    }

    pub(super) fn rewind(&mut self, to: ValueId) {
        let kept = self.all.partition_point(|turn| turn.at <= to);
        let released = self.all[kept..].iter().filter(|turn| turn.released.is_some());
        self.rewound_tools.extend(released.flat_map(Turn::calls).map(|call| call.name.clone()));
        let gone: HashSet<TurnId> = self.all.drain(kept..).map(|turn| turn.id()).collect();
        self.by_id.retain(|id, _| !gone.contains(id));
        self.by_history.values_mut().for_each(|turns| turns.retain(|at| *at < kept));
        for turn in &mut self.all {
            turn.results.retain(|_, holder| !gone.contains(holder));
            turn.children.retain(|child| !gone.contains(child));
        }
    }
}
