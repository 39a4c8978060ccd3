//! A resume from a snapshot of the index reads little, and behaves as one that has read everything.

use std::sync::Arc;

use agentrun::store::{DirectoryStore, MemoryStore, Store};
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    data::{noise, words},
    eventually,
    scene::{Scene, effect, keyring},
    spy::{Spy, Verb},
    volume::Volume,
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/journal-v1-snapshot");
const TURNS: u64 = 24;

fn history(turns: u64) -> Value {
    json!((0..turns).map(|turn| words(turn, 400)).collect::<Vec<_>>())
}

async fn snapshotted<S: Store + 'static>(scene: &Scene<S>, agent: &Agent) {
    let (wanted, mut number) = (format!("snapshot.{:012}", scene.head().await.slot.0), 0);
    let is_covered = async || {
        number += 1;
        agent.put("filler", &noise(number, 2000)).await;
        agent.session.flush().await.unwrap();
        matches!(&scene.snapshots().await[..], [only] if only.rsplit('/').next() > Some(&wanted))
    };
    eventually("one snapshot covers the work", is_covered).await;
}

/// Some of each kind of record, and then a snapshot.
async fn write<S: Store + 'static>(scene: &Scene<S>) {
    let agent = scene.agent().await;
    agent.wait(&json!({"kind": "signal", "key": "go"})).await;
    let agent = scene.next_after("go", "Signal", Some("7")).await;
    let begun = agent.begin("card", json!(null)).await;
    agent
        .post(
            "/v1/steps/fail",
            json!({"token": begun["token"], "message": "declined", "error": {"code": 51}}),
        )
        .await
        .ok();
    agent.perform(&effect("wallet", "once"), json!("receipt")).await;
    for turn in 1..=TURNS {
        agent.step(&format!("turn-{turn}"), json!(null), history(turn)).await;
        agent.put(&format!("log/{turn:02}"), words(turn, 100).as_bytes()).await;
        agent.checkpoint("turn", history(turn)).await;
    }
    snapshotted(scene, &agent).await;
}

async fn assert_resumes<S: Store + 'static>(scene: &Scene<S>) {
    let agent = scene.next().await;
    assert_eq!(agent.wait(&json!({"kind": "signal", "key": "go"})).await["value"], 7);
    assert_eq!(agent.begin("card", json!(null)).await["error"], json!({"code": 51}));
    assert_eq!(agent.ask(&effect("wallet", "once")).await, replay(json!("receipt")));
    assert_eq!(agent.begin("turn-1", json!(null)).await, replay(history(1)));
    let page = agent.get("/v1/steps?after=turn-1").await.ok();
    let results: Vec<_> =
        page["items"].as_array().unwrap().iter().map(|item| item["result"].clone()).collect();
    assert!(results == (2..=TURNS).map(history).collect::<Vec<_>>());
    assert_eq!(agent.value("log/03").await.unwrap(), words(3, 100).as_bytes());
    assert!(agent.run().await["checkpoint"]["state"] == history(TURNS));

    let agent = scene.rewind(5).await;
    assert!(agent.run().await["checkpoint"]["state"] == history(5));
    assert_eq!(
        (agent.value("log/06").await, agent.begin("turn-6", json!(null)).await["action"].clone()),
        (None, json!("run"))
    );
}

#[tokio::test]
async fn everything_is_there_after_a_snapshot_also_encrypted() {
    for keys in [None, Some(keyring(&[1]))] {
        let scene = Scene::<MemoryStore>::on(Arc::default(), keys).await.snapshotting_after(1);
        write(&scene).await;
        assert_resumes(&scene).await;
    }
}

#[tokio::test]
async fn a_resume_reads_no_old_slot_until_it_needs_a_value_in_it() {
    let scene = Scene::new().await.snapshotting_after(1);
    let agent = scene.agent().await;
    for turn in 0..80 {
        agent.put(&format!("v{turn:02}"), &noise(turn, 40_000)).await;
    }
    snapshotted(&scene, &agent).await;
    drop(agent);
    let is_early = |key: &String| key.ends_with("/000000000005") || key.contains("/packs/000000000001-");
    for key in scene.store.objects().into_keys().filter(is_early) {
        scene.store.put(&key, "damaged".into()).await.unwrap();
    }

    let spied = Scene::on(Spy::on(scene.store.clone()), None).await;
    let agent = spied.next().await;
    assert!(agent.value("v40").await == Some(noise(40, 40_000)));
    // Slot 5 and its pack are damaged, which is found only now.
    assert_eq!(agent.raw("GET", "v02", b"").await.0, 409);
    assert!(spied.store.take_requests().iter().filter(|verb| **verb == Verb::Get).count() < 60);
}

#[tokio::test]
async fn a_snapshot_or_a_pack_that_is_damaged_loses_nothing() {
    for damaged in ["/packs/snapshot", "/packs/0"] {
        let scene = Scene::new().await.snapshotting_after(1);
        write(&scene).await;
        for (key, object) in scene.store.objects().into_iter().filter(|(key, _)| key.contains(damaged)) {
            scene.store.put(&key, object.slice(..object.len() - 1)).await.unwrap();
        }
        assert_resumes(&scene).await;
    }
}

/// Work that lags, a save that lists every file, results that build on each other, and a snapshot.
async fn write_sample<S: Store + 'static>(store: Arc<S>) {
    let scene = Scene::on(store.clone(), None).await.with(json!({"workspace": true, "maxLagMs": 60_000}));
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    for save in 0..12 {
        (0..60).for_each(|file| volume.write(format!("{file:0200}"), format!("save {save}").as_bytes()));
        agent.put("save", &[save]).await;
    }
    agent.session.flush().await.unwrap();
    scene.lose_node().await;
    write(&Scene::on(store, None).await.with(json!({"maxLagMs": 60_000})).snapshotting_after(1)).await;
}

async fn assert_sample_reads(store: Arc<DirectoryStore>) {
    let scene = Scene::on(store, None).await;
    let (agent, volume) = (scene.next().await, Volume::new());
    let (applied, all) =
        agent.session.writer().look(|history| (history.saves_to_apply().len(), history.files.len()));
    assert!(applied < all);
    volume.attach(&agent, &[]).await;
    let files: Vec<_> = volume.names().iter().map(|name| std::fs::read(volume.path(name)).unwrap()).collect();
    assert_eq!(files, vec![b"save 11"; 60]);
    assert_resumes(&scene).await;
}

#[tokio::test]
async fn the_released_sample_and_a_new_one_resume() {
    let (copy, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write_sample(Arc::new(DirectoryStore::new(new.path()))).await;
    assert!(
        std::process::Command::new("cp")
            .arg("-R")
            .arg(format!("{SAMPLE}/."))
            .arg(copy.path())
            .status()
            .unwrap()
            .success()
    );
    for folder in [copy, new] {
        assert_sample_reads(Arc::new(DirectoryStore::new(folder.path()))).await;
    }
}
