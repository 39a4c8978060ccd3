//! `kubectl agentrun outputs`.

use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;

use super::{
    cluster::{Cluster, run_name, status_of},
    exit::Outcome,
    output, reader, watch,
};
use crate::{
    api::{AgentRun, Phase},
    util::text,
};

#[derive(Args)]
pub struct Outputs {
    #[arg(value_parser = run_name)]
    name: String,
}

impl Outputs {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let run = cluster.run(&self.name).await?;
        let phase = status_of(&run).phase.unwrap_or(Phase::Pending);
        ensure!(phase == Phase::Succeeded, "the run {} has no outputs, as it is {phase:?}", self.name);
        // The edit may be another input, which these outputs are not the answer to.
        ensure!(
            watch::is_observed(&run) || run.metadata.deletion_timestamp.is_some(),
            "the operator has not seen the latest edit of the run {} yet",
            self.name
        );
        print(cluster, &run).await.map(|()| ExitCode::SUCCESS)
    }
}

/// Prints the run's whole outputs, if it has any.
pub async fn print(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<()> {
    let outputs = reader::outputs(cluster, run).await?;
    outputs.map_or(Ok(()), |outputs| output::line(&text::printable_json(&outputs)))
}
