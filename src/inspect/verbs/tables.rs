//! The text that the verbs print.

use std::time::Duration;

use crate::{
    api::format_duration,
    inspect::{
        details::Details,
        files::File,
        timeline::{Entry, Kind},
    },
    terminal::{self, Colour, cell, paint},
};

/// Formats a timeline as a table. AFTER is the time since the previous row.
pub fn table(entries: &[Entry]) -> String {
    let heading = terminal::heading(&["TIME", "AFTER", "ATTEMPT", "EVENT", "KEY", "USAGE", "DETAIL"]);
    let before = entries.first().into_iter().chain(entries);
    let rows = entries.iter().zip(before).map(|(entry, before)| {
        let after = Duration::from_millis(terminal::between(before.time, entry.time).as_millis() as u64);
        let key = entry.key.as_deref().filter(|_| entry.kind != Kind::AttemptStarted);
        let cells = [
            terminal::clock(entry.time, "%F %T"),
            format_duration(after),
            entry.attempt.to_string(),
            entry.kind.to_string(),
            cell(key.unwrap_or_default(), 80),
            terminal::usage(&entry.usage),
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
    terminal::table(&[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

fn detail(entry: &Entry) -> String {
    let starts = entry.kind == Kind::AttemptStarted;
    let number = entry.number.map(|number| match entry.kind {
        Kind::Values => format!("{number} changed"),
        Kind::Checkpoint | Kind::MessageTaken => format!("number {number}"),
        Kind::ChildrenEnded => format!("{number} ended"),
        Kind::Decision => format!("to checkpoint {number}"),
        _ => format!("from checkpoint {number}"),
    });
    let parts = [
        entry.reason.clone(),
        entry.duration_ms.map(|ms| format!("took {}", format_duration(Duration::from_millis(ms)))),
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

/// The line that heads an entry's details.
pub fn headline(entry: &Entry) -> String {
    let key = entry.key.as_ref().map(|key| format!(" {key:?}")).unwrap_or_default();
    let time = terminal::clock(entry.time, "%F %T");
    let title = paint(Some(Colour::Bold), &format!("{}{key}, attempt {}, {time}", entry.kind, entry.attempt));
    // A failure's message is one of its parts.
    let message = entry.message.clone().filter(|_| !matches!(entry.kind, Kind::StepFailed | Kind::Asked));
    let facts = [detail(&Entry { message, ..entry.clone() }), terminal::usage(&entry.usage)];
    facts
        .iter()
        .filter(|fact| !fact.is_empty())
        .fold(title + "\n", |text, fact| text + &terminal::indent(fact, 2))
}

pub fn details(details: &Details) -> String {
    let facts = [
        ("Idempotency key", details.facts.idempotency_key.map(|key| key.to_string())),
        ("Begun", details.facts.begun_at.map(|time| terminal::clock(time, "%F %T %Z"))),
        ("Pod", details.facts.pod.clone()),
        ("Node", details.facts.node.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, fact)| Some(format!("{name}: {}\n", cell(&fact?, 300))));
    let parts = details.parts.iter().map(|part| {
        let note = part.note.as_deref().or(part.hidden.then_some("sensitive; --show-sensitive shows it"));
        let note = note.map(|note| format!(" ({note})")).unwrap_or_default();
        format!(
            "{}:{note}\n{}",
            cell(&part.name, 600),
            terminal::indent(part.text.as_deref().unwrap_or_default(), 2)
        )
    });
    facts.chain(parts).collect()
}

pub fn files(files: &[File]) -> String {
    let rows = files.iter().map(|file| {
        let path = match (file.kind, &file.target) {
            (_, Some(target)) => format!("{} -> {target}", file.path),
            ("folder", _) => format!("{}/", file.path),
            _ => file.path.clone(),
        };
        let mode = file.mode.map_or("-".into(), |mode| format!("{mode:04o}"));
        let modified = file.modified.map_or("-".into(), |time| terminal::clock(time, "%F %T"));
        (vec![mode, file.size.to_string(), modified, path], None)
    });
    terminal::table(
        &[terminal::heading(&["MODE", "SIZE", "MODIFIED", "PATH"])]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}
