//! Decides which commits also save the workspace.
//!
//! A resumed agent runs again from its last record, on the files that were saved last. So a save must include
//! the edits of all work that will be replayed, and should include none from a step that will run again.

use std::sync::Arc;

use super::Session;
use crate::{
    journal::{Entry, History, Record},
    protocol::{CallError, EmptyReply},
    runtime::limits::is_over,
};

/// The kind of commit that a save of the workspace is part of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Saving {
    /// A step, a checkpoint or values.
    Work,
    /// Work that leaves the workspace unsaved, such as a model's answer.
    WorkAlone,
    /// A record that is not the agent's own work, such as a wait.
    Files,
    /// The agent's exit or completion. These files count only if the run ends with this attempt, since a
    /// resumed agent would make its last edits a second time.
    FinalFiles,
}

impl Session {
    /// Commits the agent's work, preceded by a save of the workspace and by the state version if that has
    /// changed. `lag_as` names the call among those that lag, if `spec.durability.maxLag` may apply to it.
    pub(super) async fn record<T: Send + 'static>(
        &self,
        (subject, lag_as): (String, Option<String>),
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        self.commit_or_lag(Saving::Work, (subject, lag_as), plan).await
    }

    /// Like [`Session::record`], but the workspace is saved only if `saves` is set.
    pub(crate) async fn commit_work<T: Send + 'static>(
        &self,
        saves: bool,
        subject: String,
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        self.commit_saving(if saves { Saving::Work } else { Saving::WorkAlone }, subject, plan).await
    }

    /// Like [`Session::decide`], but if `saves` is set, a commit also saves the workspace.
    pub(super) async fn decide_saving<T: Send + 'static>(
        &self,
        saves: bool,
        subject: String,
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        if saves && self.assignment.workspace && !self.writer.look(&plan).0.is_empty() {
            return self.commit_saving(Saving::Files, subject, plan).await;
        }
        Ok(self.decide(subject, plan).await?)
    }

    /// Whether a wait should save the workspace. A step that is under way needs no save from the wait: it
    /// either completes, which saves the files, or runs again.
    pub(super) fn wait_saves(&self) -> bool {
        let is_between_steps = !self.activity.has_steps_under_way();
        self.writer.look(|History { unsaved_failures: failures, .. }| {
            !failures.replayed.is_empty() || (is_between_steps && !failures.any_runs_again)
        })
    }

    /// Whether the intent of the effect `key` should save the workspace. Once the intent is recorded, another
    /// step's caught failure is replayed, so that step will not make its edits again.
    pub(super) fn intent_saves(&self, key: &str) -> bool {
        self.writer.look(|history| history.unsaved_failures.replayed.iter().any(|failed| failed != key))
    }

    /// Saves the workspace of an agent that has exited with 0 without calling `complete` or `fail`.
    pub async fn save_final_files(&self) -> Result<EmptyReply, CallError> {
        self.flush().await?;
        if self.assignment.workspace && !self.writer.look(is_over) {
            let _call = self.enter_new_work().await?;
            self.commit_saving(Saving::FinalFiles, "verdict".into(), |_| (vec![], ())).await?;
        }
        Ok(EmptyReply {})
    }

    /// Commits the entries of `plan` and a save of the workspace, if the run has one, in the same slot.
    pub(super) async fn commit_saving<T: Send + 'static>(
        &self,
        saving: Saving,
        subject: String,
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        self.commit_or_lag(saving, (subject, None), plan).await
    }

    async fn commit_or_lag<T: Send + 'static>(
        &self,
        saving: Saving,
        (subject, lag_as): (String, Option<String>),
        plan: impl Fn(&History) -> (Vec<Entry>, T) + Send + Sync + 'static,
    ) -> Result<T, CallError> {
        self.repeated_edits.note_new_work();
        let plan = Arc::new(plan);
        loop {
            let save = if self.assignment.workspace && saving != Saving::WorkAlone {
                Some(self.files.save(&self.writer).await?)
            } else {
                None
            };
            let after = save.as_ref().map(|save| save.after);
            let mut files = save.as_ref().map(|save| save.entries.clone()).unwrap_or_default();
            if saving == Saving::FinalFiles {
                files.retain(|entry| !matches!(entry.record, Record::Annotation(_)));
            }
            if saving == Saving::FinalFiles
                && let Some(last) = files.last_mut()
                && let Record::Files { changes, .. } = &last.record
            {
                let id = self.writer.journal().ambient().random_id();
                last.record = Record::Bundle { id, data: changes.clone(), final_files: true };
            }
            let (plan, assignment) = (plan.clone(), self.assignment.clone());
            // The entries, the outcome, and whether the save counts.
            let with_files = move |history: &History| {
                let (mut own, outcome) = plan(history);
                if let Some(Entry { record: Record::Checkpoint { repeats, .. }, .. }) = own.last_mut() {
                    *repeats &= files.is_empty();
                }
                if saving == Saving::FinalFiles {
                    return (files.iter().cloned().chain(own).collect(), (outcome, false));
                } else if own.is_empty() {
                    return (own, (outcome, false));
                }
                let version = &assignment.state_version;
                let is_work = matches!(saving, Saving::Work | Saving::WorkAlone) || !files.is_empty();
                let version = (is_work && history.head.ledger.state_version() != version)
                    .then(|| Record::StateVersion(version.clone()).into());
                (files.iter().cloned().chain(version).chain(own).collect(), (outcome, true))
            };
            let committed = match lag_as.as_deref().and_then(|name| self.try_to_lag(name, &with_files)) {
                lagging @ Some(_) => lagging,
                None => {
                    let unless_stale = move |history: &History| {
                        // A save by an earlier runtime process of this attempt was committed late, so this one is
                        // stale.
                        if after.is_some_and(|after| after != history.files.len()) {
                            return (vec![], None);
                        }
                        let (entries, outcome) = with_files(history);
                        (entries, Some(outcome))
                    };
                    self.writer.commit(subject.clone(), unless_stale).await?
                }
            };
            match (committed, save) {
                (Some((outcome, kept)), save) => {
                    if let Some(save) = save {
                        save.close(kept).await;
                    }
                    return Ok(outcome);
                }
                (None, save) => save.into_iter().for_each(|save| save.force_reconnect()),
            }
        }
    }
}
