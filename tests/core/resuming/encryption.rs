//! What a store holds with encryption on, and what each wrong key or object is called.

use std::sync::Arc;

use agentrun::{
    journal::{DamageKind, Halt, Keyring},
    store::Store,
};
use serde_json::json;

use crate::support::{
    agent::replay,
    assert_mentions,
    data::noise,
    eventually,
    run::slot_key,
    scene::{Scene, effect, keyring},
    volume::Volume,
};

async fn written(key: Option<u8>) -> Scene {
    let scene: Scene = Scene::on(Arc::default(), key.map(|key| keyring(&[key]))).await;
    scene.agent().await.step("old", json!(1), json!(1)).await;
    scene
}

async fn assert_damaged(scene: &Scene, kind: DamageKind, cause: &str) {
    let Err(Halt::Damaged(damage)) = scene.try_open(1).await else { panic!("no damage was found") };
    assert_eq!(damage.kind, kind, "{damage}");
    assert_mentions(&damage.message, cause);
}

/// Looks in the bytes as they are, and in any compressed frame among them.
fn reveals(object: &[u8], secret: &[u8]) -> bool {
    let holds = |bytes: &[u8]| bytes.windows(secret.len()).any(|window| window == secret);
    let mut frames =
        (0..object.len()).map(|at| &object[at..]).filter(|rest| rest.starts_with(b"\x28\xb5\x2f\xfd"));
    holds(object)
        || frames.any(|frame| {
            let mut content = Vec::new();
            // The checksum after the frame is an error to the decoder.
            let _ = zstd::stream::copy_decode(frame, &mut content);
            holds(&content)
        })
}

#[tokio::test]
async fn no_slot_blob_or_pack_reveals_a_payload_or_a_file_name() {
    for key in [None, Some(1)] {
        let scene = written(key).await.with(json!({"workspace": true}));
        let (agent, volume) = (scene.agent().await, Volume::new());
        volume.attach(&agent, &[]).await;
        volume.write("secret-name", &[&noise(1, 600_000)[..], b"secret-content"].concat());
        agent.perform(&effect("secret-key", "once"), json!("secret-result")).await;
        agent.put("value", b"secret-value").await;
        for turn in 0..32 {
            agent.checkpoint("turn", json!(["secret-state", turn])).await;
        }
        eventually("there is a pack", async || {
            scene.store.objects().keys().any(|key| key.contains("/packs/"))
        })
        .await;
        let objects = scene.store.objects();
        for part in ["name", "content", "key", "result", "value", "state"] {
            let secret = format!("secret-{part}");
            let found = objects
                .iter()
                .any(|(name, object)| name.contains(&secret) || reveals(object, secret.as_bytes()));
            assert_eq!(found, key.is_none(), "{secret}");
        }
    }
}

#[tokio::test]
async fn after_a_rotation_both_keys_are_needed_and_suffice() {
    let mut scene = written(Some(1)).await;
    scene.keyring = Some(keyring(&[2, 1]));
    scene.next().await.step("new", json!(1), json!(2)).await;
    let agent = scene.next().await;
    assert_eq!(agent.begin("old", json!(1)).await, replay(json!(1)));
    assert_eq!(agent.begin("new", json!(1)).await, replay(json!(2)));
    for only in [1, 2] {
        scene.keyring = Some(keyring(&[only]));
        assert_damaged(&scene, DamageKind::Incompatible, "does not hold").await;
    }
}

#[tokio::test]
async fn a_wrong_key_no_key_and_plain_objects_are_incompatible_and_not_corrupt() {
    for (wrote, reads, cause) in [
        (Some(1), Some(2), "does not hold"),
        (Some(1), None, "has no key"),
        (None, Some(1), "is not encrypted"),
    ] {
        let mut scene = written(wrote).await;
        scene.keyring = reads.map(|key| keyring(&[key]));
        assert_damaged(&scene, DamageKind::Incompatible, cause).await;
    }
}

#[tokio::test]
async fn an_altered_header_or_content_is_corrupt_even_with_a_fitting_checksum() {
    for at in [40, 110] {
        let scene = written(Some(1)).await;
        let mut object = scene.store.objects()[&slot_key(3)].to_vec();
        object.truncate(object.len() - 16);
        object[at] ^= 1;
        let checksum = blake3::hash(&object);
        object.extend(&checksum.as_bytes()[..16]);
        scene.store.put(&slot_key(3), object.into()).await.unwrap();
        assert_damaged(&scene, DamageKind::Corrupt, "fails authentication").await;
    }
}

#[test]
fn a_bad_secret_is_refused_without_quoting_a_key() {
    let (key, typed) = ("ab".repeat(32), "thirty-two characters, as typed!");
    for (entries, cause) in [
        (vec![], "has no key"),
        (vec![("a", &*key), ("b", &*key)], "several keys"),
        (vec![("a", typed)], "32 bytes"),
        (vec![("a", &key[2..])], "32 bytes"),
        (vec![("a", &*key), ("active", &*key)], "no entry of the name"),
    ] {
        let entries = entries.into_iter().map(|(name, text)| (name.to_owned(), text.into())).collect();
        let why = Keyring::from_entries(entries).err().unwrap();
        assert_mentions(&why, cause);
        assert!(!why.contains("abab") && !why.contains(typed), "{why}");
    }
}

#[tokio::test]
async fn the_scratch_file_of_an_encrypted_journal_is_encrypted_too() {
    for key in [None, Some(1)] {
        let (scene, scratch) = (written(key).await, tempfile::tempdir().unwrap());
        scene.agent().await.step("secret", json!(1), json!("a plain result")).await;
        let journal = crate::support::run::journal(scene.store.clone()).encrypted(scene.keyring.clone());
        let history = journal.load(scene.head().await.known(), scratch.path()).await.unwrap();
        let result = journal.read(&history, history.steps.get("secret").unwrap().result).await.unwrap();
        assert_eq!(result, r#""a plain result""#);

        // It has no name, and so is found among this process's open files.
        let mut open = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let spool = open.find(|path| path.read_link().is_ok_and(|file| file.starts_with(scratch.path())));
        let on_disk = std::fs::read(spool.unwrap()).unwrap();
        assert_eq!(String::from_utf8_lossy(&on_disk).contains("a plain result"), key.is_none());
    }
}
