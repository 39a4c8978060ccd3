//! Drives one rehearsed run to its end: answers it from flags, skips its waiting, and kills it where it is told to.

use std::{sync::Arc, time::Duration};

use anyhow::Context;

use super::{
    Options, answers,
    calls::CallRecorder,
    clock,
    commits::KillingStore,
    model_calls::{GatewayRecorder, Tape},
    resumes,
    script::Script,
    trace::{EffectState, Kind},
};
use crate::{
    api::{
        AgentRunDecision, AgentRunStatus, DecisionAction, PendingRequest, Phase, Reason, format_duration,
        status_of,
    },
    journal::TOOL_KEY_PREFIX,
    local::{
        Folder,
        command::{self, TICK},
        decision,
        driver::{Children, Driver, Environment},
        launch::Launch,
        questions, report,
    },
    user_input::decision::Choice,
};

pub struct RunDriver<'a> {
    pub options: &'a Options,
    pub store: Arc<KillingStore>,
    pub tape: Arc<Tape>,
    /// Set for `agentrun test`, where flags alone answer requests.
    pub script: Option<Arc<Script>>,
}

/// The status of a run that can go no further, or why the driver has given up on it.
type Ended = Result<AgentRunStatus, String>;

impl RunDriver<'_> {
    /// Drives the run to its end. After the kill a new driver resumes the run, as after `kill -9` of
    /// `agentrun local`.
    pub async fn run(&self, folder: &Folder, launch: Arc<Launch>) -> anyhow::Result<Ended> {
        let KillingStore { trace, clock, reached, .. } = &*self.store;
        let environment = Environment {
            store: self.store.clone(),
            store_of_children: Some(self.store.inner.clone()),
            state_changed: Arc::default(),
            clock: clock.clone(),
            interceptor: Some(CallRecorder::interceptor(trace.clone(), clock.clone(), self.script.clone())),
            observer: Some(Arc::new(GatewayRecorder { trace: trace.clone(), tape: self.tape.clone() })),
            quiet: !self.options.verbose,
        };
        // A kill is of the run alone, as when its pod is lost.
        let mut children = Children::default();
        let timeout = self.options.timeout.unwrap_or(Duration::MAX);
        let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
        loop {
            // The agent's process group holds the lock too, for as long as it lives.
            let lock = Arc::new(folder.lock().await?);
            let saved = folder.load()?.context("the run's record is gone")?;
            let mut driver =
                Driver::open_in(environment.clone(), folder, lock, saved, Some(launch.clone())).await?;
            driver.children = children;
            let ended = tokio::select! {
                ended = self.drive(&mut driver) => Some(ended),
                () = &mut deadline => {
                    Some(Ok(Err(format!("it did not end within {} (--timeout)", format_duration(timeout)))))
                }
                () = reached.notified() => None,
            };
            children = driver.kill().await;
            match ended {
                Some(ended) => return ended,
                None if self.script.is_some() => {}
                None => clock::next_second().await,
            }
        }
    }

    async fn drive(&self, driver: &mut Driver) -> anyhow::Result<Ended> {
        let mut sent = Vec::new();
        loop {
            let wake = driver.pass().await?;
            driver.fault.take().map_or(Ok(()), Err)?;
            for (decision, folder) in std::mem::take(&mut sent) {
                match decision::outcome(&decision, &folder) {
                    Some(outcome) => drop(outcome.context("an answer from a flag")?),
                    None => sent.push((decision, folder)),
                }
            }
            let status = driver.status();
            if status.attempt > Some(self.options.max_attempts) {
                return Ok(Err(self.too_many_attempts()));
            }
            let tree = driver.tree();
            if tree.iter().any(|driver| driver.is_busy() || driver.is_blocked()) || !sent.is_empty() {
                driver.until_changed(TICK).await;
                continue;
            }
            let below: Vec<_> =
                tree.iter().skip(1).map(|child| (child, status_of(&child.saved.run))).collect();
            for (child, status) in &below {
                if status.attempt > Some(self.options.max_attempts) {
                    return Ok(Err(format!(
                        "its child {} did not end within --max-attempts",
                        child.folder.run_id
                    )));
                }
                for request in open_questions(status) {
                    sent.extend(
                        self.options
                            .answers
                            .choose(request, status)
                            .map(|it| send(it, request, child))
                            .transpose()?,
                    );
                }
            }
            let asked = open_questions(&status);
            let is_diverged = status.has_reason(Reason::ReplayDiverged);
            if asked.iter().any(|request| request.kind == "approval") && self.asks_without_end() {
                return Ok(Err("each answer leads to another approval with the same key".into()));
            }
            for request in asked.iter().filter(|_| !is_diverged || self.script.is_some()) {
                sent.extend(
                    self.choose(request, &status).map(|choice| send(choice, request, driver)).transpose()?,
                );
            }
            let has_timeout =
                status.phase == Some(Phase::Waiting) && asked.iter().any(|it| it.until.is_some());
            match status.phase {
                _ if !sent.is_empty() => {}
                Some(Phase::Succeeded) => return Ok(Ok(status)),
                // The clock skips a sleep or a backoff, and in a test the timeout of a wait that has no answer.
                _ if status.next_attempt_at.is_some()
                    || below.iter().any(|(_, it)| it.next_attempt_at.is_some())
                    || (has_timeout && self.script.is_some()) =>
                {
                    self.store.clock.skip(wake.unwrap_or(TICK));
                }
                _ if !asked.is_empty() && !is_diverged => return Ok(Ok(status)),
                _ if command::waits_for_children(&status) => {
                    let stuck = below.iter().find(|(_, status)| !command::waits_for_children(status));
                    let why = stuck.filter(|_| self.script.is_none()).and_then(|(child, status)| {
                        Some(format!(
                            "of its child {}: {}",
                            child.folder.run_id,
                            require_success((*status).clone()).err()?
                        ))
                    });
                    return Ok(why.map_or(Ok(status), Err));
                }
                Some(Phase::Escalated | Phase::Suspended | Phase::Failed | Phase::Cancelled) => {
                    return Ok(Ok(status));
                }
                _ => tokio::time::sleep(TICK).await,
            }
        }
    }

    /// The answer to `request`: from the trace if that shows whether an effect happened, or else from flags.
    fn choose(&self, request: &PendingRequest, status: &AgentRunStatus) -> Option<Choice> {
        let (mut trace, key) = (self.store.trace.lock(), &request.key);
        let state = trace
            .unresolved
            .get(key)
            .filter(|_| request.kind == "unknownEffect" && self.script.is_none())
            .cloned();
        let not_applied = Choice::new(DecisionAction::MarkNotApplied);
        match state {
            Some(EffectState::NotPerformed) => Some(not_applied),
            Some(EffectState::Performed(result)) => {
                // The gateway takes a tool's result from the decision. `calls` supplies that of any other effect.
                let value = serde_json::from_str(&result).ok().filter(|_| key.starts_with(TOOL_KEY_PREFIX));
                trace.marked.insert(key.clone(), result);
                Some(Choice { value, ..Choice::new(DecisionAction::MarkApplied) })
            }
            Some(EffectState::UnderWay | EffectState::Interrupted) if trace.killed.is_some() => {
                trace.guessed.push(key.clone());
                self.options.answers.choose(request, status).or(Some(not_applied))
            }
            _ => self.options.answers.choose(request, status),
        }
    }

    /// Whether an approval's subject keeps changing by itself, so that no answer can ever fit.
    fn asks_without_end(&self) -> bool {
        let differences = resumes::check(&self.store.trace.lock(), None);
        differences.iter().filter(|difference| difference.topic.0 == Kind::Approval).count() > 1
    }

    fn too_many_attempts(&self) -> String {
        let last = self.store.trace.lock().calls().last().map(|call| {
            format!(
                " It last asked for the {} {:?}. A wait whose key has a clock or a random value in it is never over.",
                call.kind, call.key
            )
        });
        let most = self.options.max_attempts;
        format!("it did not end within {most} attempts (--max-attempts).{}", last.unwrap_or_default())
    }
}

fn send(choice: Choice, request: &PendingRequest, to: &Driver) -> anyhow::Result<(AgentRunDecision, Folder)> {
    let choice = Choice { request: Some(request.id.clone()), ..choice };
    Ok((decision::send(choice, &to.saved.run, &to.folder)?, to.folder.clone()))
}

fn open_questions(status: &AgentRunStatus) -> Vec<&PendingRequest> {
    status.pending.iter().filter(|it| questions::needs_an_answer(status) && it.needs_a_person()).collect()
}

/// Passes on the status of a run that has succeeded. For any other, says which flag is missing, or how it ended.
pub fn require_success(status: AgentRunStatus) -> Ended {
    match open_questions(&status).first().filter(|_| !status.has_reason(Reason::ReplayDiverged)) {
        _ if status.phase == Some(Phase::Succeeded) => Ok(status),
        Some(request) => Err(answers::missing(request)),
        None => {
            let message = status.message.as_deref().unwrap_or_default();
            Err(format!("it ended as {}: {message}", report::headline(&status)))
        }
    }
}
