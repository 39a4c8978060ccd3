//! `kubectl agentrun outputs`.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;

use super::{exit::Outcome, history::RunName, watch};
use crate::{
    api::{AgentRun, Phase, status_of},
    inspect::Bucket,
    journal::OutputsPlaceholder,
    remote::cluster::Cluster,
    terminal,
    util::text,
};

#[derive(Args)]
pub struct Outputs {
    #[command(flatten)]
    of: RunName,
}

impl Outputs {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let run = self.of.find(cluster).await?;
        let phase = status_of(&run).phase.unwrap_or(Phase::Pending);
        ensure!(phase == Phase::Succeeded, "the run {} has no outputs, as it is {phase:?}", self.of.name);
        // The edit may be another input, which these outputs are not the answer to.
        ensure!(
            watch::is_observed(&run) || run.metadata.deletion_timestamp.is_some(),
            "the operator has not seen the latest edit of the run {} yet",
            self.of.name
        );
        print(cluster, &run).await.map(|()| ExitCode::SUCCESS)
    }
}

/// Prints the run's whole outputs, if it has any.
pub async fn print(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<()> {
    let status = status_of(run);
    let outputs = match (OutputsPlaceholder::in_status(status), &status.outputs) {
        (Some(placeholder), _) => {
            cluster.bucket_of(run).await.context(Bucket::LARGE_OUTPUTS)?.outputs(run, &placeholder).await?
        }
        (None, Some(outputs)) => outputs.text().to_owned(),
        (None, None) => return Ok(()),
    };
    terminal::line(&text::printable_json(&outputs))
}
