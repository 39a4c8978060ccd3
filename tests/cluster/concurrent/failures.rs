//! The agent's own failures: budgets, rules and classes.

use serde_json::json;

use crate::support::{Agent, Spent, World, assert_mentions, text};

#[test]
fn an_agent_that_always_fails_escalates_and_resumes_when_the_budget_is_raised() {
    let world = World::shared();
    let script = r#"
        resume
        work fetch-orders
        [ "$n" = 7 ] || save 7
        if opened fixed; then exit 0; fi
        echo "calling the model"
        echo "the model is on fire" >&2
        exit 3
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"budget": {"failures": 2}})));

    let status = run.escalated("FailureBudgetExhausted");
    assert_mentions(
        status.message(),
        &["exit code 3", "step-7", "calling the model", "the model is on fire"],
    );
    assert_eq!(status.endings(), ["Error"; 3]);
    assert!(
        status.attempts().iter().all(|attempt| attempt["exitCode"] == 3 && attempt["charge"] == "failure")
    );
    assert_eq!(status.spent(), Spent::failures(3));
    run.warning("FailureBudgetExhausted", &["exit code 3"]);
    run.wait_until_no_pod_runs();
    assert_eq!(run.attempts_that("started"), [1, 2, 3]);

    run.open("fixed");
    run.edit(json!({"budget": {"failures": 3}}));

    let status = run.succeeded();
    assert_eq!(status.spent(), Spent::failures(3));
    assert_eq!(status.last_attempt()["resumedFrom"], 1);
    assert_eq!(run.numbers("resumed"), [0, 7, 7, 7]);
    assert_eq!(run.attempts_that("ran:fetch-orders"), [1]);
}

#[test]
fn an_oom_kill_is_a_failure_and_says_so() {
    let world = World::shared();
    let greedy = Agent::new("gate allocate; exec dd if=/dev/zero of=/dev/null bs=256M count=1")
        .container(json!({"resources": {"limits": {"memory": "32Mi"}}}))
        .spec(json!({"budget": {"failures": 0}}));
    let run = world.submit(&greedy);
    // containerd misses an OOM kill that comes before it watches the container.
    run.pod();
    run.open("allocate");

    let status = run.escalated("FailureBudgetExhausted");
    assert_eq!(status.endings(), ["OOMKilled"]);
    assert_eq!(status.spent(), Spent::failures(1));
    assert_mentions(status.message(), &["memory"]);
}

#[test]
fn a_retry_waits_for_its_backoff() {
    let world = World::shared();
    let flaky = Agent::new("if first_attempt; then note failing; exit 1; fi");
    let run = world.submit(&flaky.spec(json!({"backoff": {"initial": "10s", "max": "10s"}})));

    assert_eq!(run.succeeded().spent(), Spent::failures(1));
    let retry = run.heard_that("that it started again", |note| note.attempt == 2);
    let waited = retry.at - run.heard("failing").at;
    // Jitter takes up to a fifth off, and status keeps whole seconds.
    assert!(waited.as_secs() >= 7, "it waited {waited:?}");
}

#[test]
fn the_first_matching_failure_rule_decides() {
    let world = World::shared();
    let rules = json!({"failureRules": [
        {"exitCodes": [2], "action": "Retry"},
        {"exitCodes": [2, 3], "action": "Escalate"},
        {"exitCodes": [2, 3, 4], "action": "Fail"},
    ]});
    let [retried, escalated, failed, unmatched] = [2, 3, 4, 5].map(|code| {
        let agent = Agent::new(&format!("if first_attempt; then exit {code}; fi"));
        world.submit(&agent.named(&format!("exits-{code}")).spec(rules.clone()))
    });

    for run in [retried, unmatched] {
        assert_eq!(run.succeeded().spent(), Spent::failures(1));
    }

    assert_eq!(failed.wait_for_phase("Failed").reason(), "FailureRule");
    assert_eq!(failed.attempts_that("started"), [1]);

    assert_mentions(escalated.escalated("PermanentFailure").message(), &["exit code 3"]);
    assert_eq!(escalated.attempts_that("started"), [1]);
    escalated.edit(json!({"failureRules": null}));
    assert_eq!(escalated.succeeded()["attempt"], 2);
}

#[test]
fn permanent_and_permission_failures_escalate_until_the_input_is_edited() {
    let world = World::shared();
    let cases =
        [("permanent", "Permanent", "PermanentFailure"), ("permission", "Permission", "PermissionMissing")];
    let runs = cases.map(|(class, ..)| {
        let script = format!("agentrun input | grep -q mended || agentrun fail {class} 'no such table'");
        world.submit(&Agent::new(&script).named(class).spec(json!({"input": "broken"})))
    });

    for (run, (_, ending, reason)) in runs.iter().zip(cases) {
        assert_mentions(run.escalated(reason).message(), &["no such table"]);
        assert_eq!(run.attempts_that("started"), [1]);
        run.edit(json!({"input": "mended"}));
        assert_eq!(run.succeeded().endings(), [ending, "Completed"]);
    }
}

#[test]
fn a_final_failure_ends_the_run_even_if_the_agent_exits_0() {
    let world = World::shared();
    let run = world.submit(&Agent::new("agentrun fail final 'the order was cancelled'"));

    let status = run.wait_for_phase("Failed");
    assert_eq!(status.reason(), "AgentFailed");
    assert_mentions(status.message(), &["the order was cancelled"]);
    assert_eq!(status.endings(), ["Final"]);
}

#[test]
fn only_the_transient_class_is_charged_as_a_failure() {
    let world = World::shared();
    let script = r#"
        agentrun info | report "info:$AGENTRUN_ATTEMPT"
        case $AGENTRUN_ATTEMPT in
            1) agentrun fail transient 'a flaky tool' ;;
            2) agentrun fail rateLimited 'HTTP 429' --retry-after 2s ;;
            3) agentrun fail unavailable ;;
            4) agentrun fail contextOverflow ;;
        esac
    "#;
    let run = world.submit(&Agent::new(script));

    let status = run.succeeded();
    let endings = ["Transient", "RateLimited", "Unavailable", "ContextOverflow", "Completed"];
    assert_eq!(status.endings(), endings);
    let charges: Vec<_> = status.attempts().iter().map(|attempt| text(&attempt["charge"])).collect();
    assert_eq!(charges, ["failure", "deferral", "deferral", "deferral", ""]);
    assert_eq!((status.spent().failures, status.spent().disruptions), (1, 0));
    assert!(run.heard("info:1").json()["resume"].is_null());
    for (attempt, previous) in (2..=5).zip(endings) {
        assert_eq!(run.heard(&format!("info:{attempt}")).json()["resume"]["reason"], previous);
    }
}

#[test]
fn a_rate_limited_run_waits_as_long_as_it_was_told_with_no_pod() {
    let world = World::shared();
    let run = world.submit(&Agent::new("agentrun fail rateLimited 'HTTP 429' --retry-after 2h"));

    let status = run.wait_for("back off", |status| status["nextAttemptAt"].is_string());
    let next: jiff::Timestamp = text(&status["nextAttemptAt"]).parse().unwrap();
    assert!(next.duration_since(jiff::Timestamp::now()).as_mins() > 110, "it goes on at {next}");
    assert_eq!(status.phase(), "Recovering");
    assert_eq!(status.spent(), Spent { deferrals: 1, ..Spent::NOTHING });
    run.wait_until_no_pod_runs();
}

#[test]
fn deferrals_without_progress_escalate_until_the_budget_is_raised() {
    let world = World::shared();
    let stuck = Agent::new("opened fixed || agentrun fail unavailable 'the model is down'");
    let run = world.submit(&stuck.spec(json!({"budget": {"deferrals": 1}})));

    assert_eq!(run.escalated("DeferralBudgetExhausted").spent(), Spent { deferrals: 2, ..Spent::NOTHING });
    assert_eq!(run.attempts_that("started"), [1, 2]);

    run.open("fixed");
    run.edit(json!({"budget": {"deferrals": 2}}));
    assert_eq!(run.succeeded().endings(), ["Unavailable", "Unavailable", "Completed"]);
}

#[test]
fn saving_the_same_checkpoint_again_is_no_progress() {
    let world = World::shared();
    let agent = Agent::new("save 1; agentrun fail contextOverflow").spec(json!({"budget": {"deferrals": 1}}));
    let status = world.submit(&agent).escalated("DeferralBudgetExhausted");
    assert_eq!(status.endings(), ["ContextOverflow", "ContextOverflow"]);
}
