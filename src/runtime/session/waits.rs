//! Approvals, signals, messages, children and sleep. A wait that is not over stops the attempt, so that no pod
//! sits idle for longer than `spec.linger`.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Session;
use crate::{
    api::DecisionAction,
    journal::{Damage, Decision, Halt, History, Record, Request, RequestKind, SavedWith, SlotNumber},
    protocol::{Answer, CallError, RawJson, WaitReply, WaitRequest},
    runtime::waits::{self, Staying, WaitCall, WaitDecision, activity},
    telemetry,
};

/// Sends the span of a sleep as it begins: its end is known, and no process may be there to see it.
fn record_sleep(History { head, .. }: &History, key: &str) {
    let sleep = head.ledger.pending.iter().find(|request| request.clashes_with(RequestKind::Sleep, key));
    if let Some(sleep @ Request { until: Some(end), .. }) = sleep {
        telemetry::record(|| telemetry::wait_span(head.id, sleep, *end));
    }
}

fn resolved(decision: &Decision) -> WaitReply {
    WaitReply::Resolved {
        answer: Some(Answer {
            approved: decision.action != DecisionAction::Reject,
            by: decision.by.clone(),
            comment: decision.comment.clone(),
            value: decision.value.clone().map(RawJson::stored).unwrap_or_default(),
        }),
    }
}

impl Session {
    pub async fn wait_for(&self, request: WaitRequest) -> Result<WaitReply, CallError> {
        let _call = self.enter_new_work().await?;
        let (sensitive, more) = (request.sensitive, request.more == Some(true));
        let wait = Arc::new(WaitCall::check(request)?);
        self.note_sensitive(sensitive).await?;
        self.check_for_repeated_edits(|| SavedWith::Wait(wait.key.clone())).await;
        let linger = self.linger_for(wait.kind);
        let mut staying = if more || !linger.is_zero() { Staying::Yes } else { Staying::No };
        loop {
            let seen = self.writer.look(|history| history.head.slot);
            return match self.decide_wait(&wait, staying).await? {
                WaitDecision::Answered(decision) => Ok(resolved(&decision)),
                WaitDecision::Message(at) => match self.writer.record_at(at).await? {
                    Some(Record::Message(message)) => Ok(resolved(&message)),
                    _ => {
                        Err(Halt::Damaged(Damage::corrupt(&format!("of slot {}", at.0), "holds no message"))
                            .into())
                    }
                },
                WaitDecision::Joined(ended) => self.report_children(ended).await,
                WaitDecision::At(ends) => {
                    self.sleep_until(ends, waits::longest_sleep_in_pod(&self.context())).await?;
                    Ok(WaitReply::Resolved { answer: None })
                }
                WaitDecision::Pending(_) if more => Ok(WaitReply::Pending),
                WaitDecision::Pending(timeout) => {
                    staying = self.stay(linger, seen, timeout).await?;
                    continue;
                }
                WaitDecision::Stop => Ok(WaitReply::Stop(self.stop())),
                WaitDecision::Refused(why) => Err(why),
            };
        }
    }

    async fn decide_wait(&self, wait: &Arc<WaitCall>, staying: Staying) -> Result<WaitDecision, CallError> {
        let is_new_sleep = wait.kind == RequestKind::Sleep
            && self.writer.look(|history| history.effects.sleep_ends(&wait.key).is_none());
        let (call, context) = (wait.clone(), self.context());
        let plan = move |history: &History| waits::plan(history, &call, staying, &context);
        let decision = self.decide_saving(self.wait_saves(), format!("wait/{}", wait.key), plan).await?;
        if is_new_sleep {
            self.writer.look(|history| record_sleep(history, &wait.key));
        }
        Ok(decision)
    }

    /// A long sleep would only keep its pod for nothing, and a parent's place in a queue may be what its children
    /// wait for.
    fn linger_for(&self, kind: RequestKind) -> Duration {
        let is_useless =
            kind == RequestKind::Sleep || (kind == RequestKind::Children && self.assignment.holds_a_place);
        Duration::from_millis(self.assignment.linger_ms.filter(|_| !is_useless).unwrap_or_default())
    }

    /// Waits for a slot after `seen`, or for a reason to give up the pod. Returns whether the wait stays on.
    async fn stay(
        &self,
        linger: Duration,
        seen: SlotNumber,
        timeout: Option<Timestamp>,
    ) -> Result<Staying, Halt> {
        let active = self.writer.look(activity);
        let ends = self.idleness.since(active) + linger;
        let now = self.context().now;
        let timeout = timeout
            .map_or(Duration::MAX, |at| Duration::try_from(at.duration_since(now)).unwrap_or_default());
        let _following = self.writer.follow();
        tokio::select! {
            biased;
            halt = self.writer.halted() => Err(halt),
            () = self.draining.cancelled() => Ok(Staying::No),
            () = tokio::time::sleep(timeout) => Ok(Staying::No),
            () = tokio::time::sleep_until(ends) => Ok(Staying::IfActiveSince(active)),
            () = self.writer.until(|history| history.head.slot > seen) => Ok(Staying::Yes),
        }
    }
}
