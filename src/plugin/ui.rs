//! `ui`: the web view, on loopback and with the person's own credentials.

use std::{process::ExitCode, sync::Arc};

use clap::Args;

use super::exit::Outcome;
use crate::{
    remote::{
        ClusterBackend,
        cluster::{Cluster, Selection},
        follow_runs,
    },
    web::{Loopback, Runs, Session},
};

#[derive(Args)]
pub struct Ui {
    /// Show the runs of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Show only runs with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    loopback: Loopback,
}

impl Ui {
    pub async fn run(self, cluster: Cluster) -> Outcome {
        let Self { all_namespaces, selector, loopback } = self;
        let selection = Selection { all_namespaces, selector: selector.clone(), ..Selection::default() };
        let runs = Arc::<Runs>::default();
        runs.replace(None, cluster.select(&selection).await?.iter().map(Runs::row).collect());
        let namespace = (!all_namespaces).then(|| cluster.namespace.clone());
        let session = Session { mode: "plugin", context: cluster.context.clone(), namespace, selector };
        let backend = ClusterBackend {
            cluster: cluster.clone(),
            stores: Box::new(cluster.clone()),
            namespaces: Vec::new(),
        };
        let follow = follow_runs(&cluster, &selection, &runs, || {});
        loopback.serve((Arc::new(backend), cluster.user().await?), session, (runs.clone(), follow)).await?;
        Ok(ExitCode::SUCCESS)
    }
}
