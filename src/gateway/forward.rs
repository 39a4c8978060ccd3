//! Gets a turn's answer from the provider, within the budgets, and commits it or its failure.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use axum::http::HeaderMap;

use super::{
    admission::{Admitted, Reservation},
    policy::MAX_FAILURES_IN_A_ROW,
    pricing::{estimate_input, note_tier, price_of, price_paid, tokens_in, usage_of},
    record::Recording,
    relay::{Failed, Received, Relay, usage_entry},
    release::{Fresh, marks_of},
    reply::{Refusal, forbid_retry},
    state::{Call, Gateway, Mode, NewTurn, Source, stop_entry},
    tokens::TokenSink,
    wire::{Answer, Request, Tokens},
};
use crate::{
    journal::{
        Entry, Escalation, FailureClass, History, ModelAnswer, ModelApi, ModelFailure, Record, TurnId, Usage,
    },
    util::ambient::Id,
};

/// A longer `Retry-After` ends the attempt, so that it is waited out with no pod.
const LONGEST_WAIT_IN_POD: Duration = Duration::from_secs(30);
/// The output that is reserved for a request that sets no limit of its own.
const USUAL_OUTPUT: u64 = 4096;

/// Holds a call's place in the budgets, and lets it finish after a stop as a step may.
struct InFlight<'a>(&'a Gateway, TurnId, Id);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let Self(gateway, turn, work) = self;
        gateway.admission.release(*turn);
        gateway.session.set_under_way(*work, false);
        gateway.note_change();
    }
}

fn most_output(request: &Request) -> u64 {
    let limits = ["max_completion_tokens", "max_output_tokens", "max_tokens"].iter();
    let each = limits.filter_map(|name| request.settings[name].as_u64()).next().unwrap_or(USUAL_OUTPUT);
    if request.api == ModelApi::Embeddings {
        0
    } else {
        each.saturating_mul(request.settings["n"].as_u64().unwrap_or(1))
    }
}

impl Gateway {
    /// Waits for room in the budgets. `Err` has the message and the escalation of the stop, if one is spent.
    async fn admit(
        &self,
        call: &Call<'_>,
        turn: TurnId,
    ) -> Result<Option<InFlight<'_>>, (String, Option<Escalation>)> {
        let request = &call.request;
        let has_budget = !self.session.assignment().budget.usage.is_empty();
        let most = has_budget.then(|| Tokens {
            input: estimate_input(&request.body),
            output: most_output(request),
            ..Tokens::default()
        });
        let usage = most.map(|most| usage_of(most, price_of(call.provider, request))).unwrap_or_default();
        let (wanted, mut changes) =
            (Reservation { usage, is_turn: request.api != ModelApi::Embeddings }, self.changed.subscribe());
        while self.ensure_open().is_ok() && !call.reply.gone.is_cancelled() {
            let context = self.session.context();
            match self.look(|history| {
                self.admission.try_admit((turn, &wanted), self.spec.max_turns, history, &context)
            }) {
                Admitted::Now => {
                    let in_flight = InFlight(self, turn, self.random_id());
                    self.session.set_under_way(in_flight.2, true);
                    return Ok(Some(in_flight));
                }
                Admitted::Later => drop(changes.changed().await),
                Admitted::Spent(spent) => return Err((spent, None)),
                Admitted::OutOfTurns(max) => {
                    return Err((
                        format!("spec.gateway.maxTurns ({max}) is spent"),
                        Some(Escalation::ResourceBudgetExhausted),
                    ));
                }
            }
        }
        Ok(None)
    }

    /// Sends the call's request to the provider, as the turn `id`. `new` is set unless that turn is recorded.
    pub(super) async fn forward(
        &self,
        call: &mut Call<'_>,
        id: TurnId,
        new: Option<NewTurn>,
    ) -> Result<Option<Source>, Refusal> {
        let (provider, request, view) = (call.provider, call.request.clone(), call.view.clone());
        let mut unrecorded = new.as_ref();
        if self.mode == Mode::OwnResume {
            self.commit_outcomes(&mut call.results).await?;
        }
        // If the agent dies while the model thinks, it must be known that a `once` tool has run.
        let has_outcomes = call.results.iter().any(|(result, _)| result.effect.is_some());
        if let Some(turn) = unrecorded.take_if(|_| has_outcomes) {
            self.record_request(
                &mut Recording { provider, request: &request, turn, results: &mut call.results },
                true,
            )
            .await?;
        }
        let in_flight = match self.admit(call, id).await {
            Ok(Some(in_flight)) => in_flight,
            Ok(None) => return self.ensure_open().map(|()| None),
            Err((message, escalation)) => {
                if let Some(turn) =
                    unrecorded.filter(|_| self.mode != Mode::Metered && !call.results.is_empty())
                {
                    self.record_request(
                        &mut Recording { provider, request: &request, turn, results: &mut call.results },
                        true,
                    )
                    .await?;
                }
                return Err(self.stop(message, escalation).await);
            }
        };

        let occurrence =
            self.observer.as_ref().map(|_| self.look(|history| occurrence_of(history, &request)));
        let taped =
            self.observer.as_ref().zip(occurrence).and_then(|(observer, it)| observer.earlier_answer(it));
        let (tokens, pieces) = TokenSink::new(self.spec.publish_tokens == Some(true));
        let (this_try, start) = (in_flight.2, self.session.context().now);
        let mut relay = Relay::new((self, provider), id, (&request, &view), &mut call.reply, tokens);
        let relaying = async {
            let relayed = match taped.and_then(|body| Answer::parse(request.api, body)) {
                Some(answer) => Ok(Ok(Received { answer, headers: HeaderMap::new(), held: None })),
                None => relay.run(&call.route).await,
            };
            relay.tokens.close(relayed.iter().flatten().next().map(|received| &received.answer));
            relayed
        };
        let recording = async {
            let Some(turn) = unrecorded else { return Ok(None) };
            self.record_request(
                &mut Recording { provider, request: &request, turn, results: &mut call.results },
                false,
            )
            .await
        };
        let (relayed, recorded, ()) =
            tokio::join!(biased; relaying, recording, self.publish_tokens(this_try, pieces));
        let charged = relay.charged;
        let outcome = match relayed? {
            Ok(received) => Ok(self.meter(call, id, received).await?),
            Err(failed) => Err(failed),
        };
        let usage = outcome.as_ref().map_or_else(|failed| &failed.usage, |(.., usage)| usage).clone();
        self.record_span(
            (this_try, start),
            &request,
            outcome.as_ref().map(|(received, ..)| &received.answer),
            &usage,
        );
        let mut entries: Vec<_> = usage_entry(&usage, charged.as_ref()).into_iter().collect();
        match recorded {
            Ok(request) => entries.splice(..0, request).for_each(drop),
            Err(unrecorded) => {
                self.session
                    .writer()
                    .commit(format!("model/{}", id.0), move |_: &History| (entries.clone(), ()))
                    .await?;
                return Err(unrecorded);
            }
        }
        call.results.clear();
        match outcome {
            Ok((Received { answer, headers, held }, entry, _)) => {
                self.failures_in_a_row.store(0, Relaxed);
                self.observer
                    .iter()
                    .zip(occurrence)
                    .for_each(|(observer, it)| observer.answered(it, &answer.body));
                entries.push(entry);
                self.deliver(call, (id, &answer, &usage), Some(Fresh { entries, headers, held })).await
            }
            Err(failed) => self.fail(call, id, failed, entries).await.map(|()| None),
        }
    }

    /// Prepares the record of an answer, and works out its usage.
    async fn meter(
        &self,
        call: &Call<'_>,
        turn: TurnId,
        received: Received,
    ) -> Result<(Received, Entry, Usage), Refusal> {
        let (answer, request) = (&received.answer, &call.request);
        let counted = answer.tokens().filter(|tokens| tokens.input > 0 || tokens.output > 0);
        let tokens = counted.unwrap_or_else(|| Tokens {
            input: estimate_input(&request.body),
            output: tokens_in(answer.echo().iter().map(String::len).sum()),
            ..Tokens::default()
        });
        note_tier(call.provider, request, answer);
        let usage = usage_of(tokens, price_paid(call.provider, request));
        let entry = self.session.writer().stage(answer.body.clone(), None).await?.entry(|body| {
            let (calls, ids, usage) = (marks_of(answer), answer.stored_ids(), usage.clone());
            Record::ModelAnswer(Box::new(ModelAnswer {
                turn,
                body,
                calls,
                ids,
                usage,
                estimated: counted.is_none(),
            }))
        });
        Ok((received, entry, usage))
    }

    /// Commits a failed try after `entries`, and only then tells the agent, which may exit at once.
    async fn fail(
        &self,
        call: &mut Call<'_>,
        turn: TurnId,
        failed: Failed,
        mut entries: Vec<Entry>,
    ) -> Result<(), Refusal> {
        let Failed { status, mut headers, body, cause, usage } = failed;
        let may_pass = matches!(cause.class, Some(FailureClass::RateLimited | FailureClass::Unavailable));
        let is_long = may_pass
            && cause.retry_after_ms.is_some_and(|ms| Duration::from_millis(ms) > LONGEST_WAIT_IN_POD);
        let stops = if is_long {
            Some(format!("the provider {} asks for a long wait", call.provider.name))
        } else {
            let is_endless = self.failures_in_a_row.fetch_add(1, Relaxed) >= MAX_FAILURES_IN_A_ROW;
            is_endless.then(|| format!("{MAX_FAILURES_IN_A_ROW} calls to a model in a row have failed"))
        };
        if stops.is_some() {
            forbid_retry(&mut headers);
        }
        let failure =
            ModelFailure { turn, status: status.as_u16(), cause: cause.clone(), usage, provisional: false };
        entries.push(Record::ModelFailed(Box::new(failure)).into());
        let context = self.session.context();
        let plan = move |history: &History| {
            let stop = stops
                .as_ref()
                .and_then(|why| stop_entry((history, &context), why, None, Some(cause.clone())));
            (entries.iter().cloned().chain(stop).collect(), ())
        };
        self.session.commit_work(false, format!("model/{}", turn.0), plan).await?;
        call.reply.fail(status, headers, body);
        Ok(())
    }
}

/// The request's identity, and how many equal ones have been answered.
fn occurrence_of(history: &History, request: &Request) -> (Id, usize) {
    let (identity, same) = (request.identity(), history.turns.with_history(request.history()));
    (identity, same.filter(|turn| turn.answer.is_some() && turn.request.identity() == identity).count())
}
