//! What `agentrun test` adds to a run: crashes at named steps, and a log of the agent's calls with their results.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::{
    answers::KeyPattern,
    fields::Fields,
    trace::{Kind, Trace},
};
use crate::{api::AgentRunStatus, journal::Halt, protocol::CallError, util::text};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The moment in a step at which the agent is killed.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Moment {
    /// The step has not begun.
    Before,
    /// Its work is done, and its result is lost.
    During,
    /// Its result is stored, and the agent has not been told.
    After,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    /// The agent has done the work and sent a result, which a crash may have lost.
    Ran,
    Failed,
    /// The agent was told to do the work, and has not reported its end.
    Interrupted,
    Probed,
    /// The agent has got a recorded result, failure or answer.
    Replayed,
    /// A wait is open, an observation is stale or an effect is in doubt.
    Stopped,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedCall {
    attempt: u32,
    kind: String,
    key: String,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
}

#[derive(Serialize)]
pub struct TestReport {
    pub status: AgentRunStatus,
    pub outputs: Option<Box<RawValue>>,
    pub calls: Vec<LoggedCall>,
    /// The progress events, in order.
    pub events: Vec<Box<RawValue>>,
    /// The answers and the crashes that nothing has matched, as flags.
    pub unused: Vec<String>,
}

#[derive(Default)]
struct State {
    /// The crashes that are yet to come.
    crashes: Vec<(Moment, KeyPattern)>,
    /// The latest attempt that was killed.
    crashed: Option<u32>,
    calls: Vec<LoggedCall>,
    /// The position in `calls` of each step that has begun, by its token.
    begun: HashMap<String, usize>,
}

pub struct Script {
    state: Mutex<State>,
    trace: Arc<Mutex<Trace>>,
    /// Tells the driver to kill the agent.
    kill: Arc<Notify>,
}

impl Script {
    pub(super) fn new(
        crashes: Vec<(Moment, KeyPattern)>,
        trace: Arc<Mutex<Trace>>,
        kill: Arc<Notify>,
    ) -> Self {
        Self { state: Mutex::new(State { crashes, ..State::default() }), trace, kill }
    }

    /// Holds a call of an attempt that is being killed, so that nothing more is recorded, and then refuses it.
    /// An agent inside a test's own process outlives the kill, and stops at that refusal.
    pub(super) async fn admit(&self, attempt: u32) -> Result<(), CallError> {
        if self.state.lock().crashed < Some(attempt) {
            return Ok(());
        }
        while self.trace.lock().attempt == attempt {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(Halt::Fenced("the test has crashed it".into()).into())
    }

    /// Kills the agent if a crash is due at this moment of the step `key`.
    pub(super) async fn reach(&self, attempt: u32, moment: Moment, key: &str) -> Result<(), CallError> {
        {
            let mut state = self.state.lock();
            let due = state.crashes.iter().position(|(at, pattern)| *at == moment && pattern.matches(key));
            if let Some(position) = due.filter(|_| state.crashed < Some(attempt)) {
                state.crashes.remove(position);
                state.crashed = Some(attempt);
                self.kill.notify_one();
            }
        }
        self.admit(attempt).await
    }

    /// Logs a `begin` or a wait, with the runtime's reply.
    pub(super) fn note_call(
        &self,
        attempt: u32,
        key: &str,
        call: &Fields,
        reply: &RawValue,
        answer: &Fields,
    ) {
        let (kind, input) = call.kind_and_input();
        let outcome = match answer.action.as_deref() {
            Some("absent" | "pending") => return,
            Some("run") => Outcome::Interrupted,
            Some("reconcile") => Outcome::Probed,
            Some("replay" | "failed" | "resolved" | "joined" | "spawned") => Outcome::Replayed,
            _ => Outcome::Stopped,
        };
        let is_answer = kind.is_single_call() && kind != Kind::Sleep && matches!(outcome, Outcome::Replayed);
        let mut state = self.state.lock();
        let position = state.calls.len();
        state.begun.extend(answer.token.clone().map(|token| (token, position)));
        state.calls.push(LoggedCall {
            attempt,
            kind: kind.to_string(),
            key: key.into(),
            outcome,
            input: input.map(RawValue::to_owned),
            result: if is_answer { Some(reply) } else { answer.result }.map(RawValue::to_owned),
            message: answer.message.clone(),
            idempotency_key: answer.idempotency_key.clone(),
        });
    }

    /// Logs a step's `complete` or `fail`, and returns its key.
    pub(super) fn note_end(&self, call: &Fields, has_failed: bool) -> Option<String> {
        let mut state = self.state.lock();
        let position = state.begun.remove(call.token.as_ref()?)?;
        let logged = &mut state.calls[position];
        if matches!(logged.outcome, Outcome::Interrupted) {
            logged.outcome = if has_failed { Outcome::Failed } else { Outcome::Ran };
        }
        (logged.result, logged.message) = (call.result.map(RawValue::to_owned), call.message.clone());
        Some(logged.key.clone())
    }

    /// Takes the log, and the flags of the crashes that never came.
    pub(super) fn finish(&self) -> (Vec<LoggedCall>, Vec<String>) {
        let State { calls, crashes, .. } = std::mem::take(&mut *self.state.lock());
        let flag =
            |(at, pattern): (Moment, KeyPattern)| format!("--crash-{at} {}", text::shell_word(&pattern.text));
        (calls, crashes.into_iter().map(flag).collect())
    }
}
