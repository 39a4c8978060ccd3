//! A parent's side of its children: which are to start, recording their ends, and showing them.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, LeaseState, Observed,
    context::PlanContext,
    family::{ChildView, NAMES_SHOWN},
};
use crate::{
    api::{AgentRun, AgentRunStatus, ChildrenStatus, Notice, Reason, status_of},
    journal::{Head, Record, SlotNumber},
};

/// The most ends in one record, and about the most bytes of outputs.
const MAX_ENDS: (usize, usize) = (64, 512 << 10);
/// The most ends in a record that races with a running agent. Each try reads the journal of each child, and may lose.
const MAX_RACING_ENDS: usize = 2;
/// How many children are created at once.
const CREATED_AT_ONCE: usize = 16;
/// How soon a child that could not be created is tried again.
pub(super) const CREATION_RETRY: Duration = Duration::from_secs(10);

/// The children whose AgentRuns are to be created now. Each is safe to create twice, since its name is fixed.
///
/// This is asked only once the run has nothing else to do, so that a large fan-out delays no takeover.
pub fn children_to_start(run: &AgentRun, seen: &Observed, now: Timestamp) -> Vec<SlotNumber> {
    let context = PlanContext { run, status: status_of(run), seen, now };
    let may_start = matches!(seen.lease, LeaseState::Own(_))
        && seen.store.is_ok()
        && seen.family.obstacle.is_none()
        && run.metadata.deletion_timestamp.is_none()
        && !context.is_suspended()
        && !context.status.phase.is_some_and(|phase| phase.is_final());
    let head = context.own_head().filter(|head| may_start && !head.ledger.is_finished());
    head.map(|head| context.due_children(head).into_iter().take(CREATED_AT_ONCE).collect())
        .unwrap_or_default()
}

/// Whether `new` must be stored before a child is created, as the child goes by it.
pub fn children_need(new: &AgentRunStatus, stored: &AgentRunStatus) -> bool {
    let read = |status: &AgentRunStatus| {
        let cancelling = status.children.as_ref().and_then(|children| children.cancelling.clone());
        (
            status.journal.as_ref().map(|journal| journal.id.clone()),
            cancelling,
            status.phase == Some(crate::api::Phase::Suspended),
        )
    };
    read(new) != read(stored)
}

impl<'a> PlanContext<'a> {
    fn child(self, head: &Head, slot: SlotNumber) -> Option<&'a ChildView> {
        self.seen.family.children.get(&(head.id, slot)).map(|view| &**view)
    }

    /// The views of the children that the journal has no end of.
    fn open_children(self, head: &Head) -> impl Iterator<Item = &'a ChildView> {
        head.ledger
            .children
            .open
            .iter()
            .flat_map(|(_, slots)| slots.iter())
            .filter_map(move |slot| self.child(head, slot))
    }

    /// The children that have no AgentRun, and whose turn it is. One that is to be cancelled is created all the
    /// same, and cancels itself: a request to create it may be on its way already.
    ///
    /// A child's turn follows from the journal and from other children's ends, both of which only move forward. So
    /// a group keeps its limit however stale the caches are.
    fn due_children(self, head: &Head) -> Vec<SlotNumber> {
        let (cancelling, mut due) = (head.ledger.cancelling(), Vec::new());
        let has_budget =
            !self.is_overdrawn(head) && self.run.deadline().is_none_or(|deadline| self.now < deadline);
        for (group, slots) in &head.ledger.children.open {
            let limit = if has_budget { group.map_or(usize::MAX, |group| group.limit as usize) } else { 0 };
            let views = slots.iter().map(|slot| (slot, self.child(head, slot)));
            for (place, (slot, view)) in
                views.filter(|(_, view)| view.is_none_or(|view| view.end.is_none())).enumerate()
            {
                due.extend((view.is_none() && (place < limit || cancelling.contains(slot))).then_some(slot));
            }
        }
        due
    }

    /// Whether what is reserved no longer fits the budget. Each run may overshoot its share by its last calls, and
    /// starting one child after another would otherwise add all those up.
    fn is_overdrawn(self, head: &Head) -> bool {
        let charged = head.ledger.children.charged();
        self.run.spec.budget.usage.iter().any(|(counter, limit)| {
            [&charged.usage, &head.progress.usage]
                .into_iter()
                .filter_map(|usage| usage.get(counter))
                .sum::<f64>()
                > limit + 1e-9
        })
    }

    /// Whether some child will end without a person's raising this run's budget.
    pub(super) fn has_children_under_way(self, head: &Head) -> bool {
        self.open_children(head).next().is_some() || !self.due_children(head).is_empty()
    }

    /// Records the children that have ended. A final status never changes, so a cached one will do.
    pub(super) fn record_ends(self, head: &Head) -> Option<Action> {
        let mut ended: Vec<_> = self.open_children(head).filter_map(|view| view.end.as_ref()).collect();
        ended.sort_by_key(|(end, at)| (*at, end.child));
        let mut size = 0;
        let most = if head.has_agent() { MAX_RACING_ENDS } else { MAX_ENDS.0 };
        let fitting = ended.into_iter().take(most).take_while(|(end, _)| {
            let before = size;
            size += end.outputs.as_ref().map_or(0, String::len);
            before < MAX_ENDS.1
        });
        let ends: Vec<_> = fitting.map(|(end, _)| end.clone()).collect();
        let may_write = !self.yields_to_the_agent() && !head.ledger.is_finished();
        (may_write && !ends.is_empty())
            .then_some(Action::Append { record: Record::ChildrenEnded(ends), mark: false })
    }

    pub(super) fn children_status(self, head: &Head) -> Option<ChildrenStatus> {
        let children = Some(&head.ledger.children).filter(|children| !children.is_empty())?;
        let escalated =
            || self.open_children(head).filter(|_| !head.ledger.is_finished()).map(|view| &view.escalated);
        Some(ChildrenStatus {
            spawned: children.spawned,
            unfinished: children.unfinished() as u32,
            succeeded: children.succeeded,
            failed: children.failed,
            cancelled: children.cancelled,
            escalated: escalated().map(|(count, _)| *count).fold(0, u32::saturating_add),
            escalated_names: escalated().flat_map(|(_, names)| names).take(NAMES_SHOWN).cloned().collect(),
            usage: children.used.usage.clone(),
            reserved: children.reserved.usage.clone(),
            cancelling: Some(head.ledger.cancelling()).filter(|slots| !slots.is_empty()).map(String::from),
            blocked: self.seen.family.obstacle.as_deref().map(crate::util::text::printable),
        })
    }

    /// What a run that waits for its children shows.
    pub(super) fn children_notice(self, head: &Head) -> Notice {
        let ChildrenStatus { spawned, unfinished, escalated, escalated_names, blocked, .. } =
            self.children_status(head).unwrap_or_default();
        let waits = format!("the run waits for its children; {unfinished} of {spawned} have not ended");
        match (blocked, escalated_names.join(", ")) {
            (Some(why), _) => Reason::ChildRefused.notice(format!("{waits}, and {why}")),
            _ if escalated == 0 => Reason::AwaitingChildren.notice(waits),
            (_, name) if escalated == 1 => Reason::ChildEscalated
                .notice(format!("{waits}. The run {name} is escalated: help it on, or cancel it")),
            (_, names) => Reason::ChildEscalated.notice(format!(
                "{waits}. {escalated} runs are escalated, such as {names}: help them on, or cancel them"
            )),
        }
    }
}
