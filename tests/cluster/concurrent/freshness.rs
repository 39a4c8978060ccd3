//! What has changed while a run was away reaches its agent.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Agent, World, wait};

#[test]
fn after_a_long_wait_the_price_is_observed_again_and_the_secret_is_current() {
    const MAX_AGE: Duration = Duration::from_secs(10);
    let world = World::shared();
    let set_secret = |key: &str| {
        world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"}, "stringData": {"KEY": key}}));
    };
    let script = r#"
        note "key:$KEY"
        agentrun info | report "info:$AGENTRUN_ATTEMPT"
        price=$(agentrun step price --max-age "$max_age" -- echo "${AGENTRUN_ATTEMPT}00")
        note observed
        pay deposit --effect idempotent
        agentrun approval purchase
        pay purchase --effect idempotent --uses price --input "$price"
        agentrun complete "{\"paid\": $price}"
    "#;
    set_secret("old");
    let agent = Agent::new(&format!("max_age={}s{script}", MAX_AGE.as_secs()));
    let run = world.submit(&agent.container(json!({"envFrom": [{"secretRef": {"name": "shop"}}]})));
    let status = run.waiting("AwaitingApproval");

    set_secret("rotated");
    let rested = Instant::now();
    wait::until("the price to expire", || rested.elapsed() > MAX_AGE);
    run.answer("Approve", status.request("purchase")).applied();

    assert_eq!(run.succeeded()["outputs"]["paid"], 200);
    assert_eq!([run.charges("deposit"), run.charges("purchase")], [1, 1]);
    assert_eq!([run.attempts_that("key:old"), run.attempts_that("key:rotated")], [[1], [2]]);
    let resume = &run.heard("info:2").json()["resume"];
    assert!(resume["reason"].is_string(), "{resume}");
    assert!(resume["pausedSeconds"].as_f64().unwrap() >= MAX_AGE.as_secs_f64() - 1.0, "{resume}");
}

#[test]
fn a_payment_on_an_expired_price_is_not_made() {
    let world = World::shared();
    let script = r#"
        agentrun step price --max-age 1s -- echo 100
        agentrun sleep dawdle 3s
        pay purchase --effect idempotent --uses price || note "refused:$?"
    "#;
    let run = world.submit(&Agent::new(script));

    assert_eq!(run.succeeded().endings(), ["Completed"]);
    assert_eq!(run.numbers("refused"), [65]);
    assert_eq!(run.charges("purchase"), 0);
}
