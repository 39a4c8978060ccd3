//! Runs that cannot use their store: which time limits hold, and which an outage pauses.

use agentrun::{
    api::{Notice, Phase, Reason, status_time},
    handoff::Report,
    journal::{Attempt, EndReason},
};
use serde_json::{Value, json};

use super::world::{MINUTE, SECOND, World};
use crate::support::{assert_mentions, scene::merged};

fn refused() -> Option<Notice> {
    Some(Reason::StoreUnavailable.notice("connection refused"))
}

fn queued(spec: Value) -> Value {
    merged(spec, json!({"concurrency": {"key": "llm", "limit": 1}}))
}

fn with_deadline(mut world: World) -> World {
    world.run.metadata.creation_timestamp = Some(status_time(world.now()));
    world.edit(json!({"budget": {"deadline": "5m"}}));
    world
}

#[track_caller]
fn assert_escalated(world: &World, reason: &str, cause: &str) {
    assert_eq!(world.shown(), format!("Escalated {reason}"));
    assert_mentions(world.message(), cause);
    assert!(!world.place.held, "it keeps its place in the queue");
    assert!(world.pods.iter().all(|pod| !pod.view.active), "its pod is still running");
}

async fn assert_resumes_free_of_charge(world: &mut World) {
    let next = world.created.last().map_or(1, |attempt| attempt + 1);
    world.until_running(next).await;
    assert_eq!(world.spent().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_pod_that_never_reaches_a_ready_store_times_out_with_the_cause() {
    let mut world = World::new(queued(json!({"startTimeout": "2m"})));
    world.starts_pods = false;
    for _ in 0..=12 {
        assert_ne!(world.phase(), Some(Phase::Escalated));
        world.pass().await;
        world.advance(10 * SECOND);
        let (_, lease) = world.lease.as_mut().unwrap();
        lease.silent_for = SECOND;
        lease.report = Some(Report { attempt: Attempt(1), blocked: refused(), ..Report::default() });
    }
    world.tick(SECOND).await;
    assert_escalated(&world, "StartFailed", "pod cannot use it: connection refused");

    world.starts_pods = true;
    world.decide(json!({"action": "Retry"}));
    assert_resumes_free_of_charge(&mut world).await;
}

#[tokio::test]
async fn a_pod_that_loses_a_ready_store_is_held_to_each_time_limit() {
    for (spec, reason) in [
        (json!({"startTimeout": "5m"}), "StartFailed"),
        (json!({"progressTimeout": "5m"}), "StartFailed"),
        (json!({"budget": {"activeTime": "5m"}}), "ResourceBudgetExhausted"),
    ] {
        let mut world = World::running(queued(spec)).await;
        world.pod_blockage = refused();
        world.wait(4 * MINUTE).await;
        assert_eq!(world.shown(), "Running StoreUnavailable");
        world.wait(2 * MINUTE).await;
        assert_escalated(&world, reason, "connection refused");
        assert_eq!(world.spent().await, [0, 0, 0]);
    }
}

#[tokio::test]
async fn a_pod_that_gets_the_store_back_in_time_goes_on() {
    let mut world = World::running(json!({"startTimeout": "5m"})).await;
    for blockage in [refused(), None, refused(), None] {
        world.pod_blockage = blockage;
        world.wait(4 * MINUTE).await;
    }
    assert_eq!((&*world.shown(), &world.created[..]), ("Running AgentRunning", &[1][..]));
}

#[tokio::test]
async fn an_outage_that_the_stores_status_has_missed_is_not_held_against_the_pod() {
    let mut world = World::running(json!({"startTimeout": "40s"})).await;
    world.pod_blockage = refused();
    world.wait(20 * SECOND).await;
    world.journal_denial = refused();
    world.wait(15 * SECOND).await;
    world.journal_denial = None;
    world.wait(10 * SECOND).await;
    world.pod_blockage = None;
    world.tick(SECOND).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Running AgentRunning", &[1][..]));
}

#[tokio::test]
async fn an_outage_that_the_stores_status_shows_pauses_every_limit_but_the_deadline() {
    let limits = json!({"startTimeout": "1m", "progressTimeout": "1m", "budget": {"activeTime": "1m"}});
    let mut world = World::running(limits).await;
    (world.store_outage, world.pod_blockage) = (refused(), refused());
    world.wait(60 * MINUTE).await;
    // The runtime's report lags behind the end of the outage.
    world.store_outage = None;
    world.wait(10 * SECOND).await;
    world.pod_blockage = None;
    world.tick(SECOND).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Running AgentRunning", &[1][..]));
}

#[tokio::test]
async fn the_deadline_holds_through_an_outage_wherever_the_run_is() {
    for stage in ["new", "queued", "starting", "running", "backing off", "waiting"] {
        let mut world = with_deadline(World::new(queued(json!({"backoff": {"initial": "1h", "max": "1h"}}))));
        match stage {
            "new" => {}
            "queued" | "starting" => {
                (world.place.free, world.starts_pods) = (stage == "starting", false);
                world.pass().await;
            }
            _ => world.until_running(1).await,
        }
        if stage == "waiting" {
            world.agent().wait(&json!({"key": "go", "kind": "signal"})).await;
        }
        if matches!(stage, "backing off" | "waiting") {
            world.exit(75);
            world.pass().await;
        }
        (world.store_outage, world.pod_blockage) = (refused(), refused());
        assert!(world.pass().await.is_some_and(|wake| wake <= 5 * MINUTE), "{stage}");
        world.wait(4 * MINUTE).await;
        assert_ne!(world.phase(), Some(Phase::Escalated), "{stage}");
        world.wait(2 * MINUTE).await;
        assert_escalated(&world, "ResourceBudgetExhausted", "spec.budget.deadline");

        (world.store_outage, world.pod_blockage) = (None, None);
        world.wait(MINUTE).await;
        assert_escalated(&world, "ResourceBudgetExhausted", "spec.budget.deadline");
        assert_eq!(world.head().await.ledger.bound, None, "{stage}: the attempt is not fenced");
        assert_eq!(world.spent().await, [u32::from(stage == "backing off"), 0, 0], "{stage}");
        assert_eq!(world.pass().await, None, "{stage}: it asks to be woken");
    }
}

#[tokio::test]
async fn the_deadline_holds_for_a_pod_that_does_not_start_and_can_be_raised() {
    let mut world = with_deadline(World::new(queued(json!({}))));
    world.starts_pods = false;
    world.pass().await;
    world.pod().view.obstacle = Some(Reason::Unschedulable.notice("no node has a GPU"));
    world.wait(6 * MINUTE).await;
    assert_escalated(&world, "ResourceBudgetExhausted", "no node has a GPU");

    world.starts_pods = true;
    world.edit(json!({"budget": {"deadline": "1h"}}));
    assert_resumes_free_of_charge(&mut world).await;
}

#[tokio::test]
async fn a_run_that_finished_in_time_succeeds_after_an_outage_that_outlasts_its_deadline() {
    let mut world = with_deadline(World::running(json!({})).await);
    world.exit(0);
    world.store_outage = refused();
    world.wait(6 * MINUTE).await;
    assert_eq!(world.shown(), "Escalated ResourceBudgetExhausted");
    world.store_outage = None;
    world.pass().await;
    assert_eq!(world.shown(), "Succeeded Completed");
}

#[tokio::test]
async fn a_journal_that_nobody_may_use_on_a_ready_store_escalates_in_the_status() {
    let mut world = World::running(queued(json!({"startTimeout": "5m"}))).await;
    let denied = Some(Reason::AccessDenied.notice("the credentials may not read"));
    (world.journal_denial, world.pod_blockage) = (denied.clone(), denied);
    world.wait(4 * MINUTE).await;
    assert_eq!(world.shown(), "Running AccessDenied");
    world.wait(2 * MINUTE).await;
    assert_escalated(&world, "StartFailed", "may not read");

    (world.journal_denial, world.pod_blockage) = (None, None);
    world.wait(MINUTE).await;
    assert_eq!(world.endings().await, [EndReason::StartFailed]);
    world.decide(json!({"action": "Retry"}));
    assert_resumes_free_of_charge(&mut world).await;
}

#[tokio::test]
async fn an_agent_that_can_use_the_store_is_left_alone_when_the_operator_cannot() {
    let mut world = World::running(json!({"startTimeout": "1m"})).await;
    (world.journal_denial, world.operator.cached_head) = (refused(), None);
    world.wait(60 * MINUTE).await;
    assert_eq!(world.phase(), Some(Phase::Running));
    assert!(world.pod().view.agent.is_running());
}

#[tokio::test]
async fn a_sleep_that_ends_in_an_outage_gives_way_to_the_stores_reason() {
    let mut world = World::running(json!({})).await;
    world.agent().wait(&json!({"key": "nap", "kind": "sleep", "duration": "5m"})).await;
    world.exit(75);
    world.pass().await;
    world.store_outage = refused();
    world.wait(4 * MINUTE).await;
    assert_eq!(world.shown(), "Waiting Sleeping");
    world.wait(2 * MINUTE).await;
    assert_eq!(world.shown(), "Recovering StoreUnavailable");
}

#[tokio::test]
async fn an_escalation_that_only_the_status_has_ends_with_its_cause_and_loses_no_retry() {
    for retries in [false, true] {
        let spec = json!({"startTimeout": "1m"});
        let mut world = World::running(if retries { queued(spec) } else { spec }).await;
        (world.journal_denial, world.pod_blockage) = (refused(), refused());
        world.wait(2 * MINUTE).await;
        assert_escalated(&world, "StartFailed", "connection refused");
        if retries {
            world.decide(json!({"action": "Retry"}));
            world.wait(MINUTE).await;
        }
        (world.journal_denial, world.pod_blockage) = (None, None);
        assert_resumes_free_of_charge(&mut world).await;
    }
}
