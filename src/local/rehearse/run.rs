//! Makes the runs of a rehearsal, and notes what each leaves behind.

use std::{
    collections::BTreeSet,
    io::Seek,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tempfile::TempDir;
use tokio::process::Command;

use super::{
    KeyPattern, Options,
    advice::WORKSPACE_LABEL,
    commits::KillingStore,
    driving::{self, RunDriver},
    facts::Facts,
    files::{CACHES, Root, Watch},
    kill::Kill,
    model_calls::Tape,
    script::{Moment, Script, TestReport},
    trace::Trace,
};
use crate::{
    api::{AgentRun, Json, names::stem, status_time},
    journal::Attempt,
    local::{self, Folder, LocalRunRequest, attempt, command, launch::Launch},
    user_input::manifest::read_within,
    util::ambient::{Ambient, System},
    workspace::Exclusions,
};

const LARGEST_LEDGER: usize = 64 << 20;
/// To find other programs' writes, files are watched with no agent running for twice as long as the resume
/// took, and for at most twice this.
const LONGEST_IDLE: Duration = Duration::from_secs(5);

pub struct Outcome {
    pub trace: Trace,
    /// The run's facts, or why it did not succeed.
    pub facts: Result<Facts, String>,
    /// The watched folders that were not seen whole.
    pub cut_short: Vec<PathBuf>,
}

/// Starts a rehearsal's runs. They have a folder and ids of their own, so no real run is ever opened.
pub struct Runner {
    request: LocalRunRequest,
    pub options: Options,
    template: AgentRun,
    runs_dir: TempDir,
    id_prefix: String,
    pub runs: u32,
    /// Files that were seen to change while no agent ran.
    pub foreign_files: BTreeSet<String>,
    pub tape: Arc<Tape>,
}

impl Runner {
    pub fn new(mut request: LocalRunRequest, options: Options) -> anyhow::Result<Self> {
        let name = request.run_id.get_or_insert_with(|| "rehearsal".into()).clone();
        let mut template = request.object()?;
        // Every wait ends its attempt, so that the resume after it is rehearsed.
        template.spec.linger = None;
        // Each call is a commit of its own, so that a kill falls after each.
        template.spec.durability = None;
        let mut runs_dir = tempfile::Builder::new();
        runs_dir.prefix("rehearsal-").permissions(PermissionsExt::from_mode(0o700));
        let runs_dir = match &options.dir {
            Some(dir) => {
                Folder::new(Some(dir.clone()), "")?.create_home()?;
                runs_dir.disable_cleanup(true).tempdir_in(dir)
            }
            None => runs_dir.tempdir(),
        };
        let runs_dir = runs_dir.context("cannot make a folder for the runs")?;
        let id_prefix = format!("{}-{}", stem(&name, 40), System.random_id().short(4));
        Ok(Self {
            request,
            options,
            template,
            runs_dir,
            id_prefix,
            runs: 0,
            foreign_files: BTreeSet::new(),
            tape: Arc::default(),
        })
    }

    /// The JSON text of the run's input.
    pub fn input(&self) -> &str {
        self.template.spec.input.as_ref().map_or("null", |input| input.text())
    }

    pub fn runs_folder(&self) -> &Path {
        self.runs_dir.path()
    }

    /// Sets up the next run. `watches_files` is false if nothing will compare them.
    async fn prepare(
        &mut self,
        kill: Option<Kill>,
        watches_files: bool,
    ) -> anyhow::Result<(Folder, Arc<Launch>, Arc<KillingStore>)> {
        self.runs += 1;
        let run_id = format!("{}-{}", self.id_prefix, self.runs);
        let mut run = self.template.clone();
        (run.spec.run_id, run.metadata.name) = (Some(run_id.clone()), Some(run_id.clone()));
        run.metadata.uid = Some(System.random_id().to_string());
        let folder = Folder::new(Some(self.runs_folder().into()), &run_id)?;
        let launch = Arc::new(Launch::new(&self.request, &run, &folder)?);
        launch.check()?;
        folder.create()?;
        self.reset().await?;
        run.metadata.creation_timestamp = Some(status_time(Timestamp::now()));

        let roots = if watches_files { self.roots(&launch, &folder)? } else { Vec::new() };
        let watch = Arc::new(Watch::begin(roots));
        let local =
            local::Options { dir: None, store: self.options.store.clone(), no_wait: true, fresh: false };
        let saved = command::prepare(&folder, &Arc::new(folder.lock().await?), run, &local).await?;
        let inner = saved.store.open(folder.own_store()).await?;
        let trace = Arc::<Mutex<Trace>>::default();
        trace.lock().gateway_resumes =
            launch.gateway.as_ref().is_some_and(|it| it.spec.resume || it.has_resume_command);
        let store = Arc::new(KillingStore {
            journal: saved.store.journal(inner.clone(), &saved.run),
            inner,
            kill,
            trace,
            clock: Arc::default(),
            watch,
            reached: Arc::default(),
        });
        Ok((folder, launch, store))
    }

    /// Makes the run of a test.
    pub async fn run_script(&mut self, crashes: Vec<(Moment, KeyPattern)>) -> anyhow::Result<TestReport> {
        let (folder, launch, store) = self.prepare(None, false).await?;
        let script = Arc::new(Script::new(crashes, store.trace.clone(), store.reached.clone()));
        let (journal, tape) = (store.journal.clone(), self.tape.clone());
        let driver = RunDriver { options: &self.options, store, tape, script: Some(script.clone()) };
        let status =
            driver.run(&folder, launch).await?.map_err(|why| anyhow!("the run was given up: {why}"))?;
        let outputs = journal.whole_outputs(&status, &folder.path()).await?;
        let (calls, mut unused) = script.finish();
        unused.extend(self.options.answers.unused());
        let (outputs, events) =
            (outputs.map(RawValue::from_string).transpose()?, published_events(&folder).await?);
        Ok(TestReport { status, outputs, calls, events, unused })
    }

    /// Makes one run of a rehearsal. An `Err` is for what is no fault of the agent's code, such as a command
    /// that does not exist.
    pub async fn run(&mut self, kill: Option<Kill>) -> anyhow::Result<Outcome> {
        let (folder, launch, store) = self.prepare(kill, true).await?;
        let (trace, watch) = (store.trace.clone(), store.watch.clone());
        let ledger_before = self.ledger_lines().await?;
        let driver = RunDriver { options: &self.options, store, tape: self.tape.clone(), script: None };
        let ended = driver.run(&folder, launch.clone()).await?.and_then(driving::require_success);
        let ledger = self.ledger_lines().await?.zip(ledger_before).map(|(after, before)| after - before);

        let mut trace = std::mem::take(&mut *trace.lock());
        let mut files = watch.clone().changes(trace.idempotency_keys.clone()).await;
        if let [lost, redone] = &trace.finishes[..]
            && lost.files != redone.files
        {
            // No agent runs now, so what changes meanwhile is another program's.
            let idle = Arc::new(Watch::begin(self.roots(&launch, &folder)?));
            tokio::time::sleep(2 * (redone.at - lost.at).min(LONGEST_IDLE)).await;
            self.foreign_files.extend(idle.changes(Vec::new()).await.into_keys());
        }
        for changes in trace.finishes.iter_mut().map(|finish| &mut finish.files).chain([&mut files]) {
            changes.retain(|name, _| !self.foreign_files.contains(name));
        }
        let facts = ended.map(|status| {
            let outputs = trace.whole_outputs(status.outputs.as_ref().map(Json::text));
            Facts::of(&folder.run_id, &trace, &outputs, &files, ledger)
        });
        if self.options.dir.is_none() {
            // Whatever cannot be removed now is removed with the rehearsal's temporary folder.
            for path in folder.all().iter().map(Folder::path).chain([folder.own_store()]) {
                let _ = attempt::remove_all(&path);
            }
        }
        Ok(Outcome { trace, facts, cut_short: watch.cut_short.clone() })
    }

    async fn reset(&self) -> anyhow::Result<()> {
        let Some(text) = &self.options.reset else { return Ok(()) };
        self.shell("--reset", text, std::io::stderr().into()).await
    }

    async fn ledger_lines(&self) -> anyhow::Result<Option<i64>> {
        let Some(text) = &self.options.ledger else { return Ok(None) };
        let mut output = tempfile::tempfile_in(self.runs_folder())?;
        self.shell("--ledger", text, output.try_clone()?.into()).await?;
        output.rewind()?;
        let output = read_within(output, LARGEST_LEDGER).context("the output of --ledger")?;
        Ok(Some(output.split_inclusive(|byte| *byte == b'\n').count() as i64))
    }

    async fn shell(&self, flag: &str, text: &str, output: Stdio) -> anyhow::Result<()> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", text]).stdin(Stdio::null()).stdout(output).kill_on_drop(true);
        let ended = tokio::time::timeout(self.options.timeout.unwrap_or(Duration::MAX), command.status());
        let status = ended.await.with_context(|| format!("the command of {flag} is over --timeout"))?;
        let status = status.context("cannot start /bin/sh")?;
        ensure!(status.success(), "the command of {flag} ended with {status}");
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
        let command = launch.command("", Attempt(1), false)?;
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

async fn published_events(folder: &Folder) -> anyhow::Result<Vec<Box<RawValue>>> {
    let (reader, mut last, mut all) = (folder.reader().await?, None, Vec::new());
    while let events @ [.., latest] = &reader.events_after(last, true)?[..] {
        last = Some(latest.id);
        for event in events.iter().filter(|event| event.name == "event") {
            all.push(RawValue::from_string(event.json.clone())?);
        }
    }
    Ok(all)
}
