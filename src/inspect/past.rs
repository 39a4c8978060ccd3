//! The runs that a store holds, whether or not their AgentRuns still exist.

use std::collections::{BTreeMap, HashSet};

use anyhow::Context;
use futures::{StreamExt, stream};
use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::json;

use super::{bucket::Bucket, errors::NotFound};
use crate::{
    api::{AgentRun, status_time},
    journal::{self, Summary, Usage, namespace_folder},
    plan,
};

/// Listing takes one small request for each run.
const PARALLEL_READS: usize = 96;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    pub namespace: String,
    pub store: String,
    pub run_id: String,
    #[serde(flatten)]
    pub summary: Summary,
}

/// The runs of some stores, newest first.
#[derive(Default, Serialize)]
pub struct Listing {
    pub runs: Vec<PastRun>,
    /// What could not be read, and so is missing from `runs`.
    pub problems: Vec<String>,
}

impl Listing {
    /// Adds the runs of a store that could be opened, or else the reason. Two stores may have the same runs.
    pub async fn add(&mut self, bucket: &anyhow::Result<Bucket>) {
        match bucket {
            Ok(bucket) => bucket.list_into(self).await,
            Err(error) => self.problems.push(format!("{error:#}")),
        }
        let mut seen = HashSet::new();
        self.runs.retain(|run| seen.insert(run.summary.journal));
        self.runs.sort_by_key(|run| std::cmp::Reverse((run.summary.updated, run.summary.journal)));
    }
}

impl Bucket {
    async fn list_into(&self, listing: &mut Listing) {
        let describe = |what: &str, error| {
            format!("{what} in the store {}/{}: {:#}", self.namespace, self.name, self.explain(error))
        };
        let names = match self.store.list(&namespace_folder(&self.prefix, &self.namespace)).await {
            Ok(names) => names,
            Err(error) => {
                return listing.problems.push(describe("cannot list the runs", journal::Error::from(error)));
            }
        };
        let ids: Vec<_> = names
            .iter()
            .filter_map(|name| name.strip_suffix('/'))
            .filter(|id| is_run_id(id))
            .map(String::from)
            .collect();
        let reads = stream::iter(ids).map(|run_id| async move { (self.summary(&run_id).await, run_id) });
        let mut reads = reads.buffer_unordered(PARALLEL_READS);
        while let Some((summary, run_id)) = reads.next().await {
            match summary {
                Ok(None) => {}
                Ok(Some(summary)) => {
                    listing.runs.push(PastRun {
                        namespace: self.namespace.clone(),
                        store: self.name.clone(),
                        run_id,
                        summary,
                    });
                }
                Err(error) => {
                    listing.problems.push(describe(&format!("cannot read the run {run_id}"), error))
                }
            }
        }
    }

    /// An up-to-date summary, which for an unfinished run needs its journal. `None` if there is no journal.
    async fn summary(&self, run_id: &str) -> journal::Result<Option<Summary>> {
        let journal = self.journal(run_id);
        let stored = match journal.read_summary().await {
            Ok(Some(summary)) if summary.result.is_some() => return Ok(Some(summary)),
            Err(journal::Error::Damaged(_)) => None,
            stored => stored?,
        };
        let head = journal.head(None).await?.filter(|head| !head.ledger.deleted);
        Ok(head
            .map(|head| stored.filter(|stored| stored.journal == head.id).unwrap_or_default().as_of(&head)))
    }

    /// An AgentRun that stands in for the one that owned a journal. Its spec has only the input and the store.
    pub async fn past_run(&self, run_id: &str) -> anyhow::Result<AgentRun> {
        let missing = || NotFound(format!("the store {} has no run with the id {run_id}", self.name));
        anyhow::ensure!(is_run_id(run_id), missing());
        let journal = self.journal(run_id);
        let (head, summary) = tokio::join!(journal.head(None), journal.read_summary());
        let head = head
            .map_err(|error| self.explain(error))?
            .filter(|head| !head.ledger.deleted)
            .ok_or_else(missing)?;
        let summary = summary.ok().flatten().filter(|summary| summary.journal == head.id).unwrap_or_default();
        let metadata = ObjectMeta {
            name: Some(if summary.name.is_empty() { run_id.into() } else { summary.name }),
            namespace: Some(self.namespace.clone()),
            uid: Some(head.ledger.owner.clone()),
            labels: Some(summary.labels),
            creation_timestamp: summary.created.map(status_time),
            ..ObjectMeta::default()
        };
        let spec = json!({"runId": run_id, "storeRef": {"name": self.name}, "input": journal.latest_input(&head).await?});
        let mut run = AgentRun { metadata, spec: serde_json::from_value(spec)?, status: None };
        run.status = Some(plan::past_status(&run, head));
        Ok(run)
    }

    /// Removes a finished run's journal, and keeps its summary so that its usage still counts.
    pub async fn prune(&self, run: &PastRun) -> anyhow::Result<()> {
        let journal = self.journal(&run.run_id);
        match journal.head(None).await {
            // An interrupted prune leaves no head. Any other damage is met again below.
            Err(journal::Error::Damaged(_)) => {}
            head => drop(
                head?
                    .filter(|head| head.id == run.summary.journal)
                    .context("another run has taken its run id")?,
            ),
        }
        // Without a summary of its result, a journal that has no head could not be listed.
        journal.write_summary(&run.summary).await?;
        anyhow::ensure!(journal.retire().await?, "it has been written to meanwhile");
        Ok(journal.write_summary(&Summary { pruned: true, ..run.summary.clone() }).await?)
    }
}

fn is_run_id(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

#[derive(Default, Serialize)]
pub struct Total {
    pub runs: usize,
    pub usage: Usage,
}

impl Total {
    pub fn add(&mut self, run: &PastRun) {
        self.runs += 1;
        journal::add_usage(&mut self.usage, &run.summary.usage, 1.0);
    }
}

/// The usage of `runs` for each value of a label. The runs that lack the label are under `None`.
pub fn usage_by<'a>(runs: &'a [PastRun], label: &str) -> BTreeMap<Option<&'a str>, Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for run in runs {
        totals.entry(run.summary.labels.get(label).map(String::as_str)).or_default().add(run);
    }
    totals
}
