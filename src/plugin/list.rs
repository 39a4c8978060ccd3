//! `list`.

use std::{collections::BTreeMap, process::ExitCode};

use clap::{Args, ValueEnum};
use kube::ResourceExt;
use serde_json::json;

use super::{exit::Outcome, past};
use crate::{
    api::{AgentRun, Phase, Reason, status_of},
    inspect::{retry_cannot_help, retry_takes_a_journal},
    remote::cluster::{Cluster, Selection},
    terminal::{self, Colour, DataFormat, Row, cell},
    user_input::{labels::Selector, name::run_name},
    util::text,
};

#[derive(Args)]
pub struct List {
    #[arg(value_name = "NAME", value_parser = run_name, conflicts_with_all = ["all_namespaces", "selector"])]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[arg(short, long)]
    output: Option<Format>,
    /// Leave out the table's heading, and the summary
    #[arg(long)]
    no_headers: bool,
    /// List the runs in the stores, also those whose AgentRuns are gone
    #[arg(long, conflicts_with_all = ["names", "reason"])]
    past: bool,
    /// With --past: the CheckpointStore [default: all]
    #[arg(long, value_name = "NAME", value_parser = run_name, requires = "past")]
    store: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Yaml,
    Name,
    Wide,
}

impl List {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        if self.past {
            return self.list_past(cluster).await;
        }
        let mut runs =
            if self.names.is_empty() { cluster.select(&self.selection).await? } else { Vec::new() };
        for name in &self.names {
            runs.extend(Some(cluster.run(name).await?).filter(|run| self.selection.matches(run)));
        }
        runs.iter_mut().for_each(|run| run.metadata.managed_fields = None);
        let list = || json!({"apiVersion": "v1", "kind": "List", "items": runs});
        match self.output {
            Some(Format::Json) => DataFormat::Json.print(&list())?,
            Some(Format::Yaml) => DataFormat::Yaml.print(&list())?,
            Some(Format::Name) => runs
                .iter()
                .try_for_each(|run| terminal::line(&format!("agentrun.agentrun.dev/{}", run.name_any())))?,
            _ if runs.is_empty() && self.selection.all_namespaces => terminal::note("No runs found."),
            _ if runs.is_empty() => {
                terminal::note(&format!("No runs found in the namespace {}.", cluster.namespace))
            }
            format => {
                let layout = Layout { namespaces: self.selection.all_namespaces, wide: format.is_some() };
                let heading = (!self.no_headers).then(|| layout.heading());
                let rows: Vec<_> =
                    heading.into_iter().chain(runs.iter().map(|run| layout.row(run))).collect();
                terminal::print(&terminal::table(&rows))?;
                if !self.no_headers {
                    self.summarise(cluster, &runs);
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn list_past(self, cluster: &Cluster) -> Outcome {
        let Selection { all_namespaces, selector, phase, .. } = self.selection;
        let selector = selector
            .map(|text| text.parse::<Selector>())
            .transpose()
            .map_err(|why| anyhow::anyhow!("--selector: {why}"))?;
        let mut listing =
            past::list(&past::buckets(cluster, all_namespaces, self.store.as_deref()).await?).await;
        listing.runs.retain(|run| {
            selector.as_ref().is_none_or(|selector| selector.matches(&run.summary.labels))
                && (phase.is_empty() || run.summary.result.is_some_and(|result| phase.contains(&result)))
        });
        match self.output {
            Some(Format::Json) => DataFormat::Json.print(&listing)?,
            Some(Format::Yaml) => DataFormat::Yaml.print(&listing)?,
            Some(Format::Name) => listing.runs.iter().try_for_each(|run| terminal::line(&run.run_id))?,
            _ if listing.runs.is_empty() => terminal::note("No runs found in the stores."),
            _ => terminal::print(&past::table(&listing.runs, all_namespaces, !self.no_headers))?,
        }
        Ok(past::conclude(&listing.problems))
    }

    /// Prints a summary of the runs that need a person, by reason, each with the command to run next.
    fn summarise(&self, cluster: &Cluster, runs: &[AgentRun]) {
        let mut causes: BTreeMap<(bool, &str), Vec<&AgentRun>> = BTreeMap::new();
        for (run, status) in runs.iter().map(|run| (run, status_of(run))) {
            let (reason, escalated) =
                (status.reason.as_deref().unwrap_or_default(), status.phase == Some(Phase::Escalated));
            if escalated
                || matches!(Reason::parse(reason), Some(Reason::AwaitingApproval | Reason::AwaitingSignal))
            {
                causes.entry((!escalated, reason)).or_default().push(run);
            }
        }
        let Selection { all_namespaces, selector, .. } = &self.selection;
        let labels =
            selector.as_ref().map(|labels| format!(" -l {}", text::shell_word(labels))).unwrap_or_default();
        let rows = causes.iter().map(|((waits, reason), runs)| {
            let needs_a_look =
                *waits || runs.iter().any(|run| retry_cannot_help(run)) || retry_takes_a_journal(reason);
            let next = match (needs_a_look || !self.names.is_empty(), all_namespaces) {
                (true, _) => {
                    format!(
                        "{} describe {}",
                        cluster.command(Some(runs[0].namespace_name())),
                        runs[0].name_any()
                    )
                }
                (_, true) => format!("{} retry -A --reason {reason}{labels}", cluster.command(None)),
                _ => format!("{} retry --reason {reason}{labels}", cluster.command(Some(&cluster.namespace))),
            };
            let phase = if *waits { "waiting" } else { "escalated" };
            (vec![format!("{} {phase}", runs.len()), cell(reason, 64), next], None)
        });
        if !causes.is_empty() {
            terminal::note(&format!("\n{}", terminal::table(&rows.collect::<Vec<_>>()).trim_end()));
        }
    }
}

/// Which columns the table of runs has.
#[derive(Clone, Copy)]
pub struct Layout {
    pub namespaces: bool,
    pub wide: bool,
}

impl Layout {
    fn columns(self) -> std::ops::Range<usize> {
        usize::from(!self.namespaces)..if self.wide { 10 } else { 7 }
    }

    pub fn heading(self) -> Row {
        let all =
            ["NAMESPACE", "NAME", "PHASE", "REASON", "STEP", "ATTEMPT", "AGE", "USAGE", "POD", "MESSAGE"];
        terminal::heading(&all[self.columns()])
    }

    pub fn row(self, run: &AgentRun) -> Row {
        let status = status_of(run);
        let (phase, text) = (status.phase.unwrap_or(Phase::Pending), |text: &Option<String>| {
            text.clone().unwrap_or_default()
        });
        let all = [
            run.namespace_name().to_owned(),
            run.name_any(),
            format!("{phase:?}"),
            cell(&text(&status.reason), 64),
            cell(&text(&status.step), 40),
            status.attempt.map(|attempt| attempt.to_string()).unwrap_or_default(),
            run.creation_timestamp().map(|time| terminal::age(time.0)).unwrap_or_default(),
            status.spent.as_ref().map(|spent| terminal::usage(&spent.usage)).unwrap_or_default(),
            text(&status.pod_name),
            cell(status.summary(), 300),
        ];
        let cells =
            all[self.columns()].iter().map(|cell| if cell.is_empty() { "-".into() } else { cell.clone() });
        (cells.collect(), Colour::of(phase).map(|colour| (2 - self.columns().start, colour)))
    }
}
