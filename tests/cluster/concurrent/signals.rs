//! Waits that are not for an approval: signals and sleep.

use std::time::Duration;

use serde_json::json;

use crate::support::{Agent, Spent, World};

#[test]
fn a_signal_reaches_the_agent_whether_it_comes_before_its_wait_or_after() {
    let world = World::shared();
    let run = world.submit(&Agent::new("gate listen; ask signal early; ask signal late"));
    run.heard("started");
    run.decide("Signal").with(json!({"key": "early", "value": {"build": 1}})).applied();
    run.open("listen");

    let status = run.waiting("AwaitingSignal");
    assert_eq!(status.pending("late")["kind"], "signal");
    let early = run.heard("answer:early");
    assert_eq!((early.attempt, &early.json()["value"]), (1, &json!({"build": 1})));

    run.answer("Approve", status.request("late")).refused("WrongAction");
    run.answer("Signal", status.request("late")).with(json!({"value": {"build": 2}})).applied();
    assert_eq!(run.succeeded().endings(), ["Stopped", "Completed"]);
    assert_eq!(run.heard("answer:late").json()["value"], json!({"build": 2}));
}

#[test]
fn a_long_sleep_has_no_pod_and_a_short_one_keeps_it() {
    let world = World::shared();
    let script = "agentrun sleep short 1s; note rested; agentrun sleep long 25s; note woke";
    let run = world.submit(&Agent::new(script));

    let status = run.waiting("Sleeping");
    assert_eq!(status.pending("long")["kind"], "sleep");
    assert!(status.pending("long")["until"].is_string());

    let status = run.succeeded();
    assert_eq!((status.endings(), status.spent()), (vec!["Stopped", "Completed"], Spent::NOTHING));
    assert_eq!(run.attempts_that("rested"), [1, 2]);
    let slept = run.heard("woke").at - run.heard("rested").at;
    // Status keeps whole seconds.
    assert!(slept >= Duration::from_secs(24), "it woke after {slept:?}");
}

#[test]
fn the_first_early_signal_stands() {
    let world = World::shared();
    let run = world.submit(&Agent::new("gate ask; agentrun signal go | report heard"));
    run.heard("started");
    run.decide("Signal").with(json!({"key": "go", "value": "first"})).applied();
    run.decide("Signal").with(json!({"key": "go", "value": "second"})).refused("AlreadySignalled");
    run.open("ask");
    assert!(run.heard("heard").body.contains("first"));
}
