//! Output for a person at a terminal. Callers pass whatever an agent may have written through [`cell`] or
//! [`text::printable`] first. Text that is only quoted with `{:?}` has its remaining invisible characters
//! spelled out here.

use std::{
    io::{ErrorKind, IsTerminal, Write, stderr, stdout},
    time::Duration,
};

use clap::ValueEnum;
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::{
    api::{ExactIntegers, Phase, format_duration},
    journal::Usage,
    util::text,
};

/// Standard output has no reader any more, as after `| head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct StdoutClosed;

pub fn print(text: &str) -> anyhow::Result<()> {
    write(text::spell_out_invisible(text).as_bytes())
}

/// Prints an agent's data byte for byte into a pipe or a file, and as safe text to a terminal.
pub fn print_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    if stdout().is_terminal() {
        print(&text::printable(&String::from_utf8_lossy(bytes)))
    } else {
        write(bytes)
    }
}

/// Prints a unified diff, in colour.
pub fn print_diff(diff: &str) -> anyhow::Result<()> {
    let colour = |line: &str| match line.as_bytes().first() {
        Some(b'+') => Some(Colour::Green),
        Some(b'-') => Some(Colour::Red),
        Some(b'@') => Some(Colour::Cyan),
        _ => None,
    };
    print(&diff.lines().map(|line| paint(colour(line), line) + "\n").collect::<String>())
}

fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(StdoutClosed.into()),
        written => Ok(written?),
    }
}

pub fn line(text: &str) -> anyhow::Result<()> {
    print(&format!("{text}\n"))
}

/// Prints a line to standard error, so that it reaches the user and not a pipe.
pub fn note(text: &str) {
    let _ = writeln!(stderr(), "{}", text::spell_out_invisible(text));
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DataFormat {
    Json,
    Yaml,
}

impl DataFormat {
    pub fn print(self, data: &impl Serialize) -> anyhow::Result<()> {
        if self == Self::Json {
            return line(&text::printable_json(&serde_json::to_string_pretty(data)?));
        }
        match serde_saphyr::to_string(data)? {
            yaml if yaml == text::printable(&yaml) => print(&yaml),
            // JSON is YAML too, and can escape what would otherwise have to be replaced.
            _ => line(&text::printable_json_as_yaml(&serde_json::to_string_pretty(data)?)),
        }
    }

    /// Prints JSON text with its numbers as they are written. What YAML would round is left as JSON.
    pub fn print_json(self, json: &str) -> anyhow::Result<()> {
        match self {
            Self::Json => line(&text::printable_json(json)),
            Self::Yaml => match serde_json::from_str::<serde_json::Value>(json) {
                Ok(value) if ExactIntegers::Local.check_with_decimals(json).is_ok() => self.print(&value),
                _ => line(&text::printable_json_as_yaml(json)),
            },
        }
    }
}

/// Makes `text` safe for a table cell: printable, on one line, and in at most `limit` bytes.
pub fn cell(text: &str, limit: usize) -> String {
    text::head(&text::printable(text).replace(['\n', '\t'], " "), limit)
}

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    pub fn of(phase: Phase) -> Option<Self> {
        match phase {
            Phase::Escalated | Phase::Failed => Some(Self::Red),
            Phase::Succeeded => Some(Self::Green),
            Phase::Waiting | Phase::Recovering => Some(Self::Yellow),
            Phase::Running => Some(Self::Cyan),
            Phase::Pending | Phase::Suspended | Phase::Cancelled => None,
        }
    }
}

pub fn paint(colour: Option<Colour>, text: &str) -> String {
    static IN_COLOUR: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
    });
    match colour.filter(|_| *IN_COLOUR) {
        Some(colour) => format!("\x1b[{}m{text}\x1b[0m", colour as u8),
        None => text.to_owned(),
    }
}

/// A row's cells, and the index and colour of the one that is coloured, if any.
pub type Row = (Vec<String>, Option<(usize, Colour)>);

/// Aligns `rows` in columns, as kubectl does.
pub fn table(rows: &[Row]) -> String {
    let mut columns = TabWriter::new(Vec::new()).minwidth(0).padding(3).ansi(true);
    for (cells, colour) in rows {
        let painted = cells.iter().enumerate().map(|(column, cell)| {
            paint(colour.filter(|(painted, _)| *painted == column).map(|(_, colour)| colour), cell)
        });
        // Writing to memory cannot fail.
        let _ = writeln!(columns, "{}", painted.collect::<Vec<_>>().join("\t"));
    }
    let table = columns.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&table).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub fn heading(names: &[&str]) -> Row {
    (names.iter().map(|name| (*name).to_owned()).collect(), None)
}

pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}

/// The time since `since`, to about two figures, as in kubectl's AGE.
#[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "only the plugin uses it"))]
pub fn age(since: Timestamp) -> String {
    let seconds = between(since, Timestamp::now()).as_secs();
    let unit = match seconds {
        0..600 => 1,
        600..28_800 => 60,
        28_800..691_200 => 3600,
        _ => 86_400,
    };
    format_duration(Duration::from_secs(seconds / unit * unit))
}

/// Formats `time` in the user's time zone.
pub fn clock(time: Timestamp, format: &str) -> String {
    static ZONE: std::sync::LazyLock<TimeZone> = std::sync::LazyLock::new(TimeZone::system);
    time.to_zoned(ZONE.clone()).strftime(format).to_string()
}

pub fn usage(usage: &Usage) -> String {
    usage
        .iter()
        .map(|(counter, amount)| format!("{}={amount}", cell(counter, 63)))
        .collect::<Vec<_>>()
        .join(",")
}

pub fn indent(text: &str, by: usize) -> String {
    text::printable(text).lines().map(|line| format!("{}{line}\n", " ".repeat(by))).collect()
}

/// Asks a question whose answer is no unless it is yes. Without a terminal it fails, saying `why` it had to ask.
pub fn confirm(question: &str, why: &str) -> anyhow::Result<bool> {
    anyhow::ensure!(std::io::stdin().is_terminal(), "{why}; add --yes to go on");
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let answer = tokio::task::block_in_place(|| std::io::stdin().lines().next()).transpose()?;
    Ok(answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}
