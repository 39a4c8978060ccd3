//! What the journal requires before another attempt: answers to its requests, and a compatible state version.

use super::{context::PlanContext, gate::Gate, observed::elapsed, view::View};
use crate::{
    api::{Phase, Reason, WaitFor},
    journal::{Attempt, CHILD_KEY_PREFIX, Escalation, Head, Next, Request, RequestKind, TOOL_KEY_PREFIX},
};

impl PlanContext<'_> {
    /// Escalates the run if a request about an effect is pending.
    pub(super) fn effect_in_doubt(self, head: &Head) -> Option<Gate> {
        let request = head.ledger.pending.iter().find(|request| request.kind.is_about_an_effect())?;
        let (key, decision) = (&request.key, self.how_to_answer(request));
        Some(Gate::Escalated(match request.kind {
            _ if let Some(why) = &request.failure => View::escalated(
                Escalation::ReplayDiverged,
                format!(
                    "The step {key:?} failed earlier and the agent went on, but {why}. To let it fail again (applied), or \
                     else to let it run and perhaps take another branch (not applied), {decision}."
                ),
            ),
            RequestKind::UnknownEffect
                if key.starts_with(CHILD_KEY_PREFIX) && head.ledger.origin.is_some() =>
            {
                View::escalated(
                    Escalation::EffectOutcomeUnknown,
                    format!(
                        "The child of the spawn {key:?} belongs to the fork's source, and had not ended. To give its outputs as the \
         value (applied), or else to run it again with all its effects (not applied), {decision}."
                    ),
                )
            }
            RequestKind::UnknownEffect => View::escalated(
                Escalation::EffectOutcomeUnknown,
                format!(
                    "The effect {key:?} was begun, and whether it happened is unknown. Find out, then {decision}."
                ),
            ),
            _ if key.starts_with(TOOL_KEY_PREFIX) => View::escalated(
                Escalation::ReplayDiverged,
                format!(
                    "The model asks for the call {key:?} again, with the same arguments. To give it the recorded \
                     result (applied), or else to let the tool run again (not applied), {decision}."
                ),
            ),
            _ => View::escalated(
                Escalation::ReplayDiverged,
                format!(
                    "The effect {key:?} has happened, and the agent now asks for it with another input. To keep the \
                     recorded result, or else to let it happen again with the new input, {decision}."
                ),
            ),
        }))
    }

    /// Escalates the run if the journal was written under a state version that the spec does not accept.
    pub(super) fn other_state_version(self, head: &Head) -> Option<Gate> {
        let (spec, written) = (&self.run.spec, head.ledger.state_version());
        let wanted = spec.state_version.as_deref().unwrap_or_default();
        let at_the_beginning = head.progress.steps == 0
            || (head.progress.checkpoint.is_none() && !head.ledger.rewinds.is_empty());
        let blank = at_the_beginning && head.ledger.state_versions.is_empty();
        let fits = blank
            || written == wanted
            || spec.compatible_state_versions.iter().any(|listed| listed == written);
        let message = || {
            format!(
                "The journal was written with the state version {written:?}, and spec.stateVersion is {wanted:?}. If the agent can \
             read it, add {written:?} to spec.compatibleStateVersions; otherwise go back to the earlier agent."
            )
        };
        (!fits).then(|| Gate::Escalated(View::escalated(Escalation::CheckpointIncompatible, message())))
    }

    /// Holds a run whose last attempt stopped to wait. Any one answer resumes it, and it asks again for the rest,
    /// unless it waits for all.
    pub(super) fn unanswered(self, head: &Head) -> Option<Gate> {
        let ledger = &head.ledger;
        let last = ledger.last().filter(|last| last.ending.next == Next::Hold)?;
        let asked = asked_by(head, last.ending.attempt);
        let waits_on = self.run.spec.wait_for == Some(WaitFor::All)
            && asked.iter().any(|request| request.kind != RequestKind::Sleep);
        let mut due = asked.iter().filter(|request| request.until.is_some_and(|until| until <= self.now));
        // Only a higher budget would let the children start.
        let is_stuck =
            || asked.iter().any(|request| request.children.is_some()) && !self.has_children_under_way(head);
        if (ledger.answered && !waits_on)
            || due.clone().any(|request| request.kind == RequestKind::Sleep)
            || is_stuck()
        {
            return None;
        }
        if let Some(late) = due.next() {
            let message = format!(
                "The {} {:?} was not answered in time. To answer it, {}. A Retry waits as long again.",
                late.kind,
                late.key,
                self.how_to_answer(late)
            );
            return Some(Gate::Escalated(View::escalated(Escalation::ApprovalTimedOut, message)));
        }
        let soonest = |sleeps_only: bool| {
            asked
                .iter()
                .filter(|request| !sleeps_only || request.kind == RequestKind::Sleep)
                .filter_map(|request| request.until)
                .min()
        };
        let view = View { next_attempt_at: soonest(true), ..self.waiting_for(head, &asked)? };
        Some(Gate::Later(view, soonest(false).map(|until| elapsed(self.now, until))))
    }

    /// What a run shows while a wait stays in its pod.
    pub(super) fn lingering(self, head: &Head) -> Option<View> {
        let mut asked = asked_by(head, head.ledger.attempt);
        asked.retain(|request| request.kind != RequestKind::Sleep && !request.kind.is_about_an_effect());
        self.waiting_for(head, &asked).filter(|_| !self.run.spec.linger().is_zero())
    }

    /// Shows the request that most needs a person. `None` if there is none.
    fn waiting_for(self, head: &Head, asked: &[&Request]) -> Option<View> {
        use RequestKind::*;
        let rank = |request: &&&Request| {
            [Signal, Message, Children, Sleep].iter().position(|kind| *kind == request.kind)
        };
        let first = asked.iter().min_by_key(rank)?;
        let (key, answer) = (&first.key, self.how_to_answer(first));
        let notice = match (first.kind, first.until) {
            (Sleep, Some(until)) => Reason::Sleeping.notice(format!("the sleep {key:?} ends at {until:.0}")),
            (Children, _) => self.children_notice(head),
            (Message, _) => {
                Reason::AwaitingMessage.notice(format!("the run waits for a message for {key:?}; {answer}"))
            }
            (Signal, _) => {
                Reason::AwaitingSignal.notice(format!("the run waits for the signal {key:?}; {answer}"))
            }
            _ => Reason::AwaitingApproval.notice(format!("the run waits for the approval {key:?}; {answer}")),
        };
        Some(View::new(Phase::Waiting, notice))
    }
}

fn asked_by(head: &Head, attempt: Attempt) -> Vec<&Request> {
    head.ledger.pending.iter().filter(|request| request.attempt == attempt).collect()
}
