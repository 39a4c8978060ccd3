//! Builds a whole status, in one place, from a phase and whatever was observed.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{AgentState, JournalState, context::PlanContext, view::View};
use crate::{
    api::{
        AgentRunStatus, AttemptStatus, CheckpointStatus, JournalStatus, MessageQueueStatus, Notice,
        PendingRequest, Phase, Reason, Spent, condition, format_duration, status_time,
    },
    journal::{
        Attempt, EndReason, Head, MessageCounts, Next, PastAttempt, Progress, RequestKind, SlotNumber,
    },
    util::text,
};

const MAX_MESSAGE_LEN: usize = 4096;
const ATTEMPTS_SHOWN: usize = 10;
const STEPS_BEFORE_WARNING: u64 = 3;

impl PlanContext<'_> {
    /// The journal's head, if it has been read, belongs to this run and is not deleted.
    pub(super) fn own_head(&self) -> Option<&Head> {
        match &self.seen.journal {
            JournalState::Read(head) if head.ledger.owner == self.run.owner_id() && !head.ledger.deleted => {
                Some(head)
            }
            _ => None,
        }
    }

    /// `Pending` until an agent has run, and `Recovering` after that.
    pub(super) fn waiting_phase(self) -> Phase {
        let ran = |past: &PastAttempt| {
            past.bound.is_some()
                && !matches!(past.ending.cause.reason, EndReason::Replaced | EndReason::StartFailed)
        };
        let past = self.own_head().is_some_and(|head| head.ledger.past.iter().any(ran));
        let shown = matches!(self.status.phase, Some(Phase::Running | Phase::Recovering | Phase::Waiting))
            || self.status.step.is_some();
        if past || shown { Phase::Recovering } else { Phase::Pending }
    }

    pub(super) fn waiting(self, notice: Notice) -> View {
        View::new(self.waiting_phase(), notice)
    }

    pub(super) fn status_of(self, view: View) -> Box<AgentRunStatus> {
        let generation = self.run.metadata.generation.unwrap_or_default();
        let notice = Notice {
            message: text::head(&text::printable(&view.notice.message), MAX_MESSAGE_LEN),
            ..view.notice.clone()
        };
        let mut status = AgentRunStatus {
            observed_generation: generation,
            phase: Some(view.phase),
            run_id: Some(self.run.run_id().to_owned()),
            next_attempt_at: view.next_attempt_at.map(status_time),
            starting_since: view.starting_since.map(status_time),
            start_time_used: view.start_time_used.map(format_duration),
            conditions: conditions(&self.status.conditions, &view, &notice, generation, self.now),
            reason: Some(notice.reason),
            message: Some(notice.message),
            ..self.status.clone()
        };
        if let Some(head) = self.own_head().filter(|head| !self.is_behind_status(head)) {
            self.show_journal(&mut status, head, &view);
        }
        if let Some(attempt) = status.attempt.map(Attempt) {
            self.show_current(&mut status, attempt, &view);
        }
        status.decision_token.get_or_insert_with(|| self.token(0));
        if view.phase.is_final() {
            status.finished_at.get_or_insert_with(|| status_time(self.now));
            // Only requests about unknown effects still matter after the run has finished.
            status.pending.retain(|request| request.kind == RequestKind::UnknownEffect.to_string());
        }
        self.warn_of_unreported_usage(&mut status, generation);
        Box::new(status)
    }

    /// Whether `head` is older than the status. A cached head may lack an attempt's start, an attempt's end
    /// or a decision that another operator replica has already shown.
    fn is_behind_status(self, head: &Head) -> bool {
        let (attempt, status) = (head.ledger.attempt.0, self.status);
        let has_ended =
            || status.attempts.iter().any(|shown| shown.number == attempt && shown.ended_at.is_some());
        let is_decided =
            || status.decision_token.as_ref().is_some_and(|it| *it != self.token(head.ledger.decisions));
        let has_news = || {
            self.report_of(head.ledger.attempt)
                .is_some_and(|report| report.ledger_slot > Some(head.ledger_slot()))
        };
        attempt < status.attempt.unwrap_or_default()
            || (!self.seen.live && (has_ended() || is_decided() || has_news()))
    }

    /// Adds a condition for budgeted counters that the agent does not report. Such a budget, perhaps
    /// misspelt, would never stop anything.
    fn warn_of_unreported_usage(self, status: &mut AgentRunStatus, generation: i64) {
        let reported = |counter: &&String| {
            // A parent may leave all the work to its children, and each of those warns for itself.
            status.children.is_some()
                || status.spent.as_ref().is_some_and(|spent| spent.usage.contains_key(*counter))
        };
        let silent: Vec<&str> = self
            .run
            .spec
            .budget
            .usage
            .keys()
            .filter(|counter| !reported(counter))
            .map(String::as_str)
            .collect();
        let reports = status.attempt.and_then(|attempt| self.report_of(Attempt(attempt))?.progress.as_ref());
        let steps = reports
            .into_iter()
            .chain(self.own_head().map(|head| &head.progress))
            .map(|progress| progress.steps.saturating_sub(self.own_head().map_or(0, inherited_steps)))
            .max();
        let warned = self
            .status
            .conditions
            .iter()
            .any(|condition| condition.type_ == Reason::UsageUnreported.as_str());
        if !silent.is_empty()
            && (warned || steps >= Some(STEPS_BEFORE_WARNING) || status.phase == Some(Phase::Succeeded))
        {
            let message =
                format!("spec.budget.usage limits {}, which the agent has not reported", silent.join(", "));
            status.conditions.push(condition(
                &self.status.conditions,
                Reason::UsageUnreported.as_str(),
                true,
                (Reason::UsageUnreported.as_str(), &message),
                generation,
                self.now,
            ));
        }
    }

    fn show_journal(self, status: &mut AgentRunStatus, head: &Head, view: &View) {
        let ledger = &head.ledger;
        status.journal.get_or_insert_with(|| JournalStatus { id: head.id.to_string(), slot: 0 });
        // The current attempt counts in whole minutes, or every Lease renewal would cause a status write.
        let active_ms = ledger.active_ms + self.active_ms(head) / 60_000 * 60_000;
        status.spent = Some(Spent {
            failures: ledger.spent.failures,
            disruptions: ledger.spent.disruptions,
            deferrals: ledger.streak.deferrals,
            active_time: format_duration(std::time::Duration::from_secs(active_ms / 1000)),
            usage: status.spent.take().unwrap_or_default().usage,
        });
        show_progress(status, head.slot, &head.progress);
        status.decision_token = Some(self.token(ledger.decisions));
        status.children = self.children_status(head);
        let queue = |(key, counts): (&String, &MessageCounts)| MessageQueueStatus {
            key: text::printable(key),
            accepted: counts.accepted,
            taken: counts.taken,
        };
        status.messages = ledger.messages.iter().map(queue).collect();
        let pending = ledger
            .pending
            .iter()
            .filter(|request| request.kind != RequestKind::Sleep || request.until > Some(self.now));
        status.pending = pending
            .map(|request| PendingRequest {
                id: request.id.clone(),
                kind: request.kind.to_string(),
                key: text::printable(&request.key),
                // A runtime of an earlier release leaves invisible characters in its excerpt.
                subject: request.subject.as_deref().map(text::printable),
                until: request.until.map(status_time),
            })
            .collect();
        let open = self.status.attempts.iter().find(|shown| shown.number == ledger.attempt.0);
        status.attempts = ledger.past.iter().map(|past| self.show_past(past)).collect();
        if view.starting_since.is_some() || ledger.bound.is_some() || self.pod_of(ledger.attempt).is_some() {
            let resumed_from = match &ledger.bound {
                Some(bound) => bound.resumed_from,
                None => head.progress.checkpoint.as_ref().map(|checkpoint| checkpoint.number),
            };
            let (number, made) = (ledger.attempt.0, self.pod_of(ledger.attempt));
            let pod_name = Some(made.map_or_else(|| self.run.pod_name(number), |pod| pod.name.clone()));
            status.attempts.push(AttemptStatus {
                number,
                pod_name,
                resumed_from,
                ..open.cloned().unwrap_or_default()
            });
        }
        status.attempts.drain(..status.attempts.len().saturating_sub(ATTEMPTS_SHOWN));
        status.attempt = status.attempts.last().map(|last| last.number);
        status.pod_name = status.attempts.last().and_then(|last| last.pod_name.clone());
        if let Some(cancelled) = &ledger.cancelled {
            status.finished_at.get_or_insert(status_time(cancelled.at));
            status.cancelled_by = None;
        } else if let Some(last) = ledger
            .last()
            .filter(|_| status.cancelled_by.is_none() && view.phase.is_final() && ledger.is_finished())
        {
            status.finished_at = Some(status_time(last.at));
            if let Next::Succeed { outputs: Some(outputs) } = &last.ending.next {
                status.outputs = serde_json::from_str(outputs).ok().flatten();
            }
        }
    }

    fn show_past(self, past: &PastAttempt) -> AttemptStatus {
        let (number, cause, bound) = (past.ending.attempt.0, &past.ending.cause, past.bound.as_ref());
        AttemptStatus {
            number,
            pod_name: Some(bound.map_or_else(|| self.run.pod_name(number), |bound| bound.pod.name.clone())),
            node: cause.node.clone().or_else(|| bound.map(|bound| bound.pod.node.clone())),
            started_at: bound.map(|bound| status_time(bound.at)),
            ended_at: Some(status_time(past.at)),
            resumed_from: bound.and_then(|bound| bound.resumed_from),
            reason: Some(cause.reason.to_string()),
            message: Some(text::printable(&cause.message)),
            exit_code: cause.exit_code,
            charge: past.ending.charge.map(|charge| charge.to_string()),
        }
    }

    /// Adds what the pod and the Lease say about an attempt that has not ended.
    fn show_current(self, status: &mut AgentRunStatus, attempt: Attempt, view: &View) {
        let Some(shown) = status.attempts.last_mut().filter(|shown| shown.ended_at.is_none()) else { return };
        if let Some(pod) = self.pod_of(attempt) {
            shown.node = pod.node.clone();
            if let AgentState::Running { since } = pod.agent {
                shown.started_at = since.map(status_time);
            }
            if view.stopping.is_some() || pod.deleting.is_none() {
                shown.reason = view.stopping.map(|reason| reason.to_string());
            }
        }
        if let Some(report) = self.report_of(attempt)
            && let Some(progress) = &report.progress
        {
            show_progress(status, report.slot, progress);
        }
    }
}

/// Copies `progress` into the status unless the status has a later slot, so that progress never goes back.
fn show_progress(status: &mut AgentRunStatus, slot: SlotNumber, progress: &Progress) {
    let Some(journal) = status.journal.as_mut().filter(|journal| slot.0 >= journal.slot) else { return };
    journal.slot = slot.0;
    status.step = progress.step.as_deref().map(text::printable);
    status.spent.get_or_insert_default().usage = progress.usage.clone();
    status.last_checkpoint = progress.checkpoint.as_ref().map(|checkpoint| CheckpointStatus {
        number: checkpoint.number,
        step: text::printable(&checkpoint.step),
        time: status_time(checkpoint.at),
    });
}

/// Builds the conditions. `Ready` is always present, and the others only while true, as kstatus expects.
fn conditions(
    previous: &[Condition],
    view: &View,
    notice: &Notice,
    generation: i64,
    now: Timestamp,
) -> Vec<Condition> {
    let phase = view.phase;
    let holding: &[&str] = match phase {
        Phase::Pending | Phase::Running | Phase::Recovering => &["Reconciling"],
        Phase::Waiting => &["Reconciling", "Waiting"],
        Phase::Cancelled => &["Stalled"],
        Phase::Suspended => &["Suspended"],
        Phase::Escalated => &["Stalled", "Escalated"],
        Phase::Succeeded => &["Succeeded"],
        Phase::Failed => &["Stalled", "Failed"],
    };
    let why = (notice.reason.as_str(), notice.message.lines().next().unwrap_or_default());
    let holding = holding.iter().copied().chain(view.blockage.map(<&str>::from));
    let all = std::iter::once(("Ready", phase == Phase::Succeeded)).chain(holding.map(|kind| (kind, true)));
    all.map(|(kind, holds)| condition(previous, kind, holds, why, generation, now)).collect()
}

/// How many steps a fork has from its source, whose usage it does not count.
fn inherited_steps(Head { ledger, progress, .. }: &Head) -> u64 {
    let first = ledger.past.iter().filter_map(|past| past.bound.as_ref()).chain(&ledger.bound).next();
    ledger.origin.as_ref().map_or(0, |_| first.map_or(progress.steps, |bound| bound.steps))
}
