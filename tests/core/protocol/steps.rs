//! Plain steps: when they run, and when they replay.

use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    run::{Run, node_loss},
};

#[tokio::test]
async fn steps_replay_by_key_in_a_later_attempt() {
    let run = Run::new().await;
    let first = run.agent(1).await;
    first.step("a", json!(1), json!({"of": "a"})).await;
    first.step("ü/b c", json!(1), json!(["b"])).await;
    first.begin("unfinished", json!(1)).await;
    run.append(node_loss(1)).await;

    let second = run.agent(2).await;
    assert_eq!(second.begin("ü/b c", json!(1)).await, replay(json!(["b"])));
    assert_eq!(second.begin("a", json!(1)).await, replay(json!({"of": "a"})));
    assert_eq!(second.begin("unfinished", json!(1)).await["action"], "run");
}

#[tokio::test]
async fn a_step_whose_input_changed_runs_again() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    agent.step("a", json!({"page": 1}), json!("old")).await;
    agent.step("a", json!({"page": 2}), json!("new")).await;
    assert_eq!(run.agent(1).await.begin("a", json!({"page": 2})).await, replay(json!("new")));
}

#[tokio::test]
async fn an_input_that_is_only_spelled_otherwise_replays() {
    let agent = Run::new().await.agent(1).await;
    agent.step("a", json!({"x": "é", "y": [1]}), json!(1)).await;
    let respelled = r#"{"input": { "y": [ 1 ], "x": "\u00e9" }, "key": "a"}"#;
    assert_eq!(agent.send("/v1/steps/begin", &[], respelled).await.ok(), replay(json!(1)));
}

#[tokio::test]
async fn an_absent_input_or_result_is_null() {
    let agent = Run::new().await.agent(1).await;
    let begun = agent.post("/v1/steps/begin", json!({"key": "a"})).await.ok();
    agent.post("/v1/steps/complete", json!({"token": begun["token"]})).await.ok();
    assert_eq!(agent.begin("a", Value::Null).await, replay(Value::Null));
}

#[tokio::test]
async fn a_failed_step_runs_again_and_is_no_progress() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let begun = agent.begin("a", json!(1)).await;
    agent.post("/v1/steps/fail", json!({"token": begun["token"], "message": "timed out"})).await.ok();
    assert_eq!(run.head().await.progress.steps, 0);
    agent.step("a", json!(1), json!("second try")).await;
}

#[tokio::test]
async fn the_idempotency_key_depends_on_the_journal_the_key_and_the_input_alone() {
    let key_in = async |run: &Run, attempt, key, input: u32| {
        run.agent(attempt).await.begin(key, json!(input)).await["idempotencyKey"].as_str().unwrap().to_owned()
    };
    let run = Run::new().await;
    let first = key_in(&run, 1, "a", 1).await;
    run.append(node_loss(1)).await;
    assert_eq!(key_in(&run, 2, "a", 1).await, first);
    assert_ne!(key_in(&run, 2, "a", 2).await, first);
    assert_ne!(key_in(&run, 2, "b", 1).await, first);
    assert_ne!(key_in(&Run::new().await, 1, "a", 1).await, first);
}

#[tokio::test]
async fn of_two_runs_of_a_step_the_first_to_complete_is_replayed() {
    let agent = Run::new().await.agent(1).await;
    let (slow, quick) = (agent.begin("a", json!(1)).await, agent.begin("a", json!(1)).await);
    assert_eq!(agent.finish(&quick, json!("quick")).await.ok()["recorded"], true);
    assert_eq!(agent.finish(&slow, json!("slow")).await.ok()["recorded"], false);
    assert_eq!(agent.begin("a", json!(1)).await, replay(json!("quick")));
}

#[tokio::test]
async fn a_token_outlasts_a_restart_of_the_runtime_but_not_its_attempt() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let (a, b) = (agent.begin("a", json!(1)).await, agent.begin("b", json!(1)).await);
    assert_eq!(run.agent(1).await.finish(&a, json!(1)).await.ok()["recorded"], true);
    run.append(node_loss(1)).await;
    run.agent(2).await.finish(&b, json!(1)).await.assert_refused(400, "badRequest", "in this attempt");
}

#[tokio::test]
async fn a_mangled_token_is_refused_and_the_whole_one_still_works() {
    let agent = Run::new().await.agent(1).await;
    let begun = agent.begin("abc", json!(1)).await;
    let token = begun["token"].as_str().unwrap();
    for mangled in ["", "null", &token[..token.len() - 2], &format!("{token}\n")] {
        for path in ["/v1/steps/complete", "/v1/steps/fail"] {
            agent.post(path, json!({"token": mangled})).await.assert_refused(400, "badRequest", "token");
        }
    }
    assert_eq!(agent.finish(&begun, json!(1)).await.ok()["recorded"], true);
}
