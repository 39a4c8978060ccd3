//! What a status may say, and what must hold when a history is over.

use std::{sync::Arc, time::Duration};

use agentrun::{
    api::{AgentRun, AgentRunDecision, AgentRunStatus, DecisionAction, DecisionPhase, OnDelete, Phase},
    journal::Known,
    util::ambient::Id,
};
use tokio::time::Instant;

use super::{Book, Oracle};
use crate::{
    network::Link,
    program::{self, Op},
    tally::Event,
    world::{Invariant::*, Site, say},
};

impl Oracle {
    fn book_in(&self, status: &AgentRunStatus) -> Option<(Id, &Book)> {
        let id = Known::from(status.journal.as_ref()?).id;
        Some((id, self.books.get(&id)?))
    }

    pub fn note_operator_write(&mut self, link: &Link) {
        self.operator_writes += 1;
        let last = self.last_writer.replace((link.process.name.clone(), Instant::now()));
        if last.is_some_and(|(who, when)| {
            who != link.process.name && when.elapsed() < Duration::from_millis(100)
        }) {
            self.world.count(Event::PassesAtOnce);
        }
    }

    pub fn status_written(&mut self, link: &Link, old: Option<&AgentRunStatus>, new: &AgentRunStatus) {
        let (phase, reason) = (new.phase.unwrap(), new.reason.as_deref().unwrap());
        let (attempt, slot) = (new.attempt.unwrap_or_default(), new.journal.as_ref().map_or(0, |it| it.slot));
        say!(
            self.world,
            link.process,
            "{} status: {phase:?} {reason}, attempt {attempt}, slot {slot}: {}",
            self.name,
            new.summary()
        );
        self.cancelled_in_status.extend(new.cancelled_by.iter().map(|cancel| cancel.uid.clone()));
        let before = old.and_then(|old| old.phase);
        self.world.require(
            before.is_none_or(|before| !before.is_final() || before == phase),
            HonestResult,
            || format!("a run that was {before:?} is now {phase:?}"),
        );
        self.show_for_children(old, new);
        self.show_for_forks(&link.site, new);
        // A child that is created again never starts afresh.
        let is_purged_child = link.site.parent().is_some() && self.books.values().any(|book| book.deleted);
        if reason.starts_with("Checkpoint") && !is_purged_child {
            self.world.count(Event::DamageEscalated);
            self.require(self.damaged, Durability, || {
                format!("nobody damaged the journal: {}", new.summary())
            });
        }
        if before == Some(phase) {
            return;
        }
        let book = self.book_in(new);
        let (event, is_true) = match phase {
            Phase::Suspended => (Event::Suspended, true),
            Phase::Failed => {
                (Event::Failed, self.wiped || book.is_some_and(|(_, book)| book.failed_for_good))
            }
            Phase::Cancelled => (
                Event::Cancelled,
                self.wiped || new.cancelled_by.is_some() || book.is_some_and(|(_, book)| book.cancelled),
            ),
            Phase::Succeeded => {
                // The payments of a conversation are checked when it ends.
                if let Some((id, book)) = book.filter(|_| self.world.settings.script.is_none()) {
                    self.check_payments(&link.site, id, book);
                    self.check_children_have_ended(book);
                    self.check_messages_are_handled(&link.site, book);
                }
                (Event::Succeeded, book.is_some_and(|(_, book)| book.finished))
            }
            _ => return,
        };
        self.world.count(event);
        self.world.require(is_true, HonestResult, || format!("the run is {phase:?}, and nothing made it so"));
    }

    fn check_payments(&self, site: &Site, journal: Id, book: &Book) {
        for (index, op) in site.program.iter().enumerate() {
            let due = match op {
                Op::Pay(_) => true,
                Op::AskAndPay(_) => {
                    book.answers.get(&program::approval_key(index)) == Some(&DecisionAction::Approve)
                }
                _ => false,
            };
            let key = program::payment_key(index);
            let paid = site.provider.lock().has_paid(journal, &key);
            // A fork may be refused an approval that its source has acted on.
            let is_inherited = book.heritage.as_ref().is_some_and(|heritage| heritage.paid.contains(&key));
            self.require(paid == (due || is_inherited), HonestResult, || {
                format!("the run has succeeded; payment {index} was due: {due}, and was made: {paid}")
            });
        }
    }

    pub fn run_released(&self, run: &AgentRun, warned: bool) {
        let Some((_, book)) = run.status.as_ref().and_then(|status| self.book_in(status)) else { return };
        if run.spec.retention.on_delete == OnDelete::Delete {
            self.world.count(Event::DeletedAndPurged);
            self.require(book.deleted || warned, HonestResult, || "a journal is left behind unsaid".into());
        } else {
            self.world.count(Event::DeletedAndRetained);
            self.require(!book.deleted, Durability, || "a journal that was to be retained is deleted".into());
        }
    }

    /// Nothing is under way any more.
    pub fn check_accounts(&self, run: Option<&AgentRun>, decisions: &[Arc<AgentRunDecision>]) {
        for decision in decisions {
            let (uid, Some(status)) = (decision.metadata.uid.as_ref().unwrap(), &decision.status) else {
                continue;
            };
            let acted = self.journalled.contains(uid) || self.cancelled_in_status.contains(uid);
            // The limits that `docs/decisions.md` states.
            let may_err = self.damaged
                || self.outlived_their_run.contains(uid)
                || matches!(&*status.reason, "NotEscalated" | "NoSuchCheckpoint");
            let is_true = if status.phase == DecisionPhase::Applied { acted } else { !acted || may_err };
            self.require(is_true, ExactAccounts, || {
                format!("{uid} is shown as {:?} ({}); that it acted is {acted}", status.phase, status.reason)
            });
        }
        let status =
            run.and_then(|run| run.status.as_ref()).filter(|status| status.phase != Some(Phase::Cancelled));
        let Some((status, (_, book))) = status.and_then(|status| Some((status, self.book_in(status)?)))
        else {
            return;
        };
        self.check_usage_shown(status, book);
        let spent = status.spent.as_ref().map(|spent| [spent.failures, spent.disruptions]);
        self.require((spent, status.attempt) == (Some(book.spent), Some(book.ended)), ExactAccounts, || {
            let shown = status.attempt;
            format!(
                "the status has {shown:?} attempts for {spent:?}; the slots, {} for {:?}",
                book.ended, book.spent
            )
        });
    }
}
