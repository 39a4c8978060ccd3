//! Usage is counted once, and a spent budget stops new work.

use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    scene::{Scene, effect},
};

#[tokio::test]
async fn usage_is_counted_once_across_resends_restarts_and_replays() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let token = async |body: Value| agent.ask(&body).await["token"].clone();
    let calls = [
        ("/v1/steps/complete", json!({"token": token(json!({"key": "a"})).await, "usage": {"tokens": 1}})),
        ("/v1/steps/complete", json!({"token": token(json!({"key": "a"})).await, "usage": {"tokens": 2}})),
        ("/v1/steps/complete", json!({"token": token(effect("b", "once")).await, "usage": {"tokens": 4}})),
        ("/v1/steps/fail", json!({"token": token(effect("c", "once")).await, "usage": {"tokens": 8}})),
        ("/v1/checkpoints", json!({"step": "d", "state": 1, "usage": {"tokens": 16}})),
        ("/v1/values", json!({"puts": [{"key": "e"}], "usage": {"tokens": 32}})),
    ];
    for (path, body) in calls {
        let send =
            async || scene.agent().await.send(path, &[("idempotency-key", "k")], body.to_string()).await.ok();
        assert_eq!(send().await, send().await, "{path}");
    }
    assert_eq!(scene.next().await.ask(&effect("b", "once")).await, replay(Value::Null));
    assert_eq!(scene.head().await.progress.usage["tokens"], 63.0);
}

#[tokio::test]
async fn a_spent_budget_stops_new_steps_until_it_is_raised_while_replays_go_on() {
    let scene = Scene::new().await.with(json!({"budget": {"usage": {"tokens": 10}}}));
    let agent = scene.agent().await;
    let (first, under_way) = (agent.begin("a", json!(1)).await, agent.begin("b", json!(1)).await);
    agent
        .post("/v1/steps/complete", json!({"token": first["token"], "result": 1, "usage": {"tokens": 10}}))
        .await
        .ok();
    assert_eq!(agent.begin("c", json!(1)).await["action"], "stop");
    assert_eq!(agent.ask(&effect("pay", "once")).await["action"], "stop");
    assert_eq!(agent.begin("a", json!(1)).await, replay(json!(1)));
    assert_eq!(agent.finish(&under_way, json!(2)).await.ok(), json!({"recorded": true}));
    agent.post("/v1/complete", json!({"outputs": {}})).await.assert_refused(409, "stopped", "");
    assert!(scene.unresolved().await.is_empty());

    let scene = scene.with(json!({"budget": {"usage": {"tokens": 15}}}));
    let agent = scene.next().await;
    assert_eq!(agent.run().await["budget"]["usage"]["tokens"], 5.0);
    agent.step("c", json!(1), json!(3)).await;
}
