//! What a run stores and what a resume reads grow with what is new, and not with what is repeated or dead.

use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    data::noise,
    eventually,
    scene::{Scene, effect},
    volume::Volume,
};

fn history(seed: u64, turns: u64, len: usize) -> Value {
    json!((0..turns).map(|turn| hex::encode(noise(seed + turn, len / 2))).collect::<Vec<_>>())
}

#[tokio::test]
async fn results_that_repeat_a_growing_history_store_what_they_add_also_across_attempts() {
    let scene = Scene::new().await;
    let mut agent = scene.agent().await;
    for turn in 1..=40 {
        agent.step(&format!("a/{turn}"), json!(null), history(0, turn, 2048)).await;
        agent.step(&format!("tool/{turn}"), json!(null), json!("small")).await;
        agent.perform(&effect(&format!("b/{turn}"), "once"), history(1000, turn, 2048)).await;
        if turn % 4 == 0 {
            agent = scene.next().await;
        }
    }
    // Stored whole, they would take 1.7 MB in slots alone.
    assert!(scene.stored_bytes() < 500_000, "{} bytes", scene.stored_bytes());
    for turn in 1..=40 {
        assert!(agent.begin(&format!("a/{turn}"), json!(null)).await == replay(history(0, turn, 2048)));
        assert!(agent.ask(&effect(&format!("b/{turn}"), "once")).await == replay(history(1000, turn, 2048)));
    }
}

#[tokio::test]
async fn a_result_outlives_the_pruning_of_the_step_that_it_builds_on() {
    let scene = Scene::new().await.with(json!({"keepCheckpoints": 1}));
    let agent = scene.agent().await;
    agent.step("first", json!(1), history(0, 6, 100_000)).await;
    agent.step("second", json!(1), history(0, 7, 100_000)).await;
    agent.step("other", json!(1), history(50, 6, 100_000)).await;
    assert_eq!(scene.blobs().await, 2);
    for key in ["first", "other"] {
        agent.step(key, json!(2), json!("replaced")).await;
    }
    for turn in 0..2 {
        agent.checkpoint("turn", json!(turn)).await;
    }
    eventually("the blob that nothing builds on is pruned", async || scene.blobs().await == 1).await;
    agent.step("third", json!(1), history(50, 7, 100_000)).await;

    let agent = scene.next().await;
    assert!(agent.begin("second", json!(1)).await == replay(history(0, 7, 100_000)));
    assert!(agent.begin("third", json!(1)).await == replay(history(50, 7, 100_000)));
}

#[tokio::test]
async fn many_short_attempts_get_a_snapshot_of_a_small_journal() {
    let scene = Scene::new().await;
    let (mut agent, signal) =
        (scene.agent().await, |key: u64| json!({"kind": "signal", "key": key.to_string()}));
    for key in 0..9 {
        assert_eq!(agent.wait(&signal(key)).await["action"], "stop");
        agent = scene.next_after(&key.to_string(), "Signal", Some(&key.to_string())).await;
    }
    eventually("there is a snapshot", async || !scene.snapshots().await.is_empty()).await;
    let agent = scene.next().await;
    for key in 0..9 {
        let answer =
            json!({"action": "resolved", "approved": true, "by": "ada", "comment": null, "value": key});
        assert_eq!(agent.wait(&signal(key)).await, answer);
    }
}

#[tokio::test]
async fn the_old_versions_of_a_rewritten_file_are_freed() {
    let scene = Scene::new().await.with(json!({"workspace": true, "keepCheckpoints": 1}));
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    for version in 0..30 {
        volume.write("file", &noise(version, 100_000));
        agent.checkpoint("turn", json!(version)).await;
    }
    eventually("only the last version is kept", async || scene.stored_bytes() < 200_000).await;
    let restored = Volume::new();
    restored.attach(&scene.next().await, &[]).await;
    assert_eq!(restored.tree(), volume.tree());
}

#[tokio::test]
async fn each_checkpoint_has_its_files_before_at_and_after_a_save_that_lists_them_all() {
    let scene = Scene::new().await.with(json!({"workspace": true}));
    let (agent, volume, mut trees) = (scene.agent().await, Volume::new(), Vec::new());
    volume.write("untouched", &noise(0, 50_000));
    volume.attach(&agent, &[]).await;
    for save in 0..12 {
        let _ = std::fs::remove_dir_all(volume.path(format!("folder-{}", save - 2)));
        (0..40).for_each(|file| volume.write(format!("folder-{save}/{file:0200}"), &noise(file, 10)));
        agent.checkpoint("turn", json!(save)).await;
        trees.push(volume.tree());
    }
    assert!(agent.session.writer().look(|history| history.saves_to_apply().len()) < 8);
    for (save, tree) in trees.iter().enumerate().rev() {
        let restored = Volume::new();
        restored.attach(&scene.rewind(save as u64 + 1).await, &[]).await;
        assert!(restored.tree() == *tree, "checkpoint {}", save + 1);
    }
}
