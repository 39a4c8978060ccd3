//! Measures how soon a run starts and recovers, on the cluster of `hack/cluster`. Run it with
//! `make bench`.
//!
//! Each time runs from just before the command that starts it to the moment when the witness, a
//! server in this process, hears from the agent. One clock takes both readings, and the command's
//! own start-up counts against the product. Nothing else runs on the cluster meanwhile.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/cluster/support/mod.rs"]
mod support;
mod table;

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use support::{Agent, Run, STEADY, World, name_of};
use table::{Row, Target};

/// The default, which the runs here leave as it is.
const LEASE: Duration = Duration::from_secs(15);
const POWER_CUTS: u32 = 5;
const REPETITIONS: u32 = 9;

fn measure(what: &'static str, target: Duration, repetitions: u32, once: impl Fn(u32) -> Duration) -> Row {
    Row::new(
        what,
        Target::AtMost(target.as_secs_f64()),
        "s",
        (0..repetitions).map(|n| once(n).as_secs_f64()).collect(),
    )
}

/// The commit is a checkpoint that follows a step, so it is no earlier than the attempt's first.
fn time_to_next_commit(run: &Run, fault: impl FnOnce()) -> Duration {
    let start = Instant::now();
    fault();
    let time = run.heard_a_later_attempt_save().at - start;
    run.finish();
    run.assert_no_work_lost();
    time
}

/// The cuts are spread over the renewal period. The first comes right after a renewal, which is
/// the worst case: the whole Lease has yet to run out.
fn power_cut(repetition: u32) -> Duration {
    let world = World::exclusive();
    let run = world.submit(&Agent::new(STEADY));
    run.heard("saved:3");
    let node = run.node();
    run.wait_for_renewals(1);
    thread::sleep(LEASE / 2 * repetition / POWER_CUTS);
    time_to_next_commit(&run, || world.faults().power_off(&node))
}

fn forced_deletion(world: &World, repetition: u32) -> Duration {
    let run = world.submit(&Agent::new(STEADY).named(&format!("deleted-{repetition}")));
    run.heard("saved:3");
    let deletion = world.kubectl("delete pod --force --grace-period=0").arg(name_of(&run.pod()));
    let time = time_to_next_commit(&run, || drop(deletion.run()));
    run.wait_until_no_pod_runs();
    time
}

fn first_start(world: &World, repetition: u32) -> Duration {
    let agent = Agent::new("true").named(&format!("applied-{repetition}"));
    let start = Instant::now();
    let run = world.submit(&agent);
    let time = run.heard("started").at - start;
    run.succeeded();
    run.wait_until_no_pod_runs();
    time
}

fn main() -> ExitCode {
    let (world, seconds) = (World::shared(), Duration::from_secs);
    let applied = measure("From `kubectl apply` to the agent's process", seconds(4), REPETITIONS, |n| {
        first_start(&world, n)
    });
    let deleted = measure("From a forced pod deletion to the next commit", seconds(5), REPETITIONS, |n| {
        forced_deletion(&world, n)
    });
    drop(world);
    let cut =
        measure("From a node's power cut to the next commit", LEASE + seconds(2), POWER_CUTS, power_cut);
    table::print(&[cut, deleted, applied])
}
