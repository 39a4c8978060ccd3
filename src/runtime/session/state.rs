//! The state of a [`Session`], its lifecycle from opening to halting, and the helpers that its calls share.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::{
    handoff::{Assignment, Report},
    journal::{
        Entry, Halt, History, Journal, Outcome, Pod, Record, SavedWith, SlotNumber, Usage, ValueId, Writer,
    },
    protocol::{CallError, Stop, StopAction},
    runtime::{
        failures::FailureReplay,
        files::Files,
        limits::{Activity, CallContext, is_over, usage_entry},
        metered::Metered,
        recent_values::RecentValues,
        repeated_edits::RepeatedEdits,
        step_details::StepDetails,
        token::TokenCodec,
        waits::Idleness,
        workers::Workers,
    },
    util::ambient::Id,
};

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// What one checkpoint leaves for the next.
#[derive(Default)]
pub(super) struct Checkpointing {
    /// The last number that was acknowledged, which may not be committed yet.
    pub number: u64,
    /// The committed state that checkpoints which lag build on, and that stays in memory for them.
    pub base: Option<ValueId>,
}

/// One attempt's side of the agent protocol. Each call of the protocol is a method.
///
/// Never cancel a call that has begun. A future that is dropped just after its commit would leave the
/// workspace out of step with the journal.
pub struct Session {
    pub(super) writer: Writer,
    pub(super) assignment: Arc<Assignment>,
    pub(super) input: Bytes,
    pub(crate) tokens: TokenCodec,
    /// Serializes checkpoints, since each is stored as a delta of the one before.
    pub(super) checkpointing: tokio::sync::Mutex<Checkpointing>,
    pub(super) recent: tokio::sync::Mutex<RecentValues>,
    pub(super) recent_results: parking_lot::Mutex<RecentValues>,
    pub(super) activity: Activity,
    pub(super) idleness: Idleness,
    /// The digest of the input with which this attempt first used each spawn's key.
    pub(super) spawn_inputs: parking_lot::Mutex<HashMap<String, Id>>,
    pub(super) failures: FailureReplay,
    pub(super) workers: Workers,
    pub(super) files: Files,
    pub(super) repeated_edits: RepeatedEdits,
    pub(super) metered: Metered,
    pub(super) details: StepDetails,
    pub(super) draining: CancellationToken,
    /// A folder for temporary files.
    pub(super) scratch: PathBuf,
    warning_printer: OnceLock<fn(&str)>,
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
            repeated_edits: writer.look(|history| RepeatedEdits::new(history, assignment.workspace)),
            tokens: TokenCodec { journal: assignment.journal.id, attempt: assignment.attempt },
            writer,
            assignment: Arc::new(assignment),
            input,
            checkpointing: Default::default(),
            recent: Default::default(),
            recent_results: Default::default(),
            workers: Workers::new(),
            activity: Activity::new(under_way),
            files: Files::default(),
            metered: Metered::default(),
            details: StepDetails::default(),
            idleness: Idleness::default(),
            spawn_inputs: Default::default(),
            draining: CancellationToken::new(),
            scratch: scratch.to_owned(),
            warning_printer: OnceLock::new(),
        };
        // A damaged checkpoint should stop the run before its agent starts.
        session.last_checkpoint().await?;
        Ok(session)
    }

    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Accepts a connection from the workspace's process, and returns once that process has restored the
    /// files.
    pub async fn attach_workspace(&self, link: tokio::net::UnixStream) -> anyhow::Result<()> {
        Ok(self.files.attach(link, &self.writer).await?)
    }

    pub async fn workspace_restored(&self) {
        self.files.restored().await;
    }

    /// Checks the time budgets periodically until the attempt halts. This stops an agent that runs out of
    /// time between calls, or that makes no calls.
    pub async fn watch(&self) -> Halt {
        loop {
            self.workers.poll();
            let context = self.context();
            let plan = move |history: &History| {
                let stop =
                    context.spent(history, &Usage::new()).and_then(|spent| context.stop(history, spent));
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
        self.draining.cancel();
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// Whether the agent should have exited by now, since its attempt is over.
    pub fn is_lingering(&self) -> bool {
        self.writer.look(|history| self.activity.is_lingering(history))
    }

    /// The attempt's progress and health, which the operator reads from the Lease.
    pub fn report(&self) -> Report {
        let (slot, progress) = self.writer.look(|history| (history.head.slot, history.head.progress.clone()));
        let timeout = self.assignment.progress_timeout_ms.map(Duration::from_millis);
        Report {
            attempt: self.assignment.attempt,
            slot,
            ledger_slot: self.writer.look(|history| self.ledger_slot_to_report(history)),
            // The unresolved effects are left out: the status does not show them, and a Lease has little
            // room.
            progress: Some(crate::journal::Progress { unresolved: Default::default(), ..progress }),
            paused_ms: self.writer.journal().paused().as_secs() * 1000,
            hung: timeout.is_some_and(|timeout| self.activity.is_silent_for(timeout)),
            lingering: self.is_lingering(),
            commits: self.writer.latencies(),
            lag: self.lag_report(),
            ..Report::default()
        }
    }

    /// The operator reads the journal of a running attempt only if it can spawn, or wait without ending.
    fn ledger_slot_to_report(&self, history: &History) -> Option<SlotNumber> {
        (self.assignment.children.is_some() || self.assignment.linger_ms.is_some())
            .then(|| history.head.ledger_slot())
    }

    /// Returns once the report has another `ledger_slot` than `since`.
    pub async fn until_the_ledger_changes(&self, since: Option<SlotNumber>) {
        self.writer.until(|history| self.ledger_slot_to_report(history) != since).await;
    }

    /// Fails once the attempt may no longer write.
    pub fn ensure_running(&self) -> Result<(), CallError> {
        self.writer.halt().map_or(Ok(()), |halt| Err(halt.into()))
    }

    /// Returns a guard during which the agent does not count as hung, and no value that it may read is
    /// pruned. Each call holds one. A front end holds another while a request is still arriving.
    pub fn hold_call(&self) -> impl Send + use<'_> {
        (self.activity.call(), self.writer.defer_pruning())
    }

    /// Begins a call that only reports.
    pub(super) fn enter(&self) -> Result<impl Send + use<'_>, CallError> {
        self.ensure_running().map(|()| self.hold_call())
    }

    /// Begins a call that lets the agent go on to other work. Killed steps are recorded as failed first, so
    /// that each failure precedes the work that follows from it.
    pub(super) async fn enter_plain_work(&self) -> Result<impl Send + use<'_>, CallError> {
        let call = self.enter()?;
        self.fail_steps_of_dead_workers().await;
        Ok(call)
    }

    /// Like [`Self::enter_plain_work`], for a call that must come after the commit of all earlier work.
    pub(super) async fn enter_new_work(&self) -> Result<impl Send + use<'_>, CallError> {
        let call = self.enter_plain_work().await?;
        self.flush().await?;
        Ok(call)
    }

    /// Begins a call that reads what the agent has written.
    pub(super) async fn enter_to_read(&self) -> Result<impl Send + use<'_>, CallError> {
        let call = self.enter()?;
        self.flush().await?;
        Ok(call)
    }

    /// Scopes a call's idempotency key to this attempt.
    pub fn call_key(&self, key: &[u8]) -> Id {
        Id::digest(&[&self.assignment.attempt.0.to_be_bytes(), key])
    }

    /// Sends warnings for the agent's author to `print`, and not to the log.
    pub(crate) fn warn_with(&self, print: fn(&str)) {
        let _ = self.warning_printer.set(print);
    }

    pub(crate) fn warn(&self, message: &str) {
        match self.warning_printer.get() {
            Some(print) => print(message),
            None => tracing::warn!("{message}"),
        }
    }

    /// Warns if `call`, which is being replayed, last saved a workspace that has been edited again since.
    pub(super) async fn check_for_repeated_edits(&self, call: impl FnOnce() -> SavedWith) {
        if let Some(warning) = self.repeated_edits.note_replayed(&self.files, call).await {
            self.warn(&warning);
        }
    }

    pub fn has_workspace(&self) -> bool {
        self.assignment.workspace
    }

    /// Returns once the agent has completed or failed, or has been told to stop.
    pub async fn until_over(&self) {
        self.writer.until(is_over).await;
    }

    pub(crate) fn context(&self) -> CallContext {
        let journal = self.writer.journal();
        CallContext {
            assignment: self.assignment.clone(),
            now: journal.ambient().now(),
            paused: journal.paused(),
            is_draining: self.is_draining(),
        }
    }

    pub(super) async fn sleep_until(&self, time: Timestamp, at_most: Duration) -> Result<(), Halt> {
        let left = Duration::try_from(time.duration_since(self.context().now)).unwrap_or_default();
        tokio::time::timeout(left.min(at_most), self.writer.halted()).await.map_or(Ok(()), Err)
    }

    /// Like [`Writer::commit`], but a plan with nothing to write does not queue behind other commits.
    pub(crate) async fn decide<T: Send + 'static>(
        &self,
        subject: String,
        mut plan: impl FnMut(&History) -> (Vec<Entry>, T) + Send + 'static,
    ) -> Result<T, Halt> {
        match self.writer.look(&mut plan) {
            (entries, outcome) if entries.is_empty() => Ok(outcome),
            _ => self.writer.commit(subject, plan).await,
        }
    }

    /// Records the run's first sensitive call. From then on, the agent's output is not quoted anywhere.
    pub(crate) async fn note_sensitive(&self, sensitive: Option<bool>) -> Result<(), Halt> {
        let plan = move |history: &History| {
            let first = sensitive == Some(true) && !history.head.progress.sensitive;
            (first.then(|| Record::Sensitive.into()).into_iter().collect(), ())
        };
        self.decide("sensitive".into(), plan).await
    }

    /// The record for the usage that a call reports, less what the gateway has counted already.
    pub(super) fn reported_usage(&self, usage: Usage) -> Result<Option<Entry>, CallError> {
        let usage = self.metered.subtract_from(usage);
        self.writer.look(|history| usage_entry(history, usage))
    }

    /// Checks the budget after a save that reports usage, and returns whether the attempt has been stopped.
    /// An agent that only saves its state begins no step, so no budget could stop it otherwise.
    pub(super) async fn stop_after_save(&self, reports_usage: bool) -> Result<Option<StopAction>, Halt> {
        let context = self.context();
        let plan = move |history: &History| {
            let spent = context.spent(history, &history.head.progress.usage).filter(|_| reports_usage);
            let stop = spent.and_then(|spent| context.stop(history, spent));
            let stopped = stop.is_some() || history.head.ledger.stop.is_some();
            (stop.into_iter().collect(), stopped.then_some(StopAction::Stop))
        };
        self.decide("stop".into(), plan).await
    }

    /// The reply that tells the agent to exit, with the cause.
    pub(super) fn stop(&self) -> Stop {
        Stop { message: self.writer.look(|history| Some(history.head.ledger.stop.as_ref()?.message.clone())) }
    }
}
