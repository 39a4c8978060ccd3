//! Local mode's equivalent of a pod: a runtime in this process, a workspace, and the agent's processes.

use std::{fs, io, net::Ipv4Addr, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    extract::Request,
    http::header,
    middleware::{self, Next},
    response::Response,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Folder,
    child::{Group, Output},
    interceptor::{Interceptor, refuse},
    launch::{Launch, LocalWorkspace},
    report::say,
};
use crate::{
    api::AgentRun,
    gateway::{Gateway, Observer},
    handoff::{Assignment, Report},
    journal::{Cause, EndReason, Halt, Journal, Pod},
    plan::{AgentState, PodView},
    runtime::{self, Session},
    store::RetryingStore,
    telemetry,
    util::ambient::{Ambient, System},
    workspace::{Exclusions, Snapshots, Workspace, pause::Processes},
};

/// A signal that is sent to a whole process tree may reach the agent this long before the driver.
const SIGNAL_RACE_WINDOW: Duration = Duration::from_millis(50);
/// How long an attempt that is being stopped waits for the gateway to charge the calls under way.
const ESTIMATE_WAIT: Duration = Duration::from_secs(1);
/// How often to look in the store for a takeover from another folder or machine.
const TAKEOVER_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct AttemptConfig {
    pub folder: Folder,
    pub lock: fs::File,
    pub launch: Arc<Launch>,
    pub store: Arc<RetryingStore>,
    /// The journal on `store`, and the same journal on a store that does not retry through outages.
    pub journals: (Journal, Journal),
    pub assignment: Assignment,
    pub output: Arc<Mutex<Output>>,
    /// Notified whenever the attempt's state changes.
    pub state_changed: Arc<Notify>,
    /// A layer in front of the runtime's routes, for a replay or a rehearsal.
    pub interceptor: Option<Interceptor>,
    /// What a rehearsal has watch the gateway.
    pub observer: Option<Arc<dyn Observer>>,
}

pub struct Attempt {
    shared: Arc<Shared>,
    task: AbortOnDropHandle<()>,
}

struct Shared {
    config: AttemptConfig,
    state: Mutex<State>,
    stop: CancellationToken,
    /// The agent's processes, while the agent runs.
    processes: Arc<Mutex<Option<Processes>>>,
}

#[derive(Default)]
struct State {
    view: PodView,
    session: Option<Arc<Session>>,
    halt: Option<Halt>,
    /// Why no agent could be started, which trying again would not cure.
    fault: Option<anyhow::Error>,
}

impl Attempt {
    pub fn start(config: AttemptConfig, run: &AgentRun) -> Self {
        let attempt = config.assignment.attempt;
        let view = PodView {
            name: run.pod_name(attempt.0),
            uid: System.random_id().to_string(),
            attempt,
            recipe: Some(run.pod_spec_hash()),
            node: Some(rustix::system::uname().nodename().to_string_lossy().into_owned()),
            active: true,
            ..PodView::default()
        };
        let state = Mutex::new(State { view, ..State::default() });
        let shared =
            Arc::new(Shared { config, state, stop: CancellationToken::new(), processes: Arc::default() });
        Self { task: AbortOnDropHandle::new(tokio::spawn(shared.clone().run())), shared }
    }

    pub fn view(&self) -> PodView {
        self.shared.state.lock().view.clone()
    }

    pub fn report(&self) -> Report {
        let (state, config) = (self.shared.state.lock(), &self.shared.config);
        Report {
            attempt: config.assignment.attempt,
            blocked: config.store.outage().map(Into::into),
            damage: match &state.halt {
                Some(Halt::Damaged(damage)) => Some(damage.clone()),
                _ => None,
            },
            ..state.session.as_ref().map(|session| session.report()).unwrap_or_default()
        }
    }

    pub fn take_fault(&self) -> Option<anyhow::Error> {
        self.shared.state.lock().fault.take()
    }

    /// Makes the runtime refuse the agent's calls from now on.
    pub fn fence(&self) {
        if let Some(session) = &self.shared.state.lock().session {
            session.writer().stop(Halt::Fenced("the attempt is over".into()));
        }
    }

    /// Stops the agent, which may save its work within its grace period.
    ///
    /// A signal that is sent to every process, as by a service manager, can end the agent before it
    /// is noticed here. So an exit with 0 that has not been judged yet counts as interrupted too.
    pub fn interrupt(&self, cause: Cause) {
        self.shared.change(|state| {
            if !matches!(&state.view.agent, AgentState::Exited(exit) if exit.reason != EndReason::Completed) {
                state.view.interruption.get_or_insert(cause);
            }
        });
        self.shared.stop.cancel();
    }

    /// Ends the attempt as `kill -9` of this process would: the agent gets no warning, and nothing is saved.
    pub async fn kill(mut self) {
        if !self.task.is_finished() {
            self.task.abort();
            let _ = (&mut self.task).await;
        }
        self.fence();
    }

    /// Stops the attempt, and returns once nothing of it is running.
    pub async fn end(&mut self) {
        self.shared.stop.cancel();
        if !self.task.is_finished() {
            let _ = (&mut self.task).await;
        }
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.config.state_changed.notify_one();
    }

    /// Records `cause` as the interruption, unless the agent has already exited: then its own exit counts.
    fn interrupt(&self, cause: Cause) {
        self.change(|state| {
            if !matches!(state.view.agent, AgentState::Exited(_)) {
                state.view.interruption.get_or_insert(cause);
            }
        });
    }

    fn halt(&self, halt: Halt) {
        let cause =
            Cause::new(EndReason::RuntimeStopped, format!("the runtime had the agent stopped: {halt}"));
        self.change(|state| state.halt = Some(halt));
        self.interrupt(cause);
    }

    async fn run(self: Arc<Self>) {
        if let Err(fault) = self.serve().await {
            let cause = Cause::new(EndReason::Suspended, format!("{fault:#}"));
            self.change(|state| (state.fault, state.view.interruption) = (Some(fault), Some(cause)));
        }
        self.change(|state| state.view.active = false);
    }

    /// Runs the attempt: opens the session, serves the agent until it exits, and saves its final files.
    async fn serve(&self) -> anyhow::Result<()> {
        let AttemptConfig { launch, assignment, lock, output, .. } = &self.config;
        let Some(Some(session)) = self.stop.run_until_cancelled(self.open()).await.transpose()? else {
            return Ok(());
        };
        if !output.lock().hidden {
            session.warn_with(say);
        }
        let calls = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        let url = format!("http://{}", calls.local_addr()?);
        let mut command = launch.command(&url, assignment.attempt, assignment.uses_resume_command)?;
        command.envs(
            telemetry::traceparent(assignment.journal.id, assignment.attempt)
                .map(|parent| ("TRACEPARENT", parent)),
        );
        if let Some(directory) = command.as_std().get_current_dir() {
            // Create the working directory if the workspace lacks it, as a container runtime does.
            fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))?;
        }
        let mut app = runtime::router(session.clone());
        if let Some(intercept) = &self.config.interceptor {
            app = intercept(app);
        }
        let mut gateway = None;
        if let Some(assigned) = &assignment.gateway {
            let (providers, observer) = (launch.providers.all.clone(), self.config.observer.clone());
            match Gateway::open(session.clone(), assigned, providers, observer).await {
                Ok(opened) => app = app.merge(gateway.insert(opened).router(&launch.gateway_path)),
                Err(Halt::Broken(why)) => anyhow::bail!(why),
                Err(halt) => {
                    self.halt(halt);
                    return Ok(());
                }
            }
        }
        let app = app.layer(middleware::from_fn(refuse_browsers));
        let _server = AbortOnDropHandle::new(tokio::spawn(runtime::serve(calls, app)));

        let mut agent = Group::spawn(command, &url, lock.try_clone()?, output.clone()).await?;
        *self.processes.lock() = agent.processes();
        self.change(|state| state.view.agent = AgentState::Running { since: Some(Timestamp::now()) });
        let halted = async {
            tokio::select! {
                halt = session.watch() => halt,
                halt = self.takeover() => halt,
            }
        };
        tokio::select! {
            biased;
            halt = halted => {
                session.writer().stop(halt.clone());
                self.halt(halt);
                agent.terminate(launch.grace).await;
            }
            _ = agent.exit() => {}
            () = self.stop.cancelled() => {
                session.drain();
                agent.terminate(launch.grace).await;
            }
        }
        let (exit, exited_at) = (agent.exit().await, Timestamp::now());
        *self.processes.lock() = None;
        agent.close().await;
        if let Some(gateway) = &gateway {
            // The provider bills the calls that the agent has left behind, so their answers are worth having.
            tokio::select! {
                _ = tokio::time::timeout(launch.grace, gateway.settled()) => {}
                () = async { self.stop.cancelled().await; tokio::time::sleep(ESTIMATE_WAIT).await } => {}
            }
        }
        let has_concluded = session.writer().look(|history| history.head.ledger.verdict.is_some());
        if exit.reason == EndReason::Completed && !has_concluded {
            let _ = tokio::time::timeout(SIGNAL_RACE_WINDOW, self.stop.cancelled()).await;
        }
        let exit = self.after_flush(&session, exit).await;
        let exit = self.after_final_save(&session, exit).await;
        if let Some(halt) = session.writer().halt() {
            self.halt(halt);
        }
        self.change(|state| {
            (state.view.agent, state.view.exited_at) = (AgentState::Exited(exit), Some(exited_at));
            state.view.active = false;
        });
        Ok(())
    }

    /// Waits for the commit of what has been acknowledged. Returns `exit`, or another cause if that is cut short.
    async fn after_flush(&self, session: &Session, exit: Cause) -> Cause {
        let given_up = async {
            self.stop.cancelled().await;
            tokio::time::sleep(self.config.launch.grace).await;
        };
        let reason = tokio::select! {
            biased;
            flushed = session.flush() => if flushed.is_ok() { return exit } else { EndReason::RuntimeStopped },
            () = given_up => EndReason::Suspended,
        };
        Cause::new(reason, format!("{}, but its latest work was not committed", exit.message))
    }

    /// Saves the workspace after a successful exit. Returns `exit`, or another cause if the files were not
    /// saved.
    async fn after_final_save(&self, session: &Session, exit: Cause) -> Cause {
        if exit.reason != EndReason::Completed || self.state.lock().view.interruption.is_some() {
            return exit;
        }
        let unsaved = |why| format!("{}, but its files were not saved: {why}", exit.message);
        tokio::select! {
            biased;
            saved = session.save_final_files() => match saved {
                Ok(_) => exit,
                Err(error) => Cause::new(EndReason::Error, unsaved(error.to_string())),
            },
            () = self.stop.cancelled() => Cause::new(EndReason::Suspended, unsaved("it was interrupted".into())),
        }
    }

    /// Opens the runtime's session and restores the workspace. `None` if the journal does not let the attempt
    /// begin.
    async fn open(&self) -> anyhow::Result<Option<Arc<Session>>> {
        let AttemptConfig { folder, launch, journals, assignment, .. } = &self.config;
        let PodView { name, uid, node, .. } = self.state.lock().view.clone();
        let pod = Pod { name, uid, node: node.unwrap_or_default() };
        let session = match Session::open(journals.0.clone(), assignment.clone(), pod, &folder.path()).await {
            Ok(session) => Arc::new(session),
            Err(Halt::Broken(why)) => anyhow::bail!(why),
            Err(halt) => {
                self.halt(halt);
                return Ok(None);
            }
        };
        self.change(|state| state.session = Some(session.clone()));
        link_binary(&launch.binary, &folder.path().join("bin"))
            .context("cannot put agentrun on the agent's PATH")?;
        if let Some(workspace) = &launch.workspace {
            let processes = self.processes.clone();
            let pause = Box::new(move || processes.lock().as_ref()?.pause_guarded());
            let restored =
                restore(&session, workspace, folder, Snapshots { pause, ..Snapshots::default() }).await;
            if let Some(halt @ (Halt::Damaged(_) | Halt::Fenced(_))) = session.writer().halt() {
                self.halt(halt);
                return Ok(None);
            }
            restored.context("cannot restore the workspace")?;
        }
        Ok(Some(session))
    }

    /// Polls the store, and returns once another driver has marked a takeover of this attempt.
    async fn takeover(&self) -> Halt {
        let AttemptConfig { journals: (_, journal), assignment, .. } = &self.config;
        loop {
            tokio::time::sleep(TAKEOVER_POLL_INTERVAL).await;
            if let Ok(true) = journal.takeover_is_marked(assignment.journal.id, assignment.attempt).await {
                return Halt::Fenced("a takeover has begun".into());
            }
        }
    }
}

/// Refuses requests from web pages. A pod's loopback is private, but in local mode a page in the user's
/// browser could reach the port.
async fn refuse_browsers(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).map_or(&b"localhost"[..], |host| host.as_bytes());
    let is_loopback = matches!(host.split(|byte| *byte == b':').next(), Some(b"127.0.0.1" | b"localhost"));
    if is_loopback && !headers.contains_key(header::ORIGIN) {
        return next.run(request).await;
    }
    refuse("local mode takes no call with an Origin header, or for a host other than 127.0.0.1")
}

fn link_binary(binary: &Path, bin: &Path) -> io::Result<()> {
    remove_all(bin)?;
    fs::create_dir(bin)?;
    std::os::unix::fs::symlink(binary, bin.join("agentrun"))
}

/// Restores the workspace into an empty folder, as in a new pod. The thread that serves the workspace ends
/// with the session.
async fn restore(
    session: &Session,
    asked: &LocalWorkspace,
    folder: &Folder,
    snapshots: Snapshots,
) -> anyhow::Result<()> {
    let workspace = Workspace {
        root: folder.workspace(),
        exclusions: Exclusions::new(&asked.exclude)?,
        // With no seed at all, the folder would be taken for a volume and saved as a baseline.
        seed: Some(asked.seed.clone().unwrap_or_default()),
        restored: folder.path().join("restored"),
    };
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let served = tokio::task::spawn_blocking(move || {
        remove_all(&workspace.restored).and_then(|()| remove_all(&workspace.root))?;
        workspace.serve_with(theirs, &snapshots)
    });
    ours.set_nonblocking(true)?;
    match session.attach_workspace(tokio::net::UnixStream::from_std(ours)?).await {
        // The workspace thread's error, if it has one, is the root cause.
        Err(error) => Err(served.await?.err().map_or(error, Into::into)),
        done => done,
    }
}

/// Like `rm -rf`, also where a folder is read-only. No link is followed.
pub(super) fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove_all(&entry?.path()))?;
            fs::remove_dir(path)
        }
        _ => fs::remove_file(path),
    }
}
