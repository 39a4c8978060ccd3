//! A journal with annotations, a log and a summary, as a release stored it, reads in every later one.
//!
//! The sample is released, so a failure here is a fault of the code. `write` makes the calls that made it.

use std::sync::Arc;

use agentrun::{
    api::Phase,
    inspect::past::Listing,
    journal::{Attempt, LogCopy, LogTail, Summary},
    store::DirectoryStore,
};
use serde_json::{Value, json};

use super::{bucket, events::stream, raw, reader};
use crate::support::{
    data::words,
    run::journal,
    scene::{Scene, effect, merged},
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/journal-v1-annotated");

fn input(turns: u64) -> Value {
    json!((0..turns).map(|turn| words(turn, 200)).collect::<Vec<_>>())
}

async fn write(store: Arc<DirectoryStore>) {
    let scene = Scene::on(store.clone(), None).await;
    let agent = scene.agent().await;
    for turns in 1..=3 {
        agent.step(&format!("turn-{turns}"), input(turns), json!(turns)).await;
    }
    agent.post("/v1/events", json!({"events": [{"type": "progress", "data": {"done": 3}}]})).await.ok();
    agent.perform(&merged(effect("pay", "once"), json!({"input": 5})), json!("receipt")).await;
    scene.succeed().await;
    let (journal, head) = (journal(store), scene.head().await);
    journal.write_log(head.id, Attempt(1), LogCopy::Running, &LogTail::of(b"one\n")).await.unwrap();
    journal.write_log(head.id, Attempt(1), LogCopy::Final, &LogTail::of(b"one\ntwo\n")).await.unwrap();
    let named = Summary {
        name: "orders-1".into(),
        labels: [("team".into(), "a".into())].into(),
        ..Summary::default()
    };
    journal.write_summary(&named.as_of(&head)).await.unwrap();
}

async fn assert_reads(store: Arc<DirectoryStore>) {
    let reader = reader(store.clone()).await;
    assert_eq!(raw(&reader, "turn-3", "input").await, input(3).to_string());
    assert_eq!(raw(&reader, "pay", "input").await, "5");
    assert!(reader.entries_about("pay", true)[0].duration_ms.is_some());
    let events: Vec<_> = stream(&reader, None).into_iter().map(|(_, shown)| shown).collect();
    assert_eq!(events, ["attempt", r#"{"done":3}"#, "end"]);
    assert_eq!(reader.log(1, false).await.unwrap().text, "one\ntwo\n");
    let mut listing = Listing::default();
    listing.add(&Ok(bucket(store))).await;
    let summary = &listing.runs[0].summary;
    assert_eq!(
        (&*summary.name, &*summary.labels["team"], summary.result),
        ("orders-1", "a", Some(Phase::Succeeded))
    );
}

#[tokio::test]
async fn the_sample_reads() {
    assert_reads(Arc::new(DirectoryStore::new(SAMPLE))).await;
}

#[tokio::test]
async fn the_same_calls_read_the_same_today() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(DirectoryStore::new(folder.path()));
    write(store.clone()).await;
    assert_reads(store).await;
}
