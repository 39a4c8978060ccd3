//! `spec.durability.maxLag`: what is acknowledged ahead of its commit, and what waits for it.

use std::{sync::Arc, time::Duration};

use agentrun::store::MemoryStore;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    data::{noise, words},
    eventually,
    run::{OWNER, claim, journal, node_loss, won},
    scene::{Scene, effect},
    spy::Spy,
    volume::Volume,
};

/// A run whose runtime's creations can be held, and the bucket behind that.
async fn lagging(settings: Value) -> (Scene<Spy>, Scene) {
    let bucket = Arc::new(MemoryStore::default());
    let settings = crate::support::scene::merged(json!({"maxLagMs": 3_600_000}), settings);
    (
        Scene::on(Spy::on(bucket.clone()), None).await.with(settings.clone()),
        Scene::on(bucket, None).await.with(settings),
    )
}

async fn work(agent: &Agent, turns: std::ops::Range<u64>) {
    for turn in turns {
        agent.step(&format!("turn-{turn}"), json!(null), json!(turn)).await;
        agent.put("turn", turn.to_string().as_bytes()).await;
        assert_eq!(agent.checkpoint("turn", json!([words(1, 500), turn])).await["number"], turn + 1);
    }
}

/// Asserts that `call` is answered only after the held creations have been released.
async fn after_release<T>(spy: &Spy, call: impl Future<Output = T>) -> T {
    let mut call = Box::pin(call);
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut call).await.is_err(), "it did not wait");
    spy.release();
    call.await
}

#[tokio::test]
async fn plain_work_is_acknowledged_while_the_store_is_held_and_then_shares_slots() {
    let (scene, direct) = lagging(json!({})).await;
    let agent = scene.agent().await;
    let before = direct.head().await.slot.0;
    scene.store.hold();
    work(&agent, 0..20).await;
    assert_eq!((direct.head().await.slot.0, agent.session.report().lag.unwrap().caught_up), (before, false));
    after_release(&scene.store, agent.session.flush()).await.unwrap();
    assert!(direct.head().await.slot.0 <= before + 2 && agent.session.report().lag.unwrap().caught_up);

    let agent = direct.rewind(7).await;
    assert_eq!(agent.run().await["checkpoint"]["state"], json!([words(1, 500), 6]));
    assert_eq!(agent.value("turn").await.unwrap(), b"6");
    assert_eq!(agent.begin("turn-6", json!(null)).await, replay(json!(6)));
    assert_eq!(agent.begin("turn-7", json!(null)).await["action"], "run");
}

#[tokio::test]
async fn a_takeover_loses_a_suffix_and_no_effect_begins_on_it() {
    let (scene, direct) = lagging(json!({})).await;
    let agent = scene.agent().await;
    work(&agent, 0..3).await;
    agent.session.flush().await.unwrap();
    scene.store.hold();
    work(&agent, 3..6).await;
    won(journal(direct.store.clone()).append(&direct.head().await, node_loss(1)).await.unwrap());
    let refused = after_release(&scene.store, agent.post("/v1/steps/begin", effect("pay", "once"))).await;
    assert_eq!(refused.status, 409);

    let agent = direct.agent().await;
    assert_eq!(
        (agent.run().await["checkpoint"]["number"].clone(), direct.unresolved().await),
        (json!(3), vec![])
    );
    work(&agent, 3..6).await;
}

#[tokio::test]
async fn what_lags_keeps_its_order_after_a_lost_race_for_a_slot() {
    let (scene, direct) = lagging(json!({})).await;
    let agent = scene.agent().await;
    scene.store.hold();
    work(&agent, 0..5).await;
    won(journal(direct.store.clone()).append(&direct.head().await, claim(OWNER)).await.unwrap());
    after_release(&scene.store, agent.session.flush()).await.unwrap();
    let agent = direct.next().await;
    assert_eq!(agent.run().await["checkpoint"]["state"], json!([words(1, 500), 4]));
    assert_eq!(agent.value("turn").await.unwrap(), b"4");
}

#[tokio::test]
async fn all_but_plain_work_waits_for_what_came_before() {
    let calls = [
        ("/v1/steps/begin", effect("pay", "once")),
        ("/v1/steps/begin", json!({"key": "turn-0"})),
        ("/v1/waits", json!({"kind": "approval", "key": "go"})),
        ("/v1/checkpoints", json!({"step": "turn", "state": 1, "usage": {"tokens": 5}})),
        ("/v1/complete", json!({})),
        ("/v1/fail", json!({"class": "transient", "message": "no"})),
        ("/v1/exit", json!({})),
        ("/v1/run", Value::Null),
        ("/v1/values", Value::Null),
        ("/v1/steps?after=turn-0", Value::Null),
    ];
    let each = calls.into_iter().map(async |(path, body)| {
        let (scene, direct) = lagging(json!({})).await;
        let agent = scene.agent().await;
        scene.store.hold();
        work(&agent, 0..2).await;
        let call =
            async { if body.is_null() { agent.get(path).await } else { agent.post(path, body).await } };
        after_release(&scene.store, call).await.ok();
        assert!(direct.head().await.progress.steps >= 6, "{path}");
    });
    futures::future::join_all(each).await;
}

#[tokio::test]
async fn nothing_more_is_acknowledged_once_the_oldest_write_is_overdue_or_much_lags() {
    let (scene, _) = lagging(json!({"maxLagMs": 1})).await;
    let agent = scene.agent().await;
    scene.store.hold();
    agent.put("a", b"1").await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    after_release(&scene.store, agent.put("b", b"2")).await;

    let (scene, _) = lagging(json!({})).await;
    let agent = scene.agent().await;
    scene.store.hold();
    for number in 0..8 {
        agent.put(&format!("v{number}"), &noise(number, 500_000)).await;
    }
    after_release(&scene.store, agent.put("v8", &noise(8, 500_000))).await;
}

#[tokio::test]
async fn a_value_that_goes_back_to_its_committed_bytes_is_still_written() {
    let (scene, direct) = lagging(json!({})).await;
    let (agent, first) = (scene.agent().await, noise(1, 1000));
    agent.put("a", &first).await;
    agent.session.flush().await.unwrap();
    scene.store.hold();
    agent.put("a", &noise(2, 1000)).await;
    agent.put("a", &first).await;
    assert!(after_release(&scene.store, agent.value("a")).await == Some(first.clone()));
    assert!(direct.next().await.value("a").await == Some(first));
}

#[tokio::test]
async fn a_resent_checkpoint_that_lags_is_written_once() {
    let (scene, direct) = lagging(json!({})).await;
    let agent = scene.agent().await;
    let send = || agent.send("/v1/checkpoints", &[("idempotency-key", "k")], r#"{"step": "a", "state": 1}"#);
    scene.store.hold();
    assert_eq!(send().await.ok()["number"], 1);
    assert_eq!(after_release(&scene.store, send()).await.ok()["number"], 1);
    assert_eq!(
        (agent.checkpoint("b", json!(2)).await["number"].clone(), direct.head().await.progress.steps.min(1)),
        (json!(2), 1)
    );
}

#[tokio::test]
async fn a_state_never_builds_on_blobs_that_a_lagging_checkpoint_gives_up() {
    let (scene, direct) = lagging(json!({"keepCheckpoints": 1})).await;
    let (agent, large) = (scene.agent().await, hex::encode(noise(1, 300_000)));
    agent.checkpoint("turn", json!([large, 1])).await;
    agent.session.flush().await.unwrap();
    scene.store.hold();
    agent.checkpoint("turn", json!("nothing in common")).await;
    after_release(&scene.store, agent.checkpoint("turn", json!([large, 3]))).await;
    agent.session.flush().await.unwrap();
    agent.session.writer().prune();
    eventually("the first state is pruned", async || direct.blobs().await == 1).await;
    assert!(direct.next().await.run().await["checkpoint"]["state"] == json!([large, 3]));
}

#[tokio::test]
async fn files_lag_with_their_steps() {
    let (scene, direct) = lagging(json!({"workspace": true})).await;
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    scene.store.hold();
    for turn in 0..4 {
        volume.write(format!("file-{turn}"), &noise(turn, 100));
        work(&agent, turn..turn + 1).await;
    }
    volume.write("last", b"with an effect");
    after_release(&scene.store, agent.perform(&effect("pay", "once"), json!("paid"))).await;

    let restored = Volume::new();
    restored.attach(&direct.next().await, &[]).await;
    assert_eq!(restored.tree(), volume.tree());
    let earlier = Volume::new();
    earlier.attach(&direct.rewind(2).await, &[]).await;
    assert_eq!(earlier.names(), ["file-0", "file-1"]);
}
