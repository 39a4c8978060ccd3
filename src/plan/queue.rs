//! spec.concurrency: a run takes a place before its pod is made, and gives it up once no agent of it can be running.

use super::{
    Action, AgentState, PodView,
    context::{POLL, PlanContext},
    is_blocked,
    view::View,
};
use crate::{
    api::{AgentRunStatus, Phase, Reason},
    journal::EndReason,
};

impl PlanContext<'_> {
    /// The action that `spec.concurrency` requires before the next pod is created, if any.
    pub(super) fn queue(self) -> Option<Action> {
        let place = self.seen.place;
        if place.held_elsewhere {
            // The key has been edited. Release the old key's place, or the next agent would hold it as well.
            return Some(if self.has_an_agent(self.status) {
                self.wait_for_agent_exit()
            } else {
                Action::GiveUpPlaces
            });
        }
        let concurrency = self.run.spec.concurrency.as_ref()?;
        if place.held {
            return self.has_an_agent(self.status).then(|| self.wait_for_agent_exit());
        }
        if place.free {
            return Some(Action::TakePlace);
        }
        let (key, limit) = (&concurrency.key, concurrency.limit);
        // The cap's number is left out, as a change of it wakes no run that must go on waiting.
        let capped = if place.cap.is_some() { ", or as few as its AgentRunQueue allows" } else { "" };
        let message =
            format!("the run waits for its turn: {limit} at a time may run under the key {key:?}{capped}");
        let wake = place.may_change_unseen.then_some(POLL);
        Some(self.rest(View::new(Phase::Pending, Reason::Queued.notice(message)), wake))
    }

    /// Waits for the previous agent, which may be in its grace period: one place allows only one agent.
    fn wait_for_agent_exit(self) -> Action {
        let notice = Reason::Terminating.notice("the last attempt's agent has not stopped yet");
        self.rest(self.waiting(notice), Some(POLL))
    }

    /// Whether the run is in a queue and can only stay there, so that its journal need not be read.
    pub(super) fn stays_queued(self) -> bool {
        self.status.has_reason(Reason::Queued)
            && self.is_unedited()
            && !(self.seen.place.free || self.seen.place.held || self.seen.place.held_elsewhere)
            && self.run.deadline().is_none_or(|deadline| self.now < deadline)
    }

    /// Releases the run's places, once no agent needs them, before a `Rest` or the removal of the object.
    pub(super) fn give_up_places(self, action: Action) -> Action {
        let place = self.seen.place;
        let status = match &action {
            _ if !(place.held || place.held_elsewhere) => return action,
            Action::Rest(status, _) => &**status,
            Action::RemoveFinalizer { .. } if self.run.metadata.deletion_timestamp.is_none() => {
                return action;
            }
            // Removing the object would free the place, and a pod's status may not show its agent yet.
            Action::RemoveFinalizer { .. } | Action::DeleteRun if self.has_an_agent(self.status) => {
                return self.stop_pod_or_rest(View::unchanged(self.status), Some(POLL));
            }
            Action::RemoveFinalizer { .. } | Action::DeleteRun => self.status,
            _ => return action,
        };
        let is_starting =
            status.starting_since.is_some() || is_blocked(status) || status.has_reason(Reason::Terminating);
        let keeps = is_starting && place.held && self.run.metadata.deletion_timestamp.is_none();
        match (self.has_an_agent(status), action) {
            (false, _) if !keeps => Action::GiveUpPlaces,
            // Poll, since no event marks the end of a grace period on a node that is gone.
            (true, Action::Rest(status, wake)) if self.running_pod().is_none() => {
                Action::Rest(status, Some(wake.map_or(POLL, |wake| wake.min(POLL))))
            }
            (_, action) => action,
        }
    }

    /// Whether an agent of the run may be running. A pod on a lost node does not
    /// count: it may stay for ever, and its agent is fenced.
    fn has_an_agent(self, status: &AgentRunStatus) -> bool {
        let lost = [EndReason::NodeLost, EndReason::NotPickedUp];
        let is_lost = |pod: &PodView| {
            let past =
                self.own_head().into_iter().flat_map(|head| &head.ledger.past).map(|past| &past.ending);
            let shown = status.attempts.iter().filter(|shown| shown.number == pod.attempt.0);
            let reasons =
                past.filter(|ending| ending.attempt == pod.attempt).map(|it| it.cause.reason.to_string());
            reasons
                .chain(shown.filter_map(|it| it.reason.clone()))
                .any(|reason| lost.iter().any(|it| it.to_string() == reason))
        };
        (self.seen.pods.iter()).any(|pod| {
            pod.may_be_running(self.now) && !matches!(pod.agent, AgentState::Exited(_)) && !is_lost(pod)
        })
    }
}
