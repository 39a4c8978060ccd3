//! `agentrun local ui`: the web view of the runs in a folder.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::{Folder, decision, fork};
use crate::{
    api::{AgentRun, AgentRunDecisionStatus},
    inspect::{Bucket, NotFound},
    user_input::decision::Order,
    web::{Backend, Loopback, Problem, Runs, Session},
};

const POLL_INTERVAL: Duration = Duration::from_millis(400);

/// The runs beside this folder.
struct LocalRuns(Folder);

impl LocalRuns {
    fn folder(&self, name: &str) -> Result<Folder, NotFound> {
        let found = self.0.all().into_iter().find(|folder| folder.run_id == name);
        found.ok_or_else(|| NotFound(format!("there is no run {name}")))
    }

    fn list_into(&self, runs: &Runs) {
        let (mut rows, mut error) = (Vec::new(), None);
        for folder in self.0.all() {
            match folder.load() {
                Ok(saved) => rows.extend(saved.map(|saved| Runs::row(&saved.run))),
                Err(unreadable) => error = Some(format!("{unreadable:#}")),
            }
        }
        runs.replace(None, rows);
        runs.set_error(None, error);
    }
}

#[async_trait]
impl Backend for LocalRuns {
    async fn run(&self, namespace: &str, name: &str) -> anyhow::Result<AgentRun> {
        let run =
            self.folder(name)?.load()?.map(|saved| saved.run).filter(|run| run.namespace_name() == namespace);
        Ok(run.ok_or_else(|| NotFound(format!("there is no run {name} in the namespace {namespace}")))?)
    }

    async fn bucket_of(&self, run: &AgentRun) -> anyhow::Result<Bucket> {
        Ok(self.folder(run.run_id())?.open().await?.1)
    }

    /// A local run never expires, so there are no past ones.
    async fn stores(&self, _: Option<&str>) -> anyhow::Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    async fn bucket(&self, _: &str, _: &str) -> anyhow::Result<Bucket> {
        Err(NotFound("local mode has no past runs".into()).into())
    }

    async fn decide(&self, run: &AgentRun, order: Order) -> Result<AgentRunDecisionStatus, Problem> {
        let folder = self.folder(run.run_id())?;
        // In a task of its own, it goes on if the page hangs up, and leaves no decision lying in the folder.
        Ok(tokio::spawn(async move { decision::carry_out(&folder, order).await }).await??)
    }

    async fn edit(&self, _: &AgentRun, _: Value) -> Result<(), Problem> {
        Err(Problem::conflict("a local run has the spec of its command; run that again with --set"))
    }

    async fn submit(&self, _: Value) -> Result<(AgentRun, bool), Problem> {
        Err(Problem::conflict("a local run is started by `agentrun local -- CMD...`"))
    }

    async fn fork(&self, source: &AgentRun, manifest: Value) -> Result<(AgentRun, bool), Problem> {
        let (folder, spec) = (self.folder(source.run_id())?, manifest["spec"].clone());
        if spec["template"] != serde_json::json!(source.spec.template) {
            return Err(Problem::conflict(
                "a local fork gets its agent and its variables from the command that runs it",
            ));
        }
        let made =
            tokio::spawn(
                async move { fork::create(&folder, manifest["metadata"]["name"].as_str(), spec).await },
            );
        Ok((made.await?.map_err(|error| Problem::conflict(format!("{error:#}")))?, true))
    }

    async fn relatives(&self, _: &AgentRun) -> anyhow::Result<Vec<AgentRun>> {
        Ok(self.0.runs().map(|saved| saved.run).collect())
    }
}

/// Serves the view of all runs beside `folder`, until a signal comes.
pub async fn ui(folder: Folder, loopback: Loopback) -> anyhow::Result<()> {
    let (backend, runs) = (Arc::new(LocalRuns(folder)), Arc::<Runs>::default());
    backend.list_into(&runs);
    let follow = async {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            backend.list_into(&runs);
        }
    };
    let session = Session { mode: "local", ..Session::default() };
    loopback.serve((backend.clone(), decision::user()), session, (runs.clone(), follow)).await
}
