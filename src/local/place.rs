//! The store of a local run.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use aws_config::{
    environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider,
};
use serde::{Deserialize, Serialize};

use super::Folder;
use crate::{
    ambient::{Ambient, System},
    api::{AgentRun, S3Spec},
    journal::Journal,
    store::{DirectoryStore, S3Access, S3Store, Store},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// Beside the runs, wherever their folder is moved.
    Own,
    Directory(PathBuf),
    S3(Box<S3Spec>),
}

impl Place {
    /// Reads a folder's path, or `s3://BUCKET/PREFIX` with the endpoint and region of the AWS tools.
    pub async fn parse(text: &str, folder: &Folder) -> anyhow::Result<Self> {
        let Some(address) = text.strip_prefix("s3://") else {
            ensure!(!text.contains("://"), "--store {text:?} is neither a folder nor s3://BUCKET[/PREFIX]");
            let path = std::path::absolute(text).context("cannot use --store")?;
            return Ok(if path == folder.own_store() { Self::Own } else { Self::Directory(path) });
        };
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        ensure!(!bucket.is_empty(), "--store {text:?} names no bucket");
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL"));
        // The SDK's own chain would go on to ask an instance's metadata service.
        let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        Ok(Self::S3(Box::new(S3Spec {
            bucket: bucket.to_owned(),
            prefix: Some(prefix.trim_matches('/').to_owned()).filter(|prefix| !prefix.is_empty()),
            region: regions.region().await.map_or("us-east-1".into(), |region| region.to_string()),
            force_path_style: endpoint.is_some(),
            endpoint,
            ..S3Spec::default()
        })))
    }

    /// Whether it holds the same journals, by whatever endpoint.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    pub fn prefix(&self) -> &str {
        match self {
            Self::S3(spec) => spec.bare_prefix(),
            _ => "",
        }
    }

    pub async fn open(&self, folder: &Folder) -> anyhow::Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Own => Arc::new(DirectoryStore::new(folder.own_store())),
            Self::Directory(path) => Arc::new(DirectoryStore::new(path)),
            Self::S3(spec) => {
                let bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty());
                let ca_bundle = bundle.map(std::fs::read).transpose().context("cannot read AWS_CA_BUNDLE")?;
                let access = S3Access { ca_bundle, ..S3Access::default() };
                Arc::new(S3Store::connect(spec, access, STORE_DEADLINE).await?)
            }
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
        Journal::new(store, clock, self.prefix(), run.home(), run.run_id())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own => f.write_str("the default store"),
            Self::Directory(path) => path.display().fmt(f),
            Self::S3(spec) => write!(f, "s3://{}/{}", spec.bucket, spec.bare_prefix()),
        }
    }
}
