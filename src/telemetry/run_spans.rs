//! The spans of a run, its attempts and its waits. Whoever drives the run sends them, so an attempt has its
//! span even if its node is lost.

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    exporter::record,
    span::{Place, Span},
};
use crate::{
    api::{AgentRun, Phase},
    journal::{Decision, Head, Next, PastAttempt, Request, RequestKind},
    util::ambient::Id,
};

/// Sends the spans that have ended between two heads of a run's journal. `decision` is one that was appended.
pub fn record_changes(run: &AgentRun, (before, after): (&Head, &Head), decision: Option<&Decision>) {
    let ended = after.ledger.last().filter(|_| after.ledger.attempt > before.ledger.attempt);
    ended.into_iter().for_each(|past| record(|| attempt_span(run, after.id, past)));
    if let Some(decision @ Decision { request: Some(request), .. }) = decision {
        record(|| {
            let span =
                wait_span(after.id, request, after.at).with("agentrun.decision.by", decision.by.clone());
            span.with("agentrun.decision.action", decision.action.to_string())
        });
    }
    if let (None, Some((phase, at))) = (before.result(), after.result()) {
        let unanswered = after.ledger.pending.iter().filter(|request| request.kind != RequestKind::Sleep);
        unanswered.for_each(|request| record(|| wait_span(after.id, request, at)));
        record(|| run_span(run, after, phase, at));
    }
}

fn about(run: &AgentRun, span: Span) -> Span {
    let span = span.with("agentrun.run.name", run.name_any()).with("agentrun.run.id", run.run_id());
    span.with("k8s.namespace.name", run.namespace_name())
}

fn run_span(run: &AgentRun, head: &Head, phase: Phase, end: Timestamp) -> Span {
    let start = run.creation_timestamp().map_or(end, |created| created.0);
    let span = about(run, Span::new(head.id, Place::Run, format!("run {}", run.name_any()), (start, end)));
    let span = span.with("agentrun.run.phase", format!("{phase:?}")).with_usage(&head.progress.usage);
    span.failed((phase == Phase::Failed).then(|| "the run has failed".into()))
}

fn attempt_span(run: &AgentRun, journal: Id, PastAttempt { bound, ending, at }: &PastAttempt) -> Span {
    let (number, start) = (ending.attempt, bound.as_ref().map_or(*at, |bound| bound.at));
    let has_failed = ending.charge.is_some() || matches!(ending.next, Next::Escalate { .. } | Next::Fail);
    about(run, Span::new(journal, Place::Attempt(number), format!("attempt {number}"), (start, *at)))
        .within(Place::Run)
        .with("agentrun.attempt", number.0)
        .with("agentrun.attempt.reason", ending.cause.reason.to_string())
        .with("k8s.pod.name", bound.as_ref().map(|bound| bound.pod.name.clone()))
        .with("k8s.node.name", ending.cause.node.clone())
        .failed(has_failed.then(|| ending.cause.message.clone()))
}

/// A wait outlasts the attempt that began it, so its span is the run's child.
pub fn wait_span(journal: Id, request: &Request, end: Timestamp) -> Span {
    let (place, name) = (Place::Work(Id::digest(&[request.id.as_bytes()])), format!("wait {}", request.key));
    let span = Span::new(journal, place, name, (request.since, end)).within(Place::Run);
    span.with("agentrun.wait.kind", request.kind.to_string()).with("agentrun.key", request.key.clone())
}
