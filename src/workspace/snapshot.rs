//! Takes a point-in-time snapshot of a workspace into its index, while the files are being written.
//!
//! If every item was read before some instant, and is found unchanged after it, the index shows that instant.
//! A pass over all items takes too long for a busy file to stay unchanged. So the items that a pass finds
//! changed are first settled among themselves, recursively, and only then are the others checked again. The
//! busiest items end up in the innermost pass, where they need to stay unchanged for only microseconds.
//!
//! Pausing the agent only makes the snapshot finish sooner. Consistency rests on the checks alone, so a
//! writer that cannot be paused, such as another container, never causes a torn save.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    time::{Duration, Instant},
};

use super::{
    Snapshots,
    manifest::from_text,
    pause::Paused,
    scan::{Item, Scan},
};

/// How long to try before pausing the agent. Most writers go quiet sooner, and are never paused.
const PAUSE_AFTER: Duration = Duration::from_millis(100);
/// The longest pause. If files still change after it, the writer is not one of the paused processes.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Passes over large files are slow, so a time limit counts only after this many that found changes.
const LEAST_PASSES: usize = 12;
const DEEPEST: usize = 8;

enum Pausing {
    NotYet,
    /// The agent is paused. Holds the elapsed time and the number of passes when the pause began.
    Since(Duration, usize, #[expect(dead_code, reason = "it is held to be dropped")] Paused),
    Over,
}

struct Snapshot<'a, 'b> {
    scan: &'a mut Scan<'b>,
    options: &'a Snapshots,
    /// The end of the first pass, which reads what the agent has changed before its call, and how
    /// long sending had taken by then.
    began: Option<(Instant, Duration)>,
    passes: usize,
    pausing: Pausing,
}

/// Brings the index to the workspace's state at one instant. A paused agent is resumed before this returns.
pub fn take(scan: &mut Scan, options: &Snapshots) -> io::Result<()> {
    Snapshot { scan, options, began: None, passes: 0, pausing: Pausing::NotYet }.settle(None, 0)
}

impl Snapshot<'_, '_> {
    /// Returns once the index has `items`, or all items if `None`, as they were at one instant since the
    /// call.
    fn settle(&mut self, items: Option<&HashSet<Item>>, depth: usize) -> io::Result<()> {
        let mut busy = HashSet::new();
        loop {
            let mut others = match items {
                Some(items) => items.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect(),
                None => self.scan.items(),
            };
            others.retain(|item| !busy.contains(item));
            let changed = self.scan.check(others.into_iter())?;
            if changed.is_empty() {
                return Ok(());
            }
            self.note(&changed)?;
            busy.extend(changed);
            if items.is_some_and(|items| busy.len() >= items.len() || depth >= DEEPEST) {
                busy.clear();
            } else {
                self.settle(Some(&busy), depth + 1)?;
            }
        }
    }

    /// After a pass that has found changes: pauses the agent, continues it, or gives up.
    fn note(&mut self, changed: &[Item]) -> io::Result<()> {
        let sending = self.scan.bundler.sending;
        let (began, sent_before) = *self.began.get_or_insert_with(|| (Instant::now(), sending));
        let spent = began.elapsed().saturating_sub(sending - sent_before);
        self.passes += 1;
        match self.pausing {
            Pausing::NotYet if spent >= PAUSE_AFTER => {
                let paused = (self.options.pause)();
                self.pausing =
                    paused.map_or(Pausing::Over, |paused| Pausing::Since(spent, self.passes, paused));
            }
            Pausing::Since(time, pass, _)
                if spent > time + LONGEST_PAUSE && self.passes > pass + LEAST_PASSES =>
            {
                self.pausing = Pausing::Over;
            }
            Pausing::Over if spent > self.options.patience && self.passes > LEAST_PASSES => {
                return Err(io::Error::other(still_changing_message(changed, self.options.patience)));
            }
            _ => {}
        }
        self.scan.agent_paused = matches!(self.pausing, Pausing::Since(..));
        Ok(())
    }
}

fn still_changing_message(changed: &[Item], timeout: Duration) -> String {
    let names: BTreeSet<_> =
        changed.iter().map(|(Item::Metadata(name) | Item::Content(name))| name).collect();
    let shown = names.into_iter().rev().take(3).map(|name| match name.is_empty() {
        true => "the workspace's own folder".into(),
        false => from_text(name).display().to_string(),
    });
    format!(
        "{} kept changing for {}, and the writer could not be paused. In a pod only the agent's own \
         processes can be, and only if its container has a `command`",
        shown.collect::<Vec<_>>().join(", "),
        humantime::format_duration(timeout)
    )
}
