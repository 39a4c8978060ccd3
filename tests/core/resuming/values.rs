//! `/v1/values`.

use serde_json::json;

use crate::support::{
    agent::Agent,
    data::{noise, words},
    scene::Scene,
};

async fn listed(agent: &Agent, query: &str) -> (String, bool) {
    let page = agent.get(&format!("/v1/values?{query}")).await.ok();
    let keys: Vec<_> =
        page["items"].as_array().unwrap().iter().map(|item| item["key"].as_str().unwrap()).collect();
    (keys.join(" "), page["more"] == true)
}

#[tokio::test]
async fn raw_json_and_base64_values_read_back_in_a_later_attempt() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.put("a/%C3%BC", &noise(1, 700_000)).await;
    agent.put("empty", b"").await;
    agent.put("gone", b"1").await;
    assert_eq!(agent.raw("DELETE", "gone", b"").await.0, 200);
    agent
        .post(
            "/v1/values",
            json!({"puts": [{"key": "json", "value": [1]}, {"key": "bytes", "base64": "/wA="}]}),
        )
        .await
        .ok();
    let agent = scene.next().await;
    assert!(agent.value("a/%C3%BC").await == Some(noise(1, 700_000)));
    for (key, value) in [("empty", &b""[..]), ("json", b"[1]"), ("bytes", b"\xff\0")] {
        assert_eq!(agent.value(key).await.unwrap(), value);
    }
    assert_eq!(agent.value("gone").await, None);
    let page = agent.get("/v1/values?prefix=b&values=true").await.ok();
    assert_eq!(page, json!({"items": [{"key": "bytes", "size": 2, "base64": "/wA="}], "more": false}));
}

#[tokio::test]
async fn a_listing_pages_through_a_prefix_in_either_direction() {
    let agent = Scene::new().await.agent().await;
    let puts = ["a", "b", "b1", "b2", "b3", "c"].map(|key| json!({"key": key}));
    agent.post("/v1/values", json!({"puts": puts})).await.ok();
    agent.post("/v1/values", json!({"deletes": ["b3"]})).await.ok();
    for (query, keys, more) in [
        ("", "a b b1 b2 c", false),
        ("prefix=b&limit=2", "b b1", true),
        ("prefix=b&limit=3", "b b1 b2", false),
        ("prefix=b&after=b", "b1 b2", false),
        ("prefix=b&after=a", "b b1 b2", false),
        ("prefix=b&after=z", "", false),
        ("prefix=b&reverse=true&limit=1", "b2", true),
        ("prefix=b&reverse=true&after=b2", "b1 b", false),
        ("prefix=b&reverse=true&after=a", "", false),
        ("prefix=b&reverse=true&after=z", "b2 b1 b", false),
        ("prefix=x", "", false),
    ] {
        assert_eq!(listed(&agent, query).await, (keys.to_owned(), more), "{query}");
    }
    for query in ["limit=0", "limit=1001", "limt=1"] {
        agent.get(&format!("/v1/values?{query}")).await.assert_refused(400, "badRequest", "limit");
    }
}

#[tokio::test]
async fn a_listing_holds_keys_that_go_on_with_the_highest_character() {
    let agent = Scene::new().await.agent().await;
    let key = format!("a{}z", char::MAX);
    agent.post("/v1/values", json!({"puts": [{"key": key}]})).await.ok();
    assert_eq!(listed(&agent, "prefix=a").await.0, key);
}

#[tokio::test]
async fn a_batch_is_one_commit_or_none_and_is_not_applied_again_when_resent() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let slot = scene.head().await.slot;
    for bad in [json!({"key": ""}), json!({"key": "b", "base64": "!"})] {
        assert_eq!(agent.post("/v1/values", json!({"puts": [{"key": "a"}, bad]})).await.status, 400);
    }
    let batch = json!({"puts": [{"key": "a", "value": 1}, {"key": "b"}], "deletes": ["b"]}).to_string();
    agent.send("/v1/values", &[("idempotency-key", "k")], batch.clone()).await.ok();
    assert_eq!(scene.head().await.slot, slot.next());
    agent.put("a", b"2").await;
    agent.send("/v1/values", &[("idempotency-key", "k")], batch).await.ok();
    assert_eq!((agent.value("a").await, agent.value("b").await), (Some(b"2".to_vec()), None));
}

#[tokio::test]
async fn a_thousand_growing_versions_under_new_keys_store_linear_bytes() {
    let scene = Scene::new().await;
    let (agent, mut text) = (scene.agent().await, String::new());
    for version in 0..1000 {
        text += &words(version, 200);
        agent.put(&format!("thread/{version:04}"), text.as_bytes()).await;
    }
    assert!(scene.stored_bytes() < 3_000_000, "{}", scene.stored_bytes());
    let agent = scene.next().await;
    for version in [0, 500, 999] {
        assert!(
            agent.value(&format!("thread/{version:04}")).await.unwrap()
                == text.as_bytes()[..(version + 1) * 200]
        );
    }
}
