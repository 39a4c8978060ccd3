//! Notices that an agent has changed its restored files again, on its way from the top to where it was.

use crate::{
    gateway::{reply::Refusal, state::Gateway},
    journal::TurnId,
    util::text,
};

impl Gateway {
    /// Compares the workspace with its last save, once: when `path` has the turn that made the save, or else
    /// before the first new work. Until then no tool that edits files has run, so any change is a repeated one.
    pub(in crate::gateway) async fn check_files(
        &self,
        path: &[TurnId],
        is_new_work: bool,
    ) -> Result<(), Refusal> {
        if self.visits.lock().saved_with.take_if(|turn| is_new_work || path.contains(turn)).is_none() {
            return Ok(());
        }
        let altered = self.session.altered_files().await;
        if altered.is_empty() {
            return Ok(());
        }
        let names = if self.is_sensitive() { "files".into() } else { text::some_of(&altered) };
        let message = format!(
            "the agent's own code has run again on the restored workspace, and has changed {names}. An append is now \
             there twice, or a tool's edit is lost. Make such edits in a tool, or add a log to spec.workspace.exclude"
        );
        Err(self.diverge(message).await)
    }
}
