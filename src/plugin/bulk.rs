//! `retry` and `cancel`, for one run or many.

use std::{process::ExitCode, time::Duration};

use anyhow::{anyhow, ensure};
use clap::{ArgGroup, Args};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use serde::Serialize;
use tokio::time::MissedTickBehavior;

use super::{
    exit::{Outcome, verdict},
    flags::{DryRun, Waiting},
};
use crate::{
    api::{AgentRun, DecisionAction, Phase, Reason, status_of},
    inspect::{retry_cannot_help, retry_takes_a_journal},
    remote::{
        cluster::{Cluster, Selection},
        decision,
    },
    terminal,
    user_input::{decision::Choice, name::run_name},
};

/// The most decisions whose outcomes are awaited at once.
const MAX_IN_FLIGHT: usize = 64;

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true).args(["names", "all", "selector", "reason", "phase"]))]
pub struct Bulk {
    #[arg(value_name = "NAME", value_parser = run_name)]
    #[arg(conflicts_with_all = ["all", "all_namespaces", "selector", "reason", "phase"])]
    names: Vec<String>,
    /// Every run that it can apply to
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
    /// Runs a second, or a count in a time such as 30/m
    #[arg(long, default_value = "5", value_parser = period)]
    rate: Duration,
    #[command(flatten)]
    dry: DryRun,
    /// Kept in each journal
    #[arg(long)]
    comment: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

/// Parses `--rate` into the interval between two decisions.
pub(crate) fn period(rate: &str) -> Result<Duration, String> {
    let (count, unit) = rate.split_once('/').unwrap_or((rate, "s"));
    let time = crate::api::parse_duration(&if unit.starts_with(char::is_alphabetic) {
        format!("1{unit}")
    } else {
        unit.into()
    })?;
    let period = count
        .parse::<f64>()
        .ok()
        .and_then(|count| Duration::try_from_secs_f64(time.as_secs_f64() / count).ok());
    let sensible = Duration::from_micros(1)..=Duration::from_secs(86_400);
    period
        .filter(|period| sensible.contains(period))
        .ok_or("it must be a number above 0, such as 5 or 30/m".into())
}

/// The outcome of the decision for one run, as `-o json` prints it.
#[derive(Serialize)]
struct RunOutcome {
    namespace: String,
    name: String,
    /// The run's reason before the decision.
    reason: String,
    ok: bool,
    result: String,
    #[serde(skip)]
    exit: Option<ExitCode>,
}

impl Bulk {
    pub async fn run(self, cluster: &Cluster, action: DecisionAction) -> Outcome {
        let runs = self.choose(cluster, action).await?;
        let by = if self.dry.is_local() { String::new() } else { cluster.user().await? };
        let mut pace = tokio::time::interval(self.rate);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let paced = stream::unfold((runs.iter(), pace), async |(mut runs, mut pace)| {
            let run = runs.next()?;
            if !self.dry.is_set() {
                pace.tick().await;
            }
            Some((run, (runs, pace)))
        });
        let mut results = std::pin::pin!(
            paced.map(|run| self.decide(cluster, run, action, &by)).buffer_unordered(MAX_IN_FLIGHT)
        );
        let mut all = Vec::new();
        while let Some(done) = results.next().await {
            let namespace =
                if self.selection.all_namespaces { format!("{}/", done.namespace) } else { String::new() };
            let message = format!("{namespace}{}: {}", done.name, done.result);
            match (self.waiting.output, done.ok) {
                (Some(_), _) => {}
                // A closed pipe is no reason to leave the rest undone.
                (None, true) => drop(terminal::line(&message)),
                (None, false) => terminal::note(&format!("error: {message}")),
            }
            all.push(done);
        }
        self.waiting.output.iter().try_for_each(|format| format.print(&all))?;
        if self.names.is_empty() {
            let (count, good) = (all.len(), all.iter().filter(|done| done.ok).count());
            terminal::note(&if count == 0 {
                "No runs match.".into()
            } else {
                format!("{action}: {good} of {count} runs{}", self.dry.suffix())
            });
        }
        Ok(all.iter().find_map(|done| done.exit).unwrap_or(ExitCode::SUCCESS))
    }

    /// The runs to decide about. Selected runs come oldest first. A named run is included whatever its phase,
    /// and the operator refuses a decision that does not apply.
    async fn choose(&self, cluster: &Cluster, action: DecisionAction) -> anyhow::Result<Vec<AgentRun>> {
        let mut runs = Vec::new();
        for name in &self.names {
            let run = cluster.run(name).await?;
            let reason = status_of(&run).reason.as_deref().unwrap_or_default();
            if action == DecisionAction::Retry && retry_cannot_help(&run) {
                terminal::note(&format!(
                    "warning: {name}: a Retry does not cure {reason}; `describe` says what does"
                ));
            }
            runs.push(run);
        }
        if !self.names.is_empty() {
            return Ok(runs);
        }
        // A shell variable that is not set must not come to mean every run.
        ensure!(
            self.selection.selector.as_ref().is_none_or(|labels| !labels.trim().is_empty()),
            "the selector is empty; for every run, use --all"
        );
        runs = cluster.select(&self.selection).await?;
        runs.retain(|run| {
            let status = status_of(run);
            let reason = status.reason.as_deref().unwrap_or_default();
            match (action, status.phase) {
                (DecisionAction::Cancel, phase) => !phase.is_some_and(Phase::is_final),
                (_, Some(Phase::Escalated)) if retry_cannot_help(run) => {
                    terminal::note(&format!(
                        "{}: left out, as a Retry does not cure {reason}",
                        run.name_any()
                    ));
                    false
                }
                (_, Some(Phase::Escalated))
                    if retry_takes_a_journal(reason) && self.selection.reason.is_empty() =>
                {
                    terminal::note(&format!(
                        "{}: left out, as it is {reason}; name it or that reason",
                        run.name_any()
                    ));
                    false
                }
                (_, phase) => {
                    phase == Some(Phase::Escalated)
                        || (status_of(run).has_reason(Reason::Backoff) && !self.selection.reason.is_empty())
                }
            }
        });
        runs.sort_by_key(ResourceExt::creation_timestamp);
        Ok(runs)
    }

    async fn decide(
        &self,
        cluster: &Cluster,
        run: &AgentRun,
        action: DecisionAction,
        by: &str,
    ) -> RunOutcome {
        let reason = status_of(run).reason.clone().unwrap_or_default();
        let decided = async {
            let choice = Choice { comment: self.comment.clone(), ..Choice::new(action) };
            let spec = choice.spec(run, by.to_owned()).map_err(|why| anyhow!(why))?;
            let would =
                format!("would {} ({reason}){}", action.to_string().to_lowercase(), self.dry.suffix());
            if self.dry.is_local() {
                return anyhow::Ok((would, None));
            }
            let sent = decision::send(cluster, run, spec.into(), self.dry.is_set()).await?;
            if self.dry.is_set() {
                return Ok((would, None));
            }
            let (message, exit) =
                verdict(&decision::outcome(cluster, sent, self.waiting.timeout).await?, self.waiting.timeout);
            Ok((message, exit.map(ExitCode::from)))
        };
        let (result, exit) =
            decided.await.unwrap_or_else(|error| (format!("{error:#}"), Some(ExitCode::FAILURE)));
        RunOutcome {
            namespace: run.namespace_name().into(),
            name: run.name_any(),
            reason,
            ok: exit.is_none(),
            result,
            exit,
        }
    }
}
