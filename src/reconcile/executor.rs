//! The loop, and what it needs from whoever carries out the plan's actions.

use std::{ops::ControlFlow, time::Duration};

use jiff::Timestamp;

use crate::{
    api::{AgentRun, status_of},
    journal::SlotNumber,
    plan::{Action, Observed, children_need, children_to_start, decide},
};

/// The most actions in one pass. A takeover needs about ten. More means a race with a runtime that is still
/// writing, and that has been told to stop.
pub const MAX_ACTIONS: usize = 32;

/// Holds one run with what has been observed of it, and carries out actions on it.
pub trait Executor {
    type Error;

    /// The inputs of the next decision: the run, the observations and the time.
    fn state(&self) -> (&AgentRun, &Observed, Timestamp);

    /// Carries out `action`, and notes its result in the observations. Breaks if the pass cannot go on,
    /// because the run is gone.
    fn apply(&mut self, action: Action) -> impl Future<Output = Result<ControlFlow<()>, Self::Error>>;

    /// Creates the AgentRuns of these children, and notes each in the observations, or else the obstacle. The
    /// default is for runs that spawn none.
    fn start_children(&mut self, _: Vec<SlotNumber>) -> impl Future<Output = Result<(), Self::Error>> {
        std::future::ready(Ok(()))
    }
}

/// How a pass ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There is nothing to do until something changes, or for this long.
    Rest(Option<Duration>),
    /// There is more to do after [`MAX_ACTIONS`].
    Unfinished,
    Gone,
}

/// One pass over a run. Every action is safe to repeat, so the future may be dropped at any point.
pub async fn run_until_rest<E: Executor>(executor: &mut E) -> Result<Outcome, E::Error> {
    for _ in 0..MAX_ACTIONS {
        let (run, seen, now) = executor.state();
        let mut action = decide(run, seen, now);
        if let Action::Rest(status, _) = &action
            && let due @ [_, ..] = &children_to_start(run, seen, now)[..]
        {
            if !children_need(status, status_of(run)) {
                Box::pin(executor.start_children(due.to_vec())).await?;
                continue;
            }
            action = Action::Save(status.clone());
        }
        let rest = match &action {
            Action::Rest(_, wake) => Some(Outcome::Rest(*wake)),
            _ => None,
        };
        // Boxed, since the operator may hold one of these futures for each of thousands of runs.
        if Box::pin(executor.apply(action)).await?.is_break() {
            return Ok(Outcome::Gone);
        } else if let Some(rest) = rest {
            return Ok(rest);
        }
    }
    Ok(Outcome::Unfinished)
}
