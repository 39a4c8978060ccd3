//! Tells the person how a local run is doing.

use std::io::Write;

use anyhow::Context;

use super::Folder;
use crate::{
    api::{AgentRun, AgentRunStatus, PendingRequest, Phase, Reason, status_of},
    handoff::Lineage,
    journal::{Journal, Known, Question},
    plan,
    util::text,
};

/// The reasons whose events are not printed, since the agent's output or another line shows as much.
const SILENT_REASONS: [Reason; 4] =
    [Reason::Starting, Reason::AgentRunning, Reason::Stopped, Reason::NotRunning];

/// Prints a message to standard error, since standard output belongs to the agent.
pub fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "agentrun: {}", text::printable(message));
}

/// Prints what changes with a run's `new` status. A phase at which `agentrun local` exits is left to
/// [`print_final_status`].
pub fn print_transition(run: &AgentRun, new: &AgentRunStatus) {
    let (old, child) = (status_of(run), Lineage::of(run).map(|_| format!("the child {}: ", run.run_id())));
    let say = |message: &str| say(&format!("{}{message}", child.as_deref().unwrap_or_default()));
    let is_settled = new.phase.is_some_and(|phase| phase.is_final() || phase == Phase::Escalated);
    if child.is_some() && is_settled && old.phase != new.phase && new.phase != Some(Phase::Succeeded) {
        say(&format!("{}: {}", headline(new), new.summary()));
    }
    let backs_off = new.has_reason(Reason::Backoff);
    for event in plan::events(old, new)
        .iter()
        .filter(|event| SILENT_REASONS.iter().all(|it| it.as_str() != event.reason))
    {
        let is_current = Some(&event.reason) == new.reason.as_ref();
        if !is_settled && (is_current || !backs_off) {
            say(event.note.lines().next().unwrap_or_default());
        }
    }
    let begun = new.attempts.last().filter(|it| it.number > 1 && it.ended_at.is_none());
    if let Some(attempt) = begun.filter(|_| old.attempt != new.attempt) {
        let after = new.step.as_ref().map(|step| format!(", resuming after {step:?}"));
        say(&format!("attempt {}{}", attempt.number, after.unwrap_or_default()));
    }
}

/// Prints the status at which `agentrun local` exits. `with_output` adds the agent's last lines, for a user
/// who has not just seen them.
pub fn print_final_status(status: &AgentRunStatus, with_output: bool) {
    let message = status.message.as_deref().filter(|_| with_output).unwrap_or(status.summary());
    say(&format!("{}: {message}", headline(status)));
}

pub fn headline(status: &AgentRunStatus) -> String {
    let phase = format!("{:?}", status.phase.unwrap_or(Phase::Pending));
    match status.reason.as_deref().filter(|reason| *reason != phase && !status.has_reason(Reason::Completed))
    {
        Some(reason) => format!("{phase} ({reason})"),
        None => phase,
    }
}

/// The pending requests that need a person, each with its whole text, or with the status's excerpt if the
/// journal cannot be read.
pub async fn questions(
    journal: &Journal,
    folder: &Folder,
    status: &AgentRunStatus,
) -> Vec<(PendingRequest, Question)> {
    let asked: Vec<_> = status.pending.iter().filter(|request| request.needs_a_person()).collect();
    let ids: Vec<_> = asked.iter().map(|request| request.id.as_str()).collect();
    let all = match &status.journal {
        Some(shown) if !asked.is_empty() => {
            journal.questions(Known::from(shown), &ids, &folder.path()).await.ok()
        }
        _ => None,
    };
    let whole = |request: &PendingRequest| {
        let found = all.as_ref().and_then(|all| all.get(&request.id)).cloned();
        let excerpt = request.subject.as_ref().map(|subject| serde_json::json!(subject).to_string());
        let question = found.filter(|it| it.subject.is_some() || it.details.is_some());
        question.unwrap_or(Question { subject: excerpt, ..Question::default() })
    };
    asked.into_iter().map(|request| (request.clone(), whole(request))).collect()
}

pub fn show_question(out: &mut impl Write, question: &Question, reveal: bool) {
    for (name, text) in question.parts() {
        let text = if question.sensitive && !reveal { "(sensitive)".into() } else { text };
        let _ = writeln!(out, "  {name}: {}", text.replace('\n', "\n    "));
    }
}

/// Writes the status of a run for a person.
pub async fn describe(out: &mut impl Write, folder: &Folder, reveal: bool) -> anyhow::Result<()> {
    let mut description = Vec::new();
    let written = write_description(&mut description, folder, reveal).await;
    out.write_all(text::printable(&String::from_utf8_lossy(&description)).as_bytes())?;
    written
}

async fn write_description(out: &mut impl Write, folder: &Folder, reveal: bool) -> anyhow::Result<()> {
    let saved = folder.load()?.context("the run is gone")?;
    let status = saved.run.status.clone().unwrap_or_default();
    writeln!(out, "{}: {}", folder.run_id, headline(&status))?;
    writeln!(out, "{}", status.message.as_deref().unwrap_or_default())?;
    if !status.phase.is_some_and(Phase::is_final) {
        match folder.holder() {
            Some(process) => writeln!(out, "Process {process} drives it.")?,
            None => writeln!(out, "Nothing drives it. Run its `agentrun local` command again to go on.")?,
        }
    }
    if let Some(step) = &status.step {
        writeln!(out, "Last step: {step}")?;
    }
    if let Some(checkpoint) = &status.last_checkpoint {
        writeln!(out, "Last checkpoint: {} ({})", checkpoint.number, checkpoint.step)?;
    }
    for (counter, amount) in status.spent.iter().flat_map(|spent| &spent.usage) {
        writeln!(out, "Used: {amount} {counter}")?;
    }
    if let Some(children) = &status.children {
        writeln!(out, "Children: {children}")?;
    }
    for queue in &status.messages {
        writeln!(out, "Messages under {:?}: {} accepted, {} taken", queue.key, queue.accepted, queue.taken)?;
    }
    for attempt in status.attempts.iter().filter(|attempt| attempt.ended_at.is_some()) {
        writeln!(out, "Attempt {}: {}", attempt.number, attempt.message.as_deref().unwrap_or_default())?;
    }
    let journal = saved.store.journal(saved.store.open(folder.own_store()).await?, &saved.run);
    for (request, question) in questions(&journal, folder, &status).await {
        writeln!(out, "Pending {} {:?}", request.kind, request.key)?;
        show_question(out, &question, reveal);
    }
    if let Some(outputs) = journal.whole_outputs(&status, &folder.path()).await? {
        writeln!(out, "Outputs: {}", text::printable_json(&outputs))?;
    }
    Ok(())
}
