//! `watch`, and the following of one run that other commands share.

use std::{collections::HashMap, pin::pin, process::ExitCode, time::Duration};

use anyhow::bail;
use clap::Args;
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::watcher::Event};

use super::{
    describe::next_commands,
    exit::{Exit, Outcome},
    list::Layout,
};
use crate::{
    api::{AgentRun, AgentRunStatus, Guarded, Phase, format_duration, parse_duration, status_of},
    plan,
    remote::cluster::{Cluster, Selection, explain},
    terminal::{self, DataFormat, cell},
    user_input::name::run_name,
    util::text,
};

#[derive(Args)]
pub struct Watch {
    #[arg(value_parser = run_name, conflicts_with_all = ["all_namespaces", "selector", "reason", "phase"])]
    name: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Stop after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print the object at each change
    #[arg(short, long)]
    output: Option<DataFormat>,
}

impl Watch {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let print = |run: &AgentRun, format: DataFormat| {
            terminal::print(if format == DataFormat::Yaml { "---\n" } else { "" })
                .and_then(|()| format.print(run))
        };
        let Some(name) = &self.name else {
            return within(self.timeout, self.many(cluster, print)).await;
        };
        let mut progress = ProgressPrinter::default();
        let on_update = |run: &AgentRun| match self.output {
            Some(format) => print(run, format),
            None => progress.update(run).iter().try_for_each(|line| terminal::line(line)),
        };
        let run = cluster.run(name).await?;
        within(self.timeout, async {
            Ok(conclude(cluster, &until(cluster, &run, is_settled, on_update).await?))
        })
        .await
    }

    async fn many(
        &self,
        cluster: &Cluster,
        print: impl Fn(&AgentRun, DataFormat) -> anyhow::Result<()>,
    ) -> Outcome {
        let layout = Layout { namespaces: self.selection.all_namespaces, wide: false };
        // Listing first also fails at once if the cluster cannot be used, where a watch would retry for ever.
        let first = cluster.select(&self.selection).await?;
        let mut rows: Vec<_> =
            [layout.heading()].into_iter().chain(first.iter().map(|run| layout.row(run))).collect();
        // An unprinted row widens the columns for longer values that may come later.
        let roomy = rows[0].0.iter().map(|name| match name.as_str() {
            "PHASE" => " ".repeat(10),
            "REASON" | "STEP" => " ".repeat(24),
            _ => String::new(),
        });
        rows.insert(0, (roomy.collect(), None));
        let table_from = |rows: &[_], from| {
            terminal::table(rows).lines().skip(from).map(|row| format!("{row}\n")).collect::<String>()
        };
        if self.output.is_none() {
            terminal::print(&table_from(&rows, 1))?;
        }
        let state = |run: &AgentRun| {
            let status = status_of(run);
            (status.phase, status.reason.clone(), status.step.clone(), status.attempt)
        };
        let mut shown: HashMap<_, _> =
            first.iter().filter(|_| self.output.is_none()).map(|run| (run.uid(), state(run))).collect();
        let mut events = pin!(watch_with_retries(cluster, &self.selection, None));
        while let Some(event) = events.try_next().await? {
            let (Event::Apply(Guarded::Readable(run)) | Event::InitApply(Guarded::Readable(run))) = event
            else {
                continue;
            };
            // A run that leaves the selection is printed one last time.
            let was = match self.selection.matches(&run) {
                true => shown.insert(run.uid(), state(&run)),
                false => shown.remove(&run.uid()).or(Some(state(&run))),
            };
            match self.output {
                _ if was == Some(state(&run)) => {}
                Some(format) => print(&run, format)?,
                None => {
                    rows.push(layout.row(&run));
                    terminal::print(&table_from(&rows, rows.len() - 1))?;
                    rows.pop();
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Watches runs. Retries through an outage of the API server, but yields a refusal as an error.
fn watch_with_retries(
    cluster: &Cluster,
    selection: &Selection,
    name: Option<&str>,
) -> impl Stream<Item = anyhow::Result<Event<Guarded<AgentRun>>>> + use<> {
    let mut failing = false;
    cluster.watch(selection, name).filter_map(move |event| {
        std::future::ready(match event {
            Err(error) if matches!(error.code(), Some(400 | 401 | 403 | 404)) => Some(Err(explain(error))),
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    terminal::note(&format!("warning: {error}; trying again"));
                }
                None
            }
            Ok(event) => {
                failing &= matches!(event, Event::Init);
                Some(Ok(event))
            }
        })
    })
}

/// Watches `run`, passes each of its states to `on_update`, and returns the first that is `done`.
pub async fn until(
    cluster: &Cluster,
    run: &AgentRun,
    done: impl Fn(&AgentRun) -> bool,
    mut on_update: impl FnMut(&AgentRun) -> anyhow::Result<()>,
) -> anyhow::Result<AgentRun> {
    let cluster = Cluster { namespace: run.namespace_name().to_owned(), ..cluster.clone() };
    let mut events = pin!(watch_with_retries(&cluster, &Selection::default(), run.metadata.name.as_deref()));
    let mut listed = false;
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Init => listed = false,
            Event::InitDone if listed => {}
            Event::Apply(Guarded::Readable(now)) | Event::InitApply(Guarded::Readable(now))
                if now.uid() == run.uid() =>
            {
                listed = true;
                on_update(&now)?;
                if done(&now) {
                    return Ok(now);
                }
            }
            _ => break,
        }
    }
    bail!("the AgentRun {} has been deleted", run.name_any())
}

pub fn is_observed(run: &AgentRun) -> bool {
    Some(status_of(run).observed_generation) >= run.metadata.generation
}

/// Whether the run has finished or escalated, and so will not go on by itself.
pub fn is_settled(run: &AgentRun) -> bool {
    status_of(run)
        .phase
        .is_some_and(|phase| phase.is_final() || (phase == Phase::Escalated && is_observed(run)))
}

/// The exit code for a settled run. For an escalated one, also prints the commands to run next.
pub fn conclude(cluster: &Cluster, run: &AgentRun) -> ExitCode {
    match status_of(run).phase {
        Some(Phase::Succeeded) => ExitCode::SUCCESS,
        Some(Phase::Escalated) => {
            terminal::note(&format!(
                "Next:\n{}",
                terminal::indent(&next_commands(cluster, run).join("\n"), 2).trim_end()
            ));
            Exit::Escalated.into()
        }
        _ => Exit::Failed.into(),
    }
}

/// Awaits `wait`, or exits as timed out after `timeout`. A zero timeout means no limit.
pub async fn within(timeout: Option<Duration>, wait: impl Future<Output = Outcome>) -> Outcome {
    let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) else { return wait.await };
    tokio::time::timeout(timeout, wait).await.unwrap_or_else(|_| {
        terminal::note(&format!("error: timed out after {}", format_duration(timeout)));
        Ok(Exit::TimedOut.into())
    })
}

/// Turns the states of one run into lines about what has changed.
#[derive(Default)]
pub struct ProgressPrinter(AgentRunStatus);

impl ProgressPrinter {
    pub fn update(&mut self, run: &AgentRun) -> Vec<String> {
        let (new, mut lines) = (status_of(run), Vec::new());
        let old = std::mem::replace(&mut self.0, new.clone());
        if let Some(step) = new.step.as_ref().filter(|_| old.step != new.step) {
            let usage = new.spent.as_ref().map(|spent| terminal::usage(&spent.usage)).unwrap_or_default();
            lines.push(format!("{:10}  {} {usage}", "Step", cell(step, 200)));
        }
        for event in plan::events(&old, new) {
            let is_phase = Some(&event.reason) == new.reason.as_ref();
            let label = new.phase.filter(|_| is_phase).map(|phase| format!("{phase:?}")).unwrap_or_default();
            let note =
                if is_phase && is_settled(run) { new.message.as_deref() } else { event.note.lines().next() };
            lines.push(format!(
                "{label:10}  {}: {}",
                event.reason,
                text::printable(note.unwrap_or_default())
            ));
        }
        let now = terminal::clock(Timestamp::now(), "%T");
        lines.iter().map(|line| format!("{now}  {}", line.trim_end().replace('\n', "\n    "))).collect()
    }
}
