//! What the end of an attempt costs, and what follows from it.

use super::{Finding, Situation};
use crate::{
    ambient::Id,
    api::RuleAction,
    journal::{Cause, Charge, EndReason, Ending, Escalation, FailureClass, Head, Next, Verdict},
};

const RETRY: Next = Next::Retry { after_ms: None };

/// Whether the agent's last lines would help to explain the ending.
pub(super) fn wants_output(head: &Head, finding: &Finding) -> bool {
    match head.ledger.verdict {
        Some(Verdict::Complete { .. }) => false,
        Some(Verdict::Fail { .. }) => true,
        None => is_own_failure(finding.cause.reason),
    }
}

fn is_own_failure(reason: EndReason) -> bool {
    matches!(reason, EndReason::Error | EndReason::OOMKilled)
}

impl Situation<'_> {
    pub(super) fn judge(self, head: &Head, finding: &Finding) -> Ending {
        let exited = is_own_failure(finding.cause.reason) || finding.cause.reason == EndReason::Completed;
        let said = |reason, message: &str| Cause {
            exit_code: finding.cause.exit_code,
            node: finding.cause.node.clone(),
            ..Cause::new(reason, message)
        };
        let (cause, (charge, next)) = match &head.ledger.verdict {
            Some(Verdict::Complete { outputs }) => (
                said(EndReason::Completed, "the agent completed the run"),
                (None, Next::Succeed { outputs: outputs.clone() }),
            ),
            // An agent that is being stopped may well report that as a failure, which it is not.
            Some(Verdict::Fail { class, message, retry_after_ms })
                if exited || *class != FailureClass::Transient =>
            {
                let (reason, consequence) = self.by_class(finding, *class, *retry_after_ms);
                (said(reason, &format!("the agent reported: {message}")), consequence)
            }
            _ => (finding.cause.clone(), self.by_cause(head, finding)),
        };
        let output = self.seen.output.clone().filter(|output| !output.is_empty());
        Ending { attempt: finding.attempt, cause, charge, next, output }
    }

    fn by_class(
        self,
        finding: &Finding,
        class: FailureClass,
        after_ms: Option<u64>,
    ) -> (EndReason, (Option<Charge>, Next)) {
        let deferred = |after_ms| (Some(Charge::Deferral), Next::Retry { after_ms });
        match class {
            FailureClass::Transient => {
                (EndReason::Transient, (Some(Charge::Failure), Next::Retry { after_ms }))
            }
            FailureClass::RateLimited => (EndReason::RateLimited, deferred(after_ms)),
            FailureClass::Unavailable => (EndReason::Unavailable, deferred(after_ms)),
            FailureClass::ContextOverflow => (EndReason::ContextOverflow, deferred(Some(0))),
            FailureClass::Permission => {
                (EndReason::Permission, self.escalate(Escalation::PermissionMissing, finding))
            }
            FailureClass::Permanent => {
                (EndReason::Permanent, self.escalate(Escalation::PermanentFailure, finding))
            }
            FailureClass::Final => (EndReason::Final, (None, Next::Fail)),
        }
    }

    fn by_cause(self, head: &Head, finding: &Finding) -> (Option<Charge>, Next) {
        if let Some(damage) = finding.damage {
            return self.escalate(damage.into(), finding);
        }
        match finding.cause.reason {
            EndReason::Completed => (None, Next::Succeed { outputs: None }),
            reason if is_own_failure(reason) => {
                let mut rules = self.run.spec.failure_rules.iter();
                let rule = rules
                    .find(|rule| finding.cause.exit_code.is_some_and(|code| rule.exit_codes.contains(&code)));
                match rule.map_or(RuleAction::Retry, |rule| rule.action) {
                    RuleAction::Retry => (Some(Charge::Failure), RETRY),
                    RuleAction::Escalate => self.escalate(Escalation::PermanentFailure, finding),
                    RuleAction::Fail => (None, Next::Fail),
                }
            }
            EndReason::StartFailed => self.escalate(Escalation::StartFailed, finding),
            // Nothing was running to be disrupted. The start timeout bounds these.
            EndReason::NodeLost | EndReason::PodDeleted | EndReason::RuntimeStopped
                if head.ledger.bound.is_none() =>
            {
                (None, RETRY)
            }
            EndReason::NodeLost | EndReason::PodDeleted | EndReason::RuntimeStopped | EndReason::Evicted => {
                (Some(Charge::Disruption), RETRY)
            }
            _ => (None, RETRY),
        }
    }

    fn escalate(self, reason: Escalation, finding: &Finding) -> (Option<Charge>, Next) {
        // An edit that the attempt did not get to run with has not been tried yet.
        let recipe = finding.recipe.unwrap_or_else(|| self.run.recipe());
        (None, Next::Escalate { reason, spec: self.spec_digest(reason, recipe) })
    }

    /// A digest of the part of the spec whose edit is taken as an answer to `reason`.
    pub(super) fn spec_digest(self, reason: Escalation, recipe: Id) -> Id {
        let spec = &self.run.spec;
        match reason {
            // The cure is outside the spec, so any edit says that it has been applied.
            Escalation::CheckpointMissing
            | Escalation::CheckpointCorrupt
            | Escalation::CheckpointIncompatible => Id::digest(&[
                self.run.owner_id().as_bytes(),
                &self.run.metadata.generation.unwrap_or_default().to_be_bytes(),
            ]),
            _ => {
                let rules = serde_json::to_vec(&spec.failure_rules).unwrap_or_default();
                Id::digest(&[&recipe.0, &rules, spec.start_timeout.0.as_bytes()])
            }
        }
    }
}
