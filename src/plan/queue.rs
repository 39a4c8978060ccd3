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
    /// What must come before the next pod, if anything.
    pub(super) fn queue(self) -> Option<Action> {
        let place = self.seen.place;
        if place.held_elsewhere {
            // The key has been edited. The next agent would keep the old key's place as well.
            return Some(if self.has_an_agent(self.status) {
                self.outwait_agent()
            } else {
                Action::GiveUpPlaces
            });
        }
        let concurrency = self.run.spec.concurrency.as_ref()?;
        if place.held {
            return self.has_an_agent(self.status).then(|| self.outwait_agent());
        }
        if place.free {
            return Some(Action::TakePlace);
        }
        let (key, limit) = (&concurrency.key, concurrency.limit);
        let message = format!("the run waits for its turn: {limit} at a time may run under the key {key:?}");
        let wake = place.may_change_unseen.then_some(POLL);
        Some(self.rest(View::new(Phase::Pending, Reason::Queued.notice(message)), wake))
    }

    /// A place is for one agent, and the last one may be in its grace period.
    fn outwait_agent(self) -> Action {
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

    /// Comes before any rest, and before the object is let go.
    pub(super) fn give_up_places(self, action: Action) -> Action {
        let place = self.seen.place;
        let status = match &action {
            _ if !(place.held || place.held_elsewhere) => return action,
            Action::Rest(status, _) => &**status,
            Action::RemoveFinalizer { .. } if self.run.metadata.deletion_timestamp.is_none() => {
                return action;
            }
            // The place would go with the object, and a pod's status may not show its agent yet.
            Action::RemoveFinalizer { .. } | Action::DeleteRun if self.has_an_agent(self.status) => {
                return self.park(View::unchanged(self.status), Some(POLL));
            }
            Action::RemoveFinalizer { .. } | Action::DeleteRun => self.status,
            _ => return action,
        };
        let is_starting =
            status.starting_since.is_some() || is_blocked(status) || status.has_reason(Reason::Terminating);
        let keeps = is_starting && place.held && self.run.metadata.deletion_timestamp.is_none();
        match (self.has_an_agent(status), action) {
            (false, _) if !keeps => Action::GiveUpPlaces,
            // Nothing tells of the end of a grace period on a node that is gone.
            (true, Action::Rest(status, wake)) if self.running_pod().is_none() => {
                Action::Rest(status, Some(wake.map_or(POLL, |wake| wake.min(POLL))))
            }
            (_, action) => action,
        }
    }

    /// A pod on a lost node does not count: it may stay for ever, and its agent is fenced.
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
