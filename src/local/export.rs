//! A run and its journal in a folder, as `kubectl agentrun export` writes them. Later releases must be able
//! to read this format.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};

use crate::{
    api::AgentRun, journal::Journal, store::DirectoryStore, user_input::manifest::read_text,
    util::ambient::System,
};

/// The file that holds the AgentRun. It is written last, so an incomplete export lacks it.
const OBJECT: &str = "run.json";
/// The size limit of `run.json`. Indented JSON can be many times larger than what an API server stores.
const LARGEST_OBJECT: usize = 64 << 20;
/// The subfolder that holds the journal, as a directory store.
const STORE: &str = "store";

pub struct Export {
    pub folder: PathBuf,
    pub run: AgentRun,
}

impl Export {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(&read_text(&folder.join(OBJECT), LARGEST_OBJECT)?)?);
        let run: AgentRun =
            read().with_context(|| format!("{} is not a whole export: {OBJECT}", folder.display()))?;
        // The namespace and the run id become path components.
        let is_label =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(
            is_label(run.namespace_name()) && is_label(run.run_id()),
            "{OBJECT} has no valid namespace and run id"
        );
        Ok(Self { folder: folder.to_owned(), run })
    }

    pub fn journal(&self) -> Journal {
        let store = Arc::new(DirectoryStore::new(self.folder.join(STORE)));
        Journal::new(store, Arc::new(System), "", self.run.namespace_name(), self.run.run_id())
    }

    /// Writes the AgentRun, which marks the export as complete.
    pub fn finish(&self) -> anyhow::Result<()> {
        let path = self.folder.join(OBJECT);
        fs::write(&path, serde_json::to_vec_pretty(&self.run)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
