//! A journal that can grow: which format each object has, and what a reader does with a later release's records.

use std::{path::Path, sync::Arc};

use agentrun::{
    journal::{DamageKind, Entry, Error, Escalation, Halt, Record, SlotNumber, UnknownRecord},
    runtime::Session,
    store::{DirectoryStore, Store},
};
use serde_json::{Value, json};

use crate::support::run::{Run, commit_step, commit_steps, from_json, node_loss, result_of, slot_key};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

/// A record as a later release would write it.
fn later(kind: &str, body: Value, inline: &'static str, skippable: bool) -> Entry {
    let record = UnknownRecord { kind: kind.into(), inline: inline.len(), skippable, body };
    Entry { record: Record::Unknown(Box::new(record)), inline: inline.into() }
}

/// Commits `entry` between two steps and a record with no fields, all in one slot.
async fn commit_among_steps(session: &Session, entry: Entry) {
    let step = async |key: &'static str| {
        let (staged, id) = (session.writer().stage(key.into(), None).await.unwrap(), "07".repeat(16));
        staged.entry(|result| {
            from_json(json!({"step": {"key": key, "input": id, "run": id, "result": result}}))
        })
    };
    let entries = vec![step("before").await, entry, Record::Sensitive.into(), step("after").await];
    session.writer().commit(String::new(), move |_| (entries.clone(), ())).await.unwrap();
}

async fn version_of(store: &dyn Store, key: &str) -> u16 {
    let object = store.get(key).await.unwrap().unwrap();
    u16::from_be_bytes([object[4], object[5]])
}

fn copy_of_sample(name: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    crate::sample::copy(&Path::new(SAMPLES).join(name), folder.path());
    folder
}

/// How the sample `journal-v2` was made: slot 3 and the pack of slots 1 to 16 are in format 2.
async fn write_with_a_skippable_record(folder: &Path) {
    let run = Run::begin(Arc::new(DirectoryStore::new(folder)), SlotNumber(0)).await.with_input("null").await;
    let session = run.open(1).await;
    commit_among_steps(&session, later("logLine", json!({"stream": "stdout"}), "its own bytes", true)).await;
    commit_steps(&session, 14).await;
    run.packed().await;
}

async fn assert_skips_it(folder: &Path) {
    let run = Run::existing(Arc::new(DirectoryStore::new(folder)), "null").await;
    run.append(node_loss(1)).await;
    let session = run.open(2).await;
    for key in ["before", "after"] {
        assert_eq!(result_of(&session, key).await.unwrap(), key);
    }
    assert!(run.head().await.progress.sensitive);
    let audit = run.journal().verify(run.known, &std::env::temp_dir()).await.unwrap();
    assert_eq!((audit.problems, audit.warnings), (vec![], vec![]));

    for slot in 1..=run.head().await.slot.0 {
        assert_eq!(version_of(&*run.store, &slot_key(slot)).await, if slot == 3 { 2 } else { 1 }, "{slot}");
    }
    assert_eq!(version_of(&*run.store, &run.key("packs", &run.names("packs").await[0])).await, 2);
}

#[tokio::test]
async fn an_unknown_record_that_is_marked_as_skippable_is_skipped_with_its_bytes() {
    let folder = tempfile::tempdir().unwrap();
    write_with_a_skippable_record(folder.path()).await;
    assert_skips_it(folder.path()).await;
}

#[tokio::test]
async fn the_frozen_sample_of_format_2_opens() {
    assert_skips_it(copy_of_sample("journal-v2").path()).await;
}

#[tokio::test]
async fn an_unknown_kind_or_enumerated_value_is_skipped_if_marked_so_and_otherwise_incompatible() {
    let unknown_value = json!({"fail": {"class": "aNewClass", "message": ""}});
    for (kind, body) in [("spawn", json!({"child": "a"})), ("verdict", unknown_value)] {
        for skippable in [true, false] {
            let run = Run::new().await;
            let session = run.open(1).await;
            commit_among_steps(&session, later(kind, body.clone(), "bytes", skippable)).await;
            // Not in the last slot, so that the operator does not meet it first.
            commit_step(&session, "last", "1").await.unwrap();
            run.append(node_loss(1)).await;

            match run.try_open(2).await {
                Ok(session) if skippable => assert_eq!(result_of(&session, "after").await.unwrap(), "after"),
                Err(Halt::Damaged(damage)) if !skippable => {
                    assert_eq!(Escalation::from(damage.kind), Escalation::CheckpointIncompatible);
                    assert!(
                        damage.message.contains(kind) && damage.message.contains("later release"),
                        "{damage}"
                    );
                }
                other => panic!("{kind}, skippable: {skippable}: {:?}", other.err()),
            }
        }
    }
}

#[tokio::test]
async fn the_operator_finds_a_needed_unknown_record_in_the_last_slot_incompatible() {
    let run = Run::new().await;
    run.append(later("spawn", Value::Null, "", false).record).await;
    let Err(Error::Damaged(damage)) = run.journal().head(None).await else { panic!("it was read") };
    assert_eq!(damage.kind, DamageKind::Incompatible);
}

#[tokio::test]
async fn a_record_that_claims_more_bytes_than_its_slot_has_is_corrupt() {
    let run = Run::new().await;
    run.append(later("logLine", Value::Null, "bytes that are not written", true).record).await;
    let Err(Halt::Damaged(damage)) = run.try_open(1).await else { panic!("it was read") };
    assert_eq!(damage.kind, DamageKind::Corrupt);
}

#[tokio::test]
async fn a_journal_of_todays_records_is_in_format_1_throughout() {
    let run = Run::new().await.with_input("null").await;
    commit_steps(&run.open(1).await, 16).await;
    run.packed().await;
    let last = run.append(node_loss(1)).await.slot.0;

    let mut keys: Vec<_> = (1..=last).map(slot_key).collect();
    for kind in ["packs", "blobs"] {
        keys.push(run.key(kind, &run.names(kind).await[0]));
    }
    for key in keys {
        assert_eq!(version_of(&*run.store, &key).await, 1, "{key}");
    }
}

#[tokio::test]
async fn nothing_newer_than_a_runtime_reads_is_written_under_it() {
    let newer = || later("logLine", Value::Null, "", true).record;
    // The sample ends while an attempt of the first release is bound.
    let folder = copy_of_sample("journal-v1");
    let run = Run::existing(Arc::new(DirectoryStore::new(folder.path())), "").await;
    let head = run.head().await;
    assert_eq!(head.ledger.writable_version(), 1);
    let refused = run.journal().append(&head, newer()).await.err().unwrap();
    assert!(refused.to_string().contains("the running attempt reads only 1"), "{refused}");
    assert_eq!(run.head().await, head);

    let run = Run::new().await;
    let session = run.open(1).await;
    assert_eq!(run.append(newer()).await.ledger.writable_version(), 2);
    commit_step(&session, "goes-on", "1").await.unwrap();
}
