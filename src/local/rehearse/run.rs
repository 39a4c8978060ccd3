//! One run of a rehearsal: a local run of its own, answered from flags, and killed at most once.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{process::Command, sync::Notify};

use super::{
    Options, WORKSPACE_LABEL, answers,
    calls::CallRecorder,
    clock::{self, SkippingClock},
    commits::KillingStore,
    facts::Facts,
    files::{CACHES, Root, Watch},
    kill::Kill,
    resumes,
    trace::{EffectState, Kind, Trace},
};
use crate::{
    ambient::{Ambient, System},
    answer::Choice,
    api::{
        AgentRun, AgentRunStatus, DecisionAction, PendingRequest, Phase, format_duration, names::stem,
        status_time,
    },
    journal::Attempt,
    local::{
        self, Folder, Wish, asking, attempt, deciding,
        driver::{Driver, Environment},
        launch::Launch,
        narration,
        running::{self, TICK},
    },
    workspace::Exclusions,
};

pub struct Outcome {
    pub trace: Trace,
    /// Or why the run did not succeed.
    pub facts: Result<Facts, String>,
    /// The watched folders that were not seen whole.
    pub cut_short: Vec<PathBuf>,
}

/// Makes the runs. They have a folder and ids of their own, so no real run is ever opened.
pub struct Runner {
    wish: Wish,
    pub options: Options,
    template: AgentRun,
    home: TempDir,
    id_prefix: String,
    pub runs: u32,
}

/// What the driving of one run needs.
struct Session<'a> {
    options: &'a Options,
    store: Arc<KillingStore>,
}

impl Runner {
    pub fn new(mut wish: Wish, options: Options) -> anyhow::Result<Self> {
        let name = wish.run_id.get_or_insert_with(|| "rehearsal".into()).clone();
        let template = wish.object()?;
        let mut home = tempfile::Builder::new();
        home.prefix("rehearsal-").permissions(PermissionsExt::from_mode(0o700));
        let home = match &options.dir {
            Some(dir) => {
                Folder::new(Some(dir.clone()), "")?.create_home()?;
                home.disable_cleanup(true).tempdir_in(dir)
            }
            None => home.tempdir(),
        };
        let home = home.context("cannot make a folder for the runs")?;
        let id_prefix = format!("{}-{}", stem(&name, 40), System.random_id().short(4));
        Ok(Self { wish, options, template, home, id_prefix, runs: 0 })
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Fails for what is no fault of the agent's code, such as a command that does not exist.
    pub async fn run(&mut self, kill: Option<Kill>) -> anyhow::Result<Outcome> {
        self.runs += 1;
        let run_id = format!("{}-{}", self.id_prefix, self.runs);
        let mut run = self.template.clone();
        (run.spec.run_id, run.metadata.name) = (Some(run_id.clone()), Some(run_id.clone()));
        run.metadata.uid = Some(System.random_id().to_string());
        let folder = Folder::new(Some(self.home().into()), &run_id)?;
        let launch = Arc::new(Launch::new(&self.wish, &run, &folder)?);
        launch.check()?;
        folder.create()?;
        self.reset().await?;
        run.metadata.creation_timestamp = Some(status_time(Timestamp::now()));

        let watch = Arc::new(Watch::begin(self.roots(&launch, &folder)?));
        let local =
            local::Options { dir: None, store: self.options.store.clone(), no_wait: true, fresh: false };
        let saved = running::prepare(&folder, &Arc::new(running::lock(&folder).await?), run, &local).await?;
        let inner = saved.store.open(&folder).await?;
        let (trace, clock) = (Arc::<Mutex<Trace>>::default(), Arc::<SkippingClock>::default());
        let store = Arc::new(KillingStore {
            journal: saved.store.journal(inner.clone(), &saved.run),
            inner,
            kill,
            trace: trace.clone(),
            clock,
            watch: watch.clone(),
            reached: Notify::new(),
        });
        let ended = Session { options: &self.options, store }.run(&folder, launch).await?;

        let trace = std::mem::take(&mut *trace.lock());
        let files = watch.clone().changes(trace.idempotency_keys.clone()).await;
        let facts = ended.map(|status| {
            let outputs = status.outputs.and_then(|outputs| outputs.value().ok()).unwrap_or_default();
            Facts::of(&run_id, &trace, &outputs, &files)
        });
        if self.options.dir.is_none() {
            // What stays goes with the rehearsal's folder.
            let _ = attempt::remove_all(&folder.path()).and(attempt::remove_all(&folder.own_store()));
        }
        Ok(Outcome { trace, facts, cut_short: watch.cut_short.clone() })
    }

    async fn reset(&self) -> anyhow::Result<()> {
        let Some(text) = &self.options.reset else { return Ok(()) };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", text]).stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
        let status = command.status().await.context("cannot start /bin/sh")?;
        ensure!(status.success(), "the command of --reset ended with {status}");
        Ok(())
    }

    fn roots(&self, launch: &Launch, folder: &Folder) -> anyhow::Result<Vec<Root>> {
        let root = |path: PathBuf, label: &Path, excluded: &[String]| {
            let given = self.options.ignored_files.iter().chain(excluded).cloned();
            let patterns: Vec<String> = CACHES.into_iter().map(String::from).chain(given).collect();
            let ignored = Exclusions::new(&patterns).context("--ignore-file")?;
            anyhow::Ok(Root { path, label: label.into(), ignored })
        };
        let here = std::env::current_dir().context("cannot find the working directory")?;
        let mut roots = vec![root(here.clone(), Path::new(""), &[])?];
        let command = launch.command("", Attempt(1))?;
        let starts_in = command.as_std().get_current_dir().filter(|_| !launch.starts_in_workspace());
        for path in self.options.watch.iter().map(PathBuf::as_path).chain(starts_in) {
            let path = std::path::absolute(path).context("cannot use --watch")?;
            roots.push(root(path.clone(), path.strip_prefix(&here).unwrap_or(&path), &[])?);
        }
        if let Some(workspace) = &launch.workspace {
            roots.push(root(folder.workspace(), Path::new(WORKSPACE_LABEL), &workspace.exclude)?);
        }
        Ok(roots)
    }
}

/// The status of a run that has succeeded, or why it has not.
type Ended = Result<AgentRunStatus, String>;

impl Session<'_> {
    /// After the kill, a new driver takes the run up, as after `kill -9` of `agentrun local`.
    async fn run(&self, folder: &Folder, launch: Arc<Launch>) -> anyhow::Result<Ended> {
        let KillingStore { trace, clock, reached, .. } = &*self.store;
        let environment = Environment {
            store: self.store.clone(),
            clock: clock.clone(),
            interceptor: Some(CallRecorder::interceptor(trace.clone(), clock.clone())),
            quiet: !self.options.verbose,
        };
        let timeout = self.options.timeout.unwrap_or(Duration::MAX);
        let mut late = std::pin::pin!(tokio::time::sleep(timeout));
        loop {
            // The agent's process group holds the lock too, for as long as it lives.
            let lock = Arc::new(running::lock(folder).await?);
            let saved = folder.load()?.context("the run's record is gone")?;
            let mut driver =
                Driver::open_in(environment.clone(), folder, lock, saved, Some(launch.clone())).await?;
            let ended = tokio::select! {
                ended = self.drive(&mut driver) => Some(ended),
                () = &mut late => {
                    Some(Ok(Err(format!("it did not end within {} (--timeout)", format_duration(timeout)))))
                }
                () = reached.notified() => None,
            };
            driver.kill().await;
            match ended {
                Some(ended) => return ended,
                None => clock::next_second().await,
            }
        }
    }

    async fn drive(&self, driver: &mut Driver) -> anyhow::Result<Ended> {
        let mut sent = Vec::new();
        loop {
            let wake = driver.pass().await?;
            driver.fault.take().map_or(Ok(()), Err)?;
            for decision in std::mem::take(&mut sent) {
                match deciding::outcome(&decision, &driver.folder) {
                    Some(outcome) => drop(outcome.context("an answer from a flag")?),
                    None => sent.push(decision),
                }
            }
            let status = driver.status();
            if status.attempt > Some(self.options.max_attempts) {
                return Ok(Err(self.too_many_attempts()));
            }
            if driver.is_busy() || driver.is_blocked() || !sent.is_empty() {
                let _ = tokio::time::timeout(TICK, driver.news.notified()).await;
                continue;
            }
            let asked =
                status.pending.iter().filter(|it| asking::needs_an_answer(&status) && it.needs_a_person());
            let asked: Vec<_> = asked.collect();
            let is_diverged = status.reason.as_deref() == Some("ReplayDiverged");
            if asked.iter().any(|request| request.kind == "approval") && self.asks_without_end() {
                return Ok(Err("each answer leads to another approval with the same key".into()));
            }
            for request in asked.iter().filter(|_| !is_diverged) {
                if let Some(choice) = self.choose(request) {
                    let choice = Choice { request: Some(request.id.clone()), ..choice };
                    sent.push(deciding::send(choice, &driver.saved.run, &driver.folder)?);
                }
            }
            match (status.phase, asked.first()) {
                _ if !sent.is_empty() => {}
                (Some(Phase::Succeeded), _) => return Ok(Ok(status)),
                // A sleep or a backoff.
                _ if status.next_attempt_at.is_some() => self.store.clock.skip(wake.unwrap_or(TICK)),
                (_, Some(request)) if !is_diverged => return Ok(Err(answers::missing(request))),
                (Some(Phase::Escalated | Phase::Suspended | Phase::Failed | Phase::Cancelled), _) => {
                    return Ok(Err(explain(&status)));
                }
                _ => tokio::time::sleep(TICK).await,
            }
        }
    }

    fn choose(&self, request: &PendingRequest) -> Option<Choice> {
        let (mut trace, key) = (self.store.trace.lock(), &request.key);
        let state = trace.unresolved.get(key).filter(|_| request.kind == "unknownEffect").cloned();
        let not_applied = Choice::new(DecisionAction::MarkNotApplied);
        match state {
            Some(EffectState::NotPerformed) => Some(not_applied),
            Some(EffectState::Performed(result)) => {
                trace.marked.insert(key.clone(), result);
                Some(Choice::new(DecisionAction::MarkApplied))
            }
            Some(EffectState::UnderWay | EffectState::Interrupted) if trace.killed.is_some() => {
                trace.guessed.push(key.clone());
                self.options.answers.choose(request).or(Some(not_applied))
            }
            _ => self.options.answers.choose(request),
        }
    }

    /// Whether an approval's subject keeps changing by itself, so that no answer can ever fit.
    fn asks_without_end(&self) -> bool {
        let differences = resumes::check(&self.store.trace.lock(), None);
        differences.iter().filter(|difference| difference.topic.0 == Kind::Approval).count() > 1
    }

    fn too_many_attempts(&self) -> String {
        let last = self.store.trace.lock().calls().last().map(|call| {
            format!(
                " It last asked for the {} {:?}. A wait whose key has a clock or a random value in it is never over.",
                call.kind, call.key
            )
        });
        let most = self.options.max_attempts;
        format!("it did not end within {most} attempts (--max-attempts).{}", last.unwrap_or_default())
    }
}

/// The status's message, with the agent's last lines.
fn explain(status: &AgentRunStatus) -> String {
    format!("it ended as {}: {}", narration::headline(status), status.message.as_deref().unwrap_or_default())
}
