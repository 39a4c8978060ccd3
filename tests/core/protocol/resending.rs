//! Calls that are sent again, with and without an Idempotency-Key.

use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    run::{Run, node_loss},
};

async fn keyed(agent: &Agent, path: &str, key: &str, body: Value) -> Value {
    agent.send(path, &[("Idempotency-Key", key)], body.to_string()).await.ok()
}

async fn save(agent: &Agent, key: &str, state: u32) -> Value {
    keyed(agent, "/v1/checkpoints", key, json!({"step": "turn", "state": state})).await["number"].take()
}

#[tokio::test]
async fn a_resent_checkpoint_gets_its_first_number_and_undoes_nothing() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    assert_eq!(save(&agent, "k1", 10).await, 1);
    assert_eq!(save(&agent, "k2", 20).await, 2);
    for agent in [agent, run.agent(1).await] {
        assert_eq!(save(&agent, "k1", 10).await, 1);
        assert_eq!(agent.run().await["checkpoint"]["state"], 20);
    }
}

#[tokio::test]
async fn copies_that_arrive_together_are_one_checkpoint() {
    let agent = Run::new().await.agent(1).await;
    assert_eq!(futures::future::join_all((0..8).map(|_| save(&agent, "k", 10))).await, [1; 8]);
}

#[tokio::test]
async fn the_same_key_on_another_body_is_a_new_call() {
    let agent = Run::new().await.agent(1).await;
    assert_eq!(save(&agent, "k", 10).await, 1);
    assert_eq!(save(&agent, "k", 20).await, 2);
    assert_eq!(agent.run().await["checkpoint"]["state"], 20);
}

#[tokio::test]
async fn the_same_key_in_another_attempt_is_a_new_call() {
    let run = Run::new().await;
    assert_eq!(save(&run.agent(1).await, "k", 10).await, 1);
    run.append(node_loss(1)).await;
    assert_eq!(save(&run.agent(2).await, "k", 10).await, 2);
}

#[tokio::test]
async fn without_a_key_the_same_body_is_a_new_call() {
    let agent = Run::new().await.agent(1).await;
    assert_eq!(agent.checkpoint("turn", json!(10)).await["number"], 1);
    assert_eq!(agent.checkpoint("turn", json!(10)).await["number"], 2);
}

#[tokio::test]
async fn a_resent_begin_gets_its_first_reply_even_after_the_step() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let begin = async |agent: &Agent, key| keyed(agent, "/v1/steps/begin", key, json!({"key": "a"})).await;
    let first = begin(&agent, "k1").await;
    assert_eq!(begin(&agent, "k1").await, first);
    agent.finish(&first, json!(1)).await.ok();
    let restarted = run.agent(1).await;
    assert_eq!(begin(&restarted, "k1").await, first);
    assert_eq!(begin(&restarted, "k2").await, replay(json!(1)));
}

#[tokio::test]
async fn the_resent_end_of_a_step_writes_nothing() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    for (key, path) in [("good", "/v1/steps/complete"), ("bad", "/v1/steps/fail")] {
        let body = json!({"token": agent.begin(key, Value::Null).await["token"]});
        let first = keyed(&agent, path, key, body.clone()).await;
        let head = run.head().await;
        assert_eq!(keyed(&agent, path, key, body.clone()).await, first);
        assert_eq!(keyed(&run.agent(1).await, path, key, body).await, first);
        assert_eq!(run.head().await, head);
    }
}

#[tokio::test]
async fn a_resent_result_does_not_undo_a_later_run_of_its_step() {
    let agent = Run::new().await.agent(1).await;
    let old = json!({"token": agent.begin("a", json!(1)).await["token"], "result": "old"});
    keyed(&agent, "/v1/steps/complete", "k", old.clone()).await;
    agent.step("a", json!(2), json!("new")).await;
    keyed(&agent, "/v1/steps/complete", "k", old).await;
    assert_eq!(agent.begin("a", json!(2)).await, replay(json!("new")));
}
