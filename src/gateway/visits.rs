//! What one attempt's agent has asked and been told so far. The journal has the true conversations, and this has
//! the agent's view of them, which lacks the turns that were skipped.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    rules::ToolEffect,
    wire::{Request, UnitKind},
};
use crate::{
    api::ToolKind,
    journal::{TurnId, Turns, ValueId},
    util::ambient::Id,
};

/// An answer that the agent has got.
#[derive(Clone)]
pub struct Delivered {
    pub turn: TurnId,
    /// The setup of the request that the agent sent for it.
    pub setup: Id,
    /// The ids of the calls that the agent has got.
    pub call_ids: Vec<String>,
    /// The turn's request is longer than the agent's was, and takes its place in later requests.
    pub is_spliced: bool,
    /// The calls that were taken out of the answer, each as its position and its known result.
    pub given: Vec<(usize, Value)>,
}

/// A tool call that the agent has got, and has sent no result of.
#[derive(Clone)]
pub struct Waiting {
    pub turn: TurnId,
    pub position: usize,
    pub id: String,
    pub kind: Option<ToolKind>,
    /// For a `once` tool: its effect, and the `run` of its intent.
    pub effect: Option<(ToolEffect, Id)>,
    /// The agent's view of this conversation lacks turns.
    pub is_spliced: bool,
    /// For a `stateful` call in such a conversation: the strings in its arguments.
    pub texts: Vec<String>,
}

/// The answer that a request goes on from.
#[derive(Clone)]
pub struct Link {
    pub answer: Delivered,
    /// How many of the request's units come before that answer.
    pub units: usize,
}

/// Whether the agent's own session has been seen in its workspace.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SessionFiles {
    #[default]
    Unknown,
    Seen,
    /// The agent keeps it elsewhere, or in a form in which tools' results cannot be recognised.
    Unseen,
}

#[derive(Default)]
pub struct Visits {
    /// The turns that have answered a request, or that one is using now. No other request may match them.
    pub claimed: HashSet<TurnId>,
    /// The answered turns of earlier attempts that the agent has yet to ask for, by position.
    pub unvisited: BTreeMap<ValueId, TurnId>,
    /// Those of them that a skipped tool may have asked for, which the agent may finish without.
    pub skipped_over: HashSet<ValueId>,
    /// The requests under way, by a random id: each one's identity, and whether its agent has hung up.
    pub under_way: HashMap<Id, (Id, CancellationToken)>,
    /// The answers, by the history of the request that the agent sent.
    pub delivered: HashMap<Id, Vec<Delivered>>,
    pub waiting: Vec<Waiting>,
    pub has_skipped: bool,
    /// A few words of each final answer and each result in a conversation that lacks turns.
    pub quotes: Vec<String>,
    /// The agent has been seen to keep only a final answer in its history, and not the tool calls before it.
    pub drops_tool_calls: bool,
    /// The earliest turn that failed or was never delivered in an earlier attempt, and has been taken up again.
    pub revived: Option<ValueId>,
    /// The turn with which the restored files were saved, until they have been compared with that save.
    pub saved_with: Option<TurnId>,

    // For an agent with a `resumeCommand`.
    /// The ids of the last results that were saved, until a request has shown that the session has one.
    pub expected_results: Vec<String>,
    /// An answer with a `once` call or an approval, whose results were not saved.
    pub unfinished: Option<TurnId>,
    /// For each result that the next save must hold, the texts by which it is recognised.
    pub unsaved_results: Vec<Vec<String>>,
    pub session_files: SessionFiles,
}

impl Delivered {
    /// Whether the units of `request` from this position on start with this answer.
    fn is_echoed_in(&self, request: &Request, position: usize) -> bool {
        match request.units.get(position) {
            _ if position == 0 && request.is_linked() => true,
            Some(unit) if unit.kind == UnitKind::Answer => self.call_ids.is_empty(),
            Some(unit) => request
                .results_in(unit.items.clone())
                .any(|(_, id)| self.call_ids.iter().any(|own| own == id)),
            None => false,
        }
    }
}

impl Link {
    /// The units with the results of the answer's calls. Some agents send each call next to its result.
    pub fn exchanges(&self, request: &Request) -> usize {
        let is_own = |id: &str| self.answer.call_ids.iter().any(|own| own == id);
        let units = request.units[self.units..].iter();
        units.take_while(|unit| request.results_in(unit.items.clone()).any(|(_, id)| is_own(id))).count()
    }

    /// The items of [`Link::exchanges`].
    pub fn exchanged_items(&self, request: &Request) -> std::ops::Range<usize> {
        request.items_in(self.units)..request.items_in(self.units + self.exchanges(request))
    }

    /// Whether `request` adds nothing but the answer and one result for each of its calls.
    pub fn is_all_of(&self, request: &Request) -> bool {
        let added = &request.units[self.units..];
        let mut ids: Vec<_> = request.results_in(self.exchanged_items(request)).map(|(_, id)| id).collect();
        let mut own: Vec<_> = self.answer.call_ids.iter().map(String::as_str).collect();
        ids.sort_unstable();
        own.sort_unstable();
        // A linked request need not repeat its system messages.
        (request.is_linked() || request.setup == self.answer.setup)
            && !own.is_empty()
            && ids == own
            && added.len() == self.exchanges(request)
            && added.iter().all(|unit| unit.kind == UnitKind::Exchange)
    }
}

impl Visits {
    /// The latest answer in `request` that the agent has got in this attempt. `None` also if two conversations
    /// that the agent sees as one differ in what they lack.
    pub fn link(&self, request: &Request) -> Option<Link> {
        let (units, mut answers) = (0..=request.units.len()).rev().find_map(|units| {
            let answers = self.delivered.get(&request.history_at(units))?.iter();
            let answers: Vec<_> = answers.filter(|answer| answer.is_echoed_in(request, units)).collect();
            (!answers.is_empty()).then_some((units, answers))
        })?;
        if answers.iter().any(|answer| answer.setup == request.setup) {
            answers.retain(|answer| answer.setup == request.setup);
        }
        let answer = answers.pop()?;
        let is_sure =
            answers.is_empty() || (!answer.is_spliced && answers.iter().all(|other| !other.is_spliced));
        is_sure.then(|| Link { answer: answer.clone(), units })
    }

    /// Whether `request` starts with all of one that has been answered.
    pub fn has_answered_a_part_of(&self, request: &Request) -> bool {
        request.units.iter().any(|unit| self.delivered.contains_key(&unit.history))
    }

    /// Takes the waiting calls whose results `request` holds, each with the item that holds it. A call id
    /// alone identifies a result only if no other call has had it.
    pub fn take_results(
        &mut self,
        request: &Request,
        link: Option<&Link>,
        turns: &Turns,
    ) -> Vec<(Waiting, usize)> {
        let exchanged = link.map_or(0..0, |link| link.exchanged_items(request));
        let (mut fresh, mut found): (Vec<_>, _) = (request.results_in(exchanged).collect(), Vec::new());
        self.waiting.retain(|call| {
            let is_linked = link.is_some_and(|link| link.answer.turn == call.turn);
            let own = fresh.iter().position(|(_, id)| is_linked && *id == call.id).map(|at| fresh.remove(at));
            let anywhere = || {
                let all =
                    turns.is_unique_call_id(&call.id).then(|| request.results_in(0..request.items.len()));
                all?.rfind(|(_, id)| *id == call.id)
            };
            own.or_else(anywhere).map(|(item, _)| found.push((call.clone(), item))).is_none()
        });
        found
    }

    pub fn has_caught_up(&self) -> bool {
        self.unvisited.keys().all(|at| self.skipped_over.contains(at))
    }

    pub fn claim(&mut self, turn: TurnId, at: ValueId) {
        self.claimed.insert(turn);
        self.unvisited.remove(&at);
    }
}
