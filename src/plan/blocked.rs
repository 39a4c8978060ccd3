//! Time limits for a run that cannot use its journal.
//!
//! An outage that the CheckpointStore's status shows pauses every limit but the deadline. Any other
//! obstacle is timed, by a condition in the run's status. Where the journal cannot record the
//! escalation that follows, the status alone has it until the journal can be read again.

use std::time::Duration;

use super::{
    Action, Audience, Finding, JournalState, PodView,
    context::{POLL, PlanContext},
    observed::elapsed,
    view::{Blockage, View, is_escalated_in_status},
};
use crate::{
    api::{Notice, Phase, format_duration, parse_duration},
    handoff::renewal_period,
    journal::{Cause, EndReason, Escalation, Head},
};

/// The longest that a CheckpointStore's status takes to show an outage after a run has hit it.
const OUTAGE_SHOWS_WITHIN: Duration = Duration::from_secs(30);
/// After an outage, a runtime's last request may take this long to fail and be sent again.
const RUNTIME_RECOVERS_WITHIN: Duration = Duration::from_secs(12);

/// Limits for a pod that cannot use the store, while the operator can read the journal.
impl PlanContext<'_> {
    /// Why the pod's requests to the store fail, unless the store's status shows an outage.
    pub(super) fn pod_blockage(self, pod: &PodView) -> Option<Notice> {
        let Notice { reason, message } = self.report_of(pod.attempt)?.blocked.as_ref()?;
        let who = match self.seen.audience {
            Audience::Cluster => "the CheckpointStore is Ready, but the run's pod cannot use it",
            Audience::Local(_) => "the store can be read, but the run cannot use it",
        };
        self.seen
            .store
            .is_ok()
            .then(|| Notice { reason: reason.clone(), message: format!("{who}: {message}") })
    }

    /// The pod's blockage and its duration, once it is too old to be a stale report
    /// of an outage that is over.
    pub(super) fn lasting_pod_blockage(self, pod: &PodView) -> Option<(Notice, Duration)> {
        let least = report_clears_within(pod);
        let lasted = self.duration_of(Blockage::PodCannotUseStore);
        self.pod_blockage(pod).filter(|_| lasted >= least).map(|notice| (notice, lasted))
    }

    /// Whether to read the store afresh before trusting a pod's blockage: when the blockage begins, and again
    /// in the last stretch before it ends the attempt. That stretch is long enough to notice an outage that
    /// the store's status does not show yet.
    pub(super) fn must_confirm_blockage(self, pod: &PodView) -> bool {
        let blockage = Blockage::PodCannotUseStore;
        blockage.since(self.status).is_none()
            || self.duration_of(blockage) + report_clears_within(pod) >= self.limit_for_agent()
    }

    /// Ends an attempt whose agent is running and whose runtime cannot record that its time is up.
    pub(super) fn blocked_ending(self, head: &Head, pod: &PodView) -> Option<Cause> {
        if let Some(cause) = self.deadline_ending(self.report_of(pod.attempt)?.blocked.as_ref()?) {
            return Some(cause);
        }
        let (notice, lasted) = self.lasting_pod_blockage(pod)?;
        let active = Duration::from_millis(head.ledger.active_ms + self.active_ms(head)) + lasted;
        if self.run.spec.budget.active_time.as_ref().is_some_and(|limit| active >= limit.get()) {
            return Some(blocked_cause(EndReason::Stopped, "until its time ran out", &notice));
        }
        let limit = self.limit_for_agent();
        (lasted >= limit).then(|| timed_out(limit, &notice))
    }

    /// Ends an attempt that `obstacle` is holding up, if the run's deadline has passed.
    pub(super) fn deadline_ending(self, obstacle: &Notice) -> Option<Cause> {
        (self.now >= self.run.deadline()?)
            .then(|| blocked_cause(EndReason::Stopped, "until its deadline", obstacle))
    }

    /// How long a running agent may be kept waiting.
    fn limit_for_agent(self) -> Duration {
        let (start, progress) = (self.run.spec.start_timeout.get(), &self.run.spec.progress_timeout);
        progress.as_ref().map_or(start, |progress| progress.get().min(start))
    }

    /// How long a blockage has lasted. Soon after the operator connects, only the time since then counts, as
    /// the obstacle may have come and gone.
    fn duration_of(self, blockage: Blockage) -> Duration {
        let lasted = blockage.since(self.status).map(|since| elapsed(since, self.now)).unwrap_or_default();
        if self.seen.in_sight_for >= super::start::START_GRACE {
            lasted
        } else {
            lasted.min(self.seen.in_sight_for)
        }
    }
}

/// Limits for a run whose journal the operator cannot use.
impl PlanContext<'_> {
    /// Decides for a run whose journal cannot be read because the store is unavailable.
    pub(super) fn without_store(self, notice: &Notice) -> Action {
        match self.working_pod() {
            Some(pod) if self.is_pod_blocked(pod) => {
                self.wait_for_journal(View::new(Phase::Running, notice.clone()))
            }
            Some(_) => self.rest(View::new(Phase::Running, notice.clone()), Some(POLL)),
            None if self.status_is_stable() => self.rest(View::unchanged(self.status), Some(POLL)),
            None => self.wait_for_journal(self.pausing_start(notice.clone())),
        }
    }

    /// Whether the status would stay the same even if the journal could be read.
    fn status_is_stable(self) -> bool {
        let is_due = || {
            let mut ends = self.status.pending.iter().filter_map(|request| request.until.as_ref());
            !self.seen.decisions.is_empty() || ends.any(|end| end.0 <= self.now)
        };
        self.is_unedited()
            && match self.status.phase {
                Some(Phase::Escalated | Phase::Suspended) => true,
                Some(Phase::Waiting) => !is_due(),
                _ => false,
            }
    }

    fn working_pod(&self) -> Option<&PodView> {
        self.running_pod().filter(|pod| pod.agent.is_running())
    }

    /// Whether the pod is waiting for the store too, or for a takeover to be recorded.
    fn is_pod_blocked(self, pod: &PodView) -> bool {
        self.report_of(pod.attempt).is_some_and(|report| report.blocked.is_some())
            || self.lease().is_some_and(|lease| {
                lease.takeover.as_ref().is_some_and(|finding| finding.attempt == pod.attempt)
                    || lease.silent_for >= self.run.spec.lease_duration.get().max(pod.lease_duration)
            })
    }

    /// Shows `view` while the journal is inaccessible, and escalates once the run's time limit has passed.
    pub(super) fn wait_for_journal(self, view: View) -> Action {
        if is_escalated_in_status(self.status) && self.is_unedited() {
            return self.stop_pod_or_rest(View::unchanged(self.status), Some(POLL));
        }
        if self.seen.store.is_err() || self.is_suspended() {
            return self.rest(view, Some(POLL));
        }
        let limit = self.limit_for_journal().max(OUTAGE_SHOWS_WITHIN);
        if self.duration_of(Blockage::JournalInaccessible) < limit {
            return self.rest(View { blockage: Some(Blockage::JournalInaccessible), ..view }, Some(POLL));
        }
        let cause = timed_out(limit, &view.notice);
        let message =
            format!("The run was stopped: {}. {}", cause.message, self.remedy(Escalation::StartFailed));
        self.escalate_in_status(cause, View::escalated(Escalation::StartFailed, message))
    }

    /// How long the journal may stay inaccessible before the run is escalated.
    fn limit_for_journal(self) -> Duration {
        let (spec, takeover) = (&self.run.spec, self.lease().and_then(|lease| lease.takeover.as_ref()));
        let has_run_out = takeover.is_some_and(|finding| {
            Some(finding.attempt.0) == self.status.attempt
                && self.status.attempts.last().is_some_and(|shown| shown.ended_at.is_none())
                && matches!(finding.cause.reason, EndReason::StartFailed | EndReason::Stopped)
        });
        match (self.working_pod(), &self.seen.audience) {
            _ if has_run_out => Duration::ZERO,
            (Some(_), Audience::Cluster) => {
                let spent =
                    self.status.spent.as_ref().and_then(|spent| parse_duration(&spent.active_time).ok());
                let left = spec
                    .budget
                    .active_time
                    .as_ref()
                    .map(|limit| limit.get().saturating_sub(spent.unwrap_or_default()));
                self.limit_for_agent().min(left.unwrap_or(Duration::MAX))
            }
            // A local store has no status that could show an outage and pause the agent's limits.
            _ => spec.start_timeout.get(),
        }
    }

    /// Adjusts a `Rest` so that a run that is under way wakes at its deadline, and does not wait beyond it.
    pub(super) fn enforce_deadline(self, action: Action) -> Action {
        let (Action::Rest(status, wake), Some(deadline)) = (&action, self.run.deadline()) else {
            return action;
        };
        let is_under_way = matches!(
            status.phase,
            Some(Phase::Pending | Phase::Running | Phase::Recovering | Phase::Waiting)
        );
        if !is_under_way || self.is_suspended() || self.run.metadata.deletion_timestamp.is_some() {
            return action;
        }
        if self.now < deadline {
            let left = elapsed(self.now, deadline);
            return Action::Rest(status.clone(), Some(wake.map_or(left, |wake| wake.min(left))));
        }
        // If the journal is usable, the plan or the runtime enforces the deadline through the journal.
        if self.own_head().is_some() || self.working_pod().is_some_and(|pod| !self.is_pod_blocked(pod)) {
            return action;
        }
        let obstacle = match &self.seen.journal {
            JournalState::Unavailable(notice) => notice.clone(),
            _ => View::unchanged(status).notice,
        };
        let cause = blocked_cause(EndReason::Stopped, "until its deadline", &obstacle);
        let message = format!(
            "The run was stopped: spec.budget.deadline passed at {deadline:.0}. To go on, raise it. Before that, {}",
            cause.message
        );
        self.escalate_in_status(cause, View::escalated(Escalation::ResourceBudgetExhausted, message))
    }

    /// Escalates in the status alone. The attempt's ending is first saved in the Lease, for the journal to
    /// get later, since stopping the pod destroys the evidence.
    fn escalate_in_status(self, cause: Cause, view: View) -> Action {
        if let (Some(pod), Some(lease)) = (self.running_pod(), self.lease())
            && lease.takeover.as_ref().is_none_or(|finding| finding.attempt < pod.attempt)
        {
            let shown = self.status.attempts.iter().find(|shown| shown.number == pod.attempt.0);
            let finding = Finding {
                recipe: pod.recipe,
                active_ms: self
                    .active_ms_since(pod.attempt, shown.and_then(|it| Some(it.started_at.as_ref()?.0))),
                ..Finding::new(
                    pod.attempt,
                    Cause { node: pod.node.clone(), ..self.exit_ending(pod).unwrap_or(cause) },
                )
            };
            return Action::SetLease { holder: None, takeover: Some(finding) };
        }
        // No polling is needed while the store is not Ready: a change in its status triggers a pass.
        let wake =
            (!matches!(self.seen.journal, JournalState::Unread) || self.seen.store.is_ok()).then_some(POLL);
        self.stop_pod_or_rest(View { blockage: Some(Blockage::JournalInaccessible), ..view }, wake)
    }
}

/// How long after an outage ends a pod's Lease may still report it.
fn report_clears_within(pod: &PodView) -> Duration {
    RUNTIME_RECOVERS_WITHIN + renewal_period(pod.lease_duration)
}

fn blocked_cause(reason: EndReason, how_long: &str, obstacle: &Notice) -> Cause {
    let message = obstacle.message.trim_end_matches('.');
    Cause::new(reason, format!("it was held up {how_long} ({}): {message}", obstacle.reason))
}

fn timed_out(limit: Duration, obstacle: &Notice) -> Cause {
    blocked_cause(EndReason::StartFailed, &format!("for {}", format_duration(limit)), obstacle)
}
