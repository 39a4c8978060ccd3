//! Client-side encryption, as the bucket shows it.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{Agent, Objects, Spent, World, merged, wait};

fn new_key() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
}

fn apply_keys(world: &World, keys: Value) {
    world.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ring"}, "stringData": keys}),
    );
}

/// Its store `default` encrypts with the Secret `ring`, which does not exist yet.
fn encrypting_world() -> World {
    let world = World::without_store();
    world.apply_credentials(json!({}));
    world.apply(&merged(
        world.store(json!({})),
        json!({"spec": {"encryption": {"keySecretRef": {"name": "ring"}}}}),
    ));
    world
}

/// All that can be read without a key: names, bytes, and whatever among them decompresses.
fn readable(objects: &Objects) -> String {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut found = Vec::new();
    for (name, object) in objects {
        found.extend(name.as_bytes());
        found.extend(object);
        for start in (0..object.len()).filter(|start| object[*start..].starts_with(&ZSTD_MAGIC)) {
            // What comes out before an error is readable too.
            let _ = zstd::Decoder::new(&object[start..]).unwrap().single_frame().read_to_end(&mut found);
        }
    }
    String::from_utf8_lossy(&found).into_owned()
}

#[test]
fn no_payload_or_file_name_is_readable_in_the_bucket() {
    let world = encrypting_world();
    apply_keys(&world, json!({"only": new_key()}));
    world.apply(&merged(world.store(json!({})), json!({"metadata": {"name": "plain"}})));
    let script = r#"
        echo marker-content >/repo/marker-name
        agentrun step fetch -- echo marker-result
        echo marker-value | agentrun value put notes
        printf '"marker-blob %s"' "$(head -c 700000 /dev/urandom | base64 -w0)" | agentrun checkpoint large
        echo '"marker-state"' | agentrun checkpoint small
        agentrun complete '{"answer": "marker-output"}'
    "#;
    let runs = ["default", "plain"].map(|store| {
        let spec = json!({"runId": store, "storeRef": {"name": store}, "workspace": {"path": "/repo"}});
        world.submit(&Agent::new(script).named(store).spec(spec))
    });

    let [encrypted, plain] = runs.map(|run| {
        assert_eq!(run.succeeded()["outputs"]["answer"], "marker-output");
        run.wait_until_no_pod_runs();
        readable(&world.bucket().journal(&run.name))
    });
    for part in ["content", "name", "result", "value", "blob", "state", "output"] {
        let marker = format!("marker-{part}");
        assert!(plain.contains(&marker), "this search would not find {marker} even in the clear");
        assert!(!encrypted.contains(&marker), "{marker} is readable");
    }
}

#[test]
fn a_rotation_leaves_old_data_readable_and_a_wrong_key_says_so() {
    let world = encrypting_world();
    let (old, new) = (new_key(), "5a".repeat(32));
    apply_keys(&world, json!({"old": old}));
    let run = world.submit(&Agent::new("resume; work fetch; save $((n + 1)); gate finish"));
    run.heard("saved:1");
    run.suspend();

    apply_keys(&world, json!({"old": old, "new": new, "active": "new"}));
    run.edit(json!({"suspend": false}));
    run.heard("saved:2");
    run.suspend();

    apply_keys(&world, json!({"old": new_key(), "new": new, "active": "new"}));
    run.edit(json!({"suspend": false}));
    let message = run.escalated("CheckpointIncompatible").message().to_lowercase();
    assert!(message.contains("key") && !message.contains("corrupt"), "{message}");

    apply_keys(&world, json!({"old": old, "new": new, "active": "new"}));
    run.edit(json!({"input": "restored"}));
    assert_eq!(run.finish().spent(), Spent::NOTHING);
    assert_eq!(run.numbers("resumed"), [0, 1, 2]);
    assert_eq!(run.attempts_that("ran:fetch"), [1]);
}

#[test]
fn a_store_is_not_ready_until_its_keys_are_usable() {
    let world = encrypting_world();
    assert_eq!(world.wait_for_store("False"), "SecretNotFound");

    apply_keys(&world, json!({"only": "a-short-passphrase"}));
    wait::until("the key to be found invalid", || world.wait_for_store("False") == "SecretInvalid");
    assert!(!world.kubectl("get checkpointstores,events --output json").run().contains("a-short-passphrase"));

    apply_keys(&world, json!({"only": new_key()}));
    world.wait_for_store("True");
}
