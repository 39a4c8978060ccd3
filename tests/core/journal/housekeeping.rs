//! Packing and pruning, on a store that refuses their requests.

use std::{sync::Arc, time::Duration};

use agentrun::store::RetryingStore;
use serde_json::json;

use crate::support::{
    agent::Agent,
    data::noise,
    eventually,
    run::{OWNER, Run, assignment, commit_steps, from_json, journal, session},
    scene::merged,
    spy::Verb,
};

#[tokio::test]
async fn packs_that_cannot_be_written_or_deleted_pause_no_clock() {
    for verb in [Verb::Put, Verb::Delete] {
        let run = Run::new().await;
        let (session, spy) = run.open_spied(1).await;
        spy.deny(Some(verb));
        commit_steps(&session, 62).await;
        eventually("a request is denied", async || spy.take_requests().contains(&verb)).await;
        if verb == Verb::Delete {
            let whole = format!("{:012}-{:012}", 1, 64);
            eventually("packing has gone on", async || run.names("packs").await.contains(&whole)).await;
        }
        assert_eq!(session.writer().journal().paused(), Duration::ZERO, "{verb:?}");

        spy.deny(None);
        commit_steps(&session, 16).await;
        run.packed().await;
    }
}

#[tokio::test]
async fn blobs_that_cannot_be_pruned_pause_no_clock_and_go_once_they_can() {
    let run = Run::new().await;
    let spy = run.spy();
    let store = Arc::new(RetryingStore::new(spy.clone()));
    let pruning = merged(json!(assignment(OWNER, 1, run.known, None)), json!({"keepCheckpoints": 1}));
    let agent = Agent::of(session(journal(store.clone()), from_json(pruning), "pod").await.unwrap()).await;
    spy.deny(Some(Verb::Delete));
    for seed in 1..=2 {
        agent.checkpoint("turn", json!(hex::encode(noise(seed, 400_000)))).await;
    }
    eventually("a deletion is denied", async || spy.take_requests().contains(&Verb::Delete)).await;
    assert_eq!((store.outage(), agent.session.writer().journal().paused()), (None, Duration::ZERO));

    spy.deny(None);
    eventually("one blob is left", async || run.names("blobs").await.len() == 1).await;
}
