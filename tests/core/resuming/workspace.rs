//! Files are saved with each commit, and restored in the next pod.

use std::{
    ffi::OsStr,
    fs,
    net::Shutdown,
    os::unix::{ffi::OsStrExt, fs::symlink},
    time::{Duration, UNIX_EPOCH},
};

use serde_json::json;

use crate::support::{agent::Agent, data::noise, eventually, scene::Scene, volume::Volume};

async fn restored(agent: &Agent) -> Volume {
    let volume = Volume::new();
    volume.attach(agent, &[]).await;
    volume
}

async fn start() -> (Scene, Agent, Volume) {
    let scene = Scene::new().await.with(json!({"workspace": true, "keepCheckpoints": 2}));
    let agent = scene.agent().await;
    let volume = restored(&agent).await;
    (scene, agent, volume)
}

#[tokio::test]
async fn a_tree_comes_back_as_it_was_at_the_last_recorded_step() {
    let (scene, agent, volume) = start().await;
    for name in [
        ".git/HEAD",
        "secret",
        "tool",
        "gone/deep/file",
        "to-folder",
        "to-file/inner",
        "to-link/inner",
        "ü\n",
    ] {
        volume.write(name, name.as_bytes());
    }
    volume.write(OsStr::from_bytes(b"\xff\xfe/\x80"), b"");
    fs::create_dir(volume.path("empty")).unwrap();
    symlink(OsStr::from_bytes(b"nowhere\xff"), volume.path("dangling")).unwrap();
    agent.checkpoint("one", json!(1)).await;
    for (name, mode) in [("secret", 0o600), ("tool", 0o755), ("empty", 0o500)] {
        volume.chmod(name, mode);
    }
    fs::File::open(volume.path("tool")).unwrap().set_modified(UNIX_EPOCH + Duration::new(1000, 123)).unwrap();
    for folder in ["gone", "to-file", "to-link"] {
        fs::remove_dir_all(volume.path(folder)).unwrap();
    }
    fs::remove_file(volume.path("to-folder")).unwrap();
    volume.write("to-folder/inner", b"1");
    volume.write("to-file", b"2");
    symlink(".git", volume.path("to-link")).unwrap();
    agent.step("two", json!(1), json!(1)).await;
    let saved = volume.tree();
    volume.write("unsaved", b"3");
    assert_eq!(restored(&scene.next().await).await.tree(), saved);
}

#[tokio::test]
async fn a_restore_clears_stale_content_and_leaves_what_is_excluded() {
    let (scene, agent, volume) = start().await;
    let exclude = ["*.log", "/build/"];
    volume.attach(&agent, &exclude).await;
    for name in ["src/a.log", "build/out", "src/build"] {
        volume.write(name, b"1");
    }
    agent.checkpoint("one", json!(1)).await;
    let used = Volume::new();
    for name in ["stale/file", "src/build/stale", "own.log"] {
        used.write(name, b"2");
    }
    used.attach(&scene.next().await, &exclude).await;
    assert_eq!(used.names(), ["own.log", "src", "src/build"]);
    assert_eq!(fs::read(used.path("src/build")).unwrap(), b"1");
}

#[tokio::test]
async fn a_rewrite_of_the_same_size_and_time_straight_after_a_save_is_noticed() {
    let (scene, agent, volume) = start().await;
    for round in 0..20 {
        volume.write("file", &[round]);
        fs::File::open(volume.path("file")).unwrap().set_modified(UNIX_EPOCH).unwrap();
        agent.checkpoint("turn", json!(round)).await;
        assert_eq!(agent.session.writer().look(|history| history.files.len()), usize::from(round) + 1);
    }
    assert_eq!(restored(&scene.next().await).await.tree(), volume.tree());
}

#[tokio::test]
async fn an_insertion_in_a_large_file_uploads_little() {
    let (scene, agent, volume) = start().await;
    let mut content = noise(1, 8 << 20);
    volume.write("large", &content);
    agent.checkpoint("one", json!(1)).await;
    let before = scene.stored_bytes();
    content.insert(1 << 20, 7);
    volume.write("large", &content);
    agent.checkpoint("two", json!(2)).await;
    assert!(scene.stored_bytes() - before < 200_000, "{}", scene.stored_bytes() - before);
    assert_eq!(restored(&scene.next().await).await.tree(), volume.tree());
}

#[tokio::test]
async fn a_rewind_restores_the_earlier_tree_after_pruning() {
    let (scene, agent, volume) = start().await;
    volume.write("constant", &noise(0, 700_000));
    agent.step("setup", json!(1), json!(1)).await;
    let mut trees = Vec::new();
    for seed in [1, 2, 1, 3] {
        volume.write("changing", &noise(seed, 700_000));
        agent.checkpoint("turn", json!(seed)).await;
        trees.push(volume.tree());
    }
    eventually("three bundles are left", async || scene.blobs().await == 3).await;
    assert_eq!(restored(&scene.next().await).await.tree(), trees[3]);
    assert_eq!(restored(&scene.rewind(3).await).await.tree(), trees[2]);
}

#[tokio::test]
async fn a_rewind_to_the_beginning_clears_a_volume_that_outlives_its_pod() {
    let (scene, agent, volume) = start().await;
    volume.write("later", b"1");
    agent.checkpoint("one", json!(1)).await;
    let used = Volume::new();
    used.write("later", b"1");
    used.attach(&scene.rewind(0).await, &[]).await;
    assert_eq!(used.names(), [""; 0]);
}

#[tokio::test]
async fn a_commit_waits_for_a_lost_link_and_reconnecting_leaves_unsaved_work_alone() {
    let (scene, agent, volume) = start().await;
    volume.write("first", b"1");
    agent.checkpoint("one", json!(1)).await;
    volume.attach(&agent, &[]).await.shutdown(Shutdown::Both).unwrap();
    volume.write("second", b"2");
    tokio::join!(agent.checkpoint("two", json!(2)), async {
        agent.post("/v1/heartbeat", json!({})).await.ok();
        volume.attach(&agent, &[]).await
    });
    assert_eq!(restored(&scene.next().await).await.names(), ["first", "second"]);
}
