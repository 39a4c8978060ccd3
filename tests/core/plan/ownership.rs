//! Runs whose journal is another's, damaged or out of reach.

use agentrun::{
    api::{Phase, Reason},
    store::Store,
};
use serde_json::json;

use super::world::{MINUTE, World};
use crate::support::{
    assert_mentions,
    run::{claim, won},
};

async fn superseded(spec: serde_json::Value) -> World {
    let mut world = World::running(spec).await;
    won(world.journal().append(&world.head().await, claim("in-another-cluster")).await.unwrap());
    world.exit(137);
    world.wait(MINUTE).await;
    world
}

#[tokio::test]
async fn a_superseded_object_does_not_claim_back() {
    let mut world = superseded(json!({})).await;
    let before = world.store.objects();
    world.edit(json!({"input": "edited"}));
    world.wait(60 * MINUTE).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Escalated Superseded", &[1][..]));
    assert_eq!(world.head().await.ledger.owner, "in-another-cluster");
    assert_eq!(world.store.objects(), before);
}

#[tokio::test]
async fn a_superseded_object_does_not_delete_the_journal() {
    let mut world = superseded(json!({"retention": {"onDelete": "Delete"}})).await;
    let before = world.store.objects();
    world.delete_run();
    world.until(|world| world.run_is_gone).await;
    assert_eq!(world.store.objects(), before);
    assert_mentions(&world.operator.warnings[0], "another AgentRun owns it");
}

#[tokio::test]
async fn an_adopter_waits_for_the_pod_of_the_earlier_object() {
    let mut world = World::running(json!({})).await;
    world.pod().frozen = true;
    world.recreate_run("owner-2");
    world.wait(MINUTE / 2).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Pending RunIdInUse", &[1][..]));
    world.until_running(2).await;
}

#[tokio::test]
async fn an_adopter_of_a_finished_run_reports_its_result_without_running() {
    let mut world = World::running(json!({})).await;
    world.agent().post("/v1/complete", json!({"outputs": [1]})).await.ok();
    world.exit(0);
    world.pass().await;
    world.recreate_run("owner-2");
    world.until(|world| world.phase() == Some(Phase::Succeeded)).await;
    assert_eq!((json!(world.status().outputs), &world.created[..]), (json!([1]), &[1][..]));
}

#[tokio::test]
async fn a_lost_journal_escalates_and_is_never_begun_again() {
    let mut world = World::running(json!({})).await;
    for key in world.store.objects().keys() {
        world.store.delete(key).await.unwrap();
    }
    world.exit(1);
    world.wait(MINUTE).await;
    world.edit(json!({"input": "edited"}));
    world.wait(60 * MINUTE).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Escalated CheckpointMissing", &[1][..]));
    assert!(world.store.objects().is_empty());
}

#[tokio::test]
async fn an_outage_of_the_store_stops_no_agent() {
    let mut world = World::running(json!({})).await;
    world.store_outage = Some(Reason::StoreUnavailable.notice("connection refused"));
    world.operator.dies_after = Some(1);
    world.wait(60 * MINUTE).await;
    assert_eq!(world.shown(), "Running StoreUnavailable");
    world.store_outage = None;
    world.pass().await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Running AgentRunning", &[1][..]));
}

#[tokio::test]
async fn a_store_that_is_down_holds_up_a_deletion_only_for_a_while() {
    let mut world = World::running(json!({"retention": {"onDelete": "Delete"}})).await;
    world.store_outage = Some(Reason::StoreUnavailable.notice("connection refused"));
    world.delete_run();
    world.operator.dies_after = Some(1);
    world.wait(MINUTE / 2).await;
    assert!(!world.run_is_gone);
    world.until(|world| world.run_is_gone).await;
    assert_mentions(&world.operator.warnings[0], "left in the bucket: connection refused");
}
