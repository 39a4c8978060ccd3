//! The calls about the run as a whole.

use agentrun::journal::Verdict;
use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    run::{RUN_ID, Run, ending, node_loss},
};

#[tokio::test]
async fn a_first_attempt_has_nothing_to_resume() {
    let about = Run::new().await.agent(1).await.run().await;
    assert_eq!((&about["runId"], &about["attempt"]), (&json!(RUN_ID), &json!(1)));
    for field in ["input", "checkpoint", "resume"] {
        assert_eq!(about.get(field), Some(&Value::Null), "{field}");
    }
}

#[tokio::test]
async fn a_later_attempt_gets_the_last_checkpoint_the_reason_and_the_budget_left() {
    let run = Run::new().await.with_input(r#"{"endpoint":"/orders"}"#).await;
    let first = run.agent(1).await;
    assert_eq!(first.checkpoint("plan", json!({"n": 1})).await, json!({"number": 1}));
    assert_eq!(first.checkpoint("draft", json!({"n": 2})).await, json!({"number": 2}));
    run.append(ending(1, "OOMKilled", "failure")).await;
    // An attempt that never bound is not the reason.
    run.append(node_loss(2)).await;

    let third = run.agent(3).await;
    let about = third.run().await;
    assert_eq!(about["input"], json!({"endpoint": "/orders"}));
    assert_eq!(about["checkpoint"], json!({"number": 2, "step": "draft", "state": {"n": 2}}));
    assert_eq!(about["resume"]["reason"], "OOMKilled");
    assert!(about["resume"]["pausedSeconds"].is_u64());
    assert_eq!(
        ["failures", "disruptions", "deferrals"].map(|kind| about["budget"][kind].clone()),
        [5, 19, 50]
    );
    assert_eq!(third.checkpoint("final", Value::Null).await, json!({"number": 3}));
}

#[tokio::test]
async fn parallel_checkpoints_get_distinct_numbers_and_the_highest_stands() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let replies = futures::future::join_all((0..8).map(|n| agent.checkpoint("turn", json!(n)))).await;
    let mut numbers: Vec<u64> = replies.iter().map(|reply| reply["number"].as_u64().unwrap()).collect();
    let last = numbers.iter().position(|number| *number == 8);
    assert_eq!(run.agent(1).await.run().await["checkpoint"]["state"], json!(last));
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[tokio::test]
async fn a_draining_agent_is_told_so_and_may_still_save() {
    let agent = Run::new().await.agent(1).await;
    assert_eq!(agent.post("/v1/heartbeat", json!({})).await.ok()["draining"], false);
    agent.session.drain();
    assert_eq!(agent.post("/v1/heartbeat", json!({})).await.ok()["draining"], true);
    assert_eq!(agent.run().await["draining"], true);
    assert_eq!(agent.checkpoint("last", json!(1)).await["number"], 1);
}

#[tokio::test]
async fn the_first_verdict_stands() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let outputs = json!({"outputs": {"url": "a"}});
    agent.post("/v1/complete", outputs.clone()).await.ok();
    let head = run.head().await;
    assert_eq!(head.ledger.verdict, Some(Verdict::Complete { outputs: Some(r#"{"url":"a"}"#.into()) }));

    agent.post("/v1/complete", outputs).await.ok();
    agent.post("/v1/complete", json!({"outputs": 2})).await.assert_refused(409, "stopped", "exit");
    agent.post("/v1/fail", json!({"class": "final"})).await.assert_refused(409, "stopped", "exit");
    assert_eq!(run.head().await, head);
}

#[tokio::test]
async fn after_a_verdict_no_new_step_begins_until_the_next_attempt() {
    let run = Run::new().await;
    let agent = run.agent(1).await;
    let under_way = agent.begin("slow", Value::Null).await;
    agent.post("/v1/fail", json!({"class": "transient"})).await.ok();
    agent.finish(&under_way, json!(1)).await.ok();
    for agent in [agent, run.agent(1).await] {
        assert_eq!(agent.begin("new", Value::Null).await, json!({"action": "stop"}));
        assert_eq!(agent.begin("slow", Value::Null).await, replay(json!(1)));
    }
    run.append(ending(1, "Transient", "failure")).await;
    assert_eq!(run.agent(2).await.begin("new", Value::Null).await["action"], "run");
}

#[tokio::test]
async fn retry_after_is_a_duration_or_a_number_of_seconds() {
    let cases =
        [(json!("1m30s"), 90_000), (json!("1.5h"), 5_400_000), (json!(2.5), 2500), (json!("30"), 30_000)];
    for (given, milliseconds) in cases.into_iter().chain([(json!(0), 0)]) {
        let run = Run::new().await;
        run.agent(1).await.post("/v1/fail", json!({"class": "rateLimited", "retryAfter": given})).await.ok();
        assert_eq!(json!(run.head().await.ledger.verdict)["fail"]["retryAfterMs"], milliseconds, "{given}");
    }
}

#[tokio::test]
async fn a_long_failure_message_is_cut_and_not_refused() {
    let run = Run::new().await;
    run.agent(1)
        .await
        .post("/v1/fail", json!({"class": "permanent", "message": "é".repeat(50_000)}))
        .await
        .ok();
    let verdict = json!(run.head().await.ledger.verdict);
    let message = verdict["fail"]["message"].as_str().unwrap();
    assert!(message.starts_with("éé") && message.len() <= 1000);
}

#[tokio::test]
async fn unknown_paths_and_methods_are_named() {
    let agent = Run::new().await.agent(1).await;
    agent.get("/v1/checkpoint").await.assert_refused(404, "notFound", "/v1/checkpoint");
    agent.get("/v1/complete").await.assert_refused(405, "methodNotAllowed", "GET");
    agent.post("/v1/run", json!({})).await.assert_refused(405, "methodNotAllowed", "POST");
}
