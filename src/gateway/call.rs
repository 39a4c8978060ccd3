//! Takes one request of the agent from its bytes to its reply.

use std::sync::Arc;

use axum::http::StatusCode;
use bytes::Bytes;

use super::{
    provider::{Provider, Route},
    reply::{Refusal, Reply, forbid_retry},
    resume::quotes::quote_of_result,
    state::{Call, Gateway, Mode, Source},
    visits::Link,
    wire::Request,
};
use crate::{
    api::ToolKind,
    journal::{ModelApi, Turn, TurnId},
};

impl Gateway {
    pub(super) async fn handle(
        &self,
        (provider, api): (&Provider, ModelApi),
        route: Route,
        body: Bytes,
        mut reply: Reply,
    ) {
        let view = match self.parse(provider, api, body) {
            Ok(view) => Arc::new(view),
            Err(unreadable) => return reply.refuse(&self.refuse_call(unreadable.message).await),
        };
        let own = self.random_id();
        self.await_abandoned_twins(&view).await;
        self.visits.lock().under_way.insert(own, (view.identity(), reply.gone.clone()));
        let (request, results, path) = (view.clone(), Vec::new(), Vec::new());
        let mut call = Call {
            provider,
            route,
            reply,
            view,
            request,
            results,
            path,
            is_picked_up: false,
            is_answered: false,
        };
        let outcome = self.answer(&mut call).await;
        // Whatever has become of the request, the `once` tools whose results it brings have run.
        let outcome = outcome.and(self.commit_outcomes(&mut call.results).await.map_err(Refusal::from));
        {
            let mut visits = self.visits.lock();
            visits.under_way.remove(&own);
            if !call.is_answered {
                for turn in &call.path {
                    visits.claimed.remove(turn);
                }
                visits.waiting.extend(call.results.drain(..).map(|(result, _)| result));
            }
        }
        self.note_change();
        if let Err(refusal) = outcome {
            call.reply.refuse(&refusal);
        }
    }

    /// Waits for the same request if its agent has hung up on it, or has just been told of its failure. A retry
    /// then gets that request's turn, and the provider is not paid twice.
    async fn await_abandoned_twins(&self, view: &Request) {
        let (identity, mut changes) = (view.identity(), self.changed.subscribe());
        let is_left = || {
            self.visits.lock().under_way.values().any(|(own, gone)| *own == identity && gone.is_cancelled())
        };
        while is_left() && changes.changed().await.is_ok() {}
    }

    async fn answer(&self, call: &mut Call<'_>) -> Result<(), Refusal> {
        self.session.flush().await?;
        let link = self.take_results(call);
        self.ensure_open()?;
        self.check_policy(call.provider, &call.view).await?;
        if let Some(link) = &link {
            self.splice(call, link).await?;
        }
        let mut source = Some(self.source_of(call, link.as_ref()).await?);
        while let Some(next) = source {
            source = match next {
                Source::Recorded(turn) => self.replay(call, turn).await?,
                Source::New(turn) => {
                    self.check_files(&call.path, call.view.api != ModelApi::Embeddings).await?;
                    self.visits.lock().claimed.insert(turn.id);
                    call.path.push(turn.id);
                    self.forward(call, turn.id, Some(turn)).await?
                }
            };
        }
        Ok(())
    }

    /// Finds the answer that the request goes on from, and takes the results that it brings.
    fn take_results(&self, call: &mut Call<'_>) -> Option<Link> {
        let view = &call.view;
        let (link, found) = self.visit(|history, visits| {
            let link = visits.link(view);
            let found = visits.take_results(view, link.as_ref(), &history.turns);
            if self.mode == Mode::OwnResume && !found.is_empty() {
                visits.unsaved_results =
                    found.iter().map(|(call, _)| view.dialect().result_marks(&call.id)).collect();
            }
            let spliced = found.iter().filter(|(call, _)| call.is_spliced);
            visits
                .quotes
                .extend(spliced.filter_map(|(call, item)| quote_of_result(&view.result_at(*item, &call.id))));
            (link, found)
        });
        for (result, item) in found {
            let content = result.effect.as_ref().map(|(effect, _)| {
                let content = view.result_at(item, &result.id);
                self.observer
                    .iter()
                    .for_each(|observer| observer.finished(&effect.key, &content.to_string()));
                content
            });
            call.results.push((result, content.unwrap_or_default()));
        }
        link
    }

    /// Answers from a recorded turn, or from the first after it whose tools have not finished.
    async fn replay(&self, call: &mut Call<'_>, first: TurnId) -> Result<Option<Source>, Refusal> {
        self.commit_outcomes(&mut call.results).await?;
        call.results.clear();
        let turn = self.skip_finished(call, first).await?;
        let is_stateful =
            |name: &str| self.rules.of(name).is_some_and(|rule| rule.kind == ToolKind::Stateful);
        let is_new_work = turn.answer.is_none() || !turn.calls().iter().all(|call| is_stateful(&call.name));
        self.check_files(&call.path, is_new_work).await?;
        if let Some((recorded, _)) = &turn.answer {
            let answer = self.read_answer(turn.id()).await?;
            return self.deliver(call, (turn.id(), &answer, &recorded.usage), None).await;
        }
        if let Some(failure) = self.failure_to_replay(&turn) {
            let mut headers = failure.headers();
            forbid_retry(&mut headers);
            call.reply.fail(failure.status, headers, failure.body());
            return Ok(None);
        }
        if turn.request.identity() != call.request.identity() {
            call.request = self.read_request(turn.id()).await?;
        }
        self.forward(call, turn.id(), None).await
    }

    /// The turn's failure, if the agent then had the same messages answered in another way, as by a fallback model.
    /// A second try might succeed, and take the agent off the path that it has taken.
    fn failure_to_replay(&self, turn: &Turn) -> Option<Refusal> {
        let (failure, _) = turn.failure.as_ref()?;
        let has_fallback = self.visit(|history, visits| {
            let mut others = history.turns.with_history(turn.request.history);
            others.any(|other| other.at > turn.at && visits.unvisited.contains_key(&other.at))
        });
        let status = StatusCode::from_u16(failure.status).ok().filter(|_| has_fallback)?;
        Some(Refusal { status, message: format!("in an earlier attempt, {}", failure.cause.message) })
    }
}
