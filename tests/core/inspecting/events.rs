//! Progress events.

use agentrun::inspect::{EventId, Reader};
use serde_json::{Value, json};

use super::reader;
use crate::support::scene::Scene;

fn batch(numbers: impl IntoIterator<Item = u32>) -> Value {
    json!({"events": numbers.into_iter().map(|number| json!({"type": "n", "data": number})).collect::<Vec<_>>()})
}

/// Each event after `last` in short, with its id.
pub fn stream(reader: &Reader, mut last: Option<EventId>) -> Vec<(EventId, String)> {
    let mut all = Vec::new();
    while let events @ [.., end] = &reader.events_after(last, true).unwrap()[..] {
        last = Some(end.id.to_string().parse().unwrap());
        all.extend(events.iter().map(|event| {
            let json: Value = serde_json::from_str(&event.json).unwrap();
            (event.id, json.get("data").map_or(event.name.into(), Value::to_string))
        }));
    }
    all
}

#[tokio::test]
async fn a_stream_goes_on_from_any_event_and_marks_each_attempt_and_the_end() {
    let scene = Scene::new().await;
    scene.agent().await.post("/v1/events", batch([1, 2])).await.ok();
    let second = scene.next().await;
    for _ in 0..2 {
        second.send("/v1/events", &[("idempotency-key", "resent")], batch([3, 4]).to_string()).await.ok();
    }
    scene.succeed().await;
    let reader = reader(scene.store.clone()).await;
    let all = stream(&reader, None);
    assert_eq!(
        all.iter().map(|(_, shown)| &**shown).collect::<Vec<_>>(),
        ["attempt", "1", "2", "attempt", "3", "4", "end"]
    );
    for (position, (id, _)) in all.iter().enumerate() {
        assert_eq!(stream(&reader, Some(*id)), all[position + 1..]);
    }
}

#[tokio::test]
async fn events_count_as_no_progress() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let before = scene.head().await;
    agent.post("/v1/events", batch([1])).await.ok();
    let after = scene.head().await;
    assert_eq!(
        (after.slot, after.progress, after.ledger),
        (before.slot.next(), before.progress, before.ledger)
    );
}

#[tokio::test]
async fn a_batch_over_a_limit_is_refused_whole() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let of_size = |size: usize, count: usize| json!({"events": vec![json!({"type": "n", "data": "x".repeat(size)}); count]});
    agent.post("/v1/events", batch(0..1001)).await.assert_refused(413, "tooLarge", "1000");
    agent.post("/v1/events", of_size(64 << 10, 1)).await.assert_refused(413, "tooLarge", "64 KiB");
    agent.post("/v1/events", of_size(60 << 10, 20)).await.assert_refused(413, "tooLarge", "1 MiB");
    agent.post("/v1/events", json!({"events": [{"type": "a\nb"}]})).await.assert_refused(
        400,
        "badRequest",
        "type",
    );
    assert_eq!(stream(&reader(scene.store.clone()).await, None).len(), 1);
}

#[tokio::test]
async fn an_event_is_one_line_with_its_numbers_as_written_and_hidden_once_the_run_is_sensitive() {
    let scene = Scene::new().await;
    let body =
        "{\"sensitive\": true, \"events\": [{\"type\": \"n\", \"data\": [\r\n123456789012345678901]}]}";
    scene.agent().await.send("/v1/events", &[], body).await.ok();
    let reader = reader(scene.store.clone()).await;
    let json = |reveal| reader.events_after(None, reveal).unwrap().pop().unwrap().json;
    assert!(json(true).ends_with("\"data\":[  123456789012345678901]}"), "{}", json(true));
    assert!(json(false).ends_with("\"hidden\":true}") && !json(false).contains("12345"));
}
