//! Where a local run keeps what an API server would: its object, and the decisions about it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::store_location::StoreLocation;
use crate::{
    api::{AgentRun, AgentRunDecision},
    handoff::Lineage,
    inspect::{Bucket, Reader},
    util::text,
    workspace::NO_SEED,
};

const DEFAULT_ROOT: &str = ".agentrun";
const VERSION: u32 = 1;
/// How long to wait for the run's lock. A decision command, or the processes left by a killed driver, hold it
/// for less than this.
const LOCK_WAIT: Duration = Duration::from_secs(3);

/// The content of `run.json`. Later releases must read it.
#[derive(Serialize, Deserialize)]
pub struct SavedRun {
    version: u32,
    pub store: StoreLocation,
    pub run: AgentRun,
}

impl SavedRun {
    pub fn new(store: StoreLocation, run: AgentRun) -> Self {
        Self { version: VERSION, store, run }
    }
}

/// The folder of one local run, `DIR/runs/RUN_ID`.
#[derive(Clone)]
pub struct Folder {
    /// The folder of all runs, as `--dir` gave it.
    given: Option<PathBuf>,
    /// The folder of all runs, as an absolute path.
    root: PathBuf,
    pub run_id: String,
}

/// The file lock that a run's driver holds. It is released when the last process closes the file.
pub struct Lock(pub File);

impl Folder {
    pub fn new(given: Option<PathBuf>, run_id: &str) -> anyhow::Result<Self> {
        let root = std::path::absolute(given.as_deref().unwrap_or(DEFAULT_ROOT.as_ref()));
        Ok(Self { root: root.context("cannot use --dir")?, given, run_id: run_id.to_owned() })
    }

    /// The folder of a run that exists. Without an id there must be only one.
    pub fn find(given: Option<PathBuf>, run_id: Option<&str>) -> anyhow::Result<Self> {
        let any = Self::new(given, "")?;
        // A child is found only by its id.
        let is_child =
            |folder: &Self| matches!(folder.load(), Ok(Some(saved)) if Lineage::of(&saved.run).is_some());
        let all = any.all().into_iter().filter(|folder| run_id.is_some() || !is_child(folder));
        let ids: Vec<_> = all.map(|folder| folder.run_id).collect();
        let (root, all) = (any.root.display(), text::head(&ids.join(", "), 2000));
        let run_id = match (run_id, &ids[..]) {
            (_, []) => {
                bail!("there is no run in {root}; start one with `agentrun local -- CMD...`, or give --dir")
            }
            (Some(id), _) if ids.iter().any(|known| known == id) => id,
            (Some(id), _) => bail!("there is no run {id:?} in {root}, which has: {all}"),
            (None, [only]) => only,
            (None, _) => bail!("there are several runs in {root}; choose one with --run-id: {all}"),
        };
        Ok(Self { run_id: run_id.to_owned(), ..any })
    }

    /// The folders of all runs beside this one, in the order of their ids.
    pub fn all(&self) -> Vec<Self> {
        let entries = fs::read_dir(self.root.join("runs")).into_iter().flatten().flatten();
        let runs = entries.filter(|entry| entry.path().join("run.json").exists());
        let mut ids: Vec<String> = runs.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        ids.sort();
        ids.into_iter().map(|run_id| Self { run_id, ..self.clone() }).collect()
    }

    pub fn sibling(&self, run_id: &str) -> Self {
        Self { run_id: run_id.to_owned(), ..self.clone() }
    }

    /// The runs beside this one that can be read.
    pub fn runs(&self) -> impl Iterator<Item = SavedRun> {
        self.all().into_iter().filter_map(|folder| folder.load().ok()?)
    }

    /// The runs that this one has spawned, also before it was started afresh.
    pub fn children(&self) -> Vec<(Lineage, SavedRun)> {
        let children = self.runs().filter_map(|saved| Some((Lineage::of(&saved.run)?, saved)));
        children.filter(|(lineage, _)| lineage.parent == self.run_id).collect()
    }

    /// The run as it was last saved, and the store of its journal.
    pub async fn open(&self) -> anyhow::Result<(AgentRun, Bucket)> {
        let SavedRun { store, run, .. } = self.load()?.context("the run is gone")?;
        let opened = store.open(self.own_store()).await?;
        let bucket = Bucket::new(run.namespace_name(), &run.spec.store_ref.name, opened, store.prefix());
        Ok((run, bucket))
    }

    pub async fn reader(&self) -> anyhow::Result<Reader> {
        let (run, bucket) = self.open().await?;
        Reader::open(bucket, &run).await
    }

    /// The flags with which another `agentrun local` command selects this run.
    pub fn flags(&self) -> String {
        let dir =
            self.given.as_ref().map(|dir| format!(" --dir {}", text::shell_word(&dir.to_string_lossy())));
        format!("--run-id {}{}", self.run_id, dir.unwrap_or_default())
    }

    pub fn own_store(&self) -> PathBuf {
        self.root.join("store")
    }

    /// Whether `path` is the folder of all runs, or within it.
    pub fn is_home_of(&self, path: &Path) -> bool {
        let both = path.canonicalize().ok().zip(self.root.canonicalize().ok());
        both.is_some_and(|(path, root)| path.starts_with(root))
    }

    pub fn path(&self) -> PathBuf {
        self.root.join("runs").join(&self.run_id)
    }

    pub fn workspace(&self) -> PathBuf {
        self.path().join("workspace")
    }

    /// Creates the run's folder with mode 0700, as it holds the agent's input and results.
    pub fn create(&self) -> anyhow::Result<()> {
        self.create_down_to(&self.path().join("decisions"))
    }

    /// Makes the folder of all runs, with no run in it.
    pub fn create_home(&self) -> anyhow::Result<()> {
        self.create_down_to(&self.root)
    }

    fn create_down_to(&self, path: &Path) -> anyhow::Result<()> {
        let is_new = !self.root.exists();
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
        let marked = made.and_then(|()| {
            if is_new {
                fs::write(self.root.join(".gitignore"), "*\n")?;
            }
            fs::write(self.root.join(NO_SEED), "")
        });
        marked.with_context(|| format!("cannot write to {}; choose another --dir", self.root.display()))
    }

    /// Takes the run's lock. `None` if another process holds it.
    pub fn try_lock(&self) -> anyhow::Result<Option<Lock>> {
        let path = self.path().join("lock");
        let locked = || -> io::Result<_> {
            let mut file = File::options().create(true).append(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                other => other?,
            }
            file.set_len(0)?;
            write!(file, "{}", std::process::id())?;
            Ok(Some(Lock(file)))
        };
        locked().with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Takes the run's lock, and waits a little for it.
    pub async fn lock(&self) -> anyhow::Result<Lock> {
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            if let Some(lock) = self.try_lock()? {
                return Ok(lock);
            }
            if Instant::now() > deadline {
                bail!(
                    "the run {} is already running, in process {}",
                    self.run_id,
                    self.holder().unwrap_or_default()
                );
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The process id of whoever has the lock.
    pub fn holder(&self) -> Option<String> {
        let path = self.path().join("lock");
        File::open(&path).ok()?.try_lock_shared().err()?;
        fs::read_to_string(path).ok()
    }

    pub fn load(&self) -> anyhow::Result<Option<SavedRun>> {
        let path = self.path().join("run.json");
        let read = || {
            let json = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                other => other?,
            };
            let version = serde_json::from_slice::<serde_json::Value>(&json)?["version"].as_u64();
            ensure!(version <= Some(VERSION.into()), "a later release of agentrun wrote it");
            Ok(Some(serde_json::from_slice(&json)?))
        };
        read().with_context(|| {
            let remedy = "Without that file, and with the same --store, the run goes on from its journal";
            format!("cannot read {}. {remedy}", path.display())
        })
    }

    pub fn save(&self, saved: &SavedRun) -> anyhow::Result<()> {
        replace(&self.path().join("run.json"), saved)
    }

    /// Removes `run.json` and the decisions, and leaves the journal alone.
    pub fn forget(&self) -> anyhow::Result<()> {
        self.decisions().iter().for_each(|decision| self.remove_decision(decision));
        fs::remove_file(self.path().join("run.json")).context("cannot remove the run's record")
    }

    fn decision_path(&self, decision: &AgentRunDecision) -> PathBuf {
        self.path().join("decisions").join(format!("{}.json", decision.name_any()))
    }

    /// The decisions in the run's folder, oldest first.
    pub fn decisions(&self) -> Vec<AgentRunDecision> {
        let entries = fs::read_dir(self.path().join("decisions")).into_iter().flatten().flatten();
        let paths =
            entries.map(|entry| entry.path()).filter(|path| path.extension() == Some("json".as_ref()));
        let mut decisions: Vec<AgentRunDecision> =
            paths.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect();
        decisions.sort_by_key(ResourceExt::name_any);
        decisions
    }

    pub fn save_decision(&self, decision: &AgentRunDecision) -> anyhow::Result<()> {
        // A copy of the folder, as through Git, may lack the empty one for decisions.
        self.create()?;
        replace(&self.decision_path(decision), decision)
    }

    /// Removes a decision's file. A failure is ignored, since a settled decision has no further effect.
    pub fn remove_decision(&self, decision: &AgentRunDecision) {
        let _ = fs::remove_file(self.decision_path(decision));
    }
}

/// Writes `content` as JSON, atomically: a crash leaves the old file or the new one.
fn replace(path: &Path, content: &impl Serialize) -> anyhow::Result<()> {
    let written = || -> anyhow::Result<()> {
        let folder = path.parent().context("it has no folder")?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(content)?)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    written().with_context(|| format!("cannot write {}", path.display()))
}
