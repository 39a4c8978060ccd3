//! What a rewind forgets, and what `keepCheckpoints` keeps for one.

use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    data::noise,
    eventually,
    scene::{Scene, effect},
};

#[tokio::test]
async fn a_rewind_forgets_later_checkpoints_values_and_plain_steps() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.step("early", json!(1), json!(1)).await;
    agent.put("changed", b"old").await;
    agent.put("deleted", b"old").await;
    agent.checkpoint("one", json!(1)).await;
    agent.step("early", json!(2), json!(2)).await;
    agent.step("late", json!(1), json!(1)).await;
    agent
        .post("/v1/values", json!({"puts": [{"key": "changed"}, {"key": "new"}], "deletes": ["deleted"]}))
        .await
        .ok();
    agent.checkpoint("two", json!(2)).await;

    let agent = scene.rewind(1).await;
    assert_eq!(agent.run().await["checkpoint"], json!({"number": 1, "step": "one", "state": 1}));
    assert_eq!(agent.begin("early", json!(1)).await, replay(json!(1)));
    assert_eq!(agent.begin("late", json!(1)).await["action"], "run");
    for (key, value) in [("changed", Some(&b"old"[..])), ("deleted", Some(b"old")), ("new", None)] {
        assert_eq!(agent.value(key).await.as_deref(), value);
    }
    assert_eq!(agent.checkpoint("three", json!(3)).await["number"], 3);
    let head = scene.head().await;
    assert_eq!(
        [1, 2, 3].map(|number| head.ledger.can_rewind_to(number, &head.progress)),
        [true, false, true]
    );
}

#[tokio::test]
async fn a_rewind_to_the_beginning_keeps_effects_answers_and_usage() {
    let scene = Scene::new().await;
    let (agent, review) = (scene.agent().await, json!({"key": "review", "kind": "approval"}));
    agent.post("/v1/checkpoints", json!({"step": "one", "state": 1, "usage": {"tokens": 3}})).await.ok();
    agent.perform(&effect("paid", "once"), json!(1)).await;
    agent.ask(&effect("unknown", "once")).await;
    agent.wait(&review).await;
    scene.next_after("review", "Approve", None).await;

    let agent = scene.rewind(0).await;
    assert_eq!(agent.run().await["checkpoint"], Value::Null);
    assert_eq!(agent.ask(&effect("paid", "once")).await, replay(json!(1)));
    assert_eq!(agent.wait(&review).await["approved"], true);
    assert_eq!(scene.head().await.progress.usage["tokens"], 3.0);
    assert_eq!(agent.checkpoint("two", json!(2)).await["number"], 2);
    assert_eq!(agent.ask(&effect("unknown", "once")).await["action"], "stop");
}

#[tokio::test]
async fn pruning_deletes_dead_blobs_and_keeps_all_that_a_kept_checkpoint_needs() {
    let scene = Scene::new().await.with(json!({"keepCheckpoints": 2}));
    let large = |seed| json!(hex::encode(noise(seed, 400_000)));
    let agent = scene.agent().await;
    agent.step("step", json!(1), large(10)).await;
    agent.perform(&effect("pay", "once"), large(11)).await;
    for number in 1..=4 {
        agent.put("value", &noise(20 + number, 700_000)).await;
        agent.checkpoint("turn", large(number)).await;
    }
    eventually("two results, two values and two states are left", async || scene.blobs().await == 6).await;
    for number in [4, 3] {
        let agent = scene.rewind(number).await;
        assert!(agent.run().await["checkpoint"]["state"] == large(number));
        assert!(agent.value("value").await == Some(noise(20 + number, 700_000)));
        assert!(agent.begin("step", json!(1)).await == replay(large(10)));
        assert!(agent.ask(&effect("pay", "once")).await == replay(large(11)));
    }
    let head = scene.head().await;
    assert!(!head.ledger.can_rewind_to(2, &head.progress));
}
