//! Tests that break a node, a service or the operator, and so have the cluster to themselves.

mod fencing;
mod install;
mod leadership;
mod node_loss;
mod outages;
mod upgrade;
mod workspace;

use crate::support::{Agent, Run, STEADY, Spent, Status, World};

const LEASE_SECONDS: u64 = 6;

fn steady_agent() -> Agent {
    Agent::new(STEADY).lease_seconds(LEASE_SECONDS)
}

fn start_steady(world: &World) -> Run<'_> {
    let run = world.submit(&steady_agent());
    run.heard("saved:3");
    run
}

/// Lets a run finish that one fault has moved to a second agent.
#[track_caller]
fn assert_finishes_after_one_disruption(run: &Run) -> Status {
    let status = run.finish();
    assert_eq!(status.spent(), Spent::disruptions(1));
    assert_eq!(run.attempts_that("started").len(), 2);
    run.assert_no_work_lost();
    status
}

/// Lets a run finish that a fault should not have touched.
#[track_caller]
fn assert_finishes_undisturbed(run: &Run) {
    let status = run.finish();
    assert_eq!(status.endings(), ["Completed"]);
    assert_eq!(status.spent(), Spent::NOTHING);
    run.assert_no_work_lost();
}
