//! A child's side of its parent: it is suspended and cancelled with it.
//!
//! The child looks up, and the parent does nothing. That also reaches a child whose creation was on its way when
//! the parent ended.

use super::{Action, JournalState, LeaseState, context::PlanContext, family::ParentOrder, view::View};
use crate::{
    api::{CancelledBy, DecisionAction, Phase, Reason},
    journal::{Cause, Decision, EndReason, Record},
};

impl PlanContext<'_> {
    pub(super) fn is_suspended(self) -> bool {
        self.run.spec.suspend || matches!(self.seen.family.order, ParentOrder::Hold(_))
    }

    pub(super) fn suspended(self) -> View {
        let why = match &self.seen.family.order {
            ParentOrder::Hold(why) if !self.run.spec.suspend => why,
            _ => "spec.suspend is true; clear it to go on",
        };
        View::new(Phase::Suspended, Reason::Suspended.notice(why))
    }

    /// The next action towards cancelling a run that has not finished, if its parent calls for that.
    pub(super) fn cancel_with_parent(self) -> Option<Action> {
        let ParentOrder::Cancel(by, why) = &self.seen.family.order else { return None };
        let (comment, has_lease) = (Some((*why).to_owned()), matches!(self.seen.lease, LeaseState::Own(_)));
        match (&self.seen.journal, self.own_head()) {
            (JournalState::Unread, _) => Some(Action::Observe),
            // It has its result already, and is about to show it.
            (JournalState::Read(head), _) if head.ledger.is_finished() && !self.seen.input_differs => None,
            (_, Some(head)) if has_lease => {
                let cause = Cause::new(EndReason::Cancelled, format!("{by} cancelled the run"));
                let cancel = Decision { comment, ..Decision::own(DecisionAction::Cancel, by) };
                let record = Action::Append { record: Record::Decided(Box::new(cancel)), mark: false };
                Some(self.end_attempt(head, cause).unwrap_or(record))
            }
            _ => Some(self.cancel_in_status(CancelledBy {
                name: by.clone(),
                uid: by.clone(),
                by: by.clone(),
                comment,
            })),
        }
    }
}
