//! Opens an attempt's gateway on what earlier attempts have left in the journal.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{
    http::ROOM_FOR_REQUESTS,
    mistakes::mistake_in,
    provider::Provider,
    reply::Refusal,
    rules::{Rules, ToolEffect},
    state::{Gateway, Mode, Observer},
    visits::{Delivered, Visits, Waiting},
    wire::{ItemCache, Request},
};
use crate::{
    api::ToolKind,
    handoff::GatewayAssignment,
    journal::{Caller, EffectKind, Entry, Escalation, Halt, History, Intent, ModelApi, Record, Turn, TurnId},
    protocol::RawJson,
    runtime::{Session, plan_once},
};

impl Gateway {
    /// `providers` are those of `assigned`, in order.
    pub async fn open(
        session: Arc<Session>,
        assigned: &GatewayAssignment,
        providers: Vec<Provider>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Result<Arc<Self>, Halt> {
        let spec = assigned.spec.clone();
        session.note_sensitive(Some(spec.sensitive)).await?;
        let counts_breakpoints =
            session.writer().look(|history| history.turns.all().iter().any(|turn| !turn.request.unmarked));
        let gateway = Self {
            mode: match (assigned.has_resume_command, spec.resume) {
                (true, _) => Mode::OwnResume,
                (_, true) => Mode::Replay,
                _ => Mode::Metered,
            },
            rules: Rules::new(spec.tools.clone()),
            session,
            spec,
            providers,
            observer,
            items: ItemCache::new(counts_breakpoints),
            admission: Default::default(),
            visits: Default::default(),
            changed: Default::default(),
            saving: Default::default(),
            recent_bodies: Default::default(),
            room: Arc::new(Semaphore::new(ROOM_FOR_REQUESTS)),
            failures_in_a_row: Default::default(),
            calls: Default::default(),
        };
        if let Some(mistake) =
            mistake_in(&gateway.spec.tools, gateway.session.assignment().budget.usage.keys())
        {
            gateway.stop(mistake, Some(Escalation::PermanentFailure)).await;
        }
        let opened = match gateway.mode {
            _ if gateway.session.writer().is_restart() => gateway.go_on_after_restart().await,
            Mode::Metered => Ok(()),
            Mode::Replay | Mode::OwnResume => gateway.prepare_to_resume().await,
        };
        match (opened, gateway.session.writer().halt()) {
            (_, Some(halt)) => Err(halt),
            (Err(refusal), None) => Err(Halt::Broken(refusal.message)),
            (Ok(()), None) => Ok(Arc::new(gateway)),
        }
    }

    async fn prepare_to_resume(&self) -> Result<(), Refusal> {
        self.record_late_effects().await?;
        self.ask_about_unknown_outcomes().await?;
        let found = self.visit(|history, visits| {
            if self.mode == Mode::OwnResume {
                return self.find_saved_session(history, visits);
            }
            let turns = history.turns.all().iter().filter(|turn| turn.request.api != ModelApi::Embeddings);
            visits.unvisited =
                turns.clone().filter(|turn| turn.answer.is_some()).map(|turn| (turn.at, turn.id())).collect();
            let has_files = self.session.has_workspace() && history.has_files_to_restore();
            visits.saved_with = turns.rev().find(|turn| has_files && turn.request.saved).map(Turn::id);
            Ok(())
        });
        if let Err(why) = found {
            self.diverge(why).await;
        }
        if !self.visits.lock().has_caught_up() {
            self.record_replaying(true).await?;
        }
        Ok(())
    }

    /// The released calls of `once` tools for which `wanted` holds, each with its turn and position.
    fn once_calls(&self, wanted: impl Fn(&History, &ToolEffect) -> bool) -> Vec<(TurnId, usize, ToolEffect)> {
        self.look(|history| {
            let mut found = Vec::new();
            for turn in history.turns.all().iter().filter(|turn| turn.released.is_some()) {
                let is_once = |at: &usize| {
                    self.rules.kind_of(history, turn.id(), turn.calls(), *at) == Some(ToolKind::Once)
                };
                let calls = (0..turn.calls().len()).filter(is_once);
                found.extend(calls.map(|at| (turn.id(), at, ToolEffect::of(turn.id(), turn.calls(), at))));
            }
            found.retain(|(.., effect)| wanted(history, effect));
            found
        })
    }

    /// Records as effects the calls that were released before a rule made their tool `once`.
    async fn record_late_effects(&self) -> Result<(), Refusal> {
        for (turn, position, effect) in
            self.once_calls(|history, effect| history.effects.get(&effect.key).is_none())
        {
            let (key, run) = (effect.key, self.random_id());
            let mut entries: Vec<Entry> = vec![
                Record::Intent(Intent {
                    key: key.clone(),
                    kind: EffectKind::Once,
                    input: effect.input,
                    run,
                    idempotency_key: run,
                    uses: Vec::new(),
                    answers: Vec::new(),
                    follows: Vec::new(),
                    caller: Caller::default(),
                    outruns: None,
                })
                .into(),
            ];
            let holder = self.look(|history| {
                let turn = history.turns.get(turn)?;
                Some((*turn.results.get(&position)?, turn.calls().get(position)?.id.clone()))
            });
            if let Some((holder, id)) = holder {
                let result = self.read_request(holder).await?.result(&id).to_string();
                let staged = self.session.writer().stage(result.into(), None).await?;
                entries.push(staged.entry(|result| Record::Applied {
                    key,
                    run,
                    result,
                    closes: None,
                    note: None,
                }));
            }
            self.session.writer().commit("gateway".into(), move |_: &History| (entries.clone(), ())).await?;
        }
        Ok(())
    }

    /// Stops the attempt for a person to say whether each `once` call with no outcome has happened.
    async fn ask_about_unknown_outcomes(&self) -> Result<(), Refusal> {
        let is_unknown = |history: &History, effect: &ToolEffect| {
            history.head.progress.unresolved.get(&effect.key) == Some(&effect.input)
        };
        for (turn, position, effect) in self.once_calls(is_unknown) {
            let Some(subject) = self.read_answer(turn).await?.calls.get(position).map(|call| call.subject())
            else {
                continue;
            };
            let (subject, run, context) =
                (RawJson::stored(subject), self.random_id(), self.session.context());
            let ask = move |history: &History| {
                (plan_once(history, (&effect.key, effect.input, run), &subject, &context).0, ())
            };
            self.session.decide("gateway".into(), ask).await?;
        }
        Ok(())
    }

    /// Rebuilds what the agent has been told, after a restart of the runtime under it. What it was spared is known
    /// only in memory, so an attempt that has resumed is stopped, and the next resumes afresh at no charge.
    async fn go_on_after_restart(&self) -> Result<(), Refusal> {
        let has_resumed = self.visit(|history, visits| {
            let (attempt, turns) = (history.head.ledger.attempt, history.turns.all());
            let is_delivered = |turn: &&Turn| match turn.released {
                Some((_, released_to)) => released_to == attempt,
                None => turn.attempt == attempt && turn.answer.is_some() && turn.calls().is_empty(),
            };
            turns.iter().filter(is_delivered).for_each(|turn| self.note_delivered(history, visits, turn));
            turns.iter().any(|turn| turn.attempt != attempt)
        });
        if has_resumed && self.mode != Mode::Metered {
            self.stop("its runtime was restarted".into(), None).await;
        }
        Ok(())
    }

    fn note_delivered(&self, history: &History, visits: &mut Visits, turn: &Turn) {
        let (id, calls) = (turn.id(), turn.calls());
        let call_ids = calls.iter().map(|call| call.id.clone()).collect();
        let delivered =
            Delivered { turn: id, setup: turn.request.setup, call_ids, is_spliced: false, given: Vec::new() };
        let stored_as =
            turn.answer.iter().filter_map(|(answer, _)| answer.ids.first()).filter(|id| !id.is_empty());
        for history in stored_as.map(|id| Request::link_to(id)).chain([turn.request.history]) {
            visits.delivered.entry(history).or_default().push(delivered.clone());
        }
        visits.claim(id, turn.at);
        for position in (0..calls.len()).filter(|at| !turn.results.contains_key(at)) {
            let effect = ToolEffect::of(id, calls, position);
            let run = history
                .effects
                .get(&effect.key)
                .filter(|it| it.intent.input == effect.input)
                .map(|it| it.intent.run);
            let (kind, effect) =
                (self.rules.kind_of(history, id, calls, position), run.map(|run| (effect, run)));
            visits.waiting.push(Waiting {
                turn: id,
                position,
                id: calls[position].id.clone(),
                kind,
                effect,
                is_spliced: false,
                texts: Vec::new(),
            });
        }
    }
}
