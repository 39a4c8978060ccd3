//! The verbs that show what a journal holds.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    cluster::{Cluster, run_name, status_of},
    exit::Outcome,
    output::{self, Colour, DataFormat, cell, paint},
    reader::Reader,
    timeline::{Entry, Kind},
};
use crate::{api::format_duration, gateway::Transcript};

#[derive(Subcommand)]
pub enum Verb {
    /// List every step, effect, attempt and decision, with times and usage
    History {
        #[command(flatten)]
        of: RunArgs,
        /// Only the last ones
        #[arg(long, value_name = "COUNT")]
        tail: Option<usize>,
        #[arg(short, long)]
        output: Option<DataFormat>,
    },
    /// Print the conversations with models, and each call's usage and cost
    Transcript {
        #[command(flatten)]
        of: RunArgs,
        #[arg(short, long)]
        output: Option<DataFormat>,
    },
    /// Print the state at a checkpoint
    State {
        #[command(flatten)]
        of: RunArgs,
        /// The checkpoint's number [default: the one that the run would resume from]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        at: Option<u64>,
        #[arg(short, long, default_value = "json")]
        output: DataFormat,
    },
    /// Show how the state changed between two checkpoints; 0 is the beginning
    Diff {
        #[command(flatten)]
        of: RunArgs,
        #[arg(value_name = "N")]
        from: u64,
        #[arg(value_name = "M")]
        to: u64,
    },
    /// Print the whole text of what a run asks
    Request {
        #[command(flatten)]
        of: RunArgs,
        /// One request's key or id
        key: Option<String>,
        #[arg(short, long)]
        output: Option<DataFormat>,
    },
}

#[derive(Args)]
pub struct RunArgs {
    #[arg(value_parser = run_name)]
    name: String,
    /// Also show what is marked as sensitive
    #[arg(long)]
    show_sensitive: bool,
}

impl Verb {
    pub async fn run(self, cluster: &Cluster) -> Outcome {
        let (Self::History { of, .. }
        | Self::Transcript { of, .. }
        | Self::State { of, .. }
        | Self::Diff { of, .. }
        | Self::Request { of, .. }) = &self;
        let (run, reveal) = (cluster.run(&of.name).await?, of.show_sensitive);
        let reader = Reader::open(cluster, &run).await?;
        match self {
            Self::History { tail, output, .. } => {
                let entries = reader.timeline(reveal)?;
                let entries = &entries[entries.len().saturating_sub(tail.unwrap_or(usize::MAX))..];
                let usage = &reader.history.head.progress.usage;
                match output {
                    Some(format) => format.print(&json!({"entries": entries, "usage": usage}))?,
                    None if usage.is_empty() => output::print(&table(entries))?,
                    None => {
                        output::line(&format!("{}\nUsed in all: {}", table(entries), output::usage(usage)))?
                    }
                }
            }
            Self::Transcript { output, .. } => {
                let transcript = Transcript::read(&reader.journal, &reader.history, reveal).await?;
                output
                    .map_or_else(|| output::print(&transcript.text()), |format| format.print(&transcript))?;
            }
            Self::State { at, output, .. } => {
                let last = reader.history.checkpoints.last().map(|checkpoint| checkpoint.number);
                let state = reader.state(at.or(last).context("the run has no checkpoint")?, reveal).await?;
                match output {
                    DataFormat::Json => output::print(&state)?,
                    DataFormat::Yaml => output.print(
                        &serde_json::from_str::<serde_json::Value>(&state)
                            .context("the state cannot be shown as YAML")?,
                    )?,
                }
            }
            Self::Diff { from, to, .. } => {
                let colour = |line: &str| match line.as_bytes().first() {
                    Some(b'+') => Some(Colour::Green),
                    Some(b'-') => Some(Colour::Red),
                    Some(b'@') => Some(Colour::Cyan),
                    _ => None,
                };
                let diff = reader.diff(from, to, reveal).await?;
                output::print(
                    &diff.lines().map(|line| paint(colour(line), line) + "\n").collect::<String>(),
                )?;
            }
            Self::Request { key, output, .. } => {
                let pending = status_of(&run).pending.iter().filter(|request| request.needs_a_person());
                let meant = pending.filter(|request| key.as_ref().is_none_or(|key| request.is_named(key)));
                let asked =
                    meant.map(|request| reader.asked(request, reveal)).collect::<Result<Vec<_>, _>>()?;
                ensure!(
                    !asked.is_empty(),
                    "the run has no pending request{}",
                    key.map(|key| format!(" {key:?}")).unwrap_or_default()
                );
                output.iter().try_for_each(|format| format.print(&json!({"requests": asked})))?;
                for asked in asked.iter().filter(|_| output.is_none()) {
                    output::line(&paint(
                        Some(Colour::Bold),
                        &format!("{} {:?} ({})", asked.kind, asked.key, asked.id),
                    ))?;
                    for (name, text) in [("Subject", &asked.subject), ("Details", &asked.details)] {
                        text.iter().try_for_each(|text| {
                            output::print(&format!("{name}:\n{}", output::indent(text, 2)))
                        })?;
                    }
                    if asked.sensitive && !reveal {
                        output::line("It is sensitive; --show-sensitive shows it.")?;
                    }
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Formats a timeline as a table. AFTER is the time since the previous row, which for sequential steps is how
/// long each took.
pub fn table(entries: &[Entry]) -> String {
    let heading = output::heading(&["TIME", "AFTER", "ATTEMPT", "EVENT", "KEY", "USAGE", "DETAIL"]);
    let before = entries.first().into_iter().chain(entries);
    let rows = entries.iter().zip(before).map(|(entry, before)| {
        let after = Duration::from_millis(output::between(before.time, entry.time).as_millis() as u64);
        let key = entry.key.as_deref().filter(|_| entry.kind != Kind::AttemptStarted);
        let cells = [
            output::clock(entry.time, "%F %T"),
            format_duration(after),
            entry.attempt.to_string(),
            entry.kind.to_string(),
            cell(key.unwrap_or_default(), 80),
            output::usage(&entry.usage),
            cell(&detail(entry), 300),
        ];
        let colour = match entry.kind {
            Kind::StepFailed | Kind::ModelFailed | Kind::Failed => Some(Colour::Red),
            Kind::AttemptEnded if entry.charge.is_some() => Some(Colour::Red),
            Kind::Asked | Kind::Decision => Some(Colour::Yellow),
            Kind::EffectBegun | Kind::EffectApplied | Kind::EffectNotApplied => Some(Colour::Cyan),
            _ => None,
        };
        (
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).into(),
            colour.map(|colour| (3, colour)),
        )
    });
    output::table(&[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

fn detail(entry: &Entry) -> String {
    let starts = entry.kind == Kind::AttemptStarted;
    let number = entry.number.map(|number| match entry.kind {
        Kind::Values => format!("{number} changed"),
        Kind::Checkpoint => format!("number {number}"),
        Kind::Decision => format!("to checkpoint {number}"),
        _ => format!("from checkpoint {number}"),
    });
    let parts = [
        entry.reason.clone(),
        entry.node.as_ref().filter(|_| starts).map(|node| format!("on {node}")),
        number,
        entry.key.as_ref().filter(|_| starts).map(|step| format!("after {step:?}")),
        entry.by.as_ref().map(|by| format!("by {by}")),
        entry.charge.as_ref().map(|charge| format!("charged as a {charge}")),
        entry.rewound.then(|| "rewound over".into()),
        entry.message.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
