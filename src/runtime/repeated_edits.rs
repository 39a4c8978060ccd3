//! Warns of edits to the workspace that a resumed agent has made a second time.
//!
//! On a resume, code outside steps runs again on the files that were saved last. Until the agent replays the
//! call that saved those files, it has done no new work. So a file that differs at that point has an append
//! twice, or an old write that has undone a later step's edit. The file may be only a log, so the run goes
//! on.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::files::Files;
use crate::{
    journal::{History, SavedWith},
    util::text,
};

const MAX_NAMED: usize = 5;
const LONGEST_NAME: usize = 200;

pub struct RepeatedEdits {
    /// The call that last saved the workspace. `None` once that call is replayed, or new work has begun.
    awaited: Mutex<Option<SavedWith>>,
    printer: OnceLock<fn(&str)>,
}

impl RepeatedEdits {
    pub fn new(history: &History, has_workspace: bool) -> Self {
        let awaited = history.saved_with.clone().filter(|_| has_workspace && history.has_files_to_restore());
        Self { awaited: Mutex::new(awaited), printer: OnceLock::new() }
    }

    /// The step that last saved the workspace. Pages of steps leave it out, so that the runtime sees its
    /// replay.
    pub fn awaited_step(&self) -> Option<String> {
        match &*self.awaited.lock() {
            Some(SavedWith::Step(key)) => Some(key.clone()),
            _ => None,
        }
    }

    pub fn note_new_work(&self) {
        *self.awaited.lock() = None;
    }

    /// Sends warnings to `print` instead of the log.
    pub fn warn_with(&self, print: fn(&str)) {
        let _ = self.printer.set(print);
    }

    /// Compares the workspace with its last save and warns of differences, if `call` made that save.
    pub async fn note_replayed(&self, files: &Files, call: impl FnOnce() -> SavedWith) {
        if self.awaited.lock().take_if(|awaited| *awaited == call()).is_none() {
            return;
        }
        let changed = files.compare().await;
        if changed.is_empty() {
            return;
        }
        let names =
            changed.iter().take(MAX_NAMED).map(|name| format!("{:?}", text::head(name, LONGEST_NAME)));
        let more = (changed.len() > MAX_NAMED).then(|| format!("{} more", changed.len() - MAX_NAMED));
        let message = format!(
            "warning: code outside steps has run again on the restored workspace, and has changed {}. An append \
             is now there twice, or a later step's edit is lost. Make such edits inside a step, or add a log to \
             spec.workspace.exclude",
            names.chain(more).collect::<Vec<_>>().join(", ")
        );
        self.warn(&message);
    }

    pub fn warn(&self, message: &str) {
        match self.printer.get() {
            Some(print) => print(message),
            None => tracing::warn!("{message}"),
        }
    }
}
