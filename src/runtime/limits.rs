//! An attempt's budgets, and the tracking of whether its agent is active, hung or slow to exit.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    handoff::Assignment,
    journal::{Allowance, Entry, Escalation, History, Record, RequestKind, Stop, Usage},
    protocol::{CallError, MAX_ITEMS_KEPT, check_name},
    util::ambient::Id,
};

/// How long an agent may take to exit after `complete` or `fail`, or after a stop and its last step.
const EXIT_GRACE: Duration = Duration::from_secs(10);
/// How long steps that are under way may go on after a stop.
const STEP_GRACE: Duration = Duration::from_secs(600);
/// How many attempts in a row may end in a sleep, with no work recorded between them, before each further one
/// is charged as a deferral.
const FREE_IDLE_SLEEPS: u32 = 3;
const MAX_COUNTERS: usize = 32;
const LARGEST_AMOUNT: f64 = 1e15;

/// The assignment and the clocks at the time of one call, for plan functions, which cannot see the session.
#[derive(Clone)]
pub struct CallContext {
    pub assignment: std::sync::Arc<Assignment>,
    pub now: Timestamp,
    /// How long outages of the store have held the attempt up.
    pub paused: Duration,
    /// Whether the pod is being terminated.
    pub is_draining: bool,
}

impl CallContext {
    pub fn since(&self, then: Timestamp) -> Duration {
        Duration::try_from(self.now.duration_since(then)).unwrap_or_default()
    }

    fn own_active_time(&self, history: &History) -> Duration {
        history
            .head
            .ledger
            .bound
            .as_ref()
            .map(|bound| self.since(bound.at))
            .unwrap_or_default()
            .saturating_sub(self.paused)
    }

    pub fn active_time(&self, history: &History) -> Duration {
        Duration::from_millis(history.head.ledger.active_ms) + self.own_active_time(history)
    }

    /// What the run has used of its budget, with what its children have used and hold.
    pub fn taken(&self, history: &History) -> Allowance {
        let mut taken = history.head.ledger.children.charged();
        taken.add(&Allowance {
            usage: history.head.progress.usage.clone(),
            active_ms: self.active_time(history).as_millis() as u64,
        });
        taken
    }

    /// Describes the budget that is spent, if any is, given the counters in `usage`.
    pub fn spent(&self, history: &History, usage: &Usage) -> Option<String> {
        let (own, children) = (
            Allowance { usage: usage.clone(), active_ms: self.active_time(history).as_millis() as u64 },
            &history.head.ledger.children,
        );
        children.charged().spent_with(own, &self.assignment.budget, (self.assignment.deadline, self.now))
    }

    /// The record that stops the attempt, unless it is over already.
    pub fn stop(&self, history: &History, message: String) -> Option<Entry> {
        self.stop_record(history, message, |_| {})
    }

    /// The record that stops the attempt and escalates the run, unless the attempt is over already.
    pub fn escalate(&self, history: &History, message: String, reason: Escalation) -> Option<Entry> {
        self.stop_record(history, message, |stop| stop.escalation = Some(reason))
    }

    /// The record that stops the attempt for a wait. Only a sleep can count as idle, since other waits need a
    /// person to end them, which limits how fast attempts repeat.
    pub fn stop_to_wait(&self, history: &History, kind: RequestKind, key: &str) -> Option<Entry> {
        let idle = kind == RequestKind::Sleep && history.effects.idle_stops >= FREE_IDLE_SLEEPS;
        let lingered = self.assignment.linger_ms.is_some() && !self.is_draining;
        let what =
            if kind == RequestKind::Children { "its children".into() } else { format!("the {kind} {key:?}") };
        self.stop_record(history, format!("it waits for {what}"), |stop| {
            (stop.idle, stop.lingered) = (idle, lingered)
        })
    }

    fn stop_record(
        &self,
        history: &History,
        message: String,
        amend: impl FnOnce(&mut Stop),
    ) -> Option<Entry> {
        let active_ms = self.own_active_time(history).as_millis() as u64;
        // Clients print the message, and it may quote a key that the agent chose.
        let message = crate::util::text::printable(&message);
        let mut stop =
            Stop { message, active_ms, idle: false, escalation: None, failure: None, lingered: false };
        amend(&mut stop);
        (!is_over(history)).then(|| Record::Stop(stop).into())
    }
}

/// Whether the agent has called `complete` or `fail`, or the attempt has been stopped.
pub fn is_over(history: &History) -> bool {
    history.head.ledger.verdict.is_some() || history.head.ledger.stop.is_some()
}

/// Validates the usage that a call reports, and returns the record that adds it to the run's counters.
pub fn usage_entry(history: &History, usage: Usage) -> Result<Option<Entry>, CallError> {
    for (counter, amount) in &usage {
        check_name("a counter of usage", counter)?;
        if counter.len() > 63 || !(0.0..=LARGEST_AMOUNT).contains(amount) {
            return Err(CallError::BadRequest(format!(
                "usage.{counter} must have a name of at most 63 bytes, and be from 0 to {LARGEST_AMOUNT:e}"
            )));
        }
    }
    let known = &history.head.progress.usage;
    let new = usage.keys().filter(|counter| !known.contains_key(*counter)).count();
    if usage.len() >= MAX_ITEMS_KEPT || (new > 0 && known.len() + new > MAX_COUNTERS) {
        return Err(CallError::TooLarge(format!(
            "usage has too many counters; the limit is {MAX_COUNTERS} in a run"
        )));
    }
    Ok((!usage.is_empty()).then(|| Record::Usage(usage).into()))
}

/// Tracks the agent's calls and steps, to detect an agent that hangs or that does not exit.
pub struct Activity(Mutex<State>);

struct State {
    /// The number of calls in flight. An agent that waits for a reply does not count as hung.
    calls: usize,
    last_call: Instant,
    under_way: HashSet<Id>,
    last_step: Instant,
    over_since: Option<Instant>,
}

/// Counts a call as in flight until it is dropped.
pub struct CallGuard<'a>(&'a Activity);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.calls -= 1;
        state.last_call = Instant::now();
    }
}

impl Activity {
    /// `under_way` has the effects that are still running, if the runtime has restarted within the attempt.
    pub fn new(under_way: HashSet<Id>) -> Self {
        let now = Instant::now();
        Self(Mutex::new(State { calls: 0, last_call: now, under_way, last_step: now, over_since: None }))
    }

    pub fn call(&self) -> CallGuard<'_> {
        self.0.lock().calls += 1;
        CallGuard(self)
    }

    pub fn step_begun(&self, run: Id) {
        self.0.lock().under_way.insert(run);
    }

    pub fn step_ended(&self, run: Id) {
        let mut state = self.0.lock();
        state.under_way.remove(&run);
        state.last_step = Instant::now();
    }

    pub fn has_steps_under_way(&self) -> bool {
        !self.0.lock().under_way.is_empty()
    }

    pub fn is_silent_for(&self, limit: Duration) -> bool {
        let state = self.0.lock();
        state.calls == 0 && state.last_call.elapsed() >= limit
    }

    /// Whether the agent has overrun its time to exit. That time starts at the first call of this method
    /// after the attempt is over.
    pub fn is_lingering(&self, history: &History) -> bool {
        if !is_over(history) {
            return false;
        }
        let mut state = self.0.lock();
        let over = *state.over_since.get_or_insert_with(Instant::now);
        let working = history.head.ledger.verdict.is_none() && !state.under_way.is_empty();
        if working {
            over.elapsed() >= STEP_GRACE && state.calls == 0
        } else {
            over.max(state.last_step).elapsed() >= EXIT_GRACE
        }
    }
}
