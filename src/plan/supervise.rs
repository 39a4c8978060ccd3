//! Whether the current attempt is over, and what to show while it is not.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, AgentState, Finding, PodView,
    context::PlanContext,
    stopped_by_kubelet,
    view::{Blockage, View},
};
use crate::{
    api::{Notice, Phase, Reason, format_duration},
    journal::{Attempt, Cause, EndReason, Head},
};

/// The least time that a kubelet gets to pick up a pod. A healthy one needs well
/// under a second, and a busy one no more than this.
const MIN_PICKUP_WAIT: Duration = Duration::from_secs(5);
const MIN_REQUEUE_DELAY: Duration = Duration::from_millis(100);

/// The scheduling gate that holds the pod. That is a queue and no fault, so the start timeout is paused.
fn gate_of(pod: &PodView) -> Option<&Notice> {
    pod.obstacle.as_ref().filter(|obstacle| obstacle.known_reason() == Some(Reason::SchedulingGated))
}

impl PlanContext<'_> {
    /// Why the current attempt is over, or `None` if it is not.
    pub(super) fn find_ending(self, head: &Head, pod: Option<&PodView>) -> Option<Finding> {
        let attempt = head.ledger.attempt;
        let taken = self.lease().and_then(|lease| lease.takeover.as_ref());
        if let Some(finding) = taken.filter(|finding| finding.attempt == attempt) {
            return Some(finding.clone());
        }
        let bound = head.ledger.bound.as_ref().map(|bound| &bound.pod);
        let damage = self.report_of(attempt).and_then(|report| report.damage.as_ref());
        let mut cause = match (damage, pod, bound) {
            (Some(damage), ..) => Cause::new(EndReason::JournalDamaged, &damage.message),
            (_, Some(pod), _) if bound.is_none_or(|bound| bound.uid == pod.uid) => {
                self.pod_ending(head, pod)?
            }
            (.., Some(_)) => self.deletion_cause(attempt, None),
            // No agent can have run, so a pod may still be created for this attempt.
            (.., None) => return None,
        };
        cause.node = bound.map(|bound| bound.node.clone()).or_else(|| pod?.node.clone());
        let recipe = pod.and_then(|pod| pod.recipe);
        // Add the time blocked on the store, which the runtime leaves out whatever the store's status.
        let is_timed_out = matches!(cause.reason, EndReason::Stopped | EndReason::StartFailed);
        let blockage =
            pod.filter(|_| is_timed_out && bound.is_some()).and_then(|pod| self.lasting_pod_blockage(pod));
        let active_ms = self.active_ms(head) + blockage.map_or(0, |(_, lasted)| lasted.as_millis() as u64);
        Some(Finding { attempt, cause, damage: damage.map(|damage| damage.kind), recipe, active_ms })
    }

    /// How long the current attempt has been seen to run. Both ends are by its node's clock, so
    /// neither the time that a loss takes to notice nor an outage of the operator counts.
    pub(super) fn active_ms(self, head: &Head) -> u64 {
        self.active_ms_since(head.ledger.attempt, head.ledger.bound.as_ref().map(|bound| bound.at))
    }

    pub(super) fn active_ms_since(self, attempt: Attempt, began: Option<Timestamp>) -> u64 {
        let end = self.pod_of(attempt).and_then(|pod| pod.exited_at).or_else(|| self.lease()?.renewed_at);
        let ran = began.zip(end).map(|(began, end)| super::observed::elapsed(began, end)).unwrap_or_default();
        (ran.as_millis() as u64).saturating_sub(self.report_of(attempt).map_or(0, |report| report.paused_ms))
    }

    /// The progress timeout, if the agent has exceeded it. The runtime's report alone is not enough: its
    /// clock began before the agent did, if there was an image to pull.
    fn hung_for(self, pod: &PodView) -> Option<Duration> {
        let timeout = self.run.spec.progress_timeout.as_ref()?.get();
        let AgentState::Running { since: Some(since) } = pod.agent else { return None };
        (self.report_of(pod.attempt)?.hung
            && super::observed::elapsed(since, self.lease()?.renewed_at?) >= timeout)
            .then_some(timeout)
    }

    fn interruption(self, pod: &PodView) -> Option<Cause> {
        match pod.deleting {
            Some(_) => Some(self.deletion_cause(pod.attempt, pod.interruption.as_ref())),
            None => pod.interruption.clone(),
        }
    }

    /// The cause for an agent that has exited. One that was told to stop has not finished, whatever its code.
    pub(super) fn exit_ending(self, pod: &PodView) -> Option<Cause> {
        let AgentState::Exited(exit) = &pod.agent else { return None };
        let was_stopped = self.report_of(pod.attempt).is_some_and(|report| report.agent_stopped);
        Some(match self.interruption(pod) {
            Some(cause) => Cause { exit_code: exit.exit_code, ..cause },
            None if was_stopped && exit.reason == EndReason::Completed => stopped_by_kubelet(),
            None => exit.clone(),
        })
    }

    fn pod_ending(self, head: &Head, pod: &PodView) -> Option<Cause> {
        match (&pod.agent, self.interruption(pod)) {
            (AgentState::Exited(_), _) => self.exit_ending(pod),
            (AgentState::NotStarted, Some(cause)) => Some(cause),
            (AgentState::NotStarted, None) => self
                .hook_ending(pod)
                .or_else(|| self.lease_ending(head, pod))
                .or_else(|| self.start_ending(head, pod)),
            // The agent may use its grace period to save its work, as long as its Lease is renewed.
            (AgentState::Running { .. }, cause) => {
                let ended = self.lease_ending(head, pod).or_else(|| self.blocked_ending(head, pod));
                if pod.active && ended.is_none() { None } else { cause.or(ended) }
            }
        }
    }

    /// The cause if the runtime's postStart hook has failed. The next pod has a startup probe, with which the runtime
    /// can wait for as long as it takes, and the pod's status shows what is wrong.
    fn hook_ending(self, pod: &PodView) -> Option<Cause> {
        let has_opened = self.report_of(pod.attempt).is_some_and(|report| report.progress.is_some());
        (pod.hook_failed && !pod.node_lost && !has_opened)
            .then(|| Cause::new(EndReason::Replaced, "its runtime ended before it had opened the journal"))
    }

    /// The cause if the Lease shows that the attempt is over. A pod whose runtime has not begun is still
    /// starting, however long that takes, and is not lost.
    fn lease_ending(self, head: &Head, pod: &PodView) -> Option<Cause> {
        let lease = self.lease().filter(|_| self.runtime_has_begun(head))?;
        let duration = self.run.spec.lease_duration.get().max(pod.lease_duration);
        let node = pod.node.as_deref().unwrap_or_default();
        if lease.holder.as_ref() != Some(&pod.name) {
            Some(Cause::new(EndReason::RuntimeStopped, "its Lease was given to another holder"))
        } else if self.report_of(pod.attempt).is_some_and(|report| report.lingering) {
            Some(Cause::new(EndReason::Error, "the agent did not exit when its attempt was over"))
        } else if let Some(timeout) = self.hung_for(pod) {
            Some(Cause::new(
                EndReason::Hung,
                format!("the agent made no call for {} (spec.progressTimeout)", format_duration(timeout)),
            ))
        } else if lease.silent_for < duration {
            None
        } else if let Some(why) = &pod.runtime_down {
            Some(Cause::new(EndReason::RuntimeStopped, why))
        } else {
            let message =
                format!("its pod on node {node} did not renew the Lease for {}", format_duration(duration));
            Some(Cause::new(EndReason::NodeLost, message))
        }
    }

    /// The cause if a pod whose agent has not started must be given up.
    fn start_ending(self, head: &Head, pod: &PodView) -> Option<Cause> {
        let node = pod.node.as_deref().unwrap_or_default();
        if pod.recipe.is_some_and(|recipe| recipe != self.run.pod_spec_hash()) {
            Some(Cause::new(EndReason::Replaced, "the spec was edited before the agent started"))
        } else if pod
            .ignored_for
            .is_some_and(|time| time >= MIN_PICKUP_WAIT.max(self.run.spec.lease_duration.get()))
        {
            Some(Cause::new(EndReason::NotPickedUp, format!("the kubelet of node {node} never took its pod")))
        } else if let Some(gate) = gate_of(pod) {
            self.deadline_ending(gate)
        } else if pod.node_lost {
            Some(Cause::new(EndReason::NodeLost, format!("node {node} was lost before the agent started")))
        } else if let Some(blocked) = self.report_of(pod.attempt).and_then(|report| report.blocked.as_ref()) {
            self.deadline_ending(blocked)
                .or_else(|| self.start_timeout(head, &self.lasting_pod_blockage(pod)?.0))
        } else {
            // A request that hangs is reported only once it has failed.
            let is_opening =
                head.ledger.bound.is_none() && self.runtime_has_begun(head) && pod.obstacle.is_none();
            let obstacle = match is_opening {
                true => {
                    Reason::Starting.notice("its runtime is still waiting for the store to open the journal")
                }
                false => self.obstacle(pod),
            };
            self.deadline_ending(&obstacle).or_else(|| self.start_timeout(head, &obstacle))
        }
    }

    fn runtime_has_begun(self, head: &Head) -> bool {
        head.ledger.bound.is_some() || self.report_of(head.ledger.attempt).is_some()
    }

    fn obstacle(self, pod: &PodView) -> Notice {
        pod.obstacle
            .clone()
            .unwrap_or_else(|| Reason::Starting.notice(format!("the pod {} is starting", pod.name)))
    }

    /// Why this attempt is being stopped, as noted in the status. The note outlasts the pod.
    pub(super) fn noted_stop(self, attempt: Attempt) -> Option<EndReason> {
        let noted = self.status.attempts.iter().find(|noted| noted.number == attempt.0)?.reason.as_deref()?;
        [EndReason::Suspended, EndReason::Evicted].into_iter().find(|reason| reason.to_string() == noted)
    }

    pub(super) fn deletion_cause(self, attempt: Attempt, interruption: Option<&Cause>) -> Cause {
        match (self.noted_stop(attempt), interruption) {
            _ if self.run.metadata.deletion_timestamp.is_some() => {
                Cause::new(EndReason::RunDeleted, "the AgentRun was deleted")
            }
            (Some(EndReason::Suspended), _) => Cause::new(EndReason::Suspended, "the run was suspended"),
            (_, Some(cause)) => cause.clone(),
            (Some(reason), None) => Cause::new(reason, "its pod was evicted"),
            (None, None) => Cause::new(EndReason::PodDeleted, "its pod was deleted"),
        }
    }

    pub(super) fn stopping(self, reason: EndReason) -> View {
        let word = if reason == EndReason::Suspended { Reason::Suspending } else { Reason::Terminating };
        let phase =
            self.status.phase.filter(|phase| *phase == Phase::Running).unwrap_or(self.waiting_phase());
        let notice = word.notice("the agent has its pod's grace period in which to stop");
        View { stopping: Some(reason), ..View::new(phase, notice) }
    }

    /// Handles an attempt that goes on: keeps the Lease assigned to its pod, and shows the pod's state.
    pub(super) fn supervise_pod(self, head: &Head, pod: &PodView) -> Action {
        let Some(lease) = self.lease().filter(|lease| lease.holder.as_ref() == Some(&pod.name)) else {
            return Action::SetLease { holder: Some(pod.name.clone()), takeover: None };
        };
        let duration = self.run.spec.lease_duration.get().max(pod.lease_duration);
        let expiry = duration.saturating_sub(lease.silent_for).max(MIN_REQUEUE_DELAY);
        let blocked = self.report_of(pod.attempt).and_then(|report| report.blocked.clone());
        if pod.deleting.is_some() {
            let reason = self.deletion_cause(pod.attempt, pod.interruption.as_ref()).reason;
            return self.rest(self.stopping(reason), Some(expiry));
        }
        if self.is_suspended() {
            return Action::Save(self.status_of(self.stopping(EndReason::Suspended)));
        }
        if let Some(gate) = gate_of(pod) {
            // The removal of the gate is a change of the pod, which wakes the run.
            let left = self.run.deadline().map(|deadline| super::observed::elapsed(self.now, deadline));
            return self.rest(self.pausing_start(gate.clone()), left.map(|left| left.max(MIN_REQUEUE_DELAY)));
        }
        let own_blockage = self.pod_blockage(pod);
        let blockage = own_blockage.is_some().then_some(Blockage::PodCannotUseStore);
        if !self.seen.live && blockage.is_some() && self.must_confirm_blockage(pod) {
            // The store may be down for the operator too.
            return Action::Observe;
        }
        if pod.agent.is_running() {
            let node = pod.node.as_deref().unwrap_or_default();
            let running =
                || Reason::AgentRunning.notice(format!("attempt {} is running on node {node}", pod.attempt));
            let view = match own_blockage.or(blocked) {
                Some(notice) => View { blockage, ..View::new(Phase::Running, notice) },
                None => self.lingering(head).unwrap_or_else(|| View::new(Phase::Running, running())),
            };
            return self.rest(view, Some(expiry));
        }
        let view = match (own_blockage, blocked) {
            (Some(notice), _) => View { blockage, ..self.starting(head, notice) },
            (None, Some(outage)) => self.pausing_start(outage),
            (None, None) => self.starting(head, self.obstacle(pod)),
        };
        self.rest(
            view,
            Some(if self.runtime_has_begun(head) {
                expiry.min(super::context::POLL)
            } else {
                super::context::POLL
            }),
        )
    }
}
