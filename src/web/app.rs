//! What the routes share, and what they need from whoever serves them.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use axum::http::{HeaderMap, Method};
use serde::Serialize;
use serde_json::Value;

use super::{problem::Problem, readers::Readers, runs::Runs};
use crate::{
    api::{AgentRun, AgentRunDecisionStatus, CronAgentRun},
    inspect::Bucket,
    user_input::decision::Order,
};

/// Reaches the runs. It checks nobody's rights: the routes ask [`Access`] first.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn run(&self, namespace: &str, name: &str) -> anyhow::Result<AgentRun>;
    async fn bucket_of(&self, run: &AgentRun) -> anyhow::Result<Bucket>;
    /// The namespace and the name of each store that has past runs, in one namespace or in all.
    async fn stores(&self, namespace: Option<&str>) -> anyhow::Result<Vec<(String, String)>>;
    async fn bucket(&self, namespace: &str, store: &str) -> anyhow::Result<Bucket>;
    /// Sends a decision and waits for its outcome. That is still `Pending` if it takes too long.
    async fn decide(&self, run: &AgentRun, order: Order) -> Result<AgentRunDecisionStatus, Problem>;
    /// Merges `fields` into the run's spec.
    async fn edit(&self, run: &AgentRun, fields: Value) -> Result<(), Problem>;
    /// Creates a run, or finds the one that has its name and its spec. Also says whether it is new.
    async fn submit(&self, manifest: Value) -> Result<(AgentRun, bool), Problem>;
    /// Like [`Self::submit`], for the manifest of a fork of `source`.
    async fn fork(&self, _source: &AgentRun, manifest: Value) -> Result<(AgentRun, bool), Problem> {
        self.submit(manifest).await
    }
    /// The runs among which are all those below `run`.
    async fn relatives(&self, _: &AgentRun) -> anyhow::Result<Vec<AgentRun>> {
        Ok(Vec::new())
    }
    /// `None` where there can be no schedules.
    fn schedules(&self) -> Option<&dyn Schedules> {
        None
    }
}

/// Reaches the CronAgentRuns. Like [`Backend`], it checks nobody's rights.
#[async_trait]
pub trait Schedules: Send + Sync {
    /// Those of one namespace, or of all.
    async fn list(&self, namespace: Option<&str>) -> anyhow::Result<Vec<CronAgentRun>>;
    async fn trigger(&self, namespace: &str, name: &str, force: bool) -> Result<AgentRun, Problem>;
    async fn suspend(&self, namespace: &str, name: &str, suspend: bool) -> Result<(), Problem>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// A verb of Kubernetes RBAC on AgentRuns or CronAgentRuns: on one, on all of a namespace, or on all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    pub resource: &'static str,
    pub verb: &'static str,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Right {
    pub const RUNS: &str = "agentruns";
    pub const SCHEDULES: &str = "cronagentruns";
}

#[async_trait]
pub trait Access: Send + Sync {
    /// Who sends a request to the API.
    async fn identify(&self, method: &Method, headers: &HeaderMap) -> Result<User, Problem>;
    /// The answer may be a few seconds old, unless `afresh` is set.
    async fn allows(&self, user: &User, right: &Right, afresh: bool) -> Result<bool, Problem>;
}

/// What the page is told of where it is.
#[derive(Default, Serialize)]
pub struct Session {
    /// `plugin`, `local` or `server`.
    pub mode: &'static str,
    /// The cluster's name.
    pub context: Option<String>,
    /// The only namespace that is served, if there is only one.
    pub namespace: Option<String>,
    /// The labels that the list of runs is limited to.
    pub selector: Option<String>,
}

pub struct App {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) access: Arc<dyn Access>,
    pub(super) runs: Arc<Runs>,
    pub(super) session: Session,
    pub(super) readers: Readers,
}

impl App {
    pub fn new(
        backend: Arc<dyn Backend>,
        access: Arc<dyn Access>,
        runs: Arc<Runs>,
        session: Session,
    ) -> Self {
        Self { backend, access, runs, session, readers: Readers::default() }
    }

    /// Those of `namespaces` in all of which the user has the verb.
    pub(super) async fn namespaces_with(
        &self,
        user: &User,
        (verb, resource): (&'static str, &'static str),
        namespaces: Vec<String>,
    ) -> Result<Vec<String>, Problem> {
        if self.access.allows(user, &Right { resource, verb, namespace: None, name: None }, false).await? {
            return Ok(namespaces);
        }
        let checks = namespaces.into_iter().map(|namespace| async move {
            let right = Right { resource, verb, namespace: Some(namespace), name: None };
            Ok::<_, Problem>(self.access.allows(user, &right, false).await?.then_some(right.namespace))
        });
        Ok(futures::future::try_join_all(checks).await?.into_iter().flatten().flatten().collect())
    }
}
