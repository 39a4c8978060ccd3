//! Decides between attempts whether another may start, and if not, what the status says.

use std::time::Duration;

use super::{context::PlanContext, observed::elapsed, view::View};
use crate::{
    api::{Backoff, Phase, Reason, format_duration},
    journal::{Allowance, Charge, EndReason, Escalation, Head, Next, PastAttempt},
    util::ambient::Id,
};

/// Whether the next attempt may start, and otherwise the view to show.
pub(super) enum Gate {
    Open,
    Finished(View),
    Suspended(View),
    Escalated(View),
    /// The run is backing off or waiting. The duration is the time left, if the wait has an end.
    Later(View, Option<Duration>),
}

impl PlanContext<'_> {
    pub(super) fn gate(self, head: &Head) -> Gate {
        if let Some(cancelled) = &head.ledger.cancelled {
            return Gate::Finished(View::cancelled(&cancelled.by, None));
        }
        let Some(last) = head.ledger.last() else {
            return if self.is_suspended() {
                Gate::Suspended(self.suspended())
            } else {
                // A fork has had no attempt, and yet has its source's work.
                let inherited = self.effect_in_doubt(head).or_else(|| self.other_state_version(head));
                inherited
                    .filter(|_| head.ledger.origin.is_some())
                    .or_else(|| self.spent_resource(head))
                    .unwrap_or(Gate::Open)
            };
        };
        let escalated = |reason, advice: String| {
            Gate::Escalated(View::escalated(reason, ending_message(head, last, &advice)))
        };
        match &last.ending.next {
            Next::Succeed { .. } => {
                return Gate::Finished(View::new(
                    Phase::Succeeded,
                    Reason::Completed.notice(format!("{}{}", last.ending.cause.message, loose_ends(head))),
                ));
            }
            Next::Fail => {
                let reason = if last.ending.cause.reason == EndReason::Final {
                    Reason::AgentFailed
                } else {
                    Reason::FailureRule
                };
                return Gate::Finished(View::new(
                    Phase::Failed,
                    reason.notice(ending_message(head, last, "The run is over.")),
                ));
            }
            _ if self.is_suspended() => return Gate::Suspended(self.suspended()),
            _ if let Some(gate) = self.effect_in_doubt(head) => return gate,
            // The gateway has asked whether a request may go on all the same, and a person has answered.
            Next::Escalate { reason: Escalation::ReplayDiverged, .. } if head.ledger.answered => {}
            Next::Escalate { reason, spec }
                if !head.ledger.overruled && *spec == self.spec_digest(*reason, self.run.pod_spec_hash()) =>
            {
                return escalated(*reason, self.remedy_after(head, *reason));
            }
            Next::Escalate { .. } | Next::Retry { .. } | Next::Hold => {}
        }
        // Pending requests are shown even when a budget is spent, but not after the deadline.
        let in_time = self.run.deadline().is_none_or(|deadline| self.now < deadline);
        let unanswered = || self.unanswered(head).filter(|_| in_time);
        if let Some(gate) =
            self.other_state_version(head).or_else(unanswered).or_else(|| self.spent_resource(head))
        {
            return gate;
        }
        if let Some((reason, advice)) = self.spent_budget(head) {
            // A Retry would have refilled the budgets, so it is a Rewind that has overruled the last ending.
            return match head.ledger.rewinds.last().filter(|_| head.ledger.overruled) {
                Some((to, _)) => {
                    let place = if *to == 0 { "its beginning".into() } else { format!("checkpoint {to}") };
                    let message =
                        format!("The run was rewound to {place}. A rewind refills no budget, and {advice}");
                    Gate::Escalated(View::escalated(reason, message))
                }
                None => escalated(reason, advice),
            };
        }
        let wait = self.wait(head, last);
        match wait.checked_sub(elapsed(last.at, self.now)).filter(|left| !left.is_zero()) {
            None => Gate::Open,
            Some(left) => {
                let advice = format!("The next attempt follows after {}.", format_duration(wait));
                let view =
                    View::new(Phase::Recovering, Reason::Backoff.notice(ending_message(head, last, &advice)));
                Gate::Later(View { next_attempt_at: last.at.checked_add(wait).ok(), ..view }, Some(left))
            }
        }
    }

    /// Escalates the run if a time or usage budget is spent.
    fn spent_resource(self, head: &Head) -> Option<Gate> {
        let (children, own) = (
            &head.ledger.children,
            Allowance { usage: head.progress.usage.clone(), active_ms: head.ledger.active_ms },
        );
        let spent_with = |children: Allowance| {
            children.spent_with(own.clone(), &self.run.spec.budget, (self.run.deadline(), self.now))
        };
        let spent = spent_with(children.charged())?;
        if spent_with(children.used.clone()).is_none() && self.has_children_under_way(head) {
            // They hold the rest of the budget, and give back what they do not use.
            return Some(Gate::Later(View::new(Phase::Waiting, self.children_notice(head)), None));
        }
        let mut message =
            format!("The run was stopped {}: {spent}. To go on, raise it.", last_step_phrase(head));
        // Add the cause if the operator stopped a blocked attempt. A stop by the runtime ends in `Hold`.
        let last = head.ledger.last().map(|last| &last.ending);
        if let Some(last) =
            last.filter(|last| last.cause.reason == EndReason::Stopped && last.next != Next::Hold)
        {
            message = format!("{message} Before that, {}", last.cause.message);
        }
        Some(Gate::Escalated(View::escalated(Escalation::ResourceBudgetExhausted, message)))
    }

    /// The retry budget that is spent, if any, with advice on raising it.
    fn spent_budget(self, head: &Head) -> Option<(Escalation, String)> {
        let (ledger, budget) = (&head.ledger, &self.run.spec.budget);
        let budgets = [
            (Escalation::FailureBudgetExhausted, "failures", ledger.spent.failures, budget.failures),
            (
                Escalation::DisruptionBudgetExhausted,
                "disruptions",
                ledger.spent.disruptions,
                budget.disruptions,
            ),
            (Escalation::DeferralBudgetExhausted, "deferrals", ledger.streak.deferrals, budget.deferrals),
        ];
        let (reason, field, spent, allowed) =
            budgets.into_iter().find(|(.., spent, allowed)| spent > allowed)?;
        let raise = self.how_to_raise(field, spent.saturating_add(allowed));
        let slept =
            ledger.last().is_some_and(|last| last.ending.next == Next::Hold && last.ending.charge.is_some());
        let why = if slept { ", on sleeps with no new step between them" } else { "" };
        Some((reason, format!("spec.budget.{field} ({allowed}) is spent{why}. To go on, {raise}")))
    }

    /// How long after the last attempt's end the next one may start.
    fn wait(self, head: &Head, last: &PastAttempt) -> Duration {
        let streak = head.ledger.streak;
        let repeats = match (&last.ending.next, last.ending.charge) {
            _ if head.ledger.overruled => None,
            // A sleep that is charged as a deferral gets no backoff: it still ends at its own time.
            (Next::Hold, _) => None,
            (Next::Retry { after_ms: Some(after) }, _) => return Duration::from_millis(*after),
            (_, Some(Charge::Failure)) => streak.failures.checked_sub(1),
            (_, Some(Charge::Deferral)) => streak.deferrals.checked_sub(1),
            // A disruption is not the agent's fault, so backoff begins with the second one without progress.
            (_, Some(Charge::Disruption)) => streak.disruptions.checked_sub(2),
            (_, None) => None,
        };
        let seed = Id::digest(&[&head.id.0, &last.ending.attempt.0.to_be_bytes()]);
        repeats.map_or(Duration::ZERO, |repeats| backoff(&self.run.spec.backoff, repeats, seed))
    }
}

/// What the message of a run that has succeeded must not hide.
fn loose_ends(Head { ledger, .. }: &Head) -> String {
    let children = &ledger.children;
    let failed = (children.failed > 0)
        .then(|| format!("; {} of its {} children failed", children.failed, children.spawned));
    let unread = ledger.messages.iter().filter(|(_, counts)| counts.unread() > 0);
    let unread = unread
        .map(|(key, counts)| format!("; it left {} of the messages for {key:?} unread", counts.unread()));
    failed.into_iter().chain(unread).collect()
}

fn last_step_phrase(head: &Head) -> String {
    head.progress.step.as_ref().map_or("before its first step".into(), |step| format!("after step {step:?}"))
}

/// Exponential backoff. The jitter comes from `seed`, so that every operator replica computes the same time.
fn backoff(backoff: &Backoff, repeats: u32, seed: Id) -> Duration {
    let grown = backoff.initial.get().as_secs_f64() * backoff.factor.powi(repeats.min(100) as i32);
    let jitter = 1.0 - f64::from(seed.0[0]) / 255.0 / 5.0;
    Duration::try_from_secs_f64(grown.min(backoff.max.get().as_secs_f64()) * jitter).unwrap_or_default()
}

/// The status message for an ended attempt: what happened, where, what to do, and the agent's last lines.
fn ending_message(head: &Head, last: &PastAttempt, advice: &str) -> String {
    let place = last_step_phrase(head);
    let output =
        last.ending.output.as_ref().map(|output| format!("\nLast output:\n{output}")).unwrap_or_default();
    let cause = last.ending.cause.message.trim_end_matches('.');
    format!("Attempt {} ended {place}: {cause}. {advice}{output}", last.ending.attempt)
}
