//! The notifications that a change of status calls for. They are stored with that change, so an
//! operator that dies loses none.

use jiff::Timestamp;

use crate::{
    api::{
        AgentRun, AgentRunStatus, Notification, NotificationEvent, PendingRequest, Phase, Reason, status_time,
    },
    handoff::Lineage,
    util::{ambient::Id, text},
};

const MAX_MESSAGE_LEN: usize = 1024;

/// The notifications for the change from `old` to `new`. Their `endpoints` are left
/// for the caller to fill in.
pub fn notifications(
    run: &AgentRun,
    old: &AgentRunStatus,
    new: &AgentRunStatus,
    now: Timestamp,
) -> Vec<Notification> {
    let reason = new.reason.clone().unwrap_or_default();
    let message = new.summary();
    let notification = |event: NotificationEvent,
                        which: &str,
                        message: &str,
                        request: Option<&PendingRequest>| Notification {
        id: Id::digest(&[run.owner_id().as_bytes(), event.to_string().as_bytes(), which.as_bytes()])
            .to_string(),
        event,
        time: status_time(now),
        reason: if event == NotificationEvent::ApprovalRequested {
            Reason::AwaitingApproval.to_string()
        } else {
            reason.clone()
        },
        message: text::head(message, MAX_MESSAGE_LEN),
        attempt: new.attempt,
        request: request.cloned(),
        endpoints: Vec::new(),
    };
    let is_new = |request: &&PendingRequest| old.pending.iter().all(|old| old.id != request.id);
    let asked = new.pending.iter().filter(|request| request.kind == "approval").filter(is_new);
    let asked = asked.map(|request| {
        let message = format!("the run waits for the approval {:?}", request.key);
        notification(NotificationEvent::ApprovalRequested, &request.id, &message, Some(request))
    });

    // A decision can lead from one escalation straight to another of the same reason.
    let which = |status: &AgentRunStatus| {
        format!("{:?}", (status.phase, &status.reason, status.attempt, cause_of(status).map(|it| &it.id)))
    };
    let changed = match new.phase {
        Some(Phase::Escalated) if which(old) != which(new) => {
            // An escalation may be left and entered again with no attempt between, so
            // the id also covers the resourceVersion.
            let which = format!("{}{:?}", which(new), run.metadata.resource_version);
            Some(notification(NotificationEvent::Escalated, &which, message, cause_of(new)))
        }
        // A child's end is news for its parent alone.
        _ if old.phase == new.phase || Lineage::of(run).is_some() => None,
        Some(Phase::Succeeded) => Some(notification(NotificationEvent::Succeeded, "", message, None)),
        Some(Phase::Failed) => Some(notification(NotificationEvent::Failed, "", message, None)),
        Some(Phase::Cancelled) => Some(notification(NotificationEvent::Cancelled, "", message, None)),
        _ => None,
    };
    asked.chain(changed).collect()
}

/// The request that an escalation is about.
fn cause_of(status: &AgentRunStatus) -> Option<&PendingRequest> {
    let kinds: &[&str] = match status.known_reason()? {
        Reason::EffectOutcomeUnknown => &["unknownEffect"],
        Reason::ReplayDiverged => &["divergedEffect"],
        Reason::ApprovalTimedOut => &["approval", "signal", "message"],
        _ => return None,
    };
    let fitting = status.pending.iter().filter(|request| kinds.contains(&request.kind.as_str()));
    fitting.min_by_key(|request| (request.until.is_none(), request.until.clone()))
}
