//! Finds the run that a reading verb is about: an AgentRun, or one that only a store still has.

use std::process::ExitCode;

use anyhow::bail;
use clap::Args;

use super::{exit::Outcome, past};
use crate::{
    api::AgentRun,
    inspect::{NotFound, verbs::Verb},
    k8s::ApiError,
    remote::cluster::Cluster,
    terminal,
    user_input::name::run_name,
    util::text,
};

#[derive(Args)]
pub struct RunName {
    #[arg(value_parser = run_name)]
    pub name: String,
    /// Read the run from its store, by its name or its run id, as after its AgentRun is gone
    #[arg(long)]
    pub past: bool,
    /// With --past: the CheckpointStore [default: all of the namespace]
    #[arg(long, value_name = "NAME", value_parser = run_name, requires = "past")]
    store: Option<String>,
}

impl RunName {
    pub async fn find(&self, cluster: &Cluster) -> anyhow::Result<AgentRun> {
        if self.past {
            return self.find_in_stores(cluster).await;
        }
        cluster.run(&self.name).await.map_err(|error| match error.downcast_ref().and_then(ApiError::code) {
            Some(404) => anyhow::anyhow!("{error:#}; if it has been deleted, --past reads it from its store"),
            _ => error,
        })
    }

    async fn find_in_stores(&self, cluster: &Cluster) -> anyhow::Result<AgentRun> {
        let buckets = past::buckets(cluster, false, self.store.as_deref()).await?;
        let mut by_id = Vec::<AgentRun>::new();
        for bucket in buckets.iter().flatten() {
            match bucket.past_run(&self.name).await {
                Err(error) if error.is::<NotFound>() => {}
                found => by_id.push(found?),
            }
        }
        by_id.dedup_by(|one, other| one.owner_id() == other.owner_id());
        if by_id.len() > 1 {
            bail!("more than one store has the run id {}; choose one with --store", self.name);
        } else if let Some(run) = by_id.pop_if(|run| run.owner_id() == self.name) {
            // A UID is no run's name.
            return Ok(run);
        }
        let listing = past::list(&buckets).await;
        let named: Vec<_> = listing.runs.iter().filter(|run| run.summary.name == self.name).collect();
        if let Some(run) = by_id.pop() {
            let others: Vec<_> =
                named.iter().map(|run| run.run_id.clone()).filter(|id| *id != self.name).collect();
            if !others.is_empty() {
                let (id, others) = (&self.name, text::some_of(&others));
                terminal::note(&format!(
                    "warning: this is the run with the id {id}; those with the ids {others} had that name"
                ));
            }
            return Ok(run);
        }
        match (&named[..], listing.problems.first()) {
            ([only], _) => past::bucket_with(&buckets, only)?.past_run(&only.run_id).await,
            ([], Some(problem)) => {
                bail!("no run that can be read has the name or the run id {}; {problem}", self.name)
            }
            ([], None) => bail!(
                "no store of the namespace {} has a run with the name or the run id {}",
                cluster.namespace,
                self.name
            ),
            _ => {
                let ids: Vec<_> = named.iter().map(|run| run.run_id.clone()).collect();
                bail!(
                    "{} runs had the name {}; give one's run id, newest first: {}",
                    ids.len(),
                    self.name,
                    text::some_of(&ids)
                )
            }
        }
    }
}

pub async fn run(verb: Verb<RunName>, cluster: &Cluster) -> Outcome {
    let reader = cluster.reader(&verb.of().run.find(cluster).await?).await?;
    verb.run(reader).await.map(|()| ExitCode::SUCCESS)
}
