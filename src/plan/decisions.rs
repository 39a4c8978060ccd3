//! Validates and applies AgentRunDecisions. A valid one is journalled before anything follows from it.

use super::{
    Action, Finding, JournalState, LeaseState,
    context::PlanContext,
    messages::{self, is_mistyped},
    view::View,
};
use crate::{
    api::{
        AgentRunDecision, AgentRunDecisionSpec, AgentRunDecisionStatus, CancelledBy, DecisionAction,
        DecisionPhase, Notice, Phase, Reason, names::EFFECTS_SEEN_ANNOTATION,
    },
    journal::{
        Cause, Decision, EndReason, Head, RECENT_SIGNALS, Record, Request, RequestKind, Verdict, reference,
    },
    util::{ambient::Id, text},
};

const MAX_VALUE_LEN: usize = 256 << 10;
/// The most decisions that may be applied but not yet confirmed. The ledger remembers only the latest 16.
const MAX_UNCONFIRMED: usize = 8;
/// How many races for a slot a decision may lose in one pass. An agent that commits continuously wins every
/// race, as it never has to read.
const MAX_LOST_RACES: u32 = 3;

fn uid(decision: &AgentRunDecision) -> &str {
    decision.metadata.uid.as_deref().unwrap_or_default()
}

fn settle(decision: &AgentRunDecision, phase: DecisionPhase, Notice { reason, message }: Notice) -> Action {
    Action::Settle {
        uid: uid(decision).to_owned(),
        status: AgentRunDecisionStatus { phase, reason, message: text::printable(&message) },
    }
}

fn confirm(decision: &AgentRunDecision) -> Action {
    let what = if decision.spec.is_message() { "a message".into() } else { decision.spec.action.to_string() };
    settle(
        decision,
        DecisionPhase::Applied,
        Reason::Applied.notice(format!("{what} by {}", decision.spec.by)),
    )
}

fn refuse(decision: &AgentRunDecision, why: Notice) -> Action {
    settle(decision, DecisionPhase::Refused, why)
}

fn cancelled_by(decision: &AgentRunDecision) -> CancelledBy {
    let (name, spec) = (decision.metadata.name.clone().unwrap_or_default(), &decision.spec);
    CancelledBy { name, uid: uid(decision).to_owned(), by: spec.by.clone(), comment: spec.comment.clone() }
}

fn finished() -> Notice {
    Reason::RunFinished.notice("the run has finished, and takes no more decisions")
}

fn unknown_request(decision: &AgentRunDecision) -> Notice {
    let message = format!(
        "{} is neither in the run's status.pending nor its status.decisionToken: it has been decided already, \
         its subject has changed, or it belongs to another run",
        decision.spec.request
    );
    Reason::UnknownRequest.notice(message)
}

fn crosses_unseen_effects(head: &Head, decision: &AgentRunDecision) -> bool {
    let seen = decision.metadata.annotations.as_ref().and_then(|all| all.get(EFFECTS_SEEN_ANNOTATION));
    seen.is_some_and(|seen| *seen != head.effects_mark().to_string())
}

impl PlanContext<'_> {
    /// The decision token after `decisions` decisions. It covers the run's UID, so that no decision outlives
    /// the object that it was made for.
    pub(super) fn token(self, decisions: u64) -> String {
        reference(Id::digest(&[self.run.owner_id().as_bytes(), &decisions.to_be_bytes()]))
    }

    /// Whether the decision's request is the current token. An early signal may name an earlier token of this
    /// object, since signals that are sent together all name the same one. Only its key keeps it from acting
    /// twice, so the token must be recent enough that the ledger remembers every signal since.
    fn names_a_usable_token(self, spec: &AgentRunDecisionSpec, decisions: u64) -> bool {
        let is_early_signal = spec.action == DecisionAction::Signal && spec.key.is_some();
        let oldest = decisions.saturating_sub(if is_early_signal { RECENT_SIGNALS as u64 } else { 0 });
        (oldest..=decisions).rev().any(|count| self.token(count) == spec.request)
    }

    fn is_applied(self, decision: &AgentRunDecision) -> bool {
        self.status.cancelled_by.as_ref().is_some_and(|cancel| cancel.uid == uid(decision))
            || matches!(&self.seen.journal, JournalState::Read(head) if head.ledger.decided.iter().any(|known| known == uid(decision)))
    }

    /// Marks a decision as Applied, but only once the run's stored status shows its result.
    pub(super) fn confirm_decisions(self, action: Action) -> Action {
        match (action, self.seen.decisions.iter().find(|decision| self.is_applied(decision))) {
            (Action::Rest(status, _), Some(_)) if *status != *self.status => Action::Save(status),
            (Action::Rest(..), Some(decision)) => confirm(decision),
            (Action::Rest(status, wake), None) if !self.seen.decisions.is_empty() => Action::Rest(
                status,
                Some(wake.map_or(super::context::POLL, |wake| wake.min(super::context::POLL))),
            ),
            (action, _) => action,
        }
    }

    /// The next action for the oldest decision that can make progress. A decision that must wait for the
    /// store does not hold up a Cancel behind it. It is chosen among the `messages`, or among all the others.
    pub(super) fn process_next_decision(self, messages: bool) -> Option<Action> {
        let (applied, open): (Vec<_>, Vec<_>) =
            self.seen.decisions.iter().partition(|decision| self.is_applied(decision));
        if applied.len() >= MAX_UNCONFIRMED {
            // The one that the ledger will forget first.
            let place = |it: &&AgentRunDecision| {
                self.own_head()?.ledger.decided.iter().position(|known| known == uid(it))
            };
            return applied.into_iter().min_by_key(place).map(confirm);
        }
        open.into_iter()
            .filter(|it| it.spec.is_message() == messages)
            .find_map(|decision| self.process_decision(decision))
    }

    /// Whether this pass has lost so many races for a slot that it should try again later.
    pub(super) fn yields_to_the_agent(self) -> bool {
        self.seen.decisions_outrun >= MAX_LOST_RACES
    }

    /// The next action for one decision, or `None` if the decision has to wait.
    fn process_decision(self, decision: &AgentRunDecision) -> Option<Action> {
        let names_token = self.status.decision_token.as_ref() == Some(&decision.spec.request);
        let (action, own) = (decision.spec.action, matches!(self.seen.lease, LeaseState::Own(_)));
        let superseded = self.status.has_reason(Reason::Superseded);
        match &self.seen.journal {
            JournalState::Unread => Some(Action::Observe),
            _ if self.status.phase.is_some_and(Phase::is_final) => {
                self.is_known_unapplied(names_token).then(|| refuse(decision, finished()))
            }
            JournalState::Read(head) if self.seen.input_differs && self.status.is_input_conflict() => {
                match action {
                    DecisionAction::Cancel if names_token && self.own_head().is_none() => {
                        Some(self.cancel_in_status(cancelled_by(decision)))
                    }
                    // The decision is journalled next, as for any run that has its journal.
                    DecisionAction::Retry if names_token && !head.ledger.is_finished() => {
                        (own && self.running_pod_of_other_run().is_none()).then(|| self.take_journal(head))
                    }
                    _ => Some(refuse(decision, self.conflict_notice(head))),
                }
            }
            JournalState::Read(head)
                if let Some(own_head) = self.own_head()
                    && std::ptr::eq(head, own_head) =>
            {
                // Only `/v1/waits` hands an answer to the agent, and without an answer it stops the attempt.
                // So an answer can wait until the agent commits less often, and must not hold up a Cancel or
                // a takeover meanwhile.
                let yields = (self.yields_to_the_agent() && !matches!(action, DecisionAction::Cancel | DecisionAction::Rewind))
// A runtime of the first release could not read a message.
|| (decision.spec.is_message() && head.ledger.writable_version() < 2);
                // A leader that cannot read the journal may still cancel in the status, as long as the status
                // shows this token. So the status must be updated before such a Cancel is refused. This needs
                // a live read, as a cached head may itself be behind.
                let status_is_behind = head.ledger.is_finished()
                    || (!superseded && decision.spec.request != self.token(head.ledger.decisions));
                let awaits_status =
                    self.seen.live && action == DecisionAction::Cancel && names_token && status_is_behind;
                (own && !yields && !awaits_status).then(|| match self.status {
                    // Save the journal's id first, or a run that is then cancelled in its status would not
                    // know that it has a journal.
                    status if status.phase.is_some() && status.journal.is_none() => {
                        Action::Save(self.status_of(View::unchanged(status)))
                    }
                    _ => self.apply(head, decision, superseded && names_token),
                })
            }
            JournalState::Read(head)
                if superseded
                    && own
                    && names_token
                    && action == DecisionAction::Retry
                    && !head.ledger.deleted
                    && !(self.seen.input_differs && head.ledger.is_finished()) =>
            {
                Some(self.take_journal(head))
            }
            _ if action == DecisionAction::Cancel && names_token => {
                Some(self.cancel_in_status(cancelled_by(decision)))
            }
            // Wait for the journal: the token may have changed because this very decision was applied.
            JournalState::Unavailable(_) if self.status.journal.is_some() => None,
            JournalState::Damaged(damage) => {
                Some(refuse(decision, Reason::JournalUnreadable.notice(&damage.message)))
            }
            JournalState::Absent if self.run.spec.resume_only && action != DecisionAction::Cancel => {
                Some(refuse(decision, Reason::JournalUnreadable.notice("the run has no journal to resume")))
            }
            _ if self.status.has_reason(Reason::ForkRefused) && action != DecisionAction::Cancel => {
                Some(refuse(decision, Reason::JournalUnreadable.notice("the fork has not been made")))
            }
            // Refuse only if no unread journal could hold a pending request that the status lacks.
            _ if action == DecisionAction::Cancel
                || superseded
                || (self.status.journal.is_none()
                    && self.run.spec.run_id.is_none()
                    && !names_token
                    && !decision.spec.is_message()) =>
            {
                self.status.decision_token.is_some().then(|| refuse(decision, unknown_request(decision)))
            }
            _ => None,
        }
    }

    /// Whether a pending decision of a finished run is certain not to have been applied. It may have been
    /// applied and not confirmed, which in general only the journal can tell.
    fn is_known_unapplied(self, names_token: bool) -> bool {
        match self.seen.journal {
            // An applied decision changes the token, and a run that finished through
            // its journal shows the last token.
            JournalState::Unavailable(_) => {
                self.status.journal.is_none() || (names_token && self.status.cancelled_by.is_none())
            }
            // Until the journal has the Cancel, a write that timed out may yet take its next slot.
            _ => self.record_cancel().is_none(),
        }
    }

    /// Confirms an applied decision before its run is deleted, after which nothing shows that it was applied.
    pub(super) fn confirm_before_deletion(self) -> Option<Action> {
        self.seen.decisions.iter().find(|decision| self.is_applied(decision)).map(confirm)
    }

    /// Cancels a run whose journal cannot be written, or belongs to another run. The status records the
    /// Cancel until the journal can.
    pub(super) fn cancel_in_status(self, cancel: CancelledBy) -> Action {
        if !self.seen.identity_dropped {
            return Action::DropIdentity;
        }
        let mut status = self.status_of(View::cancelled(&cancel.by, cancel.comment.as_deref()));
        status.cancelled_by = Some(cancel);
        Action::Save(status)
    }

    /// Whether the status holds a Cancel that may still have to be written to the journal.
    pub(super) fn has_unrecorded_cancel(self) -> bool {
        self.status.cancelled_by.is_some() && self.status.journal.is_some()
    }

    /// Writes a Cancel that only the status has to the journal, or else an object
    /// with the same run id would resume the run.
    pub(super) fn record_cancel(self) -> Option<Action> {
        let (cancel, head) = (self.status.cancelled_by.as_ref()?, self.own_head()?);
        if head.ledger.is_finished() {
            return None;
        }
        let decision = Decision {
            name: cancel.name.clone(),
            uid: cancel.uid.clone(),
            action: DecisionAction::Cancel,
            by: cancel.by.clone(),
            comment: cancel.comment.clone(),
            value: None,
            request: None,
            key: None,
            checkpoint: None,
        };
        Some(Action::Append {
            record: Record::Decided(Box::new(decision)),
            mark: head.ledger.bound.is_some(),
        })
    }

    /// Refuses an invalid decision, or journals a valid one. A Cancel or a Rewind first ends the attempt.
    fn apply(self, head: &Head, decision: &AgentRunDecision, token_is_shown: bool) -> Action {
        let spec = &decision.spec;
        let checked =
            self.check_any(head, spec).and_then(|()| match messages::queue_of(spec, &head.ledger) {
                Some(queue) => queue.map(|key| (None, Some(key))),
                None => self.check(head, decision, token_is_shown).map(|request| (request, None)),
            });
        let (request, queue) = match checked {
            Ok(checked) => checked,
            Err(why) => return refuse(decision, why),
        };
        let ends = match spec.action {
            DecisionAction::Cancel => {
                Some(Cause::new(EndReason::Cancelled, format!("{} cancelled the run", spec.by)))
            }
            DecisionAction::Rewind => {
                Some(Cause::new(EndReason::Rewound, format!("{} rewound the run", spec.by)))
            }
            _ => None,
        };
        // No attempt starts while a decision is waiting to be processed, so the
        // current one can be ended first.
        if let Some(action) = ends.and_then(|cause| self.end_attempt(head, cause)) {
            return action;
        }
        let decision = Decision {
            name: decision.metadata.name.clone().unwrap_or_default(),
            uid: uid(decision).to_owned(),
            action: spec.action,
            by: spec.by.clone(),
            comment: spec.comment.clone(),
            value: spec.value.as_ref().map(|value| value.text().to_owned()),
            key: queue.map(String::from).or(spec.key.clone().filter(|_| request.is_none())),
            checkpoint: spec.checkpoint,
            request: request.cloned(),
        };
        let record = if queue.is_some() { Record::Message } else { Record::Decided };
        Action::Append { record: record(Box::new(decision)), mark: false }
    }

    /// The next action towards ending the current attempt, if it has begun. `cause` counts unless it is over anyway.
    pub(super) fn end_attempt(self, head: &Head, cause: Cause) -> Option<Action> {
        let (attempt, pod) = (head.ledger.attempt, self.pod_of(head.ledger.attempt));
        let own = || Finding { active_ms: self.active_ms(head), ..Finding::new(attempt, cause) };
        (pod.is_some() || head.ledger.bound.is_some())
            .then(|| self.take_over(head, self.find_ending(head, pod).unwrap_or_else(own)))
    }

    /// The checks that every decision must pass.
    fn check_any(self, Head { ledger, .. }: &Head, spec: &AgentRunDecisionSpec) -> Result<(), Notice> {
        let is_completing = matches!(ledger.verdict, Some(Verdict::Complete { .. }));
        if ledger.is_finished() || (is_completing && spec.action == DecisionAction::Signal) {
            Err(finished())
        } else if spec.value.as_ref().is_some_and(|value| value.text().len() > MAX_VALUE_LEN) {
            Err(Reason::TooLarge
                .notice(format!("spec.value is over the limit of {} KiB", MAX_VALUE_LEN >> 10)))
        } else {
            Ok(())
        }
    }

    /// Validates a decision against the ledger, and returns the request that it answers, if any.
    fn check<'h>(
        self,
        head: &'h Head,
        decision: &AgentRunDecision,
        token_is_shown: bool,
    ) -> Result<Option<&'h Request>, Notice> {
        use DecisionAction::*;
        let (spec, ledger) = (&decision.spec, &head.ledger);
        let wrong = |message: String| Err(Reason::WrongAction.notice(message));
        if let Some(request) = ledger.pending.iter().find(|request| request.id == spec.request) {
            return match (request.kind, spec.action) {
                (RequestKind::Approval, Approve | Reject) => Ok(Some(request)),
                (RequestKind::Signal, Signal) if spec.key.as_ref().is_none_or(|key| *key == request.key) => {
                    Ok(Some(request))
                }
                (kind, MarkApplied | MarkNotApplied) if kind.is_about_an_effect() => Ok(Some(request)),
                (kind, action) => wrong(format!("{action} does not answer the {kind} {:?}", request.key)),
            };
        }
        if !token_is_shown && !self.names_a_usable_token(spec, ledger.decisions) {
            return Err(unknown_request(decision));
        }
        match (spec.action, &spec.key, spec.checkpoint) {
            (Signal, Some(key), _) if ledger.was_signalled(key) => {
                Err(Reason::AlreadySignalled.notice(format!("the signal {key:?} has been sent already")))
            }
            (Signal, Some(key), _) => {
                // The signal's wait may have begun since the signal was sent.
                let waiting =
                    ledger.pending.iter().find(|request| request.clashes_with(RequestKind::Signal, key));
                if waiting.is_none() && is_mistyped(key) {
                    return wrong(format!(
                        "the run does not wait for the signal {key:?}, and a key with a space at either end or an \
                         invisible character is not kept for later; check the key"
                    ));
                }
                Ok(waiting)
            }
            (Rewind, _, Some(number)) if !ledger.can_rewind_to(number, &head.progress) => {
                Err(Reason::NoSuchCheckpoint.notice(format!(
                    "checkpoint {number} was never written, or has been pruned or rewound over"
                )))
            }
            (Rewind, ..) if crosses_unseen_effects(head, decision) => Err(Reason::EffectsChanged.notice(
                "the run has begun effects since they were listed, so nothing was rewound; look at the list \
                 again, or suspend the run first",
            )),
            (Retry, ..)
                if self.status.phase != Some(Phase::Escalated)
                    && !self.status.has_reason(Reason::Backoff) =>
            {
                Err(Reason::NotEscalated.notice("Retry is for a run that is escalated, or backing off"))
            }
            (Retry | Rewind | Cancel, ..) => Ok(None),
            (Signal, ..) => wrong("a Signal needs an id from status.pending, or else spec.key".into()),
            (action, ..) => {
                wrong(format!("{action} needs an id from status.pending, not the decision token"))
            }
        }
    }
}
