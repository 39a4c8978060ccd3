//! One attempt's side of the agent protocol: what it knows of the run, and the agent's last word.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{canonical, error::CallError};
use crate::{
    api::parse_duration,
    handoff::{Assignment, Report},
    journal::{FailureClass, Halt, History, Journal, Pod, Record, ValueId, Verdict, Writer},
    text,
};

/// Outputs go in the run's status.
const LARGEST_OUTPUTS: usize = 64 << 10;
const DEEPEST_OUTPUTS: usize = 32;
pub(super) const LONGEST_MESSAGE: usize = 1000;
/// How long an agent may take to exit after its last word.
const LINGER: Duration = Duration::from_secs(10);

/// A JSON reply in parts, so that an agent's own JSON goes back as it came and is not copied.
pub type Reply = Vec<Bytes>;

pub(super) fn reply(json: Value) -> Reply {
    vec![json.to_string().into()]
}

pub struct Session {
    pub(super) writer: Writer,
    pub(super) assignment: Assignment,
    input: Bytes,
    /// The last state that was read or written, against which the next is compared.
    pub(super) state: tokio::sync::Mutex<Option<(ValueId, Bytes)>>,
    draining: AtomicBool,
    verdict_at: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Complete<'a> {
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fail {
    class: FailureClass,
    #[serde(default)]
    message: String,
    retry_after: Option<Value>,
}

/// A duration in a call is text, or a number of seconds as in the Retry-After header.
pub(super) fn duration(field: &str, value: &Value) -> Result<Duration, CallError> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = text.parse::<f64>().map_or(text.clone(), |seconds| format!("{seconds:.3}s"));
    parse_duration(&text).map_err(|why| CallError::BadRequest(format!("{field}: {why}")))
}

impl Session {
    /// Reads the journal and binds the attempt to `pod`. Once this returns, the agent may start.
    pub async fn open(
        journal: Journal,
        assignment: Assignment,
        pod: Pod,
        scratch: &Path,
    ) -> Result<Self, Halt> {
        let input = async {
            match assignment.input {
                Some(blob) => Ok(journal.read_blob(assignment.journal.id, blob).await?),
                None => Ok(Bytes::from_static(b"null")),
            }
        };
        let writer = Writer::open(
            journal.clone(),
            assignment.journal,
            (assignment.owner.clone(), assignment.attempt, pod),
            scratch,
        );
        let (writer, input) = tokio::try_join!(writer, input)?;
        let verdict_at =
            Mutex::new(writer.look(|history| history.head.ledger.verdict.is_some()).then(Instant::now));
        let session = Self {
            writer,
            assignment,
            input,
            state: Default::default(),
            draining: AtomicBool::new(false),
            verdict_at,
        };
        // A damaged checkpoint should stop the run before its agent starts.
        session.last_checkpoint(&mut *session.state.lock().await).await?;
        Ok(session)
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Tells the agent that its pod is being terminated.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub fn is_lingering(&self) -> bool {
        self.verdict_at.lock().is_some_and(|at| at.elapsed() >= LINGER)
    }

    pub fn report(&self) -> Report {
        let (slot, progress) = self.writer.look(|history| (history.head.slot, history.head.progress.clone()));
        Report {
            attempt: self.assignment.attempt,
            slot,
            progress: Some(progress),
            lingering: self.is_lingering(),
            ..Report::default()
        }
    }

    pub(super) fn unless_halted(&self) -> Result<(), CallError> {
        self.writer.halt().map_or(Ok(()), |halt| Err(halt.into()))
    }

    pub async fn describe(&self) -> Result<Reply, CallError> {
        let checkpoint = self.last_checkpoint(&mut *self.state.lock().await).await?;
        let mut about = self.writer.look(|history| self.about(history)).to_string();
        about.pop();
        let mut parts = vec![format!(r#"{about},"input":"#).into(), self.input.clone()];
        match checkpoint {
            Some((checkpoint, state)) => {
                let start = format!(
                    r#","checkpoint":{{"number":{},"step":{},"state":"#,
                    checkpoint.number,
                    json!(checkpoint.step)
                );
                parts.extend([start.into(), state, "}}".into()]);
            }
            None => parts.push(r#","checkpoint":null}"#.into()),
        }
        Ok(parts)
    }

    fn about(&self, history: &History) -> Value {
        let (ledger, budget) = (&history.head.ledger, &self.assignment.budget);
        // An attempt that never got as far as an agent is no reason that this one could use.
        let resume = ledger.past.iter().rfind(|past| past.bound.is_some()).map(|past| {
            let away = ledger.bound.as_ref().zip(history.paused_since).map(|(bound, since)| bound.at.duration_since(since));
            json!({"reason": past.ending.cause.reason, "pausedSeconds": away.unwrap_or_default().as_secs().max(0)})
        });
        json!({
            "runId": self.assignment.run_id,
            "attempt": self.assignment.attempt,
            "resume": resume,
            "budget": {
                "failures": budget.failures.saturating_sub(ledger.spent.failures),
                "disruptions": budget.disruptions.saturating_sub(ledger.spent.disruptions),
                "deferrals": budget.deferrals.saturating_sub(ledger.streak.deferrals),
            },
            "draining": self.draining.load(Ordering::Relaxed),
        })
    }

    pub fn heartbeat(&self) -> Reply {
        reply(json!({"draining": self.draining.load(Ordering::Relaxed)}))
    }

    pub async fn complete(&self, call: Complete<'_>) -> Result<Reply, CallError> {
        if let Some(outputs) = call.outputs {
            let size = outputs.get().len();
            if size > LARGEST_OUTPUTS {
                let message = format!(
                    "outputs has {size} bytes; the limit is 64 KiB ({LARGEST_OUTPUTS} bytes). Keep large results elsewhere"
                );
                return Err(CallError::TooLarge(message));
            }
            canonical::digest("outputs", outputs, DEEPEST_OUTPUTS)?;
            serde_json::from_str::<Value>(outputs.get()).map_err(|error| {
                CallError::BadRequest(format!("outputs cannot be shown in a status: {error}"))
            })?;
        }
        self.conclude(Verdict::Complete { outputs: call.outputs.map(|outputs| outputs.get().to_owned()) })
            .await
    }

    pub async fn fail(&self, call: Fail) -> Result<Reply, CallError> {
        let retry_after = call.retry_after.map(|after| duration("retryAfter", &after)).transpose()?;
        let retry_after_ms = retry_after.map(|after| after.as_millis() as u64);
        self.conclude(Verdict::Fail {
            class: call.class,
            message: text::head(&call.message, LONGEST_MESSAGE),
            retry_after_ms,
        })
        .await
    }

    /// The first verdict stands. The same one again is a resent call.
    async fn conclude(&self, verdict: Verdict) -> Result<Reply, CallError> {
        let stands =
            self.writer.commit("verdict".into(), move |history| match &history.head.ledger.verdict {
                None => (vec![Record::Verdict(verdict.clone()).into()], true),
                Some(first) => (vec![], *first == verdict),
            });
        if !stands.await? {
            return Err(CallError::Stopped(
                "this attempt has already completed or failed; the agent should exit".into(),
            ));
        }
        self.verdict_at.lock().get_or_insert_with(Instant::now);
        Ok(reply(json!({})))
    }
}
