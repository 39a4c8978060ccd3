//! Copies the agent's log to the store while the agent runs, since a lost node or a deleted pod takes it along.
//!
//! The log is polled and not followed: a kubelet takes one of its node's few inotify instances for each follower.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::LogParams};

use crate::{
    handoff::{Assignment, LogSettings},
    journal::{Attempt, Journal, LogCopy, LogTail},
    k8s::{call_within, logs},
    util::ambient::Id,
};

const READ_DEADLINE: Duration = Duration::from_secs(10);

pub struct LogKeeper {
    pods: Api<Pod>,
    pod: String,
    settings: LogSettings,
    journal: Journal,
    attempt: (Id, Attempt),
    tail: LogTail,
    /// Where the last reading ended.
    mark: Mark,
    is_stored: bool,
}

/// A place in a log: after `count` of the lines that the kubelet gives from the whole second `since` on.
/// Times alone would not do, since those of standard output and standard error can be out of order.
#[derive(Clone, Copy, Default)]
struct Mark {
    since: Option<Timestamp>,
    count: usize,
    /// The time of the first of those lines. Another one means that the log has been rotated.
    first: Option<Timestamp>,
}

impl Mark {
    fn advance(&mut self, time: Timestamp) {
        if self.since.is_none_or(|since| time.as_second() > since.as_second()) {
            *self =
                Self { since: Timestamp::from_second(time.as_second()).ok(), count: 0, first: Some(time) };
        }
        self.count += usize::from(Some(time) >= self.since);
    }
}

/// A line's time and its text. The later parts of a very long line have no time.
fn split_time(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let (time, text) = line.split_at(line.iter().take(40).position(|byte| *byte == b' ')?);
    Some((str::from_utf8(time).ok()?.parse().ok()?, &text[1..]))
}

impl LogKeeper {
    pub fn new(
        pods: Api<Pod>,
        pod: String,
        settings: LogSettings,
        journal: Journal,
        assignment: &Assignment,
    ) -> Self {
        let attempt = (assignment.journal.id, assignment.attempt);
        Self {
            pods,
            pod,
            settings,
            journal,
            attempt,
            tail: LogTail::default(),
            mark: Mark::default(),
            is_stored: true,
        }
    }

    pub fn interval(&self) -> Duration {
        Duration::from_millis(self.settings.interval_ms)
    }

    /// Reads the new lines, and stores the log if there are any. A failure is left to the next call.
    pub async fn copy(&mut self) {
        let earlier = self.mark;
        let container = Some(self.settings.container.clone());
        let params =
            LogParams { container, timestamps: true, since_time: earlier.since, ..LogParams::default() };
        let (mut known, mut is_new) = (None, true);
        let take = |line: &[u8]| {
            let timed = split_time(line);
            if let Some((time, _)) = timed {
                let known = known.get_or_insert(if earlier.first == Some(time) { earlier.count } else { 0 });
                (is_new, *known) = (*known == 0, known.saturating_sub(1));
            }
            if is_new {
                timed.into_iter().for_each(|(time, _)| self.mark.advance(time));
                self.tail.push(timed.map_or(line, |(_, text)| text));
                self.is_stored = false;
            }
        };
        match call_within(READ_DEADLINE, logs::read_lines(&self.pods, &self.pod, &params, take)).await {
            // A 400 says that the agent has not started.
            Err(error) if error.code() != Some(400) => tracing::warn!(%error, "cannot read the agent's log"),
            _ => {}
        }
        if !self.is_stored {
            let written =
                self.journal.write_log(self.attempt.0, self.attempt.1, LogCopy::Running, &self.tail).await;
            self.is_stored =
                written.inspect_err(|error| tracing::warn!(%error, "cannot keep the agent's log")).is_ok();
        }
    }

    /// Copies the log for the last time. If the journal has been deleted meanwhile, so is the copy.
    pub async fn finish(&mut self) {
        self.copy().await;
        let (journal, attempt) = self.attempt;
        if !self.tail.is_empty()
            && let Ok(Some(head)) = self.journal.head(None).await
            && (head.ledger.deleted || head.id != journal)
            && let Err(error) = self.journal.delete_running_log(journal, attempt).await
        {
            tracing::warn!(%error, "cannot delete the log of a journal that has been deleted");
        }
    }
}
