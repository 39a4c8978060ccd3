//! Listing and pruning the runs of a store.

use std::sync::Arc;

use agentrun::{
    api::Phase,
    inspect::past::Listing,
    journal::{Attempt, DamageKind, Error, LogCopy, LogTail},
    store::{MemoryStore, Store},
};
use serde_json::json;

use super::bucket;
use crate::support::{
    run::{ROOT, journal},
    scene::Scene,
};

async fn list(store: Arc<MemoryStore>) -> Listing {
    let mut listing = Listing::default();
    listing.add(&Ok(bucket(store))).await;
    listing
}

async fn worked() -> Scene {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let begun = agent.begin("step", json!("private")).await;
    agent.post("/v1/steps/complete", json!({"token": begun["token"], "usage": {"tokens": 7}})).await.ok();
    let (id, log) = (scene.head().await.id, LogTail::of(b"private"));
    journal(scene.store.clone()).write_log(id, Attempt(1), LogCopy::Final, &log).await.unwrap();
    scene
}

#[tokio::test]
async fn an_unfinished_journal_is_listed_without_a_summary_and_is_never_retired() {
    let scene = worked().await;
    let summary = &list(scene.store.clone()).await.runs[0].summary;
    assert_eq!((summary.result, summary.usage["tokens"]), (None, 7.0));
    let before = scene.head().await;
    assert!(!journal(scene.store.clone()).retire().await.unwrap());
    assert_eq!(scene.head().await, before);
}

#[tokio::test]
async fn a_pruned_run_keeps_its_usage_and_its_run_id_and_nothing_else() {
    let scene = worked().await;
    scene.succeed().await;
    let (store, id) = (scene.store.clone(), scene.head().await.id);
    let run = list(store.clone()).await.runs.remove(0);
    for _ in 0..2 {
        bucket(store.clone()).prune(&run).await.unwrap();
    }
    let Listing { runs, problems } = list(store.clone()).await;
    let summary = &runs[0].summary;
    assert_eq!(
        (summary.pruned, summary.result, summary.usage["tokens"]),
        (true, Some(Phase::Succeeded), 7.0)
    );
    assert!(problems.is_empty() && store.list(&format!("{ROOT}{id}/")).await.unwrap().is_empty());
    let Err(Error::Damaged(damage)) = journal(store).head(None).await else {
        panic!("a new run could begin")
    };
    assert!(damage.kind == DamageKind::Missing && damage.message.contains("pruned"), "{damage}");
}

#[tokio::test]
async fn a_run_that_cannot_be_read_is_reported_and_not_left_out_silently() {
    let scene = worked().await;
    scene.store.put("prod/team/other/slots/00000000/000000000001", "rubbish".into()).await.unwrap();
    let Listing { runs, problems } = list(scene.store.clone()).await;
    assert!(runs.len() == 1 && problems.len() == 1 && problems[0].contains("the run other"), "{problems:?}");
}
