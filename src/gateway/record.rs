//! Writes requests and tools' results to the journal, and reads requests and answers back.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::{
    provider::Provider,
    reply::Refusal,
    rules::ToolEffect,
    state::{Gateway, Mode, NewTurn},
    visits::Waiting,
    wire::{Answer, Request},
};
use crate::{
    api::ToolKind,
    journal::{
        Entry, Escalation, Halt, History, ModelApi, ModelRequest, Outcome, Record, Turn, TurnId, ValueId,
    },
    protocol::CallError,
    util::blocking::heavy,
};

/// How many bytes of the latest requests stay in memory, beside the very latest.
const RECENT_BYTES: usize = 8 << 20;
/// How far back to look for a request with the same system prompt and tools, to store a new conversation against.
const RECENT_TURNS: usize = 64;

/// The turn whose request is most like this one, and how many of its units that one has.
fn nearest<'a>(history: &'a History, request: &Request) -> (Option<&'a Turn>, usize) {
    let turns = &history.turns;
    let longest = (1..=request.units.len()).rev().find_map(|units| {
        let mut alike = turns.with_history(request.history_at(units));
        Some((alike.clone().rfind(|turn| turn.request.setup == request.setup).or(alike.next_back())?, units))
    });
    let same_setup =
        || turns.all().iter().rev().take(RECENT_TURNS).find(|turn| turn.request.setup == request.setup);
    longest.map_or_else(|| (same_setup(), 0), |(turn, units)| (Some(turn), units))
}

/// Where in the body the messages after the first `known` units are.
fn news(request: &Request, known: usize) -> (usize, usize) {
    let added = &request.items[request.items_in(known)..];
    added.first().zip(added.last()).map_or((0, 0), |((first, _), (last, _))| (first.start, last.end))
}

/// The outcomes of `once` calls, of which the journal may have some already.
#[derive(Clone, Default)]
pub struct Outcomes(Vec<(ToolEffect, Entry)>);

impl Outcomes {
    pub fn entries(&self, history: &History) -> Vec<Entry> {
        let is_open = |effect: &ToolEffect| {
            history.effects.get(&effect.key).is_some_and(|known| {
                known.intent.input == effect.input
                    && matches!(known.outcome, Outcome::Unknown { .. } | Outcome::NotApplied)
            })
        };
        self.0.iter().filter(|(effect, _)| is_open(effect)).map(|(_, entry)| entry.clone()).collect()
    }
}

impl Gateway {
    pub(super) fn parse(&self, provider: &Provider, api: ModelApi, body: Bytes) -> Result<Request, Refusal> {
        // Digesting costs a multiple of the size.
        heavy(8 * body.len(), || Request::parse(&provider.name, api, body, &self.items)).map_err(Refusal::new)
    }

    /// A value's bytes. They are copied, since the writer counts a value against its memory while it is held.
    pub(super) async fn read(&self, value: ValueId) -> Result<Bytes, Halt> {
        let recent =
            self.recent_bodies.lock().iter().find(|(id, _)| *id == value).map(|(_, body)| body.clone());
        match recent {
            Some(body) => Ok(body),
            None => Ok(Bytes::copy_from_slice(&self.session.writer().read(value).await?)),
        }
    }

    fn turn(&self, id: TurnId) -> Result<Turn, Refusal> {
        self.look(|history| history.turns.get(id).cloned())
            .ok_or_else(|| Refusal::new("a recorded turn is gone"))
    }

    pub(super) async fn read_request(&self, id: TurnId) -> Result<Arc<Request>, Refusal> {
        let Turn { request, at, .. } = self.turn(id)?;
        let body = self.read(at).await?;
        self.remember_body(at, body.clone(), None);
        let read =
            heavy(8 * body.len(), || Request::parse(&request.provider, request.api, body, &self.items));
        read.map(Arc::new).map_err(|why| Refusal::new(format!("a recorded request cannot be read: {why}")))
    }

    pub(super) async fn read_answer(&self, id: TurnId) -> Result<Answer, Refusal> {
        let unreadable = || Refusal::new("a recorded answer cannot be read");
        let Turn { request, answer, .. } = self.turn(id)?;
        Answer::parse(request.api, self.read(answer.ok_or_else(unreadable)?.1).await?).ok_or_else(unreadable)
    }

    fn remember_body(&self, value: ValueId, body: Bytes, replaced: Option<ValueId>) {
        let mut recent = self.recent_bodies.lock();
        recent.retain(|(id, _)| *id != value && Some(*id) != replaced);
        let mut size: usize = recent.iter().map(|(_, body)| body.len()).sum();
        while size > RECENT_BYTES
            && let Some((_, oldest)) = recent.pop_front()
        {
            size -= oldest.len();
        }
        recent.push_back((value, body));
    }

    /// Keeps a request that has just been committed, for the next of its conversation to be stored against.
    pub(super) fn remember_request(&self, turn: TurnId, request: &Request) {
        let places = self.look(|history| {
            let turn = history.turns.get(turn)?;
            Some((turn.at, turn.request.parent.and_then(|parent| Some(history.turns.get(parent)?.at))))
        });
        places.inspect(|(at, parents)| self.remember_body(*at, request.body.clone(), *parents));
    }

    async fn stage_outcomes(&self, results: &[(Waiting, Value)]) -> Result<Outcomes, Halt> {
        let mut outcomes = Outcomes::default();
        for (call, content) in results {
            let Some((effect, run)) = call.effect.clone() else { continue };
            let staged = self.session.writer().stage(content.to_string().into(), None).await?;
            let key = effect.key.clone();
            outcomes.0.push((
                effect,
                staged.entry(|result| Record::Applied { key, run, result, closes: None, note: None }),
            ));
        }
        Ok(outcomes)
    }

    fn note_outcomes_committed(&self, results: &mut [(Waiting, Value)]) {
        for (_, run) in results.iter_mut().filter_map(|(call, _)| call.effect.take()) {
            self.session.set_under_way(run, false);
        }
    }

    /// Commits only that the `once` calls among these results have happened.
    pub(super) async fn commit_outcomes(&self, results: &mut [(Waiting, Value)]) -> Result<(), Halt> {
        let outcomes = self.stage_outcomes(results).await?;
        self.session
            .decide("gateway".into(), move |history: &History| (outcomes.entries(history), ()))
            .await?;
        self.note_outcomes_committed(results);
        Ok(())
    }

    async fn stage_request(&self, call: &Recording<'_>, saved: bool) -> Result<Entry, Halt> {
        let Recording { provider, request, turn, results } = call;
        let (base, extends, has_new_setup) = self.look(|history| {
            let (base, known) = nearest(history, request);
            let goes_on = known > 0 && !request.is_opening();
            let is_same_setup = base.is_some_and(|base| base.request.setup == request.setup);
            let extends = base.filter(|_| goes_on).map(|base| (base.request.turn, known));
            (base.map(|base| base.at), extends, !is_same_setup)
        });
        let base = match base {
            Some(base) => Some((base, self.read(base).await?)),
            None => None,
        };
        let staged = self.session.writer().stage(request.body.clone(), base).await?;
        let system =
            request.system.iter().filter(|_| has_new_setup).map(|part| (part.start, part.end)).collect();
        Ok(staged.entry(|body| {
            Record::ModelRequest(Box::new(ModelRequest {
                turn: turn.id,
                provider: provider.name.clone(),
                api: request.api,
                model: request.model().into(),
                body,
                history: request.history(),
                setup: request.setup,
                options: request.options,
                parent: turn.parent,
                follows: turn.follows,
                unmarked: !self.items.counts_breakpoints,
                results: results
                    .iter()
                    .map(|(call, _)| (call.turn, call.position))
                    .chain(turn.given.clone())
                    .collect(),
                extends: extends.map(|(turn, _)| turn),
                news: news(request, extends.map_or(0, |(_, known)| known)),
                system,
                saved,
            }))
        }))
    }

    /// Whether the workspace is to be saved with this request, as far as can be told before it is sent.
    fn wants_save(&self, call: &Recording<'_>) -> bool {
        match self.mode {
            _ if call.request.api == ModelApi::Embeddings => false,
            Mode::Metered => false,
            // A tool that is still running may be halfway through its edits.
            Mode::Replay => {
                let is_editing = |call: &Waiting| call.kind != Some(ToolKind::Stateful);
                !call.results.is_empty() || !self.visits.lock().waiting.iter().any(is_editing)
            }
            // Until its first answer, the agent has no session to resume.
            Mode::OwnResume => {
                !call.request.is_opening() && (call.turn.given.is_empty() || !call.results.is_empty())
            }
        }
    }

    /// Records a new request, with the outcomes that it brings and a save of the workspace. A request that none of
    /// that makes urgent is only staged, and its entry is returned to be committed with its answer.
    pub(super) async fn record_request(
        &self,
        call: &mut Recording<'_>,
        at_once: bool,
    ) -> Result<Option<Entry>, Refusal> {
        let mut saves = self.wants_save(call);
        let mut no_releases = None;
        if saves && self.mode == Mode::OwnResume {
            saves = self.await_session().await;
            no_releases = Some(self.saving.write().await);
            saves &= self.visits.lock().waiting.is_empty();
        }
        let entry = self.stage_request(call, saves).await?;
        // A later attempt must know an opening request, since it goes on from no recorded answer.
        let opens = self.mode == Mode::Replay
            && call.turn.parent.is_none()
            && call.request.api != ModelApi::Embeddings;
        if !(at_once || opens || (saves && self.session.has_workspace())) {
            return Ok(Some(entry));
        }
        let outcomes = self.stage_outcomes(call.results).await?;
        let subject =
            if outcomes.0.is_empty() { format!("model/{}", call.turn.id.0) } else { "gateway".into() };
        let plan = move |history: &History| {
            (outcomes.entries(history).into_iter().chain([entry.clone()]).collect(), ())
        };
        match self.session.commit_work(saves, subject, plan).await {
            Ok(()) => {}
            Err(CallError::Halted(halt)) => return Err(halt.into()),
            Err(unsaved) => {
                return Err(self.stop(unsaved.to_string(), Some(Escalation::PermanentFailure)).await);
            }
        }
        if saves && no_releases.is_some() {
            self.visits.lock().unsaved_results.clear();
        }
        self.note_outcomes_committed(call.results);
        self.remember_request(call.turn.id, call.request);
        Ok(None)
    }
}

/// The parts of a call that go into the record of its request.
pub struct Recording<'a> {
    pub provider: &'a Provider,
    pub request: &'a Request,
    pub turn: &'a NewTurn,
    pub results: &'a mut [(Waiting, Value)],
}
