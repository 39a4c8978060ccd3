//! What is kept of an attempt's log.

use serde::Serialize;

use super::{errors::NotFound, reader::Reader};
use crate::{journal::Attempt, terminal, util::text};

#[derive(Serialize)]
pub struct Log {
    pub text: String,
    /// Whether the log's start is not kept.
    pub cut: bool,
}

impl Reader {
    /// The number of the latest attempt that the journal knows of, or 0.
    pub fn latest_attempt(&self) -> u32 {
        let ledger = &self.history.head.ledger;
        ledger.attempt.0.saturating_sub(ledger.bound.is_none().into())
    }

    pub async fn log(&self, attempt: u32, reveal: bool) -> anyhow::Result<Log> {
        self.ensure_shown("log", reveal)?;
        let head = &self.history.head;
        if !(1..=self.latest_attempt()).contains(&attempt) {
            return Err(NotFound(format!("the run has had {} attempts", self.latest_attempt())).into());
        }
        let kept = self.journal.read_log(head.id, Attempt(attempt)).await?;
        // Earlier releases kept only the last lines of an attempt that failed.
        let mut ends =
            self.timeline.entries.iter().filter(|entry| kept.is_empty() && entry.attempt == attempt);
        Ok(match ends.find_map(|entry| entry.output.as_deref()) {
            Some(last_lines) => Log { text: text::printable(last_lines), cut: true },
            None => Log { text: text::printable(&String::from_utf8_lossy(&kept.to_vec())), cut: kept.is_cut },
        })
    }

    /// Prints an attempt's log, or its last `tail` lines. What is not the log itself goes to standard error.
    pub async fn print_log(&self, attempt: u32, tail: Option<u32>, reveal: bool) -> anyhow::Result<()> {
        if let Err(sensitive) = self.ensure_shown("log", reveal) {
            terminal::note(&format!("warning: {sensitive}"));
            return Ok(());
        }
        let log = self.log(attempt, reveal).await?;
        let skipped = tail.map_or(0, |tail| log.text.lines().count().saturating_sub(tail as usize));
        if log.text.is_empty() {
            terminal::note("The journal keeps no output of it.");
        } else if log.cut && skipped == 0 {
            terminal::note("The journal keeps only the end of this log.");
        }
        terminal::print(&log.text.lines().skip(skipped).flat_map(|line| [line, "\n"]).collect::<String>())
    }
}
