//! Calls while the store is down, and once the attempt may no longer write.

use agentrun::store::Store;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    eventually,
    run::{Run, node_loss},
};

async fn assert_refuses_everything(agent: &Agent, begun: &Value, status: u16, code: &str, cause: &str) {
    let calls = [
        ("/v1/checkpoints", json!({"step": "s", "state": 1})),
        ("/v1/steps/begin", json!({"key": "done"})),
        ("/v1/steps/begin", json!({"key": "new"})),
        ("/v1/steps/complete", json!({"token": begun["token"]})),
        ("/v1/steps/fail", json!({"token": begun["token"]})),
        ("/v1/heartbeat", json!({})),
        ("/v1/complete", json!({})),
        ("/v1/fail", json!({"class": "final"})),
    ];
    for (path, body) in calls {
        agent.post(path, body).await.assert_refused(status, code, cause);
    }
    agent.get("/v1/run").await.assert_refused(status, code, cause);
}

#[tokio::test]
async fn calls_wait_while_the_store_is_down_and_then_succeed() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    let agent = Agent::of(session).await;
    let begun = agent.begin("a", Value::Null).await;
    spy.take_requests();
    spy.go_down_after(0);
    let mut calls =
        Box::pin(async { tokio::join!(agent.finish(&begun, json!(1)), agent.checkpoint("s", json!(2))) });
    let mut refused = 0;
    let retried = eventually("the runtime has tried three times", async || {
        refused += spy.take_requests().len();
        refused >= 3
    });
    tokio::select! {
        replies = &mut calls => panic!("answered during the outage: {replies:?}"),
        () = retried => {}
    }
    agent.post("/v1/heartbeat", json!({})).await.ok();
    spy.come_back();
    let (step, checkpoint) = calls.await;
    assert_eq!((step.ok(), checkpoint), (json!({"recorded": true}), json!({"number": 1})));
    assert_eq!(run.head().await.progress.steps, 2);
    assert_eq!(run.agent(1).await.begin("a", Value::Null).await, replay(json!(1)));
}

#[tokio::test]
async fn a_fenced_runtime_refuses_everything() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    agent.step("done", Value::Null, json!(1)).await;
    let begun = agent.begin("a", Value::Null).await;
    let claimed = run.append(node_loss(1)).await;
    assert_refuses_everything(&agent, &begun, 409, "fenced", "attempt 2").await;
    assert_eq!(run.head().await, claimed);
}

#[tokio::test]
async fn a_result_that_is_lost_is_damage_and_does_not_run_again() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    agent.step("done", Value::Null, json!("x".repeat(600 << 10))).await;
    let begun = agent.begin("a", Value::Null).await;
    let blob = run.key("blobs", &run.names("blobs").await[0]);
    run.store.delete(&blob).await.unwrap();
    agent.post("/v1/steps/begin", json!({"key": "done"})).await.assert_refused(409, "journalDamaged", &blob);
    assert_refuses_everything(&agent, &begun, 409, "journalDamaged", &blob).await;
}

#[tokio::test]
async fn a_broken_runtime_is_unavailable_and_another_carries_on() {
    let run = Run::new().await;
    let spy = run.spy();
    let agent = Agent::of(run.open_as(spy.clone(), 1, "pod-1").await.unwrap()).await;
    let begun = agent.begin("a", Value::Null).await;
    spy.go_down_after(0);
    assert_refuses_everything(&agent, &begun, 503, "unavailable", "the store is down").await;
    assert_eq!(run.agent(1).await.finish(&begun, json!(1)).await.ok()["recorded"], true);
}
