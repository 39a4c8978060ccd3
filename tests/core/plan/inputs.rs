//! A journal's work and result are never passed off as those of another input.

use agentrun::{
    api::{Phase, Reason},
    store::Store,
};
use serde_json::{Value, json};

use super::world::{MINUTE, World};
use crate::support::assert_mentions;

const CONFLICT: &str = "Escalated InputConflict";

async fn complete(world: &mut World) {
    world.agent().post("/v1/complete", json!({"outputs": "receipt"})).await.ok();
    world.exit(0);
    world.pass().await;
}

async fn finished(input: Value) -> World {
    let mut world = World::running(json!({"input": input})).await;
    complete(&mut world).await;
    world
}

async fn recreate(world: &mut World, uid: &str, input: Value) {
    world.recreate_run(uid);
    world.run.spec.input = serde_json::from_value(input).unwrap();
    world.wait(MINUTE).await;
}

#[track_caller]
fn assert_conflict(world: &World) {
    let status = world.status();
    assert_eq!((&*world.shown(), &status.outputs, &status.finished_at), (CONFLICT, &None, &None));
}

#[track_caller]
fn assert_has_the_result(world: &World) {
    assert_eq!((world.phase(), json!(world.status().outputs)), (Some(Phase::Succeeded), json!("receipt")));
}

#[tokio::test]
async fn a_finished_journal_gives_its_result_only_for_its_own_input() {
    let pairs = [
        (json!({"order": 1}), json!({"order": 2})),
        (json!({"order": 1}), Value::Null),
        (Value::Null, json!({})),
        (json!([1, 2]), json!([2, 1])),
        (json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992_u64)),
    ];
    for (first, other) in pairs {
        let mut world = finished(first.clone()).await;
        let before = world.store.objects();
        recreate(&mut world, "owner-2", other).await;
        assert_conflict(&world);
        assert_mentions(world.message(), "has finished with another input");
        assert_eq!(world.store.objects(), before);

        recreate(&mut world, "owner-3", first).await;
        assert_has_the_result(&world);
        assert_eq!(world.created, [1]);
    }
}

#[tokio::test]
async fn the_spelling_of_an_input_does_not_count_however_many_objects_have_come_since() {
    let mut world = finished(json!({"weight": 2.0, "share": 0.1})).await;
    for uid in ["owner-2", "owner-3"] {
        recreate(&mut world, uid, json!({"share": 0.1, "weight": 2})).await;
        assert_has_the_result(&world);
    }
}

#[tokio::test]
async fn a_mended_run_belongs_to_the_input_that_it_finished_with() {
    for mended in [json!("typo"), Value::Null] {
        let mut world = World::running(json!({"input": "tpyo"})).await;
        world.edit(json!({"input": mended}));
        world.exit(1);
        world.until_running(2).await;
        complete(&mut world).await;
        assert_has_the_result(&world);
        recreate(&mut world, "owner-2", json!("tpyo")).await;
        assert_conflict(&world);
        world.edit(json!({"input": mended}));
        world.wait(MINUTE).await;
        assert_has_the_result(&world);
    }
}

#[tokio::test]
async fn an_edit_that_no_attempt_has_run_with_does_not_get_the_result() {
    let mut during = World::running(json!({"input": 1})).await;
    during.edit(json!({"input": 2}));
    complete(&mut during).await;
    let mut after = finished(json!(1)).await;
    after.edit(json!({"input": 2}));

    for mut world in [during, after] {
        world.wait(MINUTE).await;
        assert_conflict(&world);
        world.decide(json!({"action": "Cancel"}));
        world.wait(MINUTE).await;
        assert_eq!(world.verdicts(), ["InputConflict"]);
        world.edit(json!({"input": 1}));
        world.wait(MINUTE).await;
        assert_has_the_result(&world);
        assert_eq!(world.created, [1]);
    }
}

#[tokio::test]
async fn an_edit_of_a_finished_run_is_not_marked_as_seen_until_the_journal_can_be_read() {
    let mut world = finished(json!(1)).await;
    world.store_outage = Some(Reason::StoreUnavailable.notice("connection refused"));
    world.edit(json!({"startTimeout": "1m"}));
    assert!(world.pass().await.is_some());
    assert_eq!(world.status().observed_generation, 1);
    world.store_outage = None;
    world.pass().await;
    assert_eq!(world.status().observed_generation, 2);
    assert_has_the_result(&world);
}

#[tokio::test]
async fn unfinished_work_goes_on_under_another_input_only_after_a_retry() {
    let mut world = World::running(json!({"input": 1})).await;
    world.decide(json!({"action": "Signal", "key": "earlier"}));
    world.pass().await;
    recreate(&mut world, "owner-2", json!(2)).await;
    assert_conflict(&world);
    assert_mentions(world.message(), "retry orders");
    assert_eq!(world.created, [1]);

    world.decide(json!({"action": "Retry"}));
    world.until_running(2).await;
    complete(&mut world).await;
    assert_has_the_result(&world);
    assert_eq!(world.verdicts(), ["Applied", "Applied"]);
}

#[tokio::test]
async fn a_retry_takes_no_finished_journal_and_a_cancel_leaves_it_alone() {
    let mut world = finished(json!(1)).await;
    let before = world.store.objects();
    recreate(&mut world, "owner-2", json!(2)).await;
    world.decide(json!({"action": "Retry"}));
    world.decide(json!({"action": "Cancel"}));
    world.wait(MINUTE).await;
    assert_eq!(
        (&*world.shown(), world.verdicts()),
        ("Cancelled Cancelled", vec!["InputConflict", "Applied"])
    );
    assert_eq!(world.store.objects(), before);
}

#[tokio::test]
async fn a_journal_with_no_work_in_it_takes_any_input() {
    let mut world = World::new(json!({"input": "broken"}));
    world.until_running(1).await;
    recreate(&mut world, "owner-2", json!("mended")).await;
    assert_eq!((&*world.shown(), &world.created[..]), ("Running AgentRunning", &[1, 2][..]));
}

#[tokio::test]
async fn a_finished_run_whose_older_objects_have_expired_stays_finished_through_an_edit() {
    let mut world = finished(json!({"order": 1})).await;
    let is_old = |key: &String| key.contains("/blobs/") || key.ends_with("/000000000001");
    for key in world.store.objects().into_keys().filter(is_old) {
        world.store.delete(&key).await.unwrap();
    }
    world.edit(json!({"suspend": true}));
    world.wait(MINUTE).await;
    assert_has_the_result(&world);
}
