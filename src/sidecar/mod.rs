//! The runtime as a pod's sidecar: its start, the kubelet's probes, and its end.

mod connections;
mod log_keeper;
mod programs;
mod providers;
mod renewal;
mod start_gate;

use std::{
    fs,
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::ExitCode,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};

use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
};

use self::renewal::{LeaseLoss, LeaseRenewer};
use crate::{
    api::Backend,
    gateway::Gateway,
    handoff::{self, Assignment, LagReport, LogSettings, Report, SidecarConfig},
    journal::{Halt, Journal, Pod},
    lease::Holder,
    protocol::CallError,
    runtime::{Session, router},
    store::{RetryingStore, Store},
    util::process,
};

pub use connections::Links;

/// How long a startup probe's request is held open, so that it is answered as soon as the journal is open.
const READY_WAIT: Duration = Duration::from_millis(2500);
/// How long the last copy of the log may take, once the runtime has been told to exit.
const LAST_LOG_DEADLINE: Duration = Duration::from_millis(1500);
/// The least time between two early renewals for changes of the ledger.
const NEWS_INTERVAL: Duration = Duration::from_millis(250);
/// A file in the scratch folder, which outlasts a restart. It marks that the runtime has begun to open the
/// journal.
const BEGUN_FILE: &str = "begun";
/// A file in the scratch folder that tells a restarted runtime why its earlier process halted.
const HALT_FILE: &str = "halt";
const CUT_OFF: &str = "its runtime reached neither the API server nor the store for a Lease duration";

const LOST_LAG: &str = "its runtime has restarted, and may have lost work that it had acknowledged (maxLag)";

#[derive(Clone)]
enum Stage {
    Opening,
    Open(Arc<Session>),
    Halted(Halt),
}

/// One process of the runtime. All its I/O goes through its [`Links`] and its scratch folder.
pub struct Sidecar {
    stage: watch::Sender<Stage>,
    /// Triggers an early renewal of the Lease, when the report has something that the operator needs soon.
    renew_now: Notify,
    scratch: PathBuf,
    /// Why an earlier process of the pod halted.
    earlier_halt: Option<Halt>,
    agent_stopped: AtomicBool,
    /// The session, also once it has halted.
    session: OnceLock<Arc<Session>>,
    gateway: OnceLock<Arc<Gateway>>,
    /// The last renewal of the Lease at which no request was waiting for the store.
    in_touch_at: parking_lot::Mutex<Option<tokio::time::Instant>>,
    snapshot_after: Option<u64>,
}

pub async fn run(config: SidecarConfig, pod: Pod) -> anyhow::Result<ExitCode> {
    run_keeping_log(config, pod, None).await
}

/// Like [`run`], and with `log` it also copies the agent's log to the store.
pub async fn run_keeping_log(
    config: SidecarConfig,
    pod: Pod,
    log: Option<LogSettings>,
) -> anyhow::Result<ExitCode> {
    run_on(Backend::S3(config.s3.clone()), config, pod, log).await
}

/// Like [`run_keeping_log`], with the journal on `backend`.
pub async fn run_on(
    backend: Backend,
    config: SidecarConfig,
    pod: Pod,
    log: Option<LogSettings>,
) -> anyhow::Result<ExitCode> {
    let termination = process::termination()?;
    let sidecar = Arc::new(Sidecar::new(handoff::SCRATCH_FOLDER.into()));
    let gate = start_gate::listen()?;
    let probes = process::listen(handoff::PROBE_PORT).await?;
    let calls = TcpListener::bind((Ipv4Addr::LOCALHOST, handoff::AGENT_PORT)).await;
    let calls = calls.with_context(|| format!("cannot listen on port {}", handoff::AGENT_PORT))?;
    let serve_agent = async {
        let router =
            sidecar.agent_router().await.route(handoff::WHOLE_PROGRAM_PATH, post(programs::install_whole));
        crate::runtime::serve(calls, router).await
    };
    let (keeper, pod_name) = (tokio::sync::Mutex::new(None), pod.name.clone());
    let links = async {
        let (links, log_keeper) = connections::connect(&backend, &config, pod_name, log).await?;
        *keeper.lock().await = log_keeper;
        Ok(links)
    };
    let copy_log = async {
        sidecar.opened().await;
        if let Some(keeper) = keeper.lock().await.as_mut() {
            loop {
                tokio::time::sleep(keeper.interval()).await;
                keeper.copy().await;
            }
        }
        std::future::pending().await
    };
    let lease = Duration::from_millis(config.lease_duration_ms);
    let gate = start_gate::serve(gate, || sidecar.may_start(), || *sidecar.in_touch_at.lock(), lease);
    // The Lease is renewed during the flush, which may have to wait out an outage of the store.
    let flushed = async {
        termination.await;
        sidecar.flush().await
    };
    let ended = tokio::select! {
        // The kubelet stops a sidecar last, so no agent is left to serve.
        code = flushed => Ok(code.into()),
        Err(error) = gate => return Err(error),
        ended = sidecar.live(&config, pod, links) => return ended.map(ExitCode::from),
        never = copy_log => never,
        ended = serve_agent => anyhow::bail!("the agent's server has ended: {ended:?}"),
        ended = axum::serve(probes, probe_router(sidecar.clone(), &config)).into_future() => anyhow::bail!("the probes' server has ended: {ended:?}"),
    };
    // The operator reads the log of an agent that has exited by itself. Any other pod may be gone before that.
    if let Some(mut keeper) = keeper.into_inner().filter(|_| sidecar.was_interrupted()) {
        let _ = tokio::time::timeout(LAST_LOG_DEADLINE, keeper.finish()).await;
    }
    ended
}

impl Sidecar {
    pub fn new(scratch: PathBuf) -> Self {
        let earlier_halt =
            fs::read(scratch.join(HALT_FILE)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self {
            stage: watch::Sender::new(Stage::Opening),
            renew_now: Notify::new(),
            scratch,
            earlier_halt,
            agent_stopped: AtomicBool::new(false),
            session: OnceLock::new(),
            gateway: OnceLock::new(),
            in_touch_at: Default::default(),
            snapshot_after: None,
        }
    }

    /// See [`Journal::snapshotting_after`].
    pub fn snapshotting_after(self, bytes: u64) -> Self {
        Self { snapshot_after: Some(bytes), ..self }
    }

    /// Waits for the commit of all that has been acknowledged, and returns the exit code after SIGTERM.
    pub async fn flush(&self) -> u8 {
        let session = self.session.get();
        match session.filter(|session| session.writer().is_lagging()) {
            Some(session) if session.flush().await.is_err() => handoff::HALTED_EXIT_CODE,
            _ => self.code_when_stopped(),
        }
    }

    /// Runs the attempt. Returns an exit code only if the process should exit and be restarted by the
    /// kubelet.
    pub async fn live(
        &self,
        config: &SidecarConfig,
        pod: Pod,
        links: impl Future<Output = anyhow::Result<Links>>,
    ) -> anyhow::Result<u8> {
        match self.attempt(config, pod, links).await? {
            Some(halt) if self.earlier_halt.is_none() => {
                tracing::error!("{halt}");
                fs::write(self.scratch.join(HALT_FILE), serde_json::to_vec(&halt)?)
                    .context("cannot note why the runtime has halted")?;
                Ok(handoff::HALTED_EXIT_CODE)
            }
            _ => std::future::pending().await,
        }
    }

    /// Whether the agent was stopped, and did not exit by itself.
    fn was_interrupted(&self) -> bool {
        self.agent_stopped.load(Relaxed) || matches!(*self.stage.borrow(), Stage::Halted(_))
    }

    /// The exit code after SIGTERM, which tells the operator whether the runtime had halted.
    pub fn code_when_stopped(&self) -> u8 {
        if self.earlier_halt.is_some() { handoff::HALTED_EXIT_CODE } else { 0 }
    }

    /// Runs until the attempt is over. Returns a halt that the operator would not otherwise know of
    /// when the agent exits. An error ends the process, which the kubelet starts again.
    async fn attempt(
        &self,
        config: &SidecarConfig,
        pod: Pod,
        links: impl Future<Output = anyhow::Result<Links>>,
    ) -> anyhow::Result<Option<Halt>> {
        let earlier_halt = self.earlier_halt.clone();
        if let Some(fenced @ Halt::Fenced(_)) = earlier_halt {
            self.halt(fenced);
            return Ok(None);
        }
        let assignment = &config.assignment;
        // An agent that went on would leave a hole in its journal, where the lost work was.
        if assignment.max_lag_ms.is_some()
            && earlier_halt.is_none()
            && self.scratch.join(handoff::OPENED_FILE).exists()
        {
            return Ok(Some(Halt::Fenced(LOST_LAG.into())));
        }
        let duration = Duration::from_millis(config.lease_duration_ms);
        let Links { bucket, keyring, leases, ambient, prepared } = links.await?;
        let retrying = Arc::new(RetryingStore::new(bucket.clone()));
        let journal_on = |store: Arc<dyn Store>| {
            Journal::new(
                store,
                ambient.clone(),
                config.s3.bare_prefix(),
                &config.namespace,
                &assignment.run_id,
            )
            .encrypted(keyring.clone())
        };
        let mut renewer = LeaseRenewer {
            holder: Holder::new(
                leases,
                ambient.clone(),
                config.lease.clone(),
                pod.name.clone(),
                renewal::deadline(duration),
            ),
            duration,
            journal: journal_on(bucket),
            attempt: (assignment.journal.id, assignment.attempt),
            adoptable: assignment.run_id != assignment.owner,
        };

        // A first start waits until it has renewed the Lease. A restart must not wait, since its agent may be
        // running during an outage of the API server.
        let begun = self.scratch.join(BEGUN_FILE);
        let (renewed, mut has_renewed) = watch::channel(begun.exists());
        let restarted = begun.exists();
        let work = async {
            let _ = has_renewed.wait_for(|renewed| *renewed).await;
            fs::write(&begun, "").context("cannot write to the scratch folder")?;
            let opened = match earlier_halt.clone() {
                Some(halt) => Err(halt),
                None => {
                    let assignment = Assignment {
                        at_end: assignment.at_end && !restarted,
                        on_cluster: true,
                        ..assignment.clone()
                    };
                    let journal = self
                        .snapshot_after
                        .into_iter()
                        .fold(journal_on(retrying.clone()), Journal::snapshotting_after);
                    Session::open(journal, assignment, pod, &self.scratch).await
                }
            };
            prepared.await?;
            let has_agent = earlier_halt.is_none() && (restarted || opened.is_ok());
            let halt = match opened {
                Ok(session) => self.serve(Arc::new(session)).await,
                Err(halt) => halt,
            };
            match halt {
                Halt::Broken(why) => anyhow::bail!("{why}"),
                Halt::Damaged(_) if !has_agent => {
                    // The operator learns of the damage from the report on the Lease.
                    self.halt(halt);
                    self.renew_now.notify_one();
                    std::future::pending().await
                }
                halt => Ok(halt),
            }
        };
        let renewals = AtomicU64::new(0);
        let report = || {
            let own = self.report();
            Report {
                attempt: assignment.attempt,
                blocked: retrying.outage().map(Into::into),
                agent_stopped: self.agent_stopped.load(Relaxed),
                lag: own.lag.map(|lag| LagReport { renewals: renewals.load(Relaxed), ..lag }),
                ..own
            }
        };
        let adoptable = renewer.adoptable;
        let on_renewal = || {
            renewals.fetch_add(1, Relaxed);
            if retrying.outage().is_none() {
                *self.in_touch_at.lock() = Some(tokio::time::Instant::now());
            }
            renewed.send_modify(|renewed| *renewed = true);
        };
        let (halt, operator_knows) = tokio::select! {
            biased;
            loss = renewer.renew_until_lost(report, &self.renew_now, on_renewal) => match loss {
                LeaseLoss::Lease => (Halt::Fenced("its Lease has been taken".into()), true),
                LeaseLoss::Marker => (Halt::Fenced("a takeover has begun".into()), !adoptable),
                LeaseLoss::CutOff if begun.exists() => (Halt::Fenced(CUT_OFF.into()), false),
                LeaseLoss::CutOff => anyhow::bail!(CUT_OFF),
            },
            halt = work => halt.map(|halt| (halt.clone(), matches!(halt, Halt::Fenced(_)) && !adoptable))?,
        };
        if operator_knows || earlier_halt.is_some() {
            self.halt(halt);
            return Ok(None);
        }
        Ok(Some(halt))
    }

    async fn serve(&self, session: Arc<Session>) -> Halt {
        tracing::info!(slot = %session.report().slot, "the journal is open");
        let workspace = match session.has_workspace().then(listen_for_workspace).transpose() {
            Ok(listener) => listener,
            Err(error) => return Halt::Broken(format!("cannot listen on {}: {error}", handoff::LINK_SOCKET)),
        };
        match providers::open_gateway(&session).await {
            Ok(gateway) => gateway.into_iter().for_each(|gateway| drop(self.gateway.set(gateway))),
            Err(halt) => return halt,
        }
        if let Err(error) = fs::write(self.scratch.join(handoff::OPENED_FILE), "") {
            return Halt::Broken(format!("cannot write to the scratch folder: {error}"));
        }
        let _ = self.session.set(session.clone());
        self.stage.send_replace(Stage::Open(session.clone()));
        let attach = async {
            while let Some(listener) = &workspace {
                let attached = async { session.attach_workspace(listener.accept().await?.0).await };
                if let Err(error) = attached.await {
                    tracing::warn!(%error, "the workspace's process has not attached");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
            std::future::pending().await
        };
        // Report once more at the end, or the metrics would miss an attempt shorter than the renewal period.
        let last_report = async {
            session.until_over().await;
            self.renew_now.notify_one();
            std::future::pending().await
        };
        // A spawn, or a wait that stays in the pod, needs the operator now.
        let news = async {
            let mut reported = session.report().ledger_slot;
            loop {
                session.until_the_ledger_changes(reported).await;
                reported = session.report().ledger_slot;
                self.renew_now.notify_one();
                tokio::time::sleep(NEWS_INTERVAL).await;
            }
        };
        tokio::select! {
                    biased;
                    halt = session.watch() => halt,
                    never = last_report => never,
        never = news => never,
                    never = attach => never,
                }
    }

    fn halt(&self, halt: Halt) {
        tracing::warn!(%halt, "refusing all calls, and having the agent stopped");
        if let Stage::Open(session) = self.stage.send_replace(Stage::Halted(halt.clone())) {
            session.writer().stop(halt);
        }
    }

    fn report(&self) -> Report {
        match &*self.stage.borrow() {
            Stage::Open(session) => session.report(),
            Stage::Halted(Halt::Damaged(damage)) => {
                Report { damage: Some(damage.clone()), ..Report::default() }
            }
            _ => Report::default(),
        }
    }

    async fn opened(&self) -> Stage {
        let mut stages = self.stage.subscribe();
        stages
            .wait_for(|stage| !matches!(stage, Stage::Opening))
            .await
            .map_or(Stage::Opening, |stage| stage.clone())
    }

    /// The router for the agent's calls, once the journal is open or has failed to open. After a restart,
    /// calls wait in the listener's backlog until then.
    pub async fn agent_router(&self) -> Router {
        match self.opened().await {
            Stage::Open(session) => match self.gateway.get() {
                Some(gateway) => router(session).merge(gateway.router(handoff::GATEWAY_PATH)),
                None => router(session),
            },
            Stage::Halted(halt) => {
                Router::new().fallback(async move |_: axum::body::Bytes| CallError::from(halt))
            }
            Stage::Opening => std::future::pending().await,
        }
    }

    /// The startup probe, which is answered once the journal is open or has failed to open.
    pub async fn is_ready(&self) -> bool {
        matches!(self.opened().await, Stage::Open(_))
    }

    /// The answer to the postStart hook. A runtime that has found damage gives none until the operator has read its
    /// report, and has taken the Lease.
    async fn may_start(&self) -> bool {
        let is_decided = |stage: &Stage| matches!(stage, Stage::Open(_) | Stage::Halted(Halt::Fenced(_)));
        self.stage.subscribe().wait_for(is_decided).await.is_ok_and(|stage| matches!(*stage, Stage::Open(_)))
    }

    /// The agent's liveness probe.
    pub fn agent_may_run(&self) -> bool {
        match &*self.stage.borrow() {
            Stage::Opening => true,
            Stage::Open(session) => !session.is_lingering(),
            Stage::Halted(_) => false,
        }
    }

    /// Handles the preStop hook, which means that the pod is being terminated.
    pub fn drain(&self) {
        if let Stage::Open(session) = &*self.stage.borrow() {
            session.drain();
        }
        // A takeover follows a forced deletion at once, and a renewal detects it.
        self.renew_now.notify_one();
    }
}

fn probe_router(sidecar: Arc<Sidecar>, config: &SidecarConfig) -> Router {
    let status = |ok| if ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let ready = async move |State(sidecar): State<Arc<Sidecar>>| {
        status(tokio::time::timeout(READY_WAIT, sidecar.is_ready()).await == Ok(true))
    };
    let restored = async move |State(sidecar): State<Arc<Sidecar>>| {
        let restored = async {
            let Stage::Open(session) = sidecar.opened().await else { return false };
            session.workspace_restored().await;
            true
        };
        status(tokio::time::timeout(READY_WAIT, restored).await == Ok(true))
    };
    let may_run = async move |State(sidecar): State<Arc<Sidecar>>| status(sidecar.agent_may_run());
    let drain = async |State(sidecar): State<Arc<Sidecar>>| sidecar.drain();
    let agent_stopped = async |State(sidecar): State<Arc<Sidecar>>| {
        sidecar.agent_stopped.store(true, Relaxed);
        sidecar.drain();
    };
    Router::new()
        .route("/ready", get(ready))
        .route("/restored", get(restored))
        .route(handoff::LIVENESS_PATH, get(may_run))
        // The port is open to the whole cluster, so these two paths include the journal's id to keep other
        // pods from calling them.
        .route(&format!("/drain/{}", config.assignment.journal.id), get(drain))
        .route(
            &format!("{}/{}", handoff::AGENT_STOPPED_PATH, config.assignment.journal.id),
            get(agent_stopped),
        )
        .with_state(sidecar)
}

fn listen_for_workspace() -> std::io::Result<tokio::net::UnixListener> {
    // An earlier process of the runtime may have left the socket behind.
    let _ = fs::remove_file(handoff::LINK_SOCKET);
    let listener = tokio::net::UnixListener::bind(handoff::LINK_SOCKET)?;
    fs::set_permissions(handoff::LINK_SOCKET, fs::Permissions::from_mode(0o666)).map(|()| listener)
}
