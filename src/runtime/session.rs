//! One attempt's side of the agent protocol: what it knows of the run, and what all calls share.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use jiff::Timestamp;

use serde_json::{Value, json, value::RawValue};

use super::{
    error::CallError,
    failures::FailureReplay,
    files::Files,
    limits::{Activity, Moment},
    redone::Redone,
    values::Recent,
    workers::Workers,
};
use crate::{
    api::parse_duration,
    handoff::{Assignment, Report},
    journal::{Entry, Halt, History, Journal, Outcome, Pod, Record, Usage, Writer},
    text,
};

pub(super) const LONGEST_MESSAGE: usize = 1000;
pub(super) const LONGEST_EXCERPT: usize = 256;
const WATCH_EVERY: Duration = Duration::from_secs(1);

/// A JSON reply in parts, so that an agent's own JSON goes back as it came and is not copied.
pub type Reply = Vec<Bytes>;

pub(super) fn reply(json: Value) -> Reply {
    vec![json.to_string().into()]
}

pub struct Session {
    pub(super) writer: Writer,
    pub(super) assignment: Arc<Assignment>,
    input: Bytes,
    /// Checkpoints replace each other, so they take turns, each building on the one before.
    pub(super) checkpointing: tokio::sync::Mutex<()>,
    pub(super) recent: tokio::sync::Mutex<Recent>,
    pub(super) activity: Activity,
    pub(super) failures: FailureReplay,
    pub(super) workers: Workers,
    pub(super) files: Files,
    pub(super) redone: Redone,
    draining: AtomicBool,
}

/// A duration in a call is text, or a number of seconds as in the Retry-After header.
pub(super) fn duration(field: &str, value: Option<Box<RawValue>>) -> Result<Option<Duration>, CallError> {
    let Some(value) = value else { return Ok(None) };
    let string = serde_json::from_str::<String>(value.get());
    let text = string.as_deref().unwrap_or(value.get()).trim();
    let text = text.parse::<f64>().map_or_else(|_| text::head(text, 100), |seconds| format!("{seconds:.3}s"));
    parse_duration(&text).map(Some).map_err(|why| CallError::BadRequest(format!("{field}: {why}")))
}

/// The start of some JSON, for a person to read in a status.
pub(super) fn excerpt(json: &RawValue) -> Option<String> {
    let string = serde_json::from_str::<String>(json.get()).ok();
    Some(text::printable(&text::head(string.as_deref().unwrap_or(json.get()), LONGEST_EXCERPT)))
        .filter(|text| !text.is_empty())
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
            (assignment.journal, assignment.at_end),
            (assignment.owner.clone(), assignment.attempt, pod),
            scratch,
        );
        let (writer, input) = tokio::try_join!(writer, input)?;
        let under_way = writer.look(|history| {
            let effects = history.head.progress.unresolved.keys().filter_map(|key| history.effects.get(key));
            effects
                .filter(|effect| matches!(effect.outcome, Outcome::Unknown { running: true, .. }))
                .map(|effect| effect.intent.run)
                .collect()
        });
        let session = Self {
            failures: FailureReplay::new(assignment.attempt, writer.is_restart()),
            redone: writer.look(|history| Redone::new(history, assignment.workspace)),
            writer,
            assignment: Arc::new(assignment),
            input,
            checkpointing: Default::default(),
            recent: Default::default(),
            workers: Workers::new(),
            activity: Activity::new(under_way),
            files: Files::default(),
            draining: AtomicBool::new(false),
        };
        // A damaged checkpoint should stop the run before its agent starts.
        session.last_checkpoint().await?;
        Ok(session)
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Takes a connection from the workspace's process, and returns once that has restored the files.
    pub async fn attach_workspace(&self, link: tokio::net::UnixStream) -> anyhow::Result<()> {
        Ok(self.files.attach(link, &self.writer).await?)
    }

    pub async fn workspace_restored(&self) {
        self.files.restored().await;
    }

    /// Runs until the attempt halts. It stops an agent that runs out of time between calls, or makes none.
    pub async fn watch(&self) -> Halt {
        loop {
            self.workers.poll();
            let moment = self.moment();
            let plan = move |history: &History| {
                let stop = moment.spent(history, &Usage::new()).and_then(|spent| moment.stop(history, spent));
                (stop.into_iter().collect(), ())
            };
            if let Err(halt) = self.decide("stop".into(), plan).await {
                return halt;
            }
            self.is_lingering();
            if let Ok(halt) = tokio::time::timeout(WATCH_EVERY, self.writer.halted()).await {
                return halt;
            }
        }
    }

    /// Tells the agent that its pod is being terminated.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn is_lingering(&self) -> bool {
        self.writer.look(|history| self.activity.is_lingering(history))
    }

    pub fn report(&self) -> Report {
        let (slot, progress) = self.writer.look(|history| (history.head.slot, history.head.progress.clone()));
        let timeout = self.assignment.progress_timeout_ms.map(Duration::from_millis);
        Report {
            attempt: self.assignment.attempt,
            slot,
            // A status does not show these, and a Lease has little room.
            progress: Some(crate::journal::Progress { unresolved: Default::default(), ..progress }),
            paused_ms: self.writer.journal().paused().as_secs() * 1000,
            hung: timeout.is_some_and(|timeout| self.activity.is_silent_for(timeout)),
            lingering: self.is_lingering(),
            commits: self.writer.latencies(),
            ..Report::default()
        }
    }

    pub(super) fn unless_halted(&self) -> Result<(), CallError> {
        self.writer.halt().map_or(Ok(()), |halt| Err(halt.into()))
    }

    pub(super) fn moment(&self) -> Moment {
        let journal = self.writer.journal();
        Moment { assignment: self.assignment.clone(), now: journal.ambient().now(), paused: journal.paused() }
    }

    pub(super) async fn sleep_until(&self, time: Timestamp, at_most: Duration) -> Result<(), Halt> {
        let left = Duration::try_from(time.duration_since(self.moment().now)).unwrap_or_default();
        tokio::time::timeout(left.min(at_most), self.writer.halted()).await.map_or(Ok(()), Err)
    }

    /// Like [`Writer::commit`], but a plan with nothing to write does not wait for its turn.
    pub(super) async fn decide<T: Send + 'static>(
        &self,
        subject: String,
        mut plan: impl FnMut(&History) -> (Vec<Entry>, T) + Send + 'static,
    ) -> Result<T, Halt> {
        match self.writer.look(&mut plan) {
            (entries, outcome) if entries.is_empty() => Ok(outcome),
            _ => self.writer.commit(subject, plan).await,
        }
    }

    /// From the first sensitive call on, the agent's output is not quoted anywhere.
    pub(super) async fn note_sensitive(&self, sensitive: Option<bool>) -> Result<(), Halt> {
        let plan = move |history: &History| {
            let first = sensitive == Some(true) && !history.head.progress.sensitive;
            (first.then(|| Record::Sensitive.into()).into_iter().collect(), ())
        };
        self.decide("sensitive".into(), plan).await
    }

    /// An agent that only saves its state begins no step at which a budget could stop it. So a save
    /// that reports usage checks the budget, and its reply says if the attempt has been stopped.
    pub(super) async fn saved_reply(
        &self,
        mut saved: Value,
        reports_usage: bool,
    ) -> Result<Reply, CallError> {
        let moment = self.moment();
        let plan = move |history: &History| {
            let spent = moment.spent(history, &history.head.progress.usage).filter(|_| reports_usage);
            let stop = spent.and_then(|spent| moment.stop(history, spent));
            let stopped = stop.is_some() || history.head.ledger.stop.is_some();
            (stop.into_iter().collect(), stopped)
        };
        if self.decide("stop".into(), plan).await? {
            saved["action"] = "stop".into();
        }
        Ok(reply(saved))
    }

    pub(super) fn stop_reply(&self) -> Reply {
        let why =
            self.writer.look(|history| history.head.ledger.stop.as_ref().map(|stop| stop.message.clone()));
        reply(why.map_or_else(
            || json!({"action": "stop"}),
            |message| json!({"action": "stop", "message": message}),
        ))
    }

    pub async fn describe(&self, with_state: bool) -> Result<Reply, CallError> {
        let checkpoint = match with_state {
            true => {
                let _turn = self.checkpointing.lock().await;
                self.last_checkpoint().await?
            }
            false => self.writer.look(|history| history.checkpoints.last().cloned()).zip(Some("null".into())),
        };
        if let Some((checkpoint, _)) = checkpoint.as_ref().filter(|_| with_state) {
            self.failures.note_state_read(checkpoint.state);
        }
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
        let ledger = &history.head.ledger;
        // An attempt that never got as far as an agent is no reason that this one could use.
        let resume = ledger.past.iter().rfind(|past| past.bound.is_some()).map(|past| {
            let away = ledger.bound.as_ref().zip(history.paused_since).map(|(bound, since)| bound.at.duration_since(since));
            json!({"reason": past.ending.cause.reason, "pausedSeconds": away.unwrap_or_default().as_secs().max(0)})
        });
        json!({
            "runId": self.assignment.run_id,
            "attempt": self.assignment.attempt,
            "resume": resume,
            "budget": self.budget_left(history),
            "draining": self.draining.load(Ordering::Relaxed),
        })
    }

    fn budget_left(&self, history: &History) -> Value {
        let (ledger, budget, moment) = (&history.head.ledger, &self.assignment.budget, self.moment());
        let mut left = json!({
            "failures": budget.failures.saturating_sub(ledger.spent.failures),
            "disruptions": budget.disruptions.saturating_sub(ledger.spent.disruptions),
            "deferrals": budget.deferrals.saturating_sub(ledger.streak.deferrals),
        });
        if let Some(limit) = &budget.active_time {
            left["activeSeconds"] = limit.get().saturating_sub(moment.active_time(history)).as_secs().into();
        }
        if let Some(deadline) = self.assignment.deadline {
            left["deadlineSeconds"] = deadline.duration_since(moment.now).as_secs().max(0).into();
        }
        for (counter, limit) in &budget.usage {
            left["usage"][counter] =
                (limit - history.head.progress.usage.get(counter).unwrap_or(&0.0)).max(0.0).into();
        }
        left
    }

    pub fn heartbeat(&self) -> Reply {
        reply(json!({"draining": self.draining.load(Ordering::Relaxed)}))
    }
}
