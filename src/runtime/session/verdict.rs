//! The calls with which an agent ends its attempt: `complete` and `fail`.

use serde_json::Value;

use super::{Session, saving::Saving};
use crate::{
    api::ExactIntegers,
    journal::{Entry, FailureClass, History, OUTPUTS_KEY, OutputsPlaceholder, Record, Verdict},
    protocol::{CallError, CompleteRunRequest, EmptyReply, FailAttemptRequest, RawJson, check_name},
    runtime::{canonical, excerpt::LONGEST_MESSAGE, limits::is_over},
    util::{blocking::heavy, text},
};

/// Larger outputs are kept in the journal, and the run's status has a placeholder.
const LARGEST_IN_STATUS: usize = 64 << 10;
const DEEPEST_OUTPUTS: usize = 32;
const MAX_CAUSES: usize = 1000;
const MAX_REVISITS: usize = 64;

impl Session {
    pub async fn complete_run(&self, call: CompleteRunRequest) -> Result<EmptyReply, CallError> {
        let _call = self.enter_new_work().await?;
        let (outputs, whole) = match call.outputs {
            Some(outputs) if !self.fits_status(&outputs)? => {
                let placeholder = heavy(outputs.size(), || OutputsPlaceholder::text_for(outputs.text()));
                (Some(placeholder), Some(outputs))
            }
            outputs => (outputs.map(|outputs| outputs.text().to_owned()), None),
        };
        self.refuse_if_cut_short()?;
        self.refuse_if_compensated().await?;
        let mut value = None;
        if let Some(whole) = whole {
            let staged = self.writer.stage_apart(whole.into_bytes()).await?;
            value = Some(staged.entry(|value| Record::Put { key: OUTPUTS_KEY.into(), value }));
        }
        self.conclude(Verdict::Complete { outputs }, value).await
    }

    /// Whether the outputs go into the status, and not into the journal alone. Those that are small enough are
    /// refused if a status would not keep them exactly.
    fn fits_status(&self, outputs: &RawJson) -> Result<bool, CallError> {
        if outputs.size() > LARGEST_IN_STATUS {
            return Ok(false);
        }
        canonical::digest("outputs", outputs.text(), DEEPEST_OUTPUTS)?;
        let parsed = serde_json::from_str::<Value>(outputs.text()).map_err(|error| {
            CallError::BadRequest(format!("outputs cannot be shown in a status: {error}"))
        })?;
        let exact = if self.assignment.on_cluster { ExactIntegers::OnCluster } else { ExactIntegers::Local };
        exact.check(outputs.text()).map_err(|why| CallError::TooLarge(format!("outputs: {why}")))?;
        Ok(!OutputsPlaceholder::resembles(&parsed))
    }

    pub async fn fail_attempt(&self, call: FailAttemptRequest) -> Result<EmptyReply, CallError> {
        let _call = self.enter_new_work().await?;
        let retry_after_ms = call.retry_after.map(|after| after.0.as_millis() as u64);
        let (retry, compensated) = (call.retry, call.compensated);
        if retry.len() + compensated.len() > MAX_CAUSES {
            return Err(CallError::TooLarge(format!(
                "retry and compensated have too many ids; the limit is {MAX_CAUSES} together"
            )));
        }
        let revisits = call.revisits;
        if revisits.len() > MAX_REVISITS {
            return Err(CallError::TooLarge(format!(
                "revisits has too many keys; the limit is {MAX_REVISITS}"
            )));
        } else if retry.is_empty() && !revisits.is_empty() {
            return Err(CallError::BadRequest("revisits needs retry".into()));
        }
        revisits.iter().try_for_each(|key| check_name("a key in revisits", key))?;
        let verdict = Verdict::Fail {
            class: call.class,
            message: text::head(&call.message, LONGEST_MESSAGE),
            retry_after_ms,
            retry,
            compensated,
            revisits,
        };
        self.conclude(verdict, None).await
    }

    /// Refuses `complete` if a step failed while the pod was being terminated. The agent may have mistaken
    /// the termination for the step's own failure, and finished on a fallback.
    fn refuse_if_cut_short(&self) -> Result<(), CallError> {
        let step = self.writer.look(|history| {
            let is_open = self.is_draining() && history.head.ledger.verdict.is_none();
            Some(history.failures.first_interrupted(self.assignment.attempt).filter(|_| is_open)?.key.clone())
        });
        step.map_or(Ok(()), |step| {
            Err(CallError::Stopped(format!(
                "the step {step:?} failed while this attempt was being stopped, so the next will run it again"
            )))
        })
    }

    /// Fails the run instead of completing it if this attempt skipped an effect that followed a step's
    /// failure in an earlier one. That effect may have been a compensation, and undone an effect that was
    /// since replayed.
    async fn refuse_if_compensated(&self) -> Result<(), CallError> {
        let left_out = self.writer.look(|history| self.failures.not_revisited(history));
        let Some((effect, step)) = left_out.first() else { return Ok(()) };
        let message = format!(
            "the effect {effect:?} was made after {step:?} had failed, and not when that was tried again. If it \
             was a compensation, this attempt has taken for done what it undid. Check that; a retry then \
             completes the run. To avoid this, raise Final after a compensation"
        );
        let verdict = Verdict::Fail {
            class: FailureClass::Permanent,
            message: message.clone(),
            retry_after_ms: None,
            retry: Vec::new(),
            compensated: Vec::new(),
            revisits: left_out.iter().map(|(effect, _)| effect.clone()).collect(),
        };
        self.conclude(verdict, None).await?;
        Err(CallError::Stopped(text::printable(&message)))
    }

    /// How a verdict saves the workspace. A failure saves nothing, as the next attempt resumes from the last
    /// record.
    fn saving_for(&self, verdict: &Verdict) -> Option<Saving> {
        let (is_over, is_resolved) = self.writer.look(|history| {
            (
                is_over(history),
                history.head.progress.unresolved.is_empty() && history.head.ledger.children.open.is_empty(),
            )
        });
        let is_replaying = self.writer.look(|history| history.head.ledger.replaying);
        let is_sure_to_succeed = is_resolved && !is_replaying && !self.assignment.requires_outputs;
        (matches!(verdict, Verdict::Complete { .. }) && self.assignment.workspace && !is_over)
            .then_some(if is_sure_to_succeed { Saving::Files } else { Saving::FinalFiles })
    }

    /// Records the verdict, with the value that holds large outputs. Only an attempt's first verdict counts,
    /// and an identical one is taken for a resent call.
    async fn conclude(&self, verdict: Verdict, value: Option<Entry>) -> Result<EmptyReply, CallError> {
        let saving = self.saving_for(&verdict);
        let plan = move |history: &History| match (&history.head.ledger.verdict, &history.head.ledger.stop) {
            (Some(first), _) => {
                (vec![], (*first != verdict).then(|| "has already completed or failed".to_owned()))
            }
            (None, Some(stop)) if matches!(verdict, Verdict::Complete { .. }) => {
                (vec![], Some(format!("was stopped, as {}", stop.message)))
            }
            (None, _) => {
                (value.iter().cloned().chain([Record::Verdict(verdict.clone()).into()]).collect(), None)
            }
        };
        let refusal = match saving {
            Some(saving) => self.commit_saving(saving, "verdict".into(), plan).await?,
            None => self.writer.commit("verdict".into(), plan).await?,
        };
        match refusal {
            Some(why) => Err(CallError::Stopped(format!("this attempt {why}; the agent should exit"))),
            None => Ok(EmptyReply {}),
        }
    }
}
