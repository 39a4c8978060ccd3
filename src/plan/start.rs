//! Starting the next attempt.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, Finding,
    context::{POLL, PlanContext, SLOW_POLL},
    observed::elapsed,
    view::{View, is_escalated_in_status},
};
use crate::{
    api::{Notice, Reason, format_duration, parse_duration},
    journal::{Cause, EndReason, Head},
};

/// How long a pod is given to start after an outage, at the least.
pub(super) const CHANCE: Duration = Duration::from_secs(120);

impl PlanContext<'_> {
    pub(super) fn start(self, head: &Head) -> Action {
        if self.must_not_queue_again(head) {
            return self.rest(View::unchanged(self.status), None);
        }
        if let Err(notice) = &self.seen.store {
            return self.rest(self.awaiting_store(notice.clone()), None);
        }
        let attempt = head.ledger.attempt;
        if let Some(refusal) = &self.seen.refusal {
            if let Some(cause) = self.start_timeout(head, refusal) {
                return self.take_over(head, Finding::new(attempt, cause));
            }
            return self.rest(self.starting(head, refusal.clone()), Some(self.next_try(head)));
        }
        if let Some(action) = self.queue() {
            return action;
        }
        let pod = self.run.pod_name(attempt.0);
        if self.seen.taken_pod_name.as_ref() == Some(&pod) {
            // The next attempt has another name.
            let taken = Reason::NameTaken.notice(format!("a pod that is not this run's has the name {pod}"));
            let replaced = || Cause::new(EndReason::Replaced, &taken.message);
            let cause = self.start_timeout(head, &taken).unwrap_or_else(replaced);
            return self.take_over(head, Finding::new(attempt, cause));
        }
        // Were the journal lost before the status knew of it, the run would start again unnoticed.
        let status = self
            .status_of(self.starting(head, Reason::Starting.notice(format!("the pod {pod} is starting"))));
        if status.journal != self.status.journal || status.attempt != self.status.attempt {
            return Action::Save(status);
        }
        match self.lease() {
            Some(lease) if lease.holder.as_ref() == Some(&pod) && lease.report.is_none() => Action::CreatePod,
            _ => Action::SetLease { holder: Some(pod), takeover: None },
        }
    }

    /// A journal that can be read may still refuse writes. A run that has timed out for that would
    /// take a place again and again to find out, so it waits for a decision or an edit.
    fn must_not_queue_again(self, head: &Head) -> bool {
        self.run.spec.concurrency.is_some()
            && is_escalated_in_status(self.status)
            && self.status.has_reason(Reason::StartFailed)
            && self.status.decision_token == Some(self.token(head.ledger.decisions))
            && self.is_unedited()
    }

    /// The longer a pod has been refused, the less often it is tried.
    fn next_try(self, head: &Head) -> Duration {
        let waited = elapsed(self.starting_since(head), self.now);
        let left = self.run.spec.start_timeout.get().saturating_sub(waited);
        (waited / 20).min(left).clamp(POLL, SLOW_POLL)
    }

    /// The time goes on through attempts that end before they start and cost nothing, so that
    /// those cannot repeat for ever. An edit starts it again.
    fn starting_since(self, head: &Head) -> Timestamp {
        let since = self.shown_start().unwrap_or(self.now);
        let counted =
            head.ledger.past.iter().rfind(|past| past.bound.is_some() || past.ending.charge.is_some());
        counted.map_or(since, |past| since.max(past.at))
    }

    /// When the time began to count, or would have with no outage of the store since.
    fn shown_start(self) -> Option<Timestamp> {
        let resumed =
            || self.now.checked_sub(parse_duration(self.status.start_time_used.as_ref()?).ok()?).ok();
        let since = self.status.starting_since.as_ref().map(|since| since.0).or_else(resumed);
        since.filter(|_| self.is_unedited())
    }

    /// An outage of the store pauses the time, while its status or the operator's own requests show one.
    /// Were it to start again, outages now and then would
    /// keep a pod that cannot start from ever being reported. The pod still gets a chance afterwards.
    pub(super) fn awaiting_store(self, notice: Notice) -> View {
        let most = self.run.spec.start_timeout.get().saturating_sub(CHANCE);
        let used = self.shown_start().map(|since| elapsed(since, self.now).min(most).as_secs());
        View {
            start_time_used: used.filter(|used| *used > 0).map(Duration::from_secs),
            ..self.waiting(notice)
        }
    }

    pub(super) fn starting(self, head: &Head, notice: Notice) -> View {
        View { starting_since: Some(self.starting_since(head)), ..self.waiting(notice) }
    }

    pub(super) fn start_timeout(self, head: &Head, obstacle: &Notice) -> Option<Cause> {
        let timeout = self.run.spec.start_timeout.get();
        // After an outage of the operator or of the API server, the pod gets a chance first.
        let had_a_chance = self.seen.in_sight_for >= timeout.min(CHANCE);
        (had_a_chance && elapsed(self.starting_since(head), self.now) >= timeout).then(|| {
            let (timeout, Notice { reason, message }) = (format_duration(timeout), obstacle);
            Cause::new(
                EndReason::StartFailed,
                format!("the agent did not start within {timeout} ({reason}): {message}"),
            )
        })
    }
}
