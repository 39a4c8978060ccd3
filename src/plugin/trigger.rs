//! The `trigger` command, which makes a run from a CronAgentRun outside its schedule.

use std::process::ExitCode;

use clap::Args;
use kube::ResourceExt;

use super::{exit::Outcome, flags::DryRun};
use crate::{
    remote::cluster::Cluster,
    terminal::{self, DataFormat},
    user_input::name::run_name,
};

#[derive(Args)]
pub struct Trigger {
    /// The CronAgentRun
    #[arg(value_parser = cron_name)]
    name: String,
    /// Start it although an earlier run has not finished, and the concurrency policy is Forbid or Replace
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    dry: DryRun,
    /// Print the run
    #[arg(short, long)]
    output: Option<DataFormat>,
}

/// Accepts `cronagentrun/NAME` too, as `-o name` prints it.
fn cron_name(argument: &str) -> Result<String, String> {
    let named =
        argument.split_once('/').filter(|(kind, _)| kind.starts_with("cronagentrun") || *kind == "crun");
    run_name(named.map_or(argument, |(_, name)| name))
}

impl Trigger {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let run = cluster.manual_run(&cluster.namespace, &self.name, self.force).await?;
        if self.dry.is_local() {
            return self.output.unwrap_or(DataFormat::Yaml).print(&run).map(|()| ExitCode::SUCCESS);
        }
        let run = cluster.create_run(&run, self.dry.is_set()).await?;
        let message = format!("agentrun.agentrun.dev/{} created{}", run.name_any(), self.dry.suffix());
        self.output
            .map_or_else(|| terminal::line(&message), |format| format.print(&run))
            .map(|()| ExitCode::SUCCESS)
    }
}
