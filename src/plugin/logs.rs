//! The `logs` command: a pod's log while the pod exists, and then the last lines that the journal has kept.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::ensure;
use clap::Args;
use futures::{AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::LogParams};

use super::{
    cluster::{Cluster, run_name, status_of},
    exit::Outcome,
    output,
    reader::Reader,
    timeline::{Entry, Kind},
    watch,
};
use crate::{
    api::{AgentRun, names::AGENT_ANNOTATION},
    k8s::{ApiError, call},
    util::text,
};

/// A longer line is printed in parts.
const LONGEST_LINE: u64 = 1 << 20;
/// How long to wait for each line of a log that is not being followed.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// What a kubelet sends, as if it were the log, for a container that it has just removed.
const REMOVED: &[u8] = b"unable to retrieve container logs for ";

#[derive(Args)]
pub struct Logs {
    #[arg(value_parser = run_name)]
    name: String,
    /// Go on, into later attempts, until the run ends or escalates
    #[arg(short, long)]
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
        let mut run = cluster.run(&self.name).await?;
        let latest = status_of(&run).attempt.unwrap_or_default();
        ensure!(
            self.attempt.is_none_or(|attempt| (1..=latest).contains(&attempt)),
            "the run has had {latest} attempts"
        );
        ensure!(latest > 0 || self.follow, "the run has had no attempt yet: {}", status_of(&run).summary());
        let (mut attempt, mut endings, mut failure) = (self.attempt.unwrap_or(1), BTreeMap::new(), None);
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
            let has_ended = shown.is_none_or(|shown| shown.ended_at.is_some());
            let ending = shown.filter(|_| has_ended).and_then(|shown| shown.message.as_ref());
            output::note(&format!(
                "--- attempt {attempt}{}",
                ending.map(|it| format!(": {}", output::cell(it, 200))).unwrap_or_default()
            ));
            // Of the attempts that have ended, only the last may still have a pod.
            let streamed = match Some(attempt + 1) >= status.attempt {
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
                Ok(false) if !has_ended => output::note("Its agent has not started."),
                Err(error) if !has_ended => return Err(error.into()),
                unread => {
                    if let Err(error) = unread {
                        output::note(&format!("warning: cannot read its pod's log: {error}"));
                    }
                    if !endings.contains_key(&attempt) && failure.is_none() {
                        endings = read_endings(cluster, &run)
                            .await
                            .map_err(|error| failure = Some(error))
                            .unwrap_or_default();
                    }
                    self.print_kept(endings.get(&attempt))?;
                }
            }
            if self.attempt.is_some() {
                break;
            }
            attempt += 1;
        }
        failure.map_or(Ok(ExitCode::SUCCESS), |error| {
            Err(error.context("cannot read what the journal keeps of earlier attempts"))
        })
    }

    fn print_kept(&self, ending: Option<&Entry>) -> anyhow::Result<()> {
        match ending.map(|ending| &ending.output) {
            Some(Some(kept)) => {
                let lines: Vec<_> = kept.lines().collect();
                let skipped = lines.len().saturating_sub(self.tail.map_or(usize::MAX, |tail| tail as usize));
                lines[skipped..].iter().try_for_each(|line| output::line(&text::printable(line)))?
            }
            Some(None) => output::note("The journal keeps no output of it."),
            None => {}
        }
        Ok(())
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
                    output::note(&format!("warning: the log was cut short: {error}"));
                },
                () = async { tokio::time::sleep(moved_on.clone().await).await } => {}
            }
            if line.is_empty() {
                return Ok(Ok(true));
            }
            if std::mem::take(&mut is_first) && line.starts_with(REMOVED) && !line.ends_with(b"\n") {
                return Ok(Ok(false));
            }
            output::line(text::printable(&String::from_utf8_lossy(&line)).trim_end_matches('\n'))?;
        }
    }
}

async fn read_endings(cluster: &Cluster, run: &AgentRun) -> anyhow::Result<BTreeMap<u32, Entry>> {
    let entries = Reader::open(cluster, run).await?.timeline(false)?.into_iter();
    Ok(entries.filter(|entry| entry.kind == Kind::AttemptEnded).map(|entry| (entry.attempt, entry)).collect())
}
