//! The `logs` command: a pod's log while the pod exists, and then what the store has kept of it.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use futures::{AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::LogParams};

use super::{exit::Outcome, history::RunName, watch};
use crate::{
    api::{AgentRun, names::AGENT_ANNOTATION, status_of},
    inspect::{Reader, verbs::Of},
    k8s::{
        ApiError, call,
        logs::{LONGEST_LINE, is_removed},
    },
    remote::cluster::Cluster,
    terminal,
    util::text,
};

/// How long to wait for each line of a log that is not being followed.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    of: Of<RunName>,
    /// Go on, into later attempts, until the run ends or escalates
    #[arg(short, long, conflicts_with = "past")]
    follow: bool,
    /// Only this attempt
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Only the last lines of each attempt
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
}

impl Logs {
    /// Headings go to standard error, so that a pipe gets the agent's lines alone.
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let mut run = self.of.run.find(cluster).await?;
        let latest = status_of(&run).attempt.unwrap_or_default();
        ensure!(
            self.attempt.is_none_or(|attempt| (1..=latest).contains(&attempt)),
            "the run has had {latest} attempts"
        );
        ensure!(latest > 0 || self.follow, "the run has had no attempt yet: {}", status_of(&run).summary());
        let (mut attempt, mut reader) = (self.attempt.unwrap_or(1), None);
        loop {
            if self.follow {
                let has_begun = |run: &AgentRun| {
                    let shown = status_of(run).attempts.iter().filter(|shown| shown.number >= attempt);
                    watch::is_settled(run)
                        || shown.into_iter().any(|it| it.started_at.is_some() || it.ended_at.is_some())
                };
                run = watch::until(cluster, &run, has_begun, |_| Ok(())).await?;
            }
            let status = status_of(&run);
            if Some(attempt) > status.attempt {
                break;
            }
            let shown = status.attempts.iter().find(|shown| shown.number == attempt);
            let has_ended = self.of.run.past || shown.is_none_or(|shown| shown.ended_at.is_some());
            let ending = shown.filter(|_| has_ended).and_then(|shown| shown.message.as_ref());
            terminal::note(&format!(
                "--- attempt {attempt}{}",
                ending.map(|it| format!(": {}", terminal::cell(it, 200))).unwrap_or_default()
            ));
            // Of the attempts that have ended, only the last may still have a pod.
            let streamed = match !self.of.run.past && Some(attempt + 1) >= status.attempt {
                true => self.stream(cluster, &run, attempt).await?,
                false => Ok(false),
            };
            match streamed {
                Ok(true) => {}
                // The attempt's pod has just gone, and the journal is about to say why.
                Ok(false) if !has_ended && self.follow && !watch::is_settled(&run) => {
                    let is_over = |run: &AgentRun| {
                        let mut attempts = status_of(run).attempts.iter();
                        watch::is_settled(run)
                            || attempts.any(|it| it.number >= attempt && it.ended_at.is_some())
                    };
                    run = watch::until(cluster, &run, is_over, |_| Ok(())).await?;
                    continue;
                }
                Ok(false) if !has_ended => terminal::note("Its agent has not started."),
                Err(error) if !has_ended => return Err(error.into()),
                unread => {
                    if let Err(error) = unread {
                        terminal::note(&format!("warning: cannot read its pod's log: {error}"));
                    }
                    // A reader from before this attempt ended may not know that the run is sensitive.
                    let is_behind = |reader: &Reader| reader.history.head.ledger.attempt.0 <= attempt;
                    if reader
                        .as_ref()
                        .is_none_or(|opened: &anyhow::Result<_>| opened.as_ref().is_ok_and(is_behind))
                    {
                        reader = Some(cluster.reader(&run).await);
                    }
                    if let Some(Ok(reader)) = &reader {
                        reader.print_log(attempt, self.tail, self.of.show_sensitive).await?;
                    }
                }
            }
            if self.attempt.is_some() {
                break;
            }
            attempt += 1;
        }
        reader.transpose().context("cannot read what the journal keeps of earlier attempts")?;
        Ok(ExitCode::SUCCESS)
    }

    /// Prints the log of the attempt's pod. False if there is no such pod, or no agent in it. The outer error
    /// is a failure to print, and the inner one the API server's.
    async fn stream(
        &self,
        cluster: &Cluster,
        run: &AgentRun,
        attempt: u32,
    ) -> anyhow::Result<Result<bool, ApiError>> {
        let (pods, name) = (cluster.api::<Pod>(run.namespace_name()), run.pod_name(attempt));
        let opened = async {
            let container = call(pods.get(&name)).await?.annotations().get(AGENT_ANNOTATION).cloned();
            let params = LogParams {
                container,
                follow: self.follow,
                tail_lines: self.tail.map(Into::into),
                ..LogParams::default()
            };
            call(pods.log_stream(&name, &params)).await
        };
        let mut log = match opened.await {
            Ok(log) => std::pin::pin!(log),
            Err(error) if matches!(error.code(), Some(400 | 404)) => return Ok(Ok(false)),
            Err(error) => return Ok(Err(error)),
        };
        // The log of a pod on a lost node never ends, so reads time out once the attempt is over.
        let moved_on = async {
            let has_ended = |run: &AgentRun| status_of(run).attempt > Some(attempt) || watch::is_settled(run);
            if !self.follow || watch::until(cluster, run, has_ended, |_| Ok(())).await.is_err() {
                return READ_TIMEOUT;
            }
            Duration::from_secs(2)
        };
        let moved_on = futures::FutureExt::shared(Box::pin(moved_on));
        let mut is_first = true;
        loop {
            let (mut line, mut part) = (Vec::new(), log.as_mut().take(LONGEST_LINE));
            tokio::select! {
                biased;
                read = part.read_until(b'\n', &mut line) => if let Err(error) = read {
                    terminal::note(&format!("warning: the log was cut short: {error}"));
                },
                () = async { tokio::time::sleep(moved_on.clone().await).await } => {}
            }
            if line.is_empty() {
                return Ok(Ok(true));
            }
            if std::mem::take(&mut is_first) && is_removed(&line) {
                return Ok(Ok(false));
            }
            terminal::line(text::printable(&String::from_utf8_lossy(&line)).trim_end_matches('\n'))?;
        }
    }
}
