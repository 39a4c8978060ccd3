//! Carries out the verbs.

use std::{os::unix::ffi::OsStrExt, path::Path, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;

use super::{arguments::Verb, messages, tables};
use crate::{
    inspect::{
        details::Showing,
        events::EventId,
        files::{Files, Point},
        reader::Reader,
        timeline::Entry,
    },
    terminal::{self, Colour, DataFormat, paint},
    util::text,
};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const SLOTS_PER_POLL: usize = 1024;

impl<R: Args> Verb<R> {
    pub async fn run(self, reader: Reader) -> anyhow::Result<()> {
        let reveal = self.of().show_sensitive;
        let showing = Showing { reveal, limit: usize::MAX };
        let saved_path = |path: &Path| Files::path(path.as_os_str().as_bytes());
        match self {
            Self::History { tail, format, .. } => history(&reader, tail, reveal, format.data()),
            Self::Show { key, entry, raw, format, .. } => {
                let key = key.unwrap_or_default();
                let entries = match entry {
                    Some(index) => vec![reader.entry(index, reveal)?],
                    None => reader.entries_about(&key, reveal),
                };
                let last = entries
                    .last()
                    .with_context(|| format!("the run has recorded nothing under the key {key:?}"))?;
                match raw {
                    Some(part) => terminal::print_bytes(&reader.raw_part(last, &part, reveal).await?),
                    None => show(&reader, &entries, showing, format.data()).await,
                }
            }
            Self::Transcript { format, .. } => {
                let transcript = reader.transcript(reveal).await?;
                format
                    .data()
                    .map_or_else(|| terminal::print(&transcript.text()), |format| format.print(&transcript))
            }
            Self::Messages { key, tail, format, .. } => messages::print(
                &reader.conversation(key.as_deref(), tail.unwrap_or(usize::MAX), reveal)?,
                format.data(),
            ),
            Self::State { at, format, .. } => {
                let last = reader.history.checkpoints.last().map(|checkpoint| checkpoint.number);
                let state = reader.state(at.or(last).context("the run has no checkpoint")?, reveal).await?;
                format.data().unwrap_or(DataFormat::Json).print_json(state.trim_end())
            }
            Self::Diff { from, to, .. } => terminal::print_diff(&reader.diff(from, to, reveal).await?),
            Self::Request { key, format, .. } => requests(&reader, key, showing, format.data()).await,
            Self::Files { path, at, diff, format, .. } => {
                files(&reader, &saved_path(&path.unwrap_or_default()), (diff, at), reveal, format.data())
                    .await
            }
            Self::Cp { path, target, at, .. } => {
                let files = reader.files(at, reveal).await?;
                ensure!(!files.list("")?.is_empty(), "the run has no saved files at {at}");
                match target == Path::new("-") {
                    true => terminal::print_bytes(&files.read(&saved_path(&path), usize::MAX).await?.0),
                    false => files.copy(&saved_path(&path), &target),
                }
            }
            Self::Events { follow, after, .. } => events(reader, after, follow, reveal).await,
        }
    }
}

fn history(
    reader: &Reader,
    tail: Option<usize>,
    reveal: bool,
    format: Option<DataFormat>,
) -> anyhow::Result<()> {
    let count = reader.entry_count();
    let entries = reader.entries(count.saturating_sub(tail.unwrap_or(count))..count, reveal);
    let usage = &reader.history.head.progress.usage;
    match format {
        Some(format) => format.print(&json!({"entries": entries, "usage": usage})),
        None if usage.is_empty() => terminal::print(&tables::table(&entries)),
        None => {
            terminal::line(&format!("{}\nUsed in all: {}", tables::table(&entries), terminal::usage(usage)))
        }
    }
}

async fn show(
    reader: &Reader,
    entries: &[Entry],
    showing: Showing,
    format: Option<DataFormat>,
) -> anyhow::Result<()> {
    let mut all = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        let details = reader.details(entry, showing).await?;
        let gap = if position > 0 { "\n" } else { "" };
        match format {
            Some(_) => all.push(json!({"entry": entry, "details": details})),
            None => {
                terminal::print(&format!("{gap}{}{}", tables::headline(entry), tables::details(&details)))?
            }
        }
    }
    format.map_or(Ok(()), |format| format.print(&json!({"entries": all})))
}

async fn requests(
    reader: &Reader,
    name: Option<String>,
    showing: Showing,
    format: Option<DataFormat>,
) -> anyhow::Result<()> {
    let mut all = Vec::new();
    for request in reader.pending() {
        if name
            .as_ref()
            .is_none_or(|name| *name == request.id || text::printable(name) == text::printable(&request.key))
        {
            all.push(reader.asked(request, showing).await?);
        }
    }
    ensure!(
        !all.is_empty(),
        "the run has no pending request{}",
        name.map(|name| format!(" {name:?}")).unwrap_or_default()
    );
    if let Some(format) = format {
        return format.print(&json!({"requests": all}));
    }
    for asked in all {
        terminal::line(&paint(
            Some(Colour::Bold),
            &format!("{} {:?} ({})", asked.kind, asked.key, asked.id),
        ))?;
        for (name, text) in [("Subject", &asked.subject), ("Details", &asked.details)] {
            text.iter()
                .try_for_each(|text| terminal::print(&format!("{name}:\n{}", terminal::indent(text, 2))))?;
        }
        asked.effect.iter().try_for_each(|effect| terminal::print(&tables::details(effect)))?;
        if asked.sensitive && !showing.reveal {
            terminal::line("It is sensitive; --show-sensitive shows it.")?;
        }
    }
    Ok(())
}

async fn files(
    reader: &Reader,
    path: &str,
    (since, at): (Option<Point>, Point),
    reveal: bool,
    format: Option<DataFormat>,
) -> anyhow::Result<()> {
    let files = reader.files(at, reveal).await?;
    let Some(since) = since else {
        let listed = files.list(path)?;
        return match format {
            Some(format) => format.print(&json!({"files": listed})),
            None if listed.is_empty() => {
                terminal::note(&format!("The run has no saved files at {at}."));
                Ok(())
            }
            None => terminal::print(&tables::files(&listed)),
        };
    };
    let old = reader.files(since, reveal).await?;
    if old.list("")?.is_empty() {
        terminal::note(&format!(
            "No files are saved at {since}, so those that the agent started with count as added."
        ));
    }
    let changes = files.changes_since(&old, path)?;
    if let Some(format) = format {
        return format.print(&json!({"files": changes.iter().map(|(_, file)| file).collect::<Vec<_>>()}));
    }
    for (path, file) in changes {
        terminal::line(&paint(
            Some(Colour::Bold),
            &format!("{} {}", file.change.unwrap_or_default(), file.path),
        ))?;
        terminal::print_diff(&files.diff_since(&old, &path).await?)?;
    }
    Ok(())
}

async fn events(
    mut reader: Reader,
    mut last: Option<EventId>,
    follow: bool,
    reveal: bool,
) -> anyhow::Result<()> {
    while last != Some(EventId::end(reader.history.head.id)) {
        let events = reader.events_after(last, reveal)?;
        for event in &events {
            terminal::line(&format!(
                r#"{{"id":"{}","event":"{}",{}"#,
                event.id,
                event.name,
                &event.json[1..]
            ))?;
            last = Some(event.id);
        }
        if events.is_empty() && !follow {
            break;
        } else if events.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
            reader.extend(reader.journal.poll(&reader.history.head, SLOTS_PER_POLL).await?)?;
        }
    }
    Ok(())
}
