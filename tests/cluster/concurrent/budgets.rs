//! Budgets for usage and time, and limits that depend on progress.

use serde_json::json;

use crate::support::{Agent, STEADY, Spent, World, assert_mentions, text};

#[test]
fn a_usage_budget_stops_the_next_step_and_counts_nothing_twice() {
    let world = World::shared();
    let script = r#"
        for n in 1 2 3 4 5; do
            agentrun step "think-$n" --usage tokens=100 -- wget -qO- "$witness/note/thought:$n"
            if first_attempt && [ "$n" = 2 ]; then exit 1; fi
        done
    "#;
    let run =
        world.submit(&Agent::new(script).spec(json!({"budget": {"usage": {"tokens": 250, "costUsd": 40}}})));

    let status = run.escalated("ResourceBudgetExhausted");
    assert_mentions(status.message(), &["tokens"]);
    assert_eq!(status["spent"]["usage"]["tokens"].as_f64(), Some(300.0));
    run.wait_until_no_pod_runs();
    assert_eq!(run.numbers("thought"), [1, 2, 3]);

    run.edit(json!({"budget": {"usage": {"tokens": 1000}}}));

    let status = run.succeeded();
    assert_eq!(status["spent"]["usage"]["tokens"].as_f64(), Some(500.0));
    assert_eq!(status.spent(), Spent::failures(1));
    assert_eq!(run.numbers("thought"), [1, 2, 3, 4, 5]);
    assert!(status.true_conditions().contains(&"UsageUnreported"));
    run.warning("UsageUnreported", &["costUsd"]);
}

#[test]
fn a_run_that_is_out_of_time_escalates_until_it_is_given_more() {
    let world = World::shared();
    let runs = ["activeTime", "deadline"].map(|budget| {
        let agent = Agent::new(STEADY).named(&budget.to_lowercase());
        (budget, world.submit(&agent.spec(json!({"budget": {budget: "3s"}}))))
    });

    for (budget, run) in runs {
        assert_mentions(run.escalated("ResourceBudgetExhausted").message(), &[budget]);
        run.wait_until_no_pod_runs();

        run.open("finish");
        run.edit(json!({"budget": {budget: "1h"}}));
        let status = run.succeeded();
        assert_eq!(status.spent(), Spent::NOTHING, "{budget}");
        if budget == "activeTime" {
            let active: jiff::SignedDuration = text(&status["spent"]["activeTime"]).parse().unwrap();
            assert!(active.as_secs() >= 3, "it was stopped after {active}");
        }
    }
}

#[test]
fn an_agent_that_makes_no_progress_is_restarted_as_a_failure() {
    let world = World::shared();
    let hanging = Agent::new("save 1; if first_attempt; then gate never; fi");
    let run = world.submit(&hanging.spec(json!({"progressTimeout": "15s"})));

    let status = run.succeeded();
    assert_eq!(status.endings(), ["Hung", "Completed"]);
    assert_eq!(status.spent(), Spent::failures(1));
}

#[test]
fn enough_progress_refills_the_retries() {
    let world = World::shared();
    let script = r#"
        for n in 1 2 3; do work "$AGENTRUN_ATTEMPT-$n"; done
        [ "$AGENTRUN_ATTEMPT" = 3 ]
    "#;
    let run =
        world.submit(&Agent::new(script).spec(json!({"budget": {"failures": 1, "resetAfterSteps": 3}})));

    assert_eq!(run.succeeded().endings(), ["Error", "Error", "Completed"]);
}
