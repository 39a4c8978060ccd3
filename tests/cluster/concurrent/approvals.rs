//! An approval acts once, on what its author saw.

use serde_json::json;

use crate::support::{Agent, Spent, World, administrator, assert_mentions, list};

#[test]
fn approvals_asked_together_are_each_decided_once_and_for_their_own_subject() {
    let world = World::shared();
    let script = r#"
        style=0
        ask approval style --subject 'a rude letter' || style=$?
        note "style:$style"
        ask approval legal --subject 'the terms' --details "attempt $AGENTRUN_ATTEMPT" || true
        ask approval amount --subject "$(agentrun input) EUR" || true
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"input": 10})));
    let first = run.waiting("AwaitingApproval");
    assert_eq!(list(&first["pending"]).len(), 3);
    assert_eq!(first.pending("amount")["kind"], "approval");
    assert_eq!(first.pending("amount")["subject"], "10 EUR");
    assert_eq!(first.true_conditions(), ["Reconciling", "Waiting"]);

    run.edit(json!({"input": 9000}));
    run.answer("Reject", first.request("style")).with(json!({"comment": "too rude"})).applied();

    run.heard("style:1");
    run.wait_for("show its second attempt", |status| status.attempts().len() == 2);
    let second = run.waiting("AwaitingApproval");
    assert_eq!(second.request("legal"), first.request("legal"));
    assert_eq!(second.pending("amount")["subject"], "9000 EUR");
    run.answer("Approve", first.request("amount")).refused("UnknownRequest");
    run.answer("Approve", first.request("style")).refused("UnknownRequest");

    world.kubectl("delete agentrundecisions --all").run();
    run.answer("Approve", second.request("legal")).applied();
    run.answer("Approve", second.request("amount")).applied();

    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
    assert_eq!(run.heard("answer:amount").json()["approved"], true);
    let replayed =
        run.heard_that("the rejection again", |note| note.what == "answer:style" && note.attempt > 2).json();
    assert_eq!(replayed["approved"], false);
    assert_eq!(replayed["by"], administrator());
    assert_eq!(replayed["comment"], "too rude");
}

#[test]
fn an_old_decision_does_nothing_to_a_recreated_run() {
    let world = World::shared();
    let agent = Agent::new("ask approval release --subject v1");
    let run = world.submit(&agent);
    let (old, old_token) = (run.waiting("AwaitingApproval"), run.token());
    run.answer("Approve", old.request("release")).applied();
    run.succeeded();
    run.delete();

    world.submit(&agent).waiting("AwaitingApproval");
    run.answer("Approve", old.request("release")).refused("UnknownRequest");
    run.answer("Cancel", &old_token).refused("UnknownRequest");

    let new = run.waiting("AwaitingApproval");
    assert_ne!(new.request("release"), old.request("release"));
    assert_eq!(new.endings(), ["Stopped"]);
    assert_eq!(run.attempts_that("answer:release"), [2]);
}

#[test]
fn an_approval_that_timed_out_can_be_given_more_time_or_be_given_late() {
    let world = World::shared();
    let run = world.submit(&Agent::new("ask approval release --timeout 10s"));
    assert_mentions(run.escalated("ApprovalTimedOut").message(), &["release"]);

    run.decide("Retry").applied();
    assert!(run.wait_for_phase("Waiting").pending("release")["until"].is_string());

    let status = run.escalated("ApprovalTimedOut");
    assert!(run.attempts_that("answer:release").is_empty());
    run.answer("Approve", status.request("release")).applied();
    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
    assert_eq!(run.heard("answer:release").json()["approved"], true);
}

#[test]
fn an_agent_that_lingers_after_a_stop_is_stopped_free_of_charge() {
    let world = World::shared();
    let run = world.submit(&Agent::new("agentrun approval release || gate never"));

    let status = run.waiting("AwaitingApproval");
    assert_eq!(status.endings(), ["Stopped"]);
    assert_eq!(status.spent(), Spent::NOTHING);
}
