//! The end of a step or an effect: recording its result or its failure.

use std::time::Duration;

use serde_json::json;

use super::Session;
use crate::{
    journal::{Effect, FailedCall, Failure, History, Outcome, Record, RecordedStep, RequestKind},
    protocol::{
        CallError, CompleteStepReply, CompleteStepRequest, FailStepReply, FailStepRequest,
        FailedEffectOutcome, RawJson, StopAction,
    },
    runtime::{
        begin::{self, Purpose},
        excerpt::LONGEST_MESSAGE,
        failures::{self, ReplayObstacle},
        limits::is_over,
        step_details::StepEnd,
        token::{Token, Try},
        workers::Killed,
    },
    util::{ambient::Id, text},
};

const LARGEST_NOTE: usize = 8 << 10;
pub(crate) const LARGEST_ERROR: usize = 1 << 20;

impl Session {
    /// Records a step's result. If a step runs twice concurrently, the first result is the one that is
    /// replayed.
    pub async fn record_result(&self, request: CompleteStepRequest) -> Result<CompleteStepReply, CallError> {
        let _call = self.enter()?;
        let token = self.tokens.decode(&request.token)?;
        let end = StepEnd::new(&token, &request.usage);
        let Token { key, input, sent, run, purpose, this_try } = token;
        if request.note.as_ref().is_some_and(|note| note.size() > LARGEST_NOTE) {
            return Err(CallError::TooLarge(format!("note is over the limit of {} KiB", LARGEST_NOTE >> 10)));
        }
        let note = request.note.map(|note| note.text().to_owned());
        let usage = self.reported_usage(request.usage)?;
        let result = request.result.unwrap_or_default().into_bytes();
        let (staged, _keeps_base) = self.stage_result(result.clone()).await?;
        let (may_lag, own_key) = (self.may_lag(), key.clone());
        let (subject, context) = (format!("step/{key}"), self.context());
        let (began, details) = (self.failures.note_ended(run), self.details.clone());
        let plan = move |history: &History| {
            if let Some(first) = history.calls.get(&run) {
                return (vec![], *first == 1);
            }
            if let Some(obstacle) = this_try.repeats {
                let asks = failures::escalate(history, &key, this_try.id, obstacle, &context).0;
                return (
                    usage.iter().cloned().chain([Record::Call(run).into()]).chain(asks).collect(),
                    false,
                );
            }
            let (key, note) = (key.clone(), note.clone());
            // A failure may yet be committed ahead of a step that lags.
            let began = began.filter(|began| may_lag || history.failures.has_any_after(*began));
            let closes = Some(this_try.id).filter(|id| history.failures.has_any_within(*id));
            let entry = match purpose {
                Purpose::Plain { max_age_ms } => {
                    let expired = |step: &RecordedStep| {
                        max_age_ms.is_some_and(|age| context.since(step.at) > Duration::from_millis(age))
                    };
                    let open = history.stale.contains(&key)
                        || history.steps.get(&key).is_none_or(|step| step.input != input || expired(step));
                    open.then(|| {
                        staged.entry(|result| Record::Step {
                            key,
                            input,
                            sent,
                            run,
                            result,
                            max_age_ms,
                            began,
                            closes,
                            note,
                        })
                    })
                }
                Purpose::Effect | Purpose::Probe(_) => {
                    let effect = history.effects.get(&key).filter(|effect| effect.intent.input == input);
                    let open = effect.is_some_and(|effect| {
                        matches!(effect.outcome, Outcome::Unknown { .. } | Outcome::NotApplied)
                    });
                    open.then(|| staged.entry(|result| Record::Applied { key, run, result, closes, note }))
                }
            };
            // A result that lost the race is not recorded, but its usage still counts.
            let recorded = entry.is_some();
            let annotation = recorded.then(|| details.of_end(history, run, &context)).flatten();
            let entry = entry.or_else(|| usage.is_some().then(|| Record::Call(run).into()));
            (usage.iter().cloned().chain(entry).chain(annotation).collect(), recorded)
        };
        let recorded = self.record((subject.clone(), may_lag.then_some(subject)), plan).await?;
        let find = |history: &History| match history.effects.get(&own_key) {
            Some(Effect { outcome: Outcome::Applied(result), intent, .. }) if intent.run == run => {
                Some(*result)
            }
            _ => history.steps.get(&own_key).filter(|step| step.run == run).map(|step| step.result),
        };
        if recorded {
            self.remember_result(find, result);
        }

        self.activity.step_ended(run);
        self.details.note_ended(end, &self.context());
        Ok(CompleteStepReply { recorded })
    }

    /// Records a step's failure, and resolves its effect or escalates the run if the failure calls for that.
    pub async fn record_failure(&self, request: FailStepRequest) -> Result<FailStepReply, CallError> {
        let _call = self.enter()?;
        let token = self.tokens.decode(&request.token)?;
        let mut end = StepEnd::new(&token, &request.usage);
        let Token { key, input, run, purpose, this_try, .. } = token;
        if request.error.as_ref().is_some_and(|error| error.size() > LARGEST_ERROR) {
            return Err(CallError::TooLarge(format!(
                "error is over the limit of {} MiB",
                LARGEST_ERROR >> 20
            )));
        }
        let usage = self.reported_usage(request.usage)?;
        let (message, context) = (text::head(&request.message, LONGEST_MESSAGE), self.context());
        let is_sensitive = self.writer.look(|history| history.head.progress.sensitive);
        end.error = Some(if is_sensitive { "the step has failed".into() } else { message.clone() });
        let call = Id::digest(&[&run.0, b"fail"]);
        let not_applied = request.outcome == Some(FailedEffectOutcome::NotApplied);
        // A probe that reports an `error` has raised it in the agent. That is no answer, so the probe may run
        // again.
        let is_probes_answer = matches!(purpose, Purpose::Probe(_)) && request.error.is_none();
        let stops = is_probes_answer && !not_applied;
        let is_stopping = self.is_draining() || (request.error.is_none() && self.writer.look(is_over));
        let Try { id, caller, round, position, repeats, .. } = this_try;
        let hidden = is_probes_answer || repeats.is_some();
        let interrupted = request.interrupted.unwrap_or_default() || is_stopping;
        let error = request.error.filter(|_| !hidden).map(|error| error.text().to_owned());
        let failed = FailedCall {
            id,
            input,
            caller,
            round,
            position,
            error,
            exit_code: request.exit_code,
            interrupted,
            hidden,
        };
        let failed_with = request.exit_code;
        let (may_stop, details) = (stops || repeats.is_some(), self.details.clone());
        let noted = self.writer.commit(format!("step/{key}"), move |history| {
            if history.calls.contains_key(&call) {
                return (vec![], ());
            }
            let failed = Record::StepFailed {
                key: key.clone(),
                run,
                message: message.clone(),
                call: Some(Box::new(failed.clone())),
            };
            let mut entries: Vec<_> =
                usage.iter().cloned().chain([Record::Call(call).into(), failed.into()]).collect();
            entries.extend(details.of_end(history, run, &context));
            let effect = history.effects.get(&key).filter(|effect| effect.is_unknown());
            let decides_outcome = effect.is_some_and(|effect| match purpose {
                // A repeated try that did nothing does not prove that the earlier try did nothing.
                Purpose::Effect => effect.intent.run == run && !effect.repeated,
                Purpose::Probe(intent) => effect.intent.run == intent,
                Purpose::Plain { .. } => false,
            });
            if decides_outcome && not_applied {
                entries.push(Record::NotApplied { key: key.clone() }.into());
            } else if decides_outcome && stops {
                entries.extend(
                    begin::escalate(history, RequestKind::UnknownEffect, (&key, input, None), &context).0,
                );
            }
            let differs = |it: &Failure| {
                failures::are_of_different_types(&it.message, &message)
                    || it.exit_code.zip(failed_with).is_some_and(|(before, now)| before != now)
            };
            if let Some(obstacle) =
                repeats.filter(|obstacle| *obstacle == ReplayObstacle::NotRebuilt && !interrupted)
                && history.failures.get(&key, id).is_some_and(differs)
            {
                entries.extend(failures::escalate(history, &key, id, obstacle, &context).0);
            }
            (entries, ())
        });
        noted.await?;
        self.failures.note_ended(run);
        self.activity.step_ended(run);
        self.details.note_ended(end, &self.context());
        Ok(if may_stop && self.writer.look(is_over) {
            FailStepReply { action: Some(StopAction::Stop), message: self.stop().message }
        } else {
            FailStepReply::default()
        })
    }

    /// Records a failure for each step whose process has been killed. See [`crate::runtime::workers`].
    pub(super) async fn fail_steps_of_dead_workers(&self) {
        let _recording = self.workers.recording.lock().await;
        for Killed { token, within } in self.workers.take_killed() {
            let failure = FailStepRequest {
                token,
                message: "the process that ran the step was killed".into(),
                error: Some(RawJson::stored(json!({"killedWithin": within.as_secs() + 1}).to_string())),
                interrupted: Some(self.writer.look(is_over)),
                ..FailStepRequest::default()
            };
            // An error means that the token is invalid, or that the attempt has halted, which the next call
            // detects.
            let _ = self.record_failure(failure).await;
        }
    }
}
