//! A journal of format 1, as a release stored it, opens in every later release.
//!
//! The samples are released, so a failure here is a fault of the code and never of a sample. `write` and
//! `write_effects` make the calls that they were made with.

use std::{fs, path::Path, sync::Arc};

use agentrun::{
    journal::SlotNumber,
    store::{DirectoryStore, Store},
};
use serde_json::{Value, json};

use crate::support::{
    agent::replay,
    data::words,
    run::{OWNER, Run, ending, node_loss, slot_key, step_keys},
    scene::{Scene, effect, keyring},
    volume::Volume,
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/journal-v1");
const ENCRYPTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/journal-v1-encrypted");
const INPUT: &str = r#"{"endpoint":"/orders","limit":18446744073709551616}"#;
/// The byte that the encrypted sample's key repeats.
const KEY: u8 = 7;
const PAGES: u64 = 22;

fn state(turns: u64) -> Value {
    json!({"at": turns, "messages": (0..turns).map(|turn| words(turn, 400)).collect::<Vec<_>>()})
}

fn report() -> Value {
    json!(words(99, 100).repeat(6000))
}

fn search_input() -> Value {
    json!({"query": "café", "filters": [1, 2.5, null, true, {"open": false}]})
}

async fn write(folder: &Path) {
    let run = Run::begin(Arc::new(DirectoryStore::new(folder)), SlotNumber(0)).await.with_input(INPUT).await;
    write_effects(&scene_on(run.store.clone(), None).await).await;

    let first = run.agent(2).await;
    first.step("search", search_input(), json!({"hits": 3})).await;
    first.step("report", Value::Null, report()).await;
    for turn in 1..=3 {
        first.checkpoint(&format!("turn-{turn}"), state(turn)).await;
    }
    run.append(node_loss(2)).await;

    let second = run.agent(3).await;
    for page in 0..PAGES {
        second.step(&format!("page-{page:02}"), json!(page), json!(words(page, 40))).await;
    }
    let flaky = second.begin("flaky", json!(1)).await;
    second.post("/v1/steps/fail", json!({"token": flaky["token"], "message": "timed out"})).await.ok();
    second.step("key-of-flaky", Value::Null, flaky["idempotencyKey"].clone()).await;
    second.checkpoint("turn-4", state(4)).await;
    run.packed().await;
    second.post("/v1/fail", json!({"class": "rateLimited", "message": "429"})).await.ok();
    run.append(ending(3, "RateLimited", "deferral")).await;

    let third = run.agent(4).await;
    third.checkpoint("turn-5", state(5)).await;
    third.post("/v1/fail", json!({"class": "transient", "message": "503", "retryAfter": "90s"})).await.ok();
}

async fn open(folder: &Path) -> Run<DirectoryStore> {
    let run = Run::existing(Arc::new(DirectoryStore::new(folder)), INPUT).await;
    assert_eq!(run.names("packs").await[0], "000000000001-000000000032");
    assert_eq!(run.names("blobs").await.len(), 2);
    run
}

async fn assert_head(run: &Run<DirectoryStore>) {
    let head = run.head().await;
    let ledger = &head.ledger;
    assert_eq!((head.slot.0, head.progress.steps, head.progress.step.as_deref()), (54, 36, Some("turn-5")));
    assert_eq!((ledger.owner.as_str(), ledger.attempt.0), (OWNER, 4));
    assert_eq!((ledger.spent.failures, ledger.spent.disruptions, ledger.spent.deferrals), (0, 2, 1));
    let bound = ledger.bound.as_ref().unwrap();
    assert_eq!((bound.pod.uid.as_str(), bound.resumed_from), ("pod-4", Some(6)));
    let past: Vec<String> = ledger.past.iter().map(|past| past.ending.cause.reason.to_string()).collect();
    assert_eq!(past, ["NodeLost", "NodeLost", "RateLimited"]);
    let verdict = json!({"fail": {"class": "transient", "message": "503", "retryAfterMs": 90_000}});
    assert_eq!(json!(ledger.verdict), verdict);
}

async fn assert_resumes(run: &Run<DirectoryStore>) {
    assert_head(run).await;
    run.append(ending(4, "Transient", "failure")).await;
    let agent = run.agent(5).await;
    let about = agent.get("/v1/run").await;
    assert!(about.text.contains(INPUT));
    assert_eq!(about.ok()["checkpoint"], json!({"number": 7, "step": "turn-5", "state": state(5)}));
    assert_eq!(step_keys(&agent.session).len() as u64, PAGES + 4);
    assert_eq!(agent.begin("search", search_input()).await, replay(json!({"hits": 3})));
    assert!(agent.begin("report", Value::Null).await == replay(report()));
    for page in 0..PAGES {
        assert_eq!(
            agent.begin(&format!("page-{page:02}"), json!(page)).await,
            replay(json!(words(page, 40)))
        );
    }
    let flaky = agent.begin("flaky", json!(1)).await;
    assert_eq!(agent.begin("key-of-flaky", Value::Null).await, replay(flaky["idempotencyKey"].clone()));

    agent.finish(&flaky, json!("at last")).await.ok();
    assert_eq!(agent.checkpoint("turn-6", state(6)).await["number"], 8);
    let restarted = run.agent(5).await;
    assert_eq!(restarted.run().await["checkpoint"]["state"], state(6));
    assert_eq!(restarted.begin("flaky", json!(1)).await, replay(json!("at last")));
    assert_effects_resume(&scene_on(run.store.clone(), None).await).await;
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[tokio::test]
async fn the_stored_sample_resumes() {
    let folder = tempfile::tempdir().unwrap();
    copy(SAMPLE.as_ref(), folder.path());
    assert_resumes(&open(folder.path()).await).await;
}

/// A pack that cannot be read is passed over in silence, so each copy is tried without the other.
#[tokio::test]
async fn the_stored_sample_resumes_from_its_slots_alone_and_from_its_pack_alone() {
    for from_pack in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        copy(SAMPLE.as_ref(), folder.path());
        let run = open(folder.path()).await;
        let unused = match from_pack {
            true => (1..=32).map(slot_key).collect(),
            false => vec![run.key("packs", &run.names("packs").await[0])],
        };
        for key in unused {
            run.store.delete(&key).await.unwrap();
        }
        assert_resumes(&run).await;
    }
}

#[tokio::test]
async fn a_new_journal_holds_what_the_sample_does() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path()).await;
    assert_resumes(&open(folder.path()).await).await;
}

async fn scene_on(store: Arc<DirectoryStore>, key: Option<u8>) -> Scene<DirectoryStore> {
    Scene::on(store, key.map(|key| keyring(&[key]))).await.with(json!({"workspace": true}))
}

fn review() -> Value {
    json!({"key": "review", "kind": "approval", "subject": {"amount": 5}})
}

async fn write_effects(scene: &Scene<DirectoryStore>) {
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    volume.write("src/kept", b"kept");
    volume.chmod("src/kept", 0o600);
    std::os::unix::fs::symlink("src/kept", volume.path("link")).unwrap();
    agent.put("value", b"\xff\x00").await;
    let keyed = agent.ask(&effect("keyed", "idempotent")).await;
    agent.step("key", Value::Null, keyed["idempotencyKey"].clone()).await;
    agent.checkpoint("one", json!(1)).await;
    volume.write("forgotten", b"forgotten");
    agent.put("value", b"forgotten").await;
    let paid = agent.ask(&effect("paid", "once")).await;
    let done = json!({"token": paid["token"], "result": "receipt", "usage": {"tokens": 12}});
    agent.post("/v1/steps/complete", done).await.ok();
    agent.checkpoint("two", json!(2)).await;
    agent.ask(&effect("unresolved", "once")).await;
    agent.wait(&review()).await;
    scene.lose_node().await;
    scene.answer("review", "Approve", Some("[5]")).await;
    scene.decide(json!({"action": "Rewind", "checkpoint": 1})).await;
}

async fn assert_effects_resume(scene: &Scene<DirectoryStore>) {
    assert_eq!(scene.unresolved().await, ["keyed", "unresolved"]);
    assert_eq!(scene.head().await.progress.usage["tokens"], 12.0);
    let (agent, volume) = (scene.agent().await, Volume::new());
    volume.attach(&agent, &[]).await;
    assert_eq!(volume.names(), ["link", "src", "src/kept"]);
    assert_eq!(fs::read(volume.path("link")).unwrap(), b"kept");
    assert_eq!(volume.tree()[Path::new("src/kept")].mode & 0o777, 0o600);
    assert_eq!(agent.value("value").await.unwrap(), b"\xff\x00");
    assert_eq!(agent.ask(&effect("paid", "once")).await, replay(json!("receipt")));
    let keyed = agent.ask(&effect("keyed", "idempotent")).await;
    assert_eq!(agent.begin("key", Value::Null).await, replay(keyed["idempotencyKey"].clone()));
    let answer = agent.wait(&review()).await;
    assert_eq!(json!([answer["approved"], answer["by"], answer["value"]]), json!([true, "ada", [5]]));
    assert_eq!(agent.ask(&effect("unresolved", "once")).await["action"], "stop");
}

#[tokio::test]
async fn the_stored_encrypted_sample_resumes() {
    let folder = tempfile::tempdir().unwrap();
    copy(ENCRYPTED.as_ref(), folder.path());
    assert_effects_resume(&scene_on(Arc::new(DirectoryStore::new(folder.path())), Some(KEY)).await).await;
}

#[tokio::test]
async fn a_new_encrypted_journal_holds_what_its_sample_does() {
    let folder = tempfile::tempdir().unwrap();
    let scene = scene_on(Arc::new(DirectoryStore::new(folder.path())), Some(KEY)).await;
    write_effects(&scene).await;
    assert_effects_resume(&scene).await;
}
