//! The store of a local run.

use std::{fmt, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::s3;
use crate::{
    api::{AgentRun, S3Spec},
    journal::Journal,
    store::{DirectoryStore, Store},
    util::ambient::{Ambient, System},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoreLocation {
    /// The folder `store` beside the runs. No path is saved, so the runs' folder can be moved.
    Own,
    Directory(PathBuf),
    S3(Box<S3Spec>),
}

impl StoreLocation {
    /// Parses a folder's path, or `s3://BUCKET/PREFIX` with the endpoint and region of the AWS tools.
    /// `own_store` is the folder of [`Self::Own`].
    pub async fn parse(text: &str, own_store: PathBuf) -> anyhow::Result<Self> {
        let Some(address) = text.strip_prefix("s3://") else {
            ensure!(!text.contains("://"), "--store {text:?} is neither a folder nor s3://BUCKET[/PREFIX]");
            let path = std::path::absolute(text).context("cannot use --store")?;
            return Ok(if path == own_store { Self::Own } else { Self::Directory(path) });
        };
        Ok(Self::S3(Box::new(s3::parse(text, address).await?)))
    }

    /// Whether both name the same folder, or the same bucket and prefix at any endpoint.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    pub fn prefix(&self) -> &str {
        match self {
            Self::S3(spec) => spec.bare_prefix(),
            _ => "",
        }
    }

    pub async fn open(&self, own_store: PathBuf) -> anyhow::Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Own => Arc::new(DirectoryStore::new(own_store)),
            Self::Directory(path) => Arc::new(DirectoryStore::new(path)),
            Self::S3(spec) => s3::open(spec).await?,
        })
    }

    pub fn journal(&self, store: Arc<dyn Store>, run: &AgentRun) -> Journal {
        self.journal_with_clock(store, run, Arc::new(System))
    }

    pub fn journal_with_clock(
        &self,
        store: Arc<dyn Store>,
        run: &AgentRun,
        clock: Arc<dyn Ambient>,
    ) -> Journal {
        Journal::new(store, clock, self.prefix(), run.namespace_name(), run.run_id())
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own => f.write_str("the default store"),
            Self::Directory(path) => path.display().fmt(f),
            Self::S3(spec) => write!(f, "s3://{}/{}", spec.bucket, spec.bare_prefix()),
        }
    }
}
