//! `send`.

use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use kube::ResourceExt;

use super::{
    exit::{Outcome, verdict},
    flags::Waiting,
    watch,
};
use crate::{
    api::ExactIntegers,
    inspect::verbs::print_reply,
    remote::{cluster::Cluster, decision},
    terminal,
    user_input::{decision::MessageArgs, name::run_name},
};

#[derive(Args)]
pub struct Send {
    #[arg(value_parser = run_name)]
    name: String,
    #[command(flatten)]
    message: MessageArgs,
    #[command(flatten)]
    waiting: Waiting,
}

impl Send {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let (name, Waiting { timeout, output }) = (&self.name, self.waiting);
        let run = cluster.run(name).await?;
        let (order, warning) =
            self.message.order(&run, cluster.user().await?).map_err(|why| anyhow!("{name}: {why}"))?;
        if let Some(value) = &order.spec.value {
            ExactIntegers::OnCluster.check(value.text()).map_err(|why| anyhow!("the value: {why}"))?;
        }
        warning.iter().for_each(|warning| terminal::note(warning));
        let sent =
            decision::outcome(cluster, decision::send(cluster, &run, order, false).await?, timeout).await?;
        let (message, exit) = verdict(&sent, timeout);
        match (output, exit) {
            (Some(format), _) if !self.message.wait => format.print(&sent)?,
            (_, Some(_)) => terminal::note(&format!("error: {name}: {message}")),
            _ if self.message.wait => {}
            _ => terminal::line(&format!("{name}: {message}"))?,
        }
        if exit.is_some() || !self.message.wait || sent.is_pending() {
            return Ok(exit.map_or(ExitCode::SUCCESS, Into::into));
        }
        let reply = async {
            let (reader, uid) =
                (cluster.reader(&cluster.run(name).await?).await?, sent.uid().unwrap_or_default());
            let message = (sent.spec.key.as_deref().unwrap_or_default(), &*uid);
            print_reply(reader, message, self.message.show_sensitive).await.map(|()| ExitCode::SUCCESS)
        };
        watch::within(Some(timeout), reply).await
    }
}
