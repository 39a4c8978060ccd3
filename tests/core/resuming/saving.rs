//! Which calls save the workspace, apart from those that record work.

use std::{path::Path, process::Command, sync::Arc};

use agentrun::store::DirectoryStore;
use serde_json::{Value, json};

use crate::support::{
    agent::Agent,
    scene::{Scene, effect, merged},
    volume::Volume,
};

async fn start(settings: Value) -> (Scene, Agent, Volume) {
    let scene = Scene::new().await.with(merged(json!({"workspace": true}), settings));
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    volume.write("checkpointed", b"1");
    agent.checkpoint("one", json!(1)).await;
    volume.write("later", b"2");
    (scene, agent, volume)
}

async fn restored(agent: Agent) -> Vec<String> {
    let volume = Volume::new();
    volume.attach(&agent, &[]).await;
    volume.names()
}

fn approval() -> Value {
    json!({"key": "ok", "kind": "approval"})
}

#[tokio::test]
async fn every_kind_of_wait_saves_and_a_rewind_goes_back_before_it() {
    let sleep = json!({"key": "a", "kind": "sleep", "duration": "1h"});
    for wait in [approval(), json!({"key": "a", "kind": "signal"}), sleep] {
        let (scene, agent, _volume) = start(json!({})).await;
        assert_eq!(agent.wait(&wait).await["action"], "stop");
        assert_eq!(restored(scene.next().await).await, ["checkpointed", "later"]);
        assert_eq!(restored(scene.rewind(1).await).await, ["checkpointed"]);
    }
}

#[tokio::test]
async fn a_wait_inside_a_step_leaves_out_the_edits_that_the_step_will_make_again() {
    let (scene, agent, _volume) = start(json!({})).await;
    agent.begin("edit", json!(1)).await;
    agent.wait(&approval()).await;
    assert_eq!(restored(scene.next().await).await, ["checkpointed"]);
}

#[tokio::test]
async fn a_failed_steps_edits_are_saved_only_once_its_failure_will_be_replayed() {
    let (caught, bare) = (json!({"error": {"code": 7}}), json!({}));
    let (waits, pays) = (("/v1/waits", approval()), ("/v1/steps/begin", effect("pay", "once")));
    let idles = ("/v1/heartbeat", json!({}));
    for (failure, (path, body), files, action) in [
        (&caught, &waits, 2, "failed"),
        (&caught, &pays, 2, "failed"),
        (&caught, &idles, 1, "run"),
        (&bare, &waits, 1, "run"),
    ] {
        let (scene, agent, _volume) = start(json!({})).await;
        let token = json!({"token": agent.begin("edit", json!(1)).await["token"]});
        agent.post("/v1/steps/fail", merged(token, failure.clone())).await.ok();
        agent.post(path, body.clone()).await.ok();
        let next = scene.next().await;
        assert_eq!(next.begin("edit", json!(1)).await["action"], action, "{failure} and {path}");
        assert_eq!(restored(next).await.len(), files, "{failure} and {path}");
    }
}

#[tokio::test]
async fn the_last_files_count_if_the_run_succeeds_and_not_if_it_goes_on() {
    let endings = [("/v1/exit", false, false), ("/v1/complete", true, false), ("/v1/complete", false, true)];
    for (path, requires_outputs, in_doubt) in endings {
        for succeeds in [true, false] {
            let (scene, agent, _volume) = start(json!({"requiresOutputs": requires_outputs})).await;
            if in_doubt {
                agent.ask(&effect("pay", "once")).await;
            }
            agent.post(path, json!({})).await.ok();
            if succeeds {
                scene.succeed().await;
                assert_eq!(restored(scene.agent().await).await, ["checkpointed", "later"]);
            } else {
                assert_eq!(restored(scene.next().await).await, ["checkpointed"]);
            }
        }
    }
}

#[tokio::test]
async fn complete_saves_in_its_own_commit_and_a_failure_saves_nothing() {
    let failure = json!({"class": "transient"});
    for (path, body, files) in [("/v1/complete", json!({}), 2), ("/v1/fail", failure, 1)] {
        let (scene, agent, _volume) = start(json!({})).await;
        let before = scene.head().await.slot;
        agent.post(path, body).await.ok();
        agent.post("/v1/exit", json!({})).await.ok();
        assert_eq!(scene.head().await.slot, before.next());
        assert_eq!(restored(scene.next().await).await.len(), files);
    }
}

/// `AGENTRUN_WRITE_SAMPLE=1` writes the sample if it is absent. A released one is never written again.
#[tokio::test]
async fn a_stored_journal_with_final_files_opens() {
    let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/journal-v1-final-files"));
    let open = async |folder: &Path| {
        Scene::on(Arc::new(DirectoryStore::new(folder)), None).await.with(json!({"workspace": true}))
    };
    if std::env::var_os("AGENTRUN_WRITE_SAMPLE").is_some() && !sample.exists() {
        let (scene, volume) = (open(sample).await, Volume::new());
        let agent = scene.agent().await;
        volume.attach(&agent, &[]).await;
        volume.write("last", b"written before the exit");
        agent.post("/v1/exit", json!({})).await.ok();
        scene.succeed().await;
    }
    let (copy, volume) = (tempfile::tempdir().unwrap(), Volume::new());
    assert!(
        Command::new("cp").arg("-R").arg(sample.join("prod")).arg(copy.path()).status().unwrap().success()
    );
    volume.attach(&open(copy.path()).await.agent().await, &[]).await;
    assert_eq!(std::fs::read(volume.path("last")).unwrap(), b"written before the exit");
}
