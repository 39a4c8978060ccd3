//! Under `spec.durability.maxLag`, an agent never goes on over a hole, and its run ends only once all is committed.

use serde_json::json;

use super::blocked::world_behind;
use crate::support::{Agent, Mode, Proxy, Spent, wait};

fn lagging(script: &str) -> Agent {
    Agent::new(script).spec(json!({"durability": {"maxLag": "10m"}})).lease_seconds(6).grace_seconds(120)
}

#[test]
fn an_exit_with_0_counts_only_once_the_runtime_has_committed_all() {
    let proxy = Proxy::start(Mode::Faithful);
    let world = world_behind(&proxy);
    // A second container keeps the runtime from being told to exit.
    let alone = lagging("gate held; work a; save 1; note leaving").named("alone");
    let beside = alone.clone().named("beside").after(Agent::container_running("other", &["sleep", "3600"]));
    let runs = [alone, beside].map(|agent| world.submit(&agent));
    runs.iter().for_each(|run| drop(run.heard("started")));

    proxy.set(Mode::Deny { method: "PUT", under: "/000000000003" });
    for run in &runs {
        run.open("held");
        run.heard("leaving");
    }
    for run in &runs {
        run.wait_for_renewals(3);
        assert_eq!(run.wait_for("have a status", |_| true).phase(), "Running");
    }
    proxy.set(Mode::Faithful);

    for run in &runs {
        let status = run.succeeded();
        assert_eq!((status.endings(), &status["lastCheckpoint"]["number"]), (vec!["Completed"], &json!(1)));
    }
}

#[test]
fn a_runtime_that_restarts_ends_its_attempt_and_the_lost_steps_run_again() {
    let proxy = Proxy::start(Mode::Faithful);
    let world = world_behind(&proxy);
    let run = world.submit(&lagging("gate held; work a; gate restarted; work b").grace_seconds(1));
    run.heard("started");
    proxy.set(Mode::Deny { method: "PUT", under: "/000000000003" });
    run.open("held");
    run.heard("acked:a");

    let runtime = run.container("agentrun");
    runtime.kill();
    wait::until("the runtime has ended", || !runtime.is_running());
    proxy.set(Mode::Faithful);
    run.open("restarted");

    let status = run.succeeded();
    assert_eq!(
        (status.endings(), status.spent()),
        (vec!["RuntimeStopped", "Completed"], Spent::disruptions(1))
    );
    assert_eq!((run.attempts_that("ran:a"), run.attempts_that("ran:b")), (vec![1, 2], vec![2]));
}
