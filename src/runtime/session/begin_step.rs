//! Beginning a step or an effect: the agent is told to run it, or given what was recorded.

use std::time::Duration;

use super::{Session, step_pages};
use crate::{
    journal::{Caller, EffectKind, Halt, History, Outruns, SavedWith, ValueId},
    protocol::{
        AbandonedSteps, BeginReply, BeginRequest, CallError, OutrunBy, RawJson, ReplayedResult, StartedStep,
        check_name,
    },
    runtime::{
        begin::{self, BeginDecision, Purpose, StepCall},
        canonical::input_digest,
        excerpt::excerpt,
        failures,
        step_details::annotate_effect,
        token::{Token, Try},
    },
    util::ambient::Id,
};

/// The limit on each list of keys or ids in a `begin`.
const MAX_LISTED: usize = 64;
/// How often a call that waits out an effect's timeout checks whether the effect has been resolved.
const EFFECT_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long a retry waits for parallel work to call the fallback of a replayed failure, and how often it
/// checks.
const FALLBACK_WAIT: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(20));

/// Validates a request. `run` is the id of this `begin`, which stays the same when the call is resent.
pub(super) fn check(request: BeginRequest, run: Id) -> Result<StepCall, CallError> {
    check_name("key", &request.key)?;
    let outruns = request.outruns.map(|AbandonedSteps { keys, within }| Box::new(Outruns { keys, within }));
    let (uses, answers, follows) = (request.uses, request.answers, request.follows);
    let abandoned = outruns.as_ref().map(|outruns| &outruns.keys[..]).unwrap_or_default();
    let mistakes = [
        (
            request.effect == Some(EffectKind::Reconcile) && request.timeout.is_none(),
            "an effect of the kind reconcile needs a timeout",
        ),
        (
            request.idempotent_for.is_some() && request.effect != Some(EffectKind::Idempotent),
            "idempotentFor is for effects of the kind idempotent",
        ),
        (
            request.max_age.is_some() && request.effect.is_some(),
            "maxAge is for observations, which have no effect",
        ),
        (!uses.is_empty() && request.effect.is_none(), "uses is for effects"),
        (
            answers.len() + follows.len() + abandoned.len() > 0 && request.effect.is_none(),
            "answers, follows and outruns are for effects",
        ),
    ];
    if let Some((_, mistake)) = mistakes.into_iter().find(|(made, _)| *made) {
        return Err(CallError::BadRequest(mistake.into()));
    }
    let lists = [
        ("uses", "keys", uses.len()),
        ("answers", "ids", answers.len()),
        ("follows", "ids", follows.len()),
        ("outruns", "keys", abandoned.len()),
    ];
    if let Some((field, items, _)) = lists.into_iter().find(|(.., len)| *len > MAX_LISTED) {
        return Err(CallError::TooLarge(format!("{field} has too many {items}; the limit is {MAX_LISTED}")));
    }
    abandoned.iter().try_for_each(|key| check_name("a key in outruns", key))?;
    uses.iter().try_for_each(|key| check_name("a key in uses", key))?;
    request.task.iter().try_for_each(|task| check_name("task", task))?;
    Ok(StepCall {
        caller: Caller::new(request.within, request.task.as_deref()),
        declined: request.diverged.map(|id| (id, true)).or(request.cannot_replay.map(|id| (id, false))),
        input: input_digest(request.input.as_ref().map(RawJson::text))?,
        excerpt: request
            .shown
            .as_ref()
            .or(request.input.as_ref())
            .filter(|_| request.sensitive != Some(true))
            .and_then(excerpt),
        timeout: request.timeout.map(|duration| duration.0),
        idempotent_for: request.idempotent_for.map(|duration| duration.0),
        max_age: request.max_age.map(|duration| duration.0),
        key: request.key,
        effect: request.effect,
        run,
        uses,
        answers,
        follows,
        outruns,
    })
}

/// Whether the reply to a `begin` is the same whichever other plain work has been committed.
fn is_plain(history: &History, call: &StepCall) -> bool {
    call.effect.is_none() && history.effects.get(&call.key).is_none() && !history.failures.has_key(&call.key)
}

/// The reply for an effect whose result a person has given.
fn replay_text(result: &str) -> BeginReply {
    BeginReply::Replay(ReplayedResult { result: RawJson::stored(result.to_owned()), ..Default::default() })
}

impl Session {
    /// Tells the agent to run a step, or replays it. `id` is the call's id, if the agent may resend it.
    pub async fn begin_step(&self, request: BeginRequest, id: Option<Id>) -> Result<BeginReply, CallError> {
        let _call = self.enter_plain_work().await?;
        let (sensitive, input) = (request.sensitive, request.input.clone().unwrap_or_default());
        let shown = request.shown.clone();
        let (peek, watch) = (request.peek == Some(true), request.watch == Some(true));
        let call = check(request, id.unwrap_or_else(|| self.writer.journal().ambient().random_id()))?;

        let subject = format!("step/{}", call.key);
        if self.may_lag()
            && (self.writer.is_committing(&subject) || !self.writer.look(|history| is_plain(history, &call)))
        {
            self.flush().await?;
        }
        self.note_sensitive(sensitive).await?;
        if peek {
            return self.peek(&call).await;
        }
        let give_up_at = tokio::time::Instant::now() + FALLBACK_WAIT.0;
        while self.writer.look(|history| self.failures.awaits_fallback(history, &call))
            && tokio::time::Instant::now() < give_up_at
        {
            tokio::time::sleep(FALLBACK_WAIT.1).await;
        }
        let (handling, this_try) = self.writer.look(|history| {
            let next = self.failures.next(history, &call);
            (next.0, Try::new(history, &call, next))
        });
        let readable = Some(shown.as_ref().unwrap_or(&input)).filter(|_| sensitive != Some(true));
        loop {
            let (asked, context) = (call.clone(), self.context());
            let (details, kept) = (self.details.clone(), readable.cloned());
            let plan = move |history: &History| {
                let planned = begin::plan(history, &asked, &context);
                let (mut entries, decision) =
                    failures::apply_handling(history, &asked.key, handling, planned, &context);
                if let Some(input) = &kept {
                    annotate_effect(&mut entries, || details.of_input(history, input));
                }
                (entries, decision)
            };
            return Ok(
                match self.decide_saving(self.intent_saves(&call.key), subject.clone(), plan).await? {
                    BeginDecision::Replay(result) => {
                        self.check_for_repeated_edits(|| SavedWith::Step(call.key.clone())).await;
                        self.replay(result).await?
                    }
                    BeginDecision::ReplayText(result) => replay_text(&result),
                    BeginDecision::Failed(id) => {
                        let slot = |history: &History| {
                            history.failures.get(&call.key, id).map(|it| it.record.0).into_iter().collect()
                        };
                        self.writer.fetch_slots(slot).await?;
                        let failure =
                            self.writer.look(|history| failures::replayed_failure(history, &call.key, id));
                        BeginReply::Failed(failure.map_err(Halt::from)?)
                    }
                    BeginDecision::Go(purpose, idempotency_key) => {
                        let is_listed = matches!(purpose, Purpose::Plain { max_age_ms: None });
                        let sent = is_listed.then(|| step_pages::digest_as_sent(input.text()));
                        let token = Token {
                            key: call.key,
                            input: call.input,
                            sent,
                            run: call.run,
                            purpose,
                            this_try,
                        };
                        self.details.note_begun(&token, readable, self.context().now);
                        self.start_step(&token, idempotency_key, watch)
                    }
                    BeginDecision::NotBefore(time) => {
                        self.sleep_until(time, EFFECT_POLL_INTERVAL).await?;
                        continue;
                    }
                    BeginDecision::Stale(keys) => BeginReply::Stale { keys },
                    BeginDecision::Stop => BeginReply::Stop(self.stop()),
                    BeginDecision::Refused(why) => return Err(CallError::BadRequest(why)),
                },
            );
        }
    }

    /// Gives a recorded result if there is one, and begins nothing.
    async fn peek(&self, call: &StepCall) -> Result<BeginReply, CallError> {
        let context = self.context();
        Ok(match self.writer.look(|history| begin::plan(history, call, &context).1) {
            BeginDecision::Replay(result) => self.replay(result).await?,
            BeginDecision::ReplayText(result) => replay_text(&result),
            _ => BeginReply::Absent,
        })
    }

    async fn replay(&self, result: ValueId) -> Result<BeginReply, Halt> {
        let (note, is_after_failure) = self.writer.look(|history| {
            (step_pages::note_on(history, result), history.failures.is_after_retried_command(result))
        });
        Ok(BeginReply::Replay(ReplayedResult {
            // Only a client that keeps notes can tell whether the result depends on the failed command.
            after_failure: is_after_failure && note.is_some(),
            note,
            // It is read from the store and not from memory, so that a lost blob is detected now.
            result: RawJson::stored(self.writer.read_all(&[result]).await?.pop().unwrap_or_default()),
        }))
    }

    /// Notes that the step of `token` is under way, and tells the agent to run it or to probe for it.
    fn start_step(&self, token: &Token, idempotency_key: Id, watch: bool) -> BeginReply {
        self.activity.step_begun(token.run);
        self.repeated_edits.note_new_work();
        self.failures.note_begun(token.run, self.writer.look(|history| history.head.slot));
        let started = StartedStep {
            id: token.this_try.id,
            token: self.tokens.encode(token),
            idempotency_key,
            watch_port: watch.then(|| self.workers.port().ok()).flatten(),
            outrun_by: self.writer.look(|history| {
                let effect = history.effects.outrunning(&token.key)?;
                Some(OutrunBy { key: effect.key.clone(), within: effect.outruns.as_ref()?.within })
            }),
        };
        match token.purpose {
            Purpose::Probe(_) => BeginReply::Reconcile(started),
            Purpose::Plain { .. } | Purpose::Effect => BeginReply::Run(started),
        }
    }
}
