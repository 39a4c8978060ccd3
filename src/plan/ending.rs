//! What the end of an attempt costs, and what follows from it.

use super::{Finding, context::PlanContext, view::is_escalated_in_status};
use crate::{
    api::RuleAction,
    journal::{
        Awaited, Cause, Charge, EndReason, Ending, Escalation, FailureClass, Head, Next, OutputsPlaceholder,
        ProviderFailure, Request, RequestKind, Until, Verdict,
    },
    util::ambient::Id,
};

const RETRY: Next = Next::Retry { after_ms: None };

/// Whether the agent's last lines would help to explain the ending.
pub(super) fn wants_output(head: &Head, finding: &Finding) -> bool {
    let reachable = !matches!(finding.cause.reason, EndReason::NodeLost);
    match head.ledger.verdict {
        _ if head.progress.sensitive || head.ledger.stop.is_some() => false,
        Some(Verdict::Complete { .. }) => false,
        Some(Verdict::Fail { .. }) => reachable,
        None => is_own_failure(finding.cause.reason),
    }
}

const FINISHED_EARLY: &str = "the resumed agent has finished without asking the model all that it had asked before, so \
                              work may be undone. It starts on its latest files, and may have judged by those";

fn is_own_failure(reason: EndReason) -> bool {
    matches!(reason, EndReason::Error | EndReason::OOMKilled | EndReason::Hung)
}

impl PlanContext<'_> {
    /// Turns a finding into the ending to record: its cause, the budget to charge, and what follows.
    pub(super) fn classify_ending(self, head: &Head, finding: &Finding) -> Ending {
        let exited = is_own_failure(finding.cause.reason) || finding.cause.reason == EndReason::Completed;
        let cause_with = |reason, message: &str| Cause {
            exit_code: finding.cause.exit_code,
            node: finding.cause.node.clone(),
            ..Cause::new(reason, message)
        };
        let ledger = &head.ledger;
        let completed = |outputs: Option<String>, message| match head.progress.unresolved.keys().next() {
            Some(key) => (
                cause_with(
                    EndReason::Stopped,
                    &format!("the agent finished with the effect {key:?} unresolved"),
                ),
                (None, Next::Hold),
            ),
            None if ledger.replaying => (
                cause_with(EndReason::Stopped, FINISHED_EARLY),
                self.escalate(Escalation::ReplayDiverged, finding),
            ),
            // Their work would be cut short, or go on unseen. The agent finishes again once they have ended.
            None if !ledger.children.open.is_empty() => (
                cause_with(EndReason::Stopped, "the agent finished before its children had"),
                (None, Next::Hold),
            ),
            None => match self.missing_outputs(outputs.as_deref()) {
                None => (cause_with(EndReason::Completed, message), (None, Next::Succeed { outputs })),
                Some(missing) => {
                    let cause = cause_with(
                        EndReason::Completed,
                        &format!("the agent finished without the required outputs {missing}"),
                    );
                    (cause, self.escalate(Escalation::OutputsMissing, finding))
                }
            },
        };
        let by_provider = |failure: &ProviderFailure| {
            let class = failure.class.unwrap_or(FailureClass::Permanent);
            let (reason, consequence) = self.by_class(finding, class, failure.retry_after_ms);
            let message = if head.progress.sensitive { "a call to a model failed" } else { &failure.message };
            (cause_with(reason, message), consequence)
        };
        let (cause, (charge, next)) = match (&ledger.verdict, &ledger.stop) {
            (Some(Verdict::Complete { outputs }), _) => {
                completed(outputs.clone(), "the agent completed the run")
            }
            // An agent that is being stopped may report the stop as a transient
            // failure, which must not count as one.
            (Some(Verdict::Fail { class, message, retry_after_ms, .. }), None)
                if exited || *class != FailureClass::Transient =>
            {
                let (reason, consequence) = self.by_class(finding, *class, *retry_after_ms);
                let message = if head.progress.sensitive || message.trim().is_empty() {
                    "the agent reported a failure".into()
                } else {
                    format!("the agent reported: {message}")
                };
                (cause_with(reason, &message), consequence)
            }
            (_, Some(stop)) if finding.damage.is_none() => match (stop.escalation, &stop.failure) {
                (Some(reason), _) => {
                    (cause_with(EndReason::Stopped, &stop.message), self.escalate(reason, finding))
                }
                (_, Some(failure)) => by_provider(failure),
                _ => (
                    cause_with(EndReason::Stopped, &stop.message),
                    (stop.idle.then_some(Charge::Deferral), Next::Hold),
                ),
            },
            // Frameworks swallow a provider's error and exit with 0, so that code is no success either.
            _ if let Some(failure) = &ledger.provider_failure
                && (finding.cause.reason == EndReason::Completed
                    || (finding.cause.reason == EndReason::Error && failure.class.is_some()))
                && self.failure_rule(finding).is_none() =>
            {
                by_provider(failure)
            }
            _ if finding.cause.reason == EndReason::Completed => completed(None, &finding.cause.message),
            // Leave out the termination message of a sensitive run: it may be the end of the agent's output.
            _ if head.progress.sensitive
                && finding.cause.reason == EndReason::Error
                && let Some(code) = finding.cause.exit_code.filter(|code| *code != 0) =>
            {
                (
                    cause_with(EndReason::Error, &format!("the agent failed with exit code {code}")),
                    self.by_cause(head, finding),
                )
            }
            _ => (finding.cause.clone(), self.by_cause(head, finding)),
        };
        let unresolved =
            head.progress.unresolved.iter().filter(|_| next == Next::Hold && ledger.stop.is_none());
        let ask = |(key, input): (&String, &Id)| {
            Request::new(
                head.id,
                head.slot.next(),
                (RequestKind::UnknownEffect, key, *input),
                finding.attempt,
                self.now,
            )
        };
        let is_early = next == Next::Hold
            && !ledger.children.open.is_empty()
            && (ledger.stop.is_none() || matches!(ledger.verdict, Some(Verdict::Complete { .. })));
        let children = is_early.then(|| Request {
            children: Some(Awaited { open: ledger.children.all_open(), until: Until::All }),
            ..Request::new(
                head.id,
                head.slot.next(),
                (RequestKind::Children, "all", Id::default()),
                finding.attempt,
                self.now,
            )
        });
        let new_steps = head.progress.steps.saturating_sub(ledger.steps_at_charge);
        Ending {
            attempt: finding.attempt,
            asks: unresolved.map(ask).chain(children).collect(),
            output: self
                .seen
                .output
                .clone()
                .filter(|output| !output.is_empty() && wants_output(head, finding)),
            // The runtime's own count is the minimum, or the next attempt would start
            // only to be stopped again.
            active_ms: finding.active_ms.max(ledger.stop.as_ref().map_or(0, |stop| stop.active_ms)),
            refill: charge.is_some()
                && self.run.spec.budget.reset_after_steps.is_some_and(|steps| new_steps >= steps.into()),
            cause,
            charge,
            next,
        }
    }

    fn missing_outputs(self, outputs: Option<&str>) -> Option<String> {
        let given: serde_json::Value = serde_json::from_str(outputs.unwrap_or("null")).unwrap_or_default();
        let in_journal = outputs.and_then(OutputsPlaceholder::parse).map(|it| it.fields).unwrap_or_default();
        let is_missing = |name: &&String| given[name].is_null() && !in_journal.contains(name);
        let required = self.run.spec.outputs.iter().flat_map(|outputs| &outputs.required);
        let missing: Vec<&str> = required.filter(is_missing).map(String::as_str).collect();
        (!missing.is_empty()).then(|| missing.join(", "))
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

    /// The action of the first failure rule that matches the agent's exit code.
    fn failure_rule(self, finding: &Finding) -> Option<RuleAction> {
        let code = finding.cause.exit_code?;
        Some(self.run.spec.failure_rules.iter().find(|rule| rule.exit_codes.contains(&code))?.action)
    }

    fn by_cause(self, head: &Head, finding: &Finding) -> (Option<Charge>, Next) {
        if let Some(damage) = finding.damage {
            return self.escalate(damage.into(), finding);
        }
        match finding.cause.reason {
            reason if is_own_failure(reason) => {
                match self.failure_rule(finding).unwrap_or(RuleAction::Retry) {
                    RuleAction::Retry => (Some(Charge::Failure), RETRY),
                    RuleAction::Escalate => self.escalate(Escalation::PermanentFailure, finding),
                    RuleAction::Fail => (None, Next::Fail),
                }
            }
            // The status has escalated already, as the journal was inaccessible. Recording this ending shows
            // that the journal is back, and a second escalation would undo a Retry or an edit that came
            // meanwhile.
            EndReason::StartFailed if is_escalated_in_status(self.status) => (None, RETRY),
            EndReason::StartFailed => self.escalate(Escalation::StartFailed, finding),
            // No agent was running, so no disruption is charged. The start timeout bounds these retries.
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
        // Use the pod's own spec hash, so that an edit which the attempt did not run
        // with still counts as new.
        let pod_spec_hash = finding.recipe.unwrap_or_else(|| self.run.pod_spec_hash());
        (None, Next::Escalate { reason, spec: self.spec_digest(reason, pod_spec_hash) })
    }

    /// A digest of the spec fields whose edit resumes a run that is escalated for `reason`.
    pub(super) fn spec_digest(self, reason: Escalation, pod_spec_hash: Id) -> Id {
        let spec = &self.run.spec;
        match reason {
            // The fix is outside the spec, so any edit is taken to mean that the fix has been made.
            Escalation::CheckpointMissing
            | Escalation::CheckpointCorrupt
            | Escalation::CheckpointIncompatible => Id::digest(&[
                self.run.owner_id().as_bytes(),
                &self.run.metadata.generation.unwrap_or_default().to_be_bytes(),
            ]),
            // A spawn was refused, for one of these.
            Escalation::ResourceBudgetExhausted if spec.children.is_some() => Id::digest(&[
                &pod_spec_hash.0,
                &serde_json::to_vec(&(&spec.children, &spec.budget)).unwrap_or_default(),
            ]),
            _ => {
                let rules = serde_json::to_vec(&(&spec.failure_rules, &spec.outputs)).unwrap_or_default();
                Id::digest(&[&pod_spec_hash.0, &rules, spec.start_timeout.0.as_bytes()])
            }
        }
    }
}
