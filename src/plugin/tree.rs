//! `tree`.

use std::process::ExitCode;

use clap::Args;

use super::exit::Outcome;
use crate::{inspect::Tree, remote::cluster::Cluster, terminal::DataFormat, user_input::name::run_name};

#[derive(Args)]
pub struct ShowTree {
    #[arg(value_parser = run_name)]
    name: String,
    /// Print it as data
    #[arg(short, long)]
    output: Option<DataFormat>,
}

impl ShowTree {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let run = cluster.run(&self.name).await?;
        Tree::of(&run, &cluster.relatives(&run).await?).print(self.output).map(|()| ExitCode::SUCCESS)
    }
}
