//! Files that are being written are saved as of one instant, also where the writer cannot be paused.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use agentrun::workspace::Snapshots;
use serde_json::json;

use crate::support::{agent::Agent, scene::Scene, volume::Volume};

/// Calls `write` with 1, 2, 3 and so on, until it is dropped.
struct Writer(Arc<AtomicBool>, Option<thread::JoinHandle<()>>);

impl Writer {
    fn start(mut write: impl FnMut(u64) + Send + 'static) -> Self {
        write(1);
        let done = Arc::new(AtomicBool::new(false));
        let seen = done.clone();
        Self(done, Some(thread::spawn(move || (2..).take_while(|_| !seen.load(Relaxed)).for_each(write))))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
        self.1.take().unwrap().join().unwrap();
    }
}

async fn start() -> (Scene, Agent, Volume) {
    let scene = Scene::new().await.with(json!({"workspace": true}));
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    (scene, agent, volume)
}

/// Saves and restores several times, while `writer` makes its changes.
async fn each_restore<W: FnMut(u64) + Send + 'static>(
    writer: impl Fn(&Volume) -> W,
    check: impl Fn(&Volume),
) {
    for _ in 0..5 {
        let (scene, agent, volume) = start().await;
        let writing = Writer::start(writer(&volume));
        agent.checkpoint("one", json!(1)).await;
        agent.checkpoint("two", json!(2)).await;
        drop(writing);
        let restored = Volume::new();
        restored.attach(&scene.next().await, &[]).await;
        check(&restored);
    }
}

#[tokio::test]
async fn files_that_are_rewritten_in_turn_come_back_as_the_writer_once_had_them() {
    const NAMES: [&str; 3] = ["c/first", "a/second", "b/third"];
    const BLOCK: usize = 4096;
    let writer = |volume: &Volume| {
        let files = NAMES.map(|name| {
            volume.write(name, &[0; 32 * BLOCK]);
            File::options().write(true).open(volume.path(name)).unwrap()
        });
        move |round: u64| {
            for (file, block) in files.iter().flat_map(|file| (0..32).map(move |block| (file, block))) {
                file.write_all_at(&round.to_be_bytes(), (block * BLOCK) as u64).unwrap();
            }
            thread::sleep(Duration::from_millis(round % 4));
        }
    };
    each_restore(writer, |restored| {
        let all = NAMES.map(|name| fs::read(restored.path(name)).unwrap()).concat();
        let rounds: Vec<_> =
            all.chunks(BLOCK).map(|it| u64::from_be_bytes(*it.first_chunk().unwrap())).collect();
        assert!(rounds.iter().rev().is_sorted() && rounds[0] - rounds[95] <= 1, "{rounds:?}");
    })
    .await;
}

#[tokio::test]
async fn logs_that_never_stop_growing_are_cut_at_the_same_instant() {
    let writer = |volume: &Volume| {
        let mut logs = ["data", "index"].map(|name| File::create(volume.path(name)).unwrap());
        move |_| logs.iter_mut().for_each(|log| log.write_all(b"x").unwrap())
    };
    each_restore(writer, |restored| {
        let [data, index] = ["data", "index"].map(|name| restored.path(name).metadata().unwrap().len());
        assert!(index > 0 && (index..=index + 1).contains(&data), "{data} and {index}");
    })
    .await;
}

#[tokio::test]
async fn a_file_that_moves_between_folders_is_neither_lost_nor_doubled() {
    let writer = |volume: &Volume| {
        (0..50).for_each(|number| volume.write(format!("{number}/other"), b"1"));
        volume.write("0/token", b"1");
        let root = volume.path("");
        move |round: u64| {
            let place = |round: u64| root.join(format!("{}/token", round * 7 % 50));
            fs::rename(place(round - 1), place(round)).unwrap();
            thread::sleep(Duration::from_millis(round % 8));
        }
    };
    each_restore(writer, |restored| {
        assert_eq!(restored.names().iter().filter(|name| name.ends_with("token")).count(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_file_that_never_rests_fails_the_save_by_name_and_a_later_save_succeeds() {
    let (scene, agent, volume) = start().await;
    let impatient = Snapshots { patience: Duration::ZERO, ..Snapshots::default() };
    volume.attach_with(&agent, &[], impatient).await;
    volume.write("restless", &vec![0; 8 << 20]);
    let file = File::options().write(true).open(volume.path("restless")).unwrap();
    let writing = Writer::start(move |round| file.write_all_at(&round.to_be_bytes(), 0).unwrap());
    // The writer may be off the processor for long enough, so this takes some tries.
    let refused = async {
        loop {
            let reply = agent.post("/v1/checkpoints", json!({"step": "s", "state": 1})).await;
            if reply.status != 200 {
                break reply;
            }
        }
    };
    let refused = tokio::time::timeout(crate::support::PATIENCE, refused).await.unwrap();
    refused.assert_refused(400, "badRequest", "restless kept changing");
    refused.assert_refused(400, "badRequest", "spec.workspace.exclude");
    drop(writing);
    agent.checkpoint("rested", json!(2)).await;
    let restored = Volume::new();
    restored.attach(&scene.next().await, &[]).await;
    assert_eq!(restored.tree(), volume.tree());
}
