//! Lets calls go to a provider only as far as the run's budgets reach.
//!
//! What a call costs is known only afterwards. So each call in flight reserves an estimate, and a further one
//! waits while the reservations would spend a budget. A budget is then overshot by one call at most, plus
//! whatever the others use beyond their estimates.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::{
    journal::{History, TurnId, Usage},
    runtime::CallContext,
};

/// The most calls in flight. Each has a thread.
const MAX_IN_FLIGHT: usize = 256;

#[derive(Clone)]
pub struct Reservation {
    pub usage: Usage,
    /// Whether the call counts towards `maxTurns`.
    pub is_turn: bool,
}

pub enum Admitted {
    Now,
    /// Try again once a call in flight has ended.
    Later,
    /// A budget of `spec.budget` is spent, as this text says.
    Spent(String),
    OutOfTurns(u32),
}

#[derive(Default)]
pub struct Admission(Mutex<HashMap<TurnId, Reservation>>);

impl Admission {
    pub fn try_admit(
        &self,
        (turn, wanted): (TurnId, &Reservation),
        max_turns: Option<u32>,
        history: &History,
        context: &CallContext,
    ) -> Admitted {
        let mut usage = history.head.progress.usage.clone();
        // A budget of 0 is spent before anything has been counted.
        wanted.usage.keys().for_each(|counter| *usage.entry(counter.clone()).or_default() += 0.0);
        let max_turns = max_turns.filter(|_| wanted.is_turn);
        if let Some(spent) = context.spent(history, &usage) {
            return Admitted::Spent(spent);
        } else if let Some(max) = max_turns.filter(|max| history.turns.answers >= u64::from(*max)) {
            return Admitted::OutOfTurns(max);
        }
        let mut in_flight = self.0.lock();
        for (counter, amount) in in_flight.values().flat_map(|call| &call.usage) {
            *usage.entry(counter.clone()).or_default() += amount;
        }
        let turns = history.turns.answers + in_flight.values().filter(|call| call.is_turn).count() as u64;
        let may_be_spent =
            context.spent(history, &usage).is_some() || max_turns.is_some_and(|max| turns >= max.into());
        if may_be_spent || in_flight.len() >= MAX_IN_FLIGHT {
            return Admitted::Later;
        }
        in_flight.insert(turn, wanted.clone());
        Admitted::Now
    }

    /// Ends a reservation, once the call's own usage is committed.
    pub fn release(&self, turn: TurnId) {
        self.0.lock().remove(&turn);
    }

    pub fn is_busy(&self) -> bool {
        !self.0.lock().is_empty()
    }
}
