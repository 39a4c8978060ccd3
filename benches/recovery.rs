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

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use support::{Agent, Run, STEADY, World, name_of};

/// The default, which the runs here leave as it is.
const LEASE: Duration = Duration::from_secs(15);
const POWER_CUTS: u32 = 5;
const REPETITIONS: u32 = 9;

struct Row {
    from: &'static str,
    to: &'static str,
    target: Duration,
    /// Sorted.
    times: Vec<Duration>,
}

impl Row {
    fn measure(
        (from, to): (&'static str, &'static str),
        target: Duration,
        repetitions: u32,
        once: impl Fn(u32) -> Duration,
    ) -> Self {
        let mut times: Vec<_> =
            (0..repetitions).map(once).inspect(|time| eprintln!("{from}: {time:.2?}")).collect();
        times.sort();
        Self { from, to, target, times }
    }

    fn median(&self) -> Duration {
        self.times[self.times.len() / 2]
    }

    fn worst(&self) -> Duration {
        self.times[self.times.len() - 1]
    }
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
    thread::sleep(LEASE / 3 * repetition / POWER_CUTS);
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
    let commit = "The next attempt's first commit";
    let five_seconds = Duration::from_secs(5);

    let world = World::shared();
    let applied = Row::measure(
        ("`kubectl apply`", "The agent's process starts"),
        Duration::from_secs(4),
        REPETITIONS,
        |n| first_start(&world, n),
    );
    let deleted = Row::measure(("Forced pod deletion", commit), five_seconds, REPETITIONS, |n| {
        forced_deletion(&world, n)
    });
    drop(world);
    let cut = Row::measure(("Node power cut", commit), LEASE + five_seconds, POWER_CUTS, power_cut);
    let rows = [cut, deleted, applied];

    println!("| From | To | Runs | Median | Worst | At most |");
    println!("|---|---|---|---|---|---|");
    for row in &rows {
        let [median, worst, target] = [row.median(), row.worst(), row.target].map(|time| time.as_secs_f64());
        println!(
            "| {} | {} | {} | {median:.1} s | {worst:.1} s | {target} s |",
            row.from,
            row.to,
            row.times.len()
        );
    }

    let missed: Vec<_> = rows.iter().filter(|row| row.worst() > row.target).map(|row| row.from).collect();
    if missed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("Missed the target: {}", missed.join(", "));
    ExitCode::FAILURE
}
