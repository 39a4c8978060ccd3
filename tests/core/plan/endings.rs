//! What the end of an attempt costs, and how long the next one waits.

use std::{collections::HashSet, time::Duration};

use agentrun::journal::EndReason;
use serde_json::json;

use super::{
    operator::OUTPUT,
    world::{MINUTE, SECOND, World},
};
use crate::support::assert_mentions;

/// Has the operator see that the attempt is over, and returns the backoff, if there is one.
async fn backoff(world: &mut World) -> Option<Duration> {
    let wake = world.pass().await;
    wake.filter(|_| world.shown() == "Recovering Backoff")
}

#[track_caller]
fn assert_jittered(wait: Option<Duration>, seconds: u32) {
    let full = seconds * SECOND;
    let least = full * 4 / 5 - Duration::from_micros(1);
    assert!(
        wait.is_some_and(|wait| (least..=full).contains(&wait)),
        "{wait:?} is not up to a fifth off {full:?}"
    );
}

#[tokio::test]
async fn the_backoff_grows_to_its_cap_and_starts_over_after_progress() {
    let mut world = World::running(json!({"backoff": {"initial": "10s", "factor": 3, "max": "2m"}})).await;
    for (attempt, seconds) in (1..).zip([10, 30, 90, 120, 120]) {
        world.exit(1);
        let wait = backoff(&mut world).await;
        assert_jittered(wait, seconds);
        world.advance(wait.unwrap() - SECOND);
        assert_eq!(backoff(&mut world).await, Some(SECOND));
        world.advance(SECOND);
        world.pass().await;
        assert_eq!(world.created.last(), Some(&(attempt + 1)));
        world.until_running(attempt + 1).await;
    }
    world.agent().checkpoint("further", json!(2)).await;
    world.exit(1);
    assert_jittered(backoff(&mut world).await, 10);
}

#[tokio::test]
async fn jitter_spreads_runs_that_fail_together() {
    let mut waits = HashSet::new();
    for _ in 0..32 {
        let mut world = World::running(json!({})).await;
        world.exit(1);
        let wait = backoff(&mut world).await;
        assert_jittered(wait, 10);
        waits.insert(wait);
    }
    assert!(waits.len() > 8, "{waits:?}");
}

#[tokio::test]
async fn disruptions_back_off_only_when_they_repeat_without_progress() {
    let mut world = World::running(json!({})).await;
    world.pods.clear();
    assert_eq!(backoff(&mut world).await, None);
    assert_eq!(world.created, [1, 2]);
    world.until_running(2).await;
    world.pods.clear();
    assert_jittered(backoff(&mut world).await, 10);
    world.until_running(3).await;
    world.agent().checkpoint("further", json!(2)).await;
    world.pods.clear();
    assert_eq!(backoff(&mut world).await, None);
}

#[tokio::test]
async fn the_first_failure_rule_that_matches_decides() {
    let rules = json!({"failureRules": [
        {"exitCodes": [2], "action": "Escalate"},
        {"exitCodes": [3], "action": "Retry"},
        {"exitCodes": [2, 3, 4], "action": "Fail"},
    ]});
    let cases = [
        (0, "Succeeded Completed", 0),
        (2, "Escalated PermanentFailure", 0),
        (3, "Recovering Backoff", 1),
        (4, "Failed FailureRule", 0),
        (5, "Recovering Backoff", 1),
    ];
    for (code, shown, failures) in cases {
        let mut world = World::running(rules.clone()).await;
        world.exit(code);
        world.pass().await;
        assert_eq!((&*world.shown(), world.spent().await), (shown, [failures, 0, 0]), "exit code {code}");
    }
}

#[tokio::test]
async fn each_failure_class_has_its_consequence_whatever_the_exit_code() {
    let cases = [
        ("transient", "Recovering Backoff", [1, 0, 0]),
        ("rateLimited", "Recovering Backoff", [0, 0, 1]),
        ("unavailable", "Recovering Backoff", [0, 0, 1]),
        ("contextOverflow", "Recovering Starting", [0, 0, 1]),
        ("permission", "Escalated PermissionMissing", [0, 0, 0]),
        ("permanent", "Escalated PermanentFailure", [0, 0, 0]),
        ("final", "Failed AgentFailed", [0, 0, 0]),
    ];
    for (class, shown, spent) in cases {
        for code in [0, 1] {
            let mut world = World::running(json!({})).await;
            world
                .agent()
                .post("/v1/fail", json!({"class": class, "message": "the model said no"}))
                .await
                .ok();
            world.exit(code);
            world.pass().await;
            assert_eq!((&*world.shown(), world.spent().await), (shown, spent), "{class}, exit code {code}");
            assert_mentions(world.status().attempts[0].message.as_ref().unwrap(), "the model said no");
        }
    }
}

#[tokio::test]
async fn retry_after_takes_the_place_of_the_backoff() {
    let mut world = World::running(json!({})).await;
    world.agent().post("/v1/fail", json!({"class": "rateLimited", "retryAfter": "1h"})).await.ok();
    world.exit(75);
    assert_eq!(backoff(&mut world).await, Some(60 * MINUTE));
    assert_eq!(world.status().next_attempt_at.as_ref().unwrap().0, world.now() + 60 * MINUTE);
}

#[tokio::test]
async fn an_oom_kill_is_a_failure_and_says_so() {
    let mut world = World::running(json!({})).await;
    world.exit_as(EndReason::OOMKilled, 137);
    world.pass().await;
    assert_eq!(world.spent().await, [1, 0, 0]);
    assert_eq!(world.status().attempts[0].reason.as_deref(), Some("OOMKilled"));
}

#[tokio::test]
async fn a_completion_stands_though_its_node_is_lost() {
    let mut world = World::running(json!({})).await;
    world.agent().post("/v1/complete", json!({})).await.ok();
    world.pod().frozen = true;
    world.wait(MINUTE).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Succeeded Completed", &[1][..]));
}

#[tokio::test]
async fn each_budget_allows_its_retries_escalates_and_resumes_when_raised() {
    let cases = [
        ("failures", "Escalated FailureBudgetExhausted"),
        ("disruptions", "Escalated DisruptionBudgetExhausted"),
        ("deferrals", "Escalated DeferralBudgetExhausted"),
    ];
    for (budget, shown) in cases {
        let mut world = World::running(json!({"budget": {budget: 2}})).await;
        for attempt in 1..=3 {
            world.until_running(attempt).await;
            if budget == "deferrals" {
                world.agent().post("/v1/fail", json!({"class": "unavailable"})).await.ok();
            }
            if budget == "disruptions" { world.pods.clear() } else { world.exit(7) }
        }
        world.wait(60 * MINUTE).await;
        assert_eq!((&*world.shown(), &world.created[..]), (shown, &[1, 2, 3][..]));
        assert_mentions(world.message(), &format!("spec.budget.{budget}"));
        assert_eq!(world.pass().await, None, "an escalated run asks to be woken");

        world.edit(json!({"budget": {budget: 3}}));
        world.until_running(4).await;
        assert_eq!(world.agent().run().await["checkpoint"]["state"], "saved");
    }
}

#[tokio::test]
async fn an_escalation_gives_the_exit_code_the_step_and_the_output() {
    let mut world = World::running(json!({"budget": {"failures": 0}})).await;
    world.exit(7);
    world.pass().await;
    for part in ["code 7", r#"after step "plan""#, OUTPUT, "kubectl -n team patch agentrun orders"] {
        assert_mentions(world.message(), part);
    }
}

#[tokio::test]
async fn a_permanent_failure_waits_for_an_edit_that_could_cure_it() {
    let mut world = World::running(json!({})).await;
    world.agent().post("/v1/fail", json!({"class": "permanent"})).await.ok();
    world.exit(1);
    world.pass().await;
    assert_eq!(world.status().attempts[0].message.as_deref(), Some("the agent reported a failure"));
    world.edit(json!({"budget": {"failures": 50}}));
    world.wait(60 * MINUTE).await;
    assert_eq!(world.shown(), "Escalated PermanentFailure");
    world.edit(json!({"input": "corrected"}));
    world.until_running(2).await;
}

#[tokio::test]
async fn an_exit_with_0_after_the_kubelet_has_stopped_the_agent_is_a_failure_unless_it_has_completed() {
    for (completes, shown) in [(false, "Recovering Backoff"), (true, "Succeeded Completed")] {
        let mut world = World::running(json!({})).await;
        if completes {
            world.agent().post("/v1/complete", json!({})).await.ok();
        }
        world.lease.as_mut().unwrap().1.report.as_mut().unwrap().agent_stopped = true;
        world.exit(0);
        world.pass().await;
        assert_eq!((&*world.shown(), world.spent().await), (shown, [u32::from(!completes), 0, 0]));
    }
}
