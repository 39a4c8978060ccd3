//! Shows what a local run asks, and takes the answer if there is a terminal.

use super::{
    Folder, decision,
    driver::Driver,
    prompt::{self, Prompt, Reply},
    report::{self, say},
};
use crate::api::{AgentRunDecision, AgentRunStatus, Phase, Reason, status_of};

/// Whether the answer to a pending request is what would move the run on.
pub fn needs_an_answer(status: &AgentRunStatus) -> bool {
    matches!(
        status.known_reason(),
        Some(
            Reason::AwaitingApproval
                | Reason::AwaitingSignal
                | Reason::AwaitingMessage
                | Reason::ApprovalTimedOut
                | Reason::EffectOutcomeUnknown
                | Reason::ReplayDiverged
        )
    )
}

/// Prints a run's pending requests, prompts for one at a time, and sends the answer as a decision.
#[derive(Default)]
pub struct Prompter {
    terminal: bool,
    /// The ids of the requests that were last shown.
    shown: Vec<String>,
    /// Whether the last requests were shown with a prompt, which a background job gets only after `fg`.
    prompted: bool,
    prompt: Option<Prompt>,
    sent: Option<(AgentRunDecision, Folder)>,
}

impl Prompter {
    pub fn new(terminal: bool) -> Self {
        Self { terminal, ..Self::default() }
    }

    /// Whether a prompt is open, or its answer has not been settled yet.
    pub fn is_active(&self) -> bool {
        self.prompt.is_some() || self.sent.is_some()
    }

    /// Serves the first run in the tree of `top` that has a question.
    pub async fn poll(&mut self, top: &Driver) -> anyhow::Result<()> {
        // An agent that lingers is busy, and waits all the same.
        let is_asking = |driver: &&Driver| {
            let status = status_of(&driver.saved.run);
            needs_an_answer(status) && (!driver.is_busy() || status.phase == Some(Phase::Waiting))
        };
        let asking = top.tree().into_iter().find(is_asking);
        let (asks, driver) = (asking.is_some(), asking.unwrap_or(top));
        let status = status_of(&driver.saved.run);
        if let Some(outcome) = self.sent.as_ref().and_then(|(sent, folder)| decision::outcome(sent, folder)) {
            (self.sent, self.shown) = (None, Vec::new());
            outcome.inspect_err(|refusal| say(&refusal.to_string())).ok();
        }
        let ids: Vec<_> = status.pending.iter().filter(|_| asks).map(|request| request.id.clone()).collect();
        let at_terminal = self.terminal && prompt::is_possible();
        if ids != self.shown || (at_terminal && !self.prompted) {
            (self.shown, self.prompted, self.prompt) = (ids, at_terminal, None);
            let mut questions = report::questions(&driver.journal, &driver.folder, status).await;
            questions.retain(|_| asks);
            // An effect in doubt is asked about first, since it blocks everything else.
            questions.sort_by_key(|(request, _)| !request.kind.ends_with("Effect"));
            for (request, question) in questions.iter().take(if at_terminal { 1 } else { usize::MAX }) {
                let of = if std::ptr::eq(driver, top) {
                    String::new()
                } else {
                    format!(" of the child {}", driver.folder.run_id)
                };
                say(&format!("pending {} {:?}{of}", request.kind, request.key));
                report::show_question(&mut std::io::stderr(), question, false);
            }
            let first = questions.into_iter().next().filter(|_| at_terminal);
            self.prompt = first.map(|(request, question)| Prompt::ask(request, question));
        }
        match self.prompt.as_mut().map(Prompt::reply) {
            Some(Reply::Chosen(choice)) => {
                (self.prompt, self.sent) = (
                    None,
                    Some((decision::send(choice, &driver.saved.run, &driver.folder)?, driver.folder.clone())),
                );
            }
            Some(Reply::Gone) => (self.prompt, self.terminal) = (None, false),
            Some(Reply::NoneYet) | None => {}
        }
        Ok(())
    }
}
