//! Observes a local run for the decision function, and carries out its actions.

mod children;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::bail;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    Folder,
    attempt::{Attempt, AttemptConfig},
    child::Output,
    folder::{Lock, SavedRun},
    interceptor::Interceptor,
    launch::Launch,
    report,
};
use crate::{
    api::{AgentRun, AgentRunStatus, Reason, names::FINALIZER, status_of},
    gateway::Observer,
    handoff::{Lineage, Report},
    journal::{Cause, EndReason, Head, Journal, LogCopy, LogTail, SlotNumber},
    plan::{
        Action, Audience, Finding, JournalState, LeaseState, LeaseView, Observed, ParentOrder, ParentView,
    },
    reconcile::{Executor, Outcome, journal_actions, run_until_rest},
    store::{RetryingStore, Store},
    util::ambient::{Ambient, System},
};

pub use children::Children;

/// How often the agent's progress is copied into the status.
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// How often a running agent's log is stored, which is what a `kill -9` of this process can lose of it.
const LOG_EVERY: Duration = Duration::from_secs(2);

/// The parts of a driver's surroundings that a rehearsal replaces.
#[derive(Clone)]
pub struct Environment {
    pub store: Arc<dyn Store>,
    /// The same store, where a rehearsal has put a layer in front of `store`.
    pub store_of_children: Option<Arc<dyn Store>>,
    pub clock: Arc<dyn Ambient>,
    pub interceptor: Option<Interceptor>,
    pub observer: Option<Arc<dyn Observer>>,
    /// Whether to print neither the agent's output nor the changes of its status.
    pub quiet: bool,
    /// Notified when an attempt's state changes, so that its run needs another pass.
    pub state_changed: Arc<Notify>,
}

/// Local mode's equivalent of the operator, for one run.
pub struct Driver {
    pub folder: Folder,
    pub saved: SavedRun,
    pub journal: Journal,
    pub output: Arc<Mutex<Output>>,
    pub children: Children,
    /// Whether `children` has those that an earlier process has made.
    has_adopted: bool,
    lock: Arc<Lock>,
    environment: Environment,
    observed: Observed,
    lease: LeaseView,
    reported: Instant,
    /// When the agent's log was last stored.
    logged: Instant,
    /// How to start the agent. With `None`, no attempt starts.
    launch: Option<Arc<Launch>>,
    attempt: Option<Attempt>,
    /// Why no agent could be started.
    pub fault: Option<anyhow::Error>,
}

impl Driver {
    pub async fn open(
        folder: &Folder,
        lock: Arc<Lock>,
        saved: SavedRun,
        launch: Option<Arc<Launch>>,
    ) -> anyhow::Result<Self> {
        let store = saved.store.open(folder.own_store()).await?;
        let environment = Environment {
            store,
            store_of_children: None,
            clock: Arc::new(System),
            interceptor: None,
            observer: None,
            quiet: false,
            state_changed: Arc::default(),
        };
        Self::open_in(environment, folder, lock, saved, launch).await
    }

    pub async fn open_in(
        environment: Environment,
        folder: &Folder,
        lock: Arc<Lock>,
        saved: SavedRun,
        launch: Option<Arc<Launch>>,
    ) -> anyhow::Result<Self> {
        let Environment { store, clock, quiet, .. } = environment.clone();
        let mut observed = Observed::new(false, Ok(()), JournalState::Unread, LeaseState::Free);
        observed.audience = Audience::Local(folder.flags());
        if let Some(lineage) = Lineage::of(&saved.run) {
            let parent = folder.sibling(&lineage.parent).load()?.map(|saved| saved.run);
            observed.family.order = ParentView::of(parent.as_ref()).order_for(&lineage);
        }
        let mut driver = Self {
            folder: folder.clone(),
            journal: saved.store.journal_with_clock(store, &saved.run, clock),
            saved,
            output: Arc::new(Mutex::new(Output { hidden: quiet, ..Output::default() })),
            children: Children::default(),
            has_adopted: false,
            lock,
            environment,
            observed,
            lease: LeaseView::default(),
            reported: Instant::now(),
            logged: Instant::now(),
            launch,
            attempt: None,
            fault: None,
        };
        driver.read_journal().await;
        match &driver.observed.journal {
            JournalState::Unavailable(notice) => bail!("{}", notice.message),
            JournalState::Read(head) => driver.lease.takeover = abandoned(head),
            _ => {}
        }
        Ok(driver)
    }

    pub fn status(&self) -> AgentRunStatus {
        self.saved.run.status.clone().unwrap_or_default()
    }

    /// Whether an agent runs, or is about to.
    pub fn is_busy(&self) -> bool {
        self.observed.pods.iter().any(|pod| pod.active)
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.observed.journal, JournalState::Unavailable(_))
    }

    /// Waits until an attempt's state changes, for at most `limit`.
    pub async fn until_changed(&self, limit: Duration) {
        let _ = tokio::time::timeout(limit, self.environment.state_changed.notified()).await;
    }

    fn obey(&mut self, order: ParentOrder) {
        self.observed.family.order = order;
    }

    pub fn starts_attempts(&self) -> bool {
        self.launch.is_some()
    }

    /// Stops the agent and the children's, at no cost to the runs, and starts no other.
    pub fn interrupt(&mut self) {
        self.launch = None;
        self.children.drivers().for_each(Self::interrupt);
        if let Some(attempt) = &self.attempt {
            attempt.interrupt(Cause::new(EndReason::Suspended, "agentrun local was interrupted"));
        }
    }

    /// Ends as if this process had been killed. The next driver finds the attempt abandoned. The children go on
    /// until they are dropped.
    pub async fn kill(self) -> Children {
        if let Some(attempt) = self.attempt {
            attempt.kill().await;
        }
        self.children
    }

    /// Reconciles the run and those below it until there is nothing to do, and returns how soon the next pass is
    /// due. As in the operator, the future may be dropped at any point.
    pub async fn pass(&mut self) -> anyhow::Result<Option<Duration>> {
        if let JournalState::Read(head) = &self.observed.journal
            && !self.has_adopted
        {
            if !head.ledger.children.is_empty() {
                self.adopt_children(head.id).await?;
            }
            self.has_adopted = true;
        }
        loop {
            let shown = ParentView::of(Some(&self.saved.run));
            let below = self.children.pass(&shown).await?;
            let fault = self.children.drivers().find_map(|child| child.fault.take());
            if fault.is_some() {
                self.fault = fault;
                self.interrupt();
            }
            let known = self.children.views.len();
            let own = self.own_pass().await?;
            let has_news =
                known != self.children.views.len() || shown != ParentView::of(Some(&self.saved.run));
            if self.children.is_idle() || !has_news {
                return Ok(own.into_iter().chain(below).min());
            }
        }
    }

    async fn own_pass(&mut self) -> anyhow::Result<Option<Duration>> {
        (self.observed.family.children, self.observed.family.obstacle) = (self.children.views.clone(), None);
        if self.is_blocked() {
            self.read_journal().await;
        }
        if self.logged.elapsed() >= LOG_EVERY && !self.environment.quiet {
            self.store_log().await;
        }
        self.observe(false);
        self.observed.decisions_outrun = 0;
        loop {
            // No other run is waiting for its turn, so an unfinished pass goes straight on.
            if let Outcome::Rest(wake) = run_until_rest(self).await? {
                return Ok(wake);
            }
        }
    }

    /// Refreshes the observed state, except for the journal.
    fn observe(&mut self, afresh: bool) {
        if let Some(fault) = self.attempt.as_ref().and_then(Attempt::take_fault) {
            (self.fault, self.launch) = (Some(fault), None);
        }
        self.observed.pods = self.attempt.iter().map(Attempt::view).collect();
        let report = self.attempt.as_ref().map(Attempt::report);
        let ledger_slot = |report: &Option<Report>| report.as_ref().and_then(|report| report.ledger_slot);
        if afresh
            || self.reported.elapsed() >= REPORT_EVERY
            || ledger_slot(&report) != ledger_slot(&self.lease.report)
        {
            (self.lease.report, self.reported) = (report, Instant::now());
        }
        self.lease.renewed_at = Some(Timestamp::now());
        self.observed.lease = LeaseState::Own(self.lease.clone());
        self.observed.decisions = self.folder.decisions().into_iter().filter(|it| it.is_pending()).collect();
        let idle = || Reason::NotRunning.notice("run the same `agentrun local` command again to go on");
        self.observed.store = self.launch.as_ref().map(drop).ok_or_else(idle);
        (self.observed.live, self.observed.output) = (afresh, None);
    }

    async fn read_journal(&mut self) {
        journal_actions::read(&self.saved.run, &self.journal, &mut self.observed).await;
    }

    async fn execute(&mut self, action: Action) -> anyhow::Result<()> {
        let metadata = &mut self.saved.run.metadata;
        match action {
            Action::Observe => {
                self.observe(true);
                self.read_journal().await;
            }
            Action::Save(status) | Action::Rest(status, _) => self.save(*status)?,
            Action::AddFinalizer => metadata.finalizers = Some(vec![FINALIZER.into()]),
            Action::RemoveFinalizer { .. } | Action::DeleteRun => metadata.finalizers = None,
            Action::TakePlace | Action::GiveUpPlaces => bail!("a local run has no spec.concurrency"),
            Action::DropIdentity => self.observed.identity_dropped = true,
            Action::SetLease { holder, takeover } => {
                self.attempt.iter().filter(|_| takeover.is_some()).for_each(Attempt::fence);
                self.lease = LeaseView { holder, takeover, report: None, ..self.lease.clone() };
            }
            Action::Begin { .. } | Action::Append { .. } => {
                journal_actions::on_journal(action, &self.saved.run, &self.journal, &mut self.observed).await;
            }
            Action::Purge => {
                journal_actions::on_journal(action, &self.saved.run, &self.journal, &mut self.observed).await;
                // Local mode has no operator to retry the purge later, so the user gets the error.
                match &self.observed.journal {
                    JournalState::Unavailable(notice) => bail!("{}", notice.message),
                    JournalState::Damaged(damage) => bail!("{damage}"),
                    _ => {}
                }
            }
            Action::ReadOutput { .. } => self.read_output().await,
            Action::CreatePod => self.start_attempt().await?,
            Action::DeletePod { .. } => {
                // The next attempt has the same workspace, so it cannot start beside this one.
                if let Some(attempt) = &mut self.attempt {
                    attempt.end().await;
                }
                self.store_log().await;
                self.attempt = None;
                self.observed.pods.clear();
            }
            Action::Settle { uid, status } => {
                for mut decision in
                    self.observed.decisions.extract_if(.., |it| it.uid().as_ref() == Some(&uid))
                {
                    decision.status = Some(status.clone());
                    self.folder.save_decision(&decision)?;
                }
            }
        }
        Ok(())
    }

    async fn read_output(&mut self) {
        let log = self.output.lock().tail.clone();
        let attempt = self.attempt.as_ref().map(|attempt| attempt.view().attempt).unwrap_or_default();
        self.output.lock().has_grown = false;
        journal_actions::keep_log(&self.journal, attempt, &log, &mut self.observed).await;
    }

    /// Stores what the agent has printed so far. A failure is left to the next time.
    async fn store_log(&mut self) {
        let (Some(attempt), JournalState::Read(head)) = (&self.attempt, &self.observed.journal) else {
            return;
        };
        if std::mem::take(&mut self.output.lock().has_grown) && !head.ledger.deleted {
            let (attempt, log) = (attempt.view().attempt, self.output.lock().tail.clone());
            let written = self.journal.write_log(head.id, attempt, LogCopy::Running, &log).await;
            self.output.lock().has_grown |= written.is_err();
        }
        self.logged = Instant::now();
    }

    fn save(&mut self, status: AgentRunStatus) -> anyhow::Result<()> {
        if *status_of(&self.saved.run) != status {
            if !self.environment.quiet {
                report::print_transition(&self.saved.run, &status);
            }
            self.saved.run.status = Some(status);
            self.folder.save(&self.saved)?;
        }
        Ok(())
    }

    async fn start_attempt(&mut self) -> anyhow::Result<()> {
        let (run, Some(launch)) = (&self.saved.run, self.launch.clone()) else { return Ok(()) };
        let Some(mut assignment) = journal_actions::assign(run, &self.journal, &mut self.observed).await
        else {
            return Ok(());
        };
        assignment.gateway = launch.gateway.clone();
        let Environment { store, clock, interceptor, observer, state_changed, .. } = self.environment.clone();
        let store = Arc::new(RetryingStore::new(store));
        self.output.lock().tail = LogTail::default();
        let config = AttemptConfig {
            folder: self.folder.clone(),
            lock: self.lock.0.try_clone()?,
            launch,
            journals: (self.saved.store.journal_with_clock(store.clone(), run, clock), self.journal.clone()),
            store,
            assignment,
            output: self.output.clone(),
            state_changed,
            interceptor,
            observer,
        };
        self.observed.pods = vec![self.attempt.insert(Attempt::start(config, run)).view()];
        Ok(())
    }
}

impl Executor for Driver {
    type Error = anyhow::Error;

    fn state(&self) -> (&AgentRun, &Observed, Timestamp) {
        (&self.saved.run, &self.observed, self.environment.clock.now())
    }

    async fn apply(&mut self, action: Action) -> anyhow::Result<ControlFlow<()>> {
        self.execute(action).await?;
        self.observed.lease = LeaseState::Own(self.lease.clone());
        Ok(ControlFlow::Continue(()))
    }

    async fn start_children(&mut self, slots: Vec<SlotNumber>) -> anyhow::Result<()> {
        let JournalState::Read(head) = &self.observed.journal else { return Ok(()) };
        let id = head.id;
        for slot in slots {
            if let Err(why) = self.create_child((id, slot)).await {
                self.observed.family.obstacle = Some(format!("{why:#}"));
                break;
            }
        }
        self.observed.family.children = self.children.views.clone();
        Ok(())
    }
}

/// The ending of an attempt whose driver was killed. The user has asked to resume, so no budget is charged.
fn abandoned(head: &Head) -> Option<Finding> {
    let bound = head.ledger.bound.as_ref()?;
    let cause = Cause::new(EndReason::Suspended, "agentrun local was killed");
    let active_ms = head.at.duration_since(bound.at).as_millis().max(0) as u64;
    Some(Finding { active_ms, ..Finding::new(head.ledger.attempt, cause) })
}
