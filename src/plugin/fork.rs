//! `fork`.

use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::Args;
use kube::ResourceExt;

use super::{exit::Outcome, flags::DryRun, history::RunName};
use crate::{
    api::ExactIntegers,
    inspect::verbs::confirm_fork,
    remote::{cluster::Cluster, submission::Submission},
    terminal::{self, DataFormat},
    user_input::{
        fork::{AgentChanges, ForkArgs, manifest_of_fork},
        name::run_name,
    },
};

#[derive(Args)]
pub struct Fork {
    #[command(flatten)]
    source: RunName,
    #[command(flatten)]
    fork: ForkArgs,
    /// The fork's name [default: a generated one]
    #[arg(long = "name", value_name = "NAME", value_parser = run_name)]
    fork_name: Option<String>,
    #[command(flatten)]
    changes: AgentChanges,
    /// Do not ask, whatever effects it crosses or if the journal cannot be read
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry: DryRun,
    /// Print the fork
    #[arg(short, long)]
    output: Option<DataFormat>,
}

impl Fork {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let source = self.source.find(cluster).await?;
        let object =
            manifest_of_fork(&source, self.fork_name.as_deref(), self.fork.spec(&source, &self.changes)?);
        ExactIntegers::OnCluster
            .check(&object["spec"]["input"].to_string())
            .map_err(|why| anyhow!("spec.input: {why}"))?;
        match cluster.reader(&source).await {
            Ok(reader) => ensure!(
                confirm_fork(&reader, &self.fork, self.yes || self.dry.is_set())?,
                "nothing was forked"
            ),
            Err(error) if self.yes => {
                terminal::note(&format!("warning: cannot list the effects that this crosses: {error:#}"))
            }
            Err(error) => {
                return Err(
                    error.context("cannot list the effects that this crosses; --yes forks all the same")
                );
            }
        }
        if self.dry.is_local() {
            return self.output.unwrap_or(DataFormat::Yaml).print(&object).map(|()| ExitCode::SUCCESS);
        }
        let first_released = object["spec"].clone();
        let submission =
            Submission { cluster, object, first_released, dry_run: self.dry.is_set(), may_delete: false };
        let (mut run, what) = submission.create_or_join().await?;
        run.metadata.managed_fields = None;
        let message = format!("agentrun.agentrun.dev/{} {what}{}", run.name_any(), self.dry.suffix());
        self.output
            .map_or_else(|| terminal::line(&message), |format| format.print(&run))
            .map(|()| ExitCode::SUCCESS)
    }
}
