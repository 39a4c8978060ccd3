//! Supports an agent that resumes from a session file of its own, as a coding CLI does with `resumeCommand`.
//!
//! Its session and its edits must agree in every save, or the model would make an edit again that is there
//! already. So the workspace is saved only while no tool is running, and once the session has the last results.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    api::ToolRule,
    gateway::{
        reply::Refusal,
        rules::undeclared,
        state::{Call, Gateway},
        visits::{SessionFiles, Visits},
        wire::json,
    },
    journal::{History, Turn, TurnId},
};

/// How long a session may lag behind its agent's request. Claude Code's lags by about half a second.
const LONGEST_LAG: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

const SESSION_IS_BEHIND: &str = "the agent was started with spec.resumeCommand, but its conversation lacks the last tool \
                                 results that were saved with its files, so it may repeat their edits. Keep its \
                                 session's folder in the workspace";

impl Gateway {
    /// Finds where the restored session stands. The error says why it cannot be gone on from.
    pub(in crate::gateway) fn find_saved_session(
        &self,
        history: &History,
        visits: &mut Visits,
    ) -> Result<(), String> {
        let turns = history.turns.all();
        let saved = turns.iter().rposition(|turn| turn.request.saved && !turn.request.results.is_empty());
        let id_of =
            |(turn, at): &(TurnId, usize)| Some(history.turns.get(*turn)?.calls().get(*at)?.id.clone());
        let results = saved.iter().flat_map(|saved| &turns[*saved].request.results);
        visits.expected_results = results.filter_map(id_of).collect();

        let unsaved = &turns[saved.unwrap_or_default()..];
        let mut released = unsaved.iter().filter(|turn| turn.released.is_some()).flat_map(Turn::calls);
        if let Some(call) = released.find(|call| self.rules.of(&call.name).is_none()) {
            return Err(undeclared(&call.name));
        }
        let is_guarded = |turn: &&Turn| {
            turn.calls().iter().any(|call| self.rules.of(&call.name).is_some_and(ToolRule::needs_resuming))
        };
        let mut guarded = unsaved.iter().filter(is_guarded);
        let opening = guarded.clone().find(|turn| saved.is_none() && turn.request.parent.is_none());
        visits.unfinished = guarded.rfind(|turn| turn.request.saved).or(opening).map(Turn::id);
        Ok(())
    }

    /// Checks that the agent has its session back, and returns the answer that it was about to act on, if that must
    /// not be asked for anew. The model would word it differently, and an approval covers only exact arguments.
    pub(super) async fn pick_up(&self, call: &mut Call<'_>) -> Result<Option<TurnId>, Refusal> {
        let view = call.view.clone();
        let has_result = |id: &String| view.results_in(0..view.items.len()).any(|(_, own)| own == id);
        if self.visits.lock().expected_results.iter().any(has_result) {
            self.visits.lock().expected_results.clear();
            self.note_change();
        }
        // A request with no tools is an aside, such as for a title.
        let tools: Vec<_> = view.offers().flat_map(|offer| json::list(&offer["tools"])).collect();
        if tools.is_empty() {
            return Ok(None);
        }
        let kind = self.look(|history| history.head.id);
        if !self.visits.lock().expected_results.is_empty() && !self.is_let_through(kind) {
            let doubt = self.lasting_doubt(false, |_, visits| visits.expected_results.first().map(drop));
            return match doubt.await {
                Some(()) => Err(self.diverge_or_ask(SESSION_IS_BEHIND.into(), kind).await),
                None => Ok(None),
            };
        }
        let picked = self.visit(|history, visits| {
            let turn = history.turns.get(visits.unfinished.filter(|turn| !visits.claimed.contains(turn))?)?;
            let offered: String = tools.iter().map(ToString::to_string).collect();
            let fits =
                turn.request.api == view.api && turn.calls().iter().all(|call| offered.contains(&call.name));
            fits.then(|| visits.claim(turn.id(), turn.at)).map(|()| turn.id())
        });
        call.path.extend(picked);
        call.is_picked_up = picked.is_some();
        Ok(picked)
    }

    /// Waits until the agent's session has the results that it has sent, and returns whether the workspace may be
    /// saved. A save that is left out only costs work after a crash.
    pub(in crate::gateway) async fn await_session(&self) -> bool {
        let (deadline, mut pause) = (Instant::now() + LONGEST_LAG, FIRST_PAUSE);
        loop {
            let (results, files, is_idle) = {
                let visits = self.visits.lock();
                (visits.unsaved_results.clone(), visits.session_files, visits.waiting.is_empty())
            };
            if !is_idle
                || results.is_empty()
                || files == SessionFiles::Unseen
                || !self.session.has_workspace()
            {
                return is_idle;
            }
            if self.session.changes_mention(&results).await {
                self.visits.lock().session_files = SessionFiles::Seen;
                return true;
            }
            if Instant::now() >= deadline {
                // A session that never shows is saved unchecked, and `pick_up` notices if it was behind.
                self.visits.lock().session_files =
                    if files == SessionFiles::Seen { files } else { SessionFiles::Unseen };
                return files != SessionFiles::Seen;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
