//! A waiting run outlasts the operator that it began under.

use serde_json::json;

use crate::support::{Agent, Spent, World, cluster, operator};

#[test]
fn an_approval_is_awaited_with_no_pod_through_a_restart_and_an_upgrade() {
    const ADA: &str = "ada@example.com";
    let world = World::exclusive();
    world.grant(ADA, "approver");
    let run = world.submit(&Agent::new("work draft; ask approval release --subject 'version 2'"));
    let before = run.waiting("AwaitingApproval");

    cluster::kubectl("delete pod --namespace")
        .arg(operator::NAMESPACE)
        .arg("--selector")
        .arg(operator::SELECTOR)
        .run();
    operator::wait_for_leader(&world.api).unwrap();
    operator::install()
        .arg("--set-string")
        .arg(format!("podAnnotations.upgraded-by={}", world.namespace))
        .run();
    operator::wait_for_leader(&world.api).unwrap();

    let after = run.waiting("AwaitingApproval");
    assert_eq!(after["pending"], before["pending"]);
    assert_eq!(after.endings(), ["Stopped"]);
    run.answer("Approve", before.request("release")).by(ADA).with(json!({"value": {"limit": 5}})).applied();

    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
    let answer = run.heard("answer:release").json();
    assert_eq!((&answer["approved"], &answer["by"]), (&json!(true), &json!(ADA)));
    assert_eq!(answer["value"], json!({"limit": 5}));
    assert_eq!(run.attempts_that("started"), [1, 2]);
    assert_eq!(run.attempts_that("ran:draft"), [1]);
}
