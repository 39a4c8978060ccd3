//! The web API's way to a cluster.

use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures::StreamExt;
use kube::{ResourceExt, runtime::watcher::Event};
use serde_json::Value;

use super::{
    cluster::{Cluster, Selection},
    decision,
    submission::Submission,
};
use crate::{
    api::{AgentRun, AgentRunDecisionStatus, CheckpointStore, CronAgentRun, Guarded},
    inspect::{Bucket, NotFound},
    k8s::ApiError,
    user_input::decision::Order,
    web::{Backend, Problem, Runs, Schedules},
};

/// How long a request waits for a decision's outcome. With the status's lag, it is below the usual proxy's timeout.
const DECISION_WAIT: Duration = Duration::from_secs(15);

/// Opens the bucket of a CheckpointStore.
#[async_trait]
pub trait Stores: Send + Sync {
    async fn open(&self, store: &CheckpointStore) -> anyhow::Result<Bucket>;
}

#[async_trait]
impl Stores for Cluster {
    async fn open(&self, store: &CheckpointStore) -> anyhow::Result<Bucket> {
        self.bucket(store).await
    }
}

pub struct ClusterBackend {
    pub cluster: Cluster,
    pub stores: Box<dyn Stores>,
    /// The namespaces that are served. An empty list means all.
    pub namespaces: Vec<String>,
}

impl ClusterBackend {
    /// The listings that cover `namespace`, or all that is served. `None` is one of the whole cluster.
    fn served<'a>(&'a self, namespace: Option<&'a str>) -> anyhow::Result<Vec<Option<&'a str>>> {
        namespace.iter().try_for_each(|namespace| self.ensure_served(namespace))?;
        let is_one = namespace.is_some() || self.namespaces.is_empty();
        Ok(if is_one {
            vec![namespace]
        } else {
            self.namespaces.iter().map(|it| Some(it.as_str())).collect()
        })
    }

    fn ensure_served(&self, namespace: &str) -> anyhow::Result<()> {
        let is_served =
            self.namespaces.is_empty() || self.namespaces.iter().any(|served| served == namespace);
        ensure!(is_served, NotFound(format!("the namespace {namespace} is not served here")));
        Ok(())
    }
}

/// An error that is not the API server's says that the run is in no state for the request.
fn refusal(error: anyhow::Error) -> Problem {
    if error.is::<ApiError>() { error.into() } else { Problem::conflict(format!("{error:#}")) }
}

#[async_trait]
impl Backend for ClusterBackend {
    async fn run(&self, namespace: &str, name: &str) -> anyhow::Result<AgentRun> {
        self.ensure_served(namespace)?;
        self.cluster.run_in(namespace, name).await
    }

    async fn bucket_of(&self, run: &AgentRun) -> anyhow::Result<Bucket> {
        self.bucket(run.namespace_name(), &run.spec.store_ref.name).await
    }

    async fn stores(&self, namespace: Option<&str>) -> anyhow::Result<Vec<(String, String)>> {
        let mut stores = Vec::new();
        for namespace in self.served(namespace)? {
            stores.extend(self.cluster.stores(namespace).await?);
        }
        Ok(stores.iter().map(|store| (store.namespace().unwrap_or_default(), store.name_any())).collect())
    }

    async fn bucket(&self, namespace: &str, store: &str) -> anyhow::Result<Bucket> {
        self.ensure_served(namespace)?;
        let opened = self.stores.open(&self.cluster.store(namespace, store).await?).await;
        opened.with_context(|| format!("cannot open the store {namespace}/{store}"))
    }

    async fn decide(&self, run: &AgentRun, order: Order) -> Result<AgentRunDecisionStatus, Problem> {
        let sent = decision::send(&self.cluster, run, order, false).await?;
        Ok(decision::status(&decision::outcome(&self.cluster, sent, DECISION_WAIT).await?))
    }

    async fn edit(&self, run: &AgentRun, fields: Value) -> Result<(), Problem> {
        decision::edit(&self.cluster, run, fields).await.map(drop).map_err(refusal)
    }

    async fn submit(&self, object: Value) -> Result<(AgentRun, bool), Problem> {
        self.ensure_served(object["metadata"]["namespace"].as_str().unwrap_or_default())?;
        let first_released = object["spec"].clone();
        let submission =
            Submission { cluster: &self.cluster, object, first_released, dry_run: false, may_delete: false };
        let (run, what) = submission.create_or_join().await.map_err(refusal)?;
        Ok((run, what == "created"))
    }

    async fn relatives(&self, run: &AgentRun) -> anyhow::Result<Vec<AgentRun>> {
        Ok(self.cluster.relatives(run).await?)
    }

    fn schedules(&self) -> Option<&dyn Schedules> {
        Some(self)
    }
}

#[async_trait]
impl Schedules for ClusterBackend {
    async fn list(&self, namespace: Option<&str>) -> anyhow::Result<Vec<CronAgentRun>> {
        let mut all = Vec::new();
        for namespace in self.served(namespace)? {
            all.extend(self.cluster.schedules(namespace).await?);
        }
        Ok(all)
    }

    async fn trigger(&self, namespace: &str, name: &str, force: bool) -> Result<AgentRun, Problem> {
        self.ensure_served(namespace)?;
        let run = self.cluster.manual_run(namespace, name, force).await.map_err(refusal)?;
        self.cluster.create_run(&run, false).await.map_err(refusal)
    }

    async fn suspend(&self, namespace: &str, name: &str, suspend: bool) -> Result<(), Problem> {
        self.ensure_served(namespace)?;
        self.cluster.suspend_schedule(namespace, name, suspend).await.map_err(refusal)
    }
}

/// Keeps the selected runs up to date in `runs`, for ever. `on_listed` is called each time that it has them all.
pub async fn follow_runs(cluster: &Cluster, selection: &Selection, runs: &Runs, on_listed: impl Fn()) {
    let namespace = (!selection.all_namespaces).then_some(cluster.namespace.as_str());
    let (mut events, mut listed) = (std::pin::pin!(cluster.watch(selection, None)), Vec::new());
    while let Some(event) = events.next().await {
        match event {
            Err(error) => runs.set_error(namespace, Some(error.to_string())),
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(Guarded::Readable(run))) => listed.push(Runs::row(&run)),
            Ok(Event::InitApply(_)) => {}
            Ok(change) => {
                match change {
                    Event::Apply(Guarded::Readable(run)) => runs.put(&run),
                    Event::Apply(run) | Event::Delete(run) => {
                        runs.remove(run.namespace().unwrap_or_default(), run.name_any())
                    }
                    _ => {
                        runs.replace(namespace, std::mem::take(&mut listed));
                        on_listed();
                    }
                }
                runs.set_error(namespace, None);
            }
        }
    }
}
