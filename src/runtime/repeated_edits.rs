//! Warns of edits to the workspace that a resumed agent has made a second time.
//!
//! On a resume, code outside steps runs again on the files that were saved last. Until the agent replays the
//! call that saved those files, it has done no new work. So a file that differs at that point has an append
//! twice, or an old write that has undone a later step's edit. The file may be only a log, so the run goes
//! on.

use parking_lot::Mutex;

use super::files::Files;
use crate::{
    journal::{History, SavedWith},
    util::text,
};

pub struct RepeatedEdits {
    /// The call that last saved the workspace. `None` once that call is replayed, or new work has begun.
    awaited: Mutex<Option<SavedWith>>,
}

impl RepeatedEdits {
    pub fn new(history: &History, has_workspace: bool) -> Self {
        let awaited = history.saved_with.clone().filter(|_| has_workspace && history.has_files_to_restore());
        Self { awaited: Mutex::new(awaited) }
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

    /// Compares the workspace with its last save, if `call` made that save. Returns a warning of differences.
    pub async fn note_replayed(&self, files: &Files, call: impl FnOnce() -> SavedWith) -> Option<String> {
        self.awaited.lock().take_if(|awaited| *awaited == call())?;
        let changed = files.compare().await;
        (!changed.is_empty()).then(|| {
            format!(
                "warning: code outside steps has run again on the restored workspace, and has changed {}. An \
                 append is now there twice, or a later step's edit is lost. Make such edits inside a step, or \
                 add a log to spec.workspace.exclude",
                text::some_of(&changed)
            )
        })
    }
}
