//! Approvals, signals and sleep.

use serde_json::{Value, json};

use crate::support::scene::{Scene, merged};

fn approval(key: &str, subject: u32) -> Value {
    json!({"key": key, "kind": "approval", "subject": subject, "timeout": "1h"})
}

#[tokio::test]
async fn several_waits_keep_their_ids_and_clocks_across_attempts_and_are_answered_apart() {
    let scene = Scene::new().await;
    let mut seen = Vec::new();
    for details in ["first", "second"] {
        let agent = scene.agent().await;
        for key in ["a", "b", "c"] {
            assert_eq!(
                agent.wait(&merged(approval(key, 1), json!({"details": details}))).await["action"],
                "stop"
            );
        }
        assert_eq!(agent.begin("new", json!(1)).await["action"], "stop");
        seen.push(
            scene.pending().await.into_iter().map(|request| (request.id, request.until)).collect::<Vec<_>>(),
        );
        scene.lose_node().await;
        scene.pass(60);
    }
    assert_eq!((seen[0].len(), &seen[0]), (3, &seen[1]));
    scene.answer("a", "Approve", Some("[1]")).await;
    scene.answer("b", "Reject", None).await;
    let agent = scene.agent().await;
    let approved =
        json!({"action": "resolved", "approved": true, "by": "ada", "comment": null, "value": [1]});
    assert_eq!(agent.wait(&approval("a", 1)).await, approved);
    assert_eq!(agent.wait(&approval("b", 1)).await["approved"], false);
    assert_eq!(agent.wait(&approval("c", 1)).await["action"], "stop");
}

#[tokio::test]
async fn an_approval_whose_subject_changed_is_asked_again() {
    let scene = Scene::new().await;
    scene.agent().await.wait(&approval("a", 1)).await;
    let first = scene.pending().await.remove(0);
    let agent = scene.next_after("a", "Approve", None).await;
    assert_eq!(agent.wait(&approval("a", 2)).await["action"], "stop");
    assert_ne!(scene.pending().await[0].id, first.id);
}

#[tokio::test]
async fn an_early_signal_resolves_its_wait_and_approves_nothing() {
    let scene = Scene::new().await;
    scene.decide(json!({"action": "Signal", "key": "go", "value": "7"})).await;
    let agent = scene.agent().await;
    assert_eq!(agent.wait(&json!({"key": "go", "kind": "signal"})).await["value"], 7);
    assert!(scene.head().await.ledger.stop.is_none());
    assert_eq!(agent.wait(&approval("go", 1)).await["action"], "stop");
}

#[tokio::test]
async fn a_short_sleep_stays_in_the_pod_and_a_long_one_ends_when_it_first_said() {
    let scene = Scene::new().await;
    let sleep = |duration: &str| json!({"key": duration, "kind": "sleep", "duration": duration});
    let agent = scene.agent().await;
    assert_eq!(agent.wait(&sleep("10ms")).await["action"], "resolved");
    assert!(scene.head().await.ledger.stop.is_none());
    assert_eq!(agent.wait(&sleep("1h")).await["action"], "stop");
    for action in ["stop", "resolved"] {
        scene.pass(1800);
        assert_eq!(scene.next().await.wait(&sleep("1h")).await["action"], action);
    }
    assert_eq!(scene.pending().await, []);
}

#[tokio::test]
async fn a_sensitive_subject_stays_out_of_the_request() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.wait(&approval("open", 1)).await;
    agent.wait(&merged(approval("secret", 2), json!({"sensitive": true}))).await;
    let subjects: Vec<_> = scene.pending().await.into_iter().map(|request| request.subject).collect();
    assert_eq!(subjects, [Some("1".to_owned()), None]);
}

#[tokio::test]
async fn waits_that_are_malformed_too_large_or_too_many_are_refused() {
    let agent = Scene::new().await.agent().await;
    for body in [json!({"key": "a", "kind": "sleep"}), json!({"key": "a", "kind": "signal", "duration": 1})] {
        agent.post("/v1/waits", body).await.assert_refused(400, "badRequest", "duration");
    }
    let large = merged(approval("a", 1), json!({"details": "x".repeat(1 << 20)}));
    agent.post("/v1/waits", large).await.assert_refused(413, "tooLarge", "1 MiB");
    for key in 0..64 {
        agent.wait(&approval(&key.to_string(), 1)).await;
    }
    agent.post("/v1/waits", approval("more", 1)).await.assert_refused(413, "tooLarge", "64");
    assert_eq!(agent.wait(&approval("0", 2)).await["action"], "stop");
}
