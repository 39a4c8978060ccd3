//! A damaged journal escalates with the cause, and never starts afresh.
//!
//! The operator reads only a journal's last slots, and the runtime all of them, so damage at the
//! end and in the middle is found by different code. The journals here are too short to be packed.

use serde_json::json;

use crate::support::{Agent, Bucket, Objects, Run, Spent, World, assert_mentions, text};

const RUN_ID: &str = "damaged";
const CHECKPOINTS: u64 = 8;

fn start(world: &World) -> Run<'_> {
    let script = format!(
        r#"
        resume
        while [ "$n" -lt {CHECKPOINTS} ]; do n=$((n + 1)); save "$n"; done
        gate finish
        "#
    );
    let run = world.submit(&Agent::new(&script).spec(json!({"runId": RUN_ID})));
    run.heard(&format!("saved:{CHECKPOINTS}"));
    run
}

#[derive(Clone, Copy)]
enum Place {
    Middle,
    End,
}

/// A suspended run, and its journal as it was while sound.
struct Subject<'a> {
    run: Run<'a>,
    bucket: Bucket,
    sound: Objects,
}

impl<'a> Subject<'a> {
    fn new(world: &'a World) -> Self {
        let run = start(world);
        run.suspend();
        let bucket = world.bucket();
        let subject = Self { sound: bucket.journal(RUN_ID), run, bucket };
        subject
            .run
            .wait_for("know its last slot", |status| status["journal"]["slot"] == subject.slots().len());
        subject
    }

    fn slots(&self) -> Vec<&str> {
        self.sound.keys().map(String::as_str).filter(|name| name.starts_with("slots/")).collect()
    }

    fn slot(&self, place: Place) -> &str {
        let slots = self.slots();
        match place {
            Place::Middle => slots[slots.len() / 2],
            Place::End => slots[slots.len() - 1],
        }
    }

    /// Gives the damaged object's key.
    fn alter(&self, place: Place, change: impl FnOnce(&mut Vec<u8>)) -> String {
        let name = self.slot(place);
        let mut object = self.sound[name].clone();
        change(&mut object);
        self.bucket.put(RUN_ID, name, &object);
        self.bucket.key(RUN_ID, name)
    }

    /// The run escalates without starting an agent, and goes on from its checkpoint once repaired.
    #[track_caller]
    fn assert_escalates_until_restored(&self, reason: &str, phrase: &str) {
        self.run.edit(json!({"suspend": false}));
        assert_mentions(self.run.escalated(reason).message(), &[phrase]);
        self.run.warning(reason, &[phrase]);
        self.run.wait_until_no_pod_runs();
        assert_eq!(self.run.attempts_that("started"), [1]);

        self.bucket.put_all(RUN_ID, &self.sound);
        self.run.edit(json!({"input": "restored"}));
        self.run.wait_for_phase("Running");
        assert_eq!(self.run.finish().spent(), Spent::NOTHING);
        assert_eq!(self.run.numbers("resumed"), [0, CHECKPOINTS]);
    }
}

fn flipped_byte(place: Place) {
    let world = World::shared();
    let subject = Subject::new(&world);
    let key = subject.alter(place, |object| {
        let middle = object.len() / 2;
        object[middle] ^= 1;
    });
    subject.assert_escalates_until_restored("CheckpointCorrupt", &key);
}

fn cut_off_object(place: Place) {
    let world = World::shared();
    let subject = Subject::new(&world);
    let key = subject.alter(place, |object| object.truncate(object.len() - 20));
    subject.assert_escalates_until_restored("CheckpointCorrupt", &key);
}

fn newer_format(place: Place) {
    const CHECKSUM: usize = 16;
    let world = World::shared();
    let subject = Subject::new(&world);
    subject.alter(place, |object| {
        object.truncate(object.len() - CHECKSUM);
        object[4..6].copy_from_slice(&999_u16.to_be_bytes());
        let checksum = blake3::hash(object);
        object.extend(&checksum.as_bytes()[..CHECKSUM]);
    });
    subject.assert_escalates_until_restored("CheckpointIncompatible", "version 999");
}

#[test]
fn a_flipped_byte_in_the_last_slot_is_corruption() {
    flipped_byte(Place::End);
}

#[test]
fn a_flipped_byte_in_a_middle_slot_is_corruption() {
    flipped_byte(Place::Middle);
}

#[test]
fn a_cut_off_last_slot_is_corruption() {
    cut_off_object(Place::End);
}

#[test]
fn a_cut_off_middle_slot_is_corruption() {
    cut_off_object(Place::Middle);
}

#[test]
fn a_newer_format_in_the_last_slot_is_incompatible() {
    newer_format(Place::End);
}

#[test]
fn a_newer_format_in_a_middle_slot_is_incompatible() {
    newer_format(Place::Middle);
}

#[test]
fn a_gap_in_the_slots_is_corruption() {
    let world = World::shared();
    let subject = Subject::new(&world);
    let gap = subject.slot(Place::Middle);
    subject.bucket.delete(RUN_ID, gap);
    subject.assert_escalates_until_restored("CheckpointCorrupt", &subject.bucket.key(RUN_ID, gap));
}

#[test]
fn a_journal_without_its_last_slots_is_truncated() {
    let world = World::shared();
    let subject = Subject::new(&world);
    for slot in subject.slots().iter().rev().take(4) {
        subject.bucket.delete(RUN_ID, slot);
    }
    subject.assert_escalates_until_restored("CheckpointMissing", "truncated");
}

#[test]
fn a_deleted_journal_is_missing() {
    let world = World::shared();
    let subject = Subject::new(&world);
    subject.bucket.delete_all(RUN_ID);
    subject.assert_escalates_until_restored("CheckpointMissing", &subject.bucket.key(RUN_ID, ""));
}

#[test]
fn another_runs_journal_is_not_taken_for_the_runs_own() {
    let world = World::shared();
    let other = world.submit(&Agent::new("true").named("other"));
    let subject = Subject::new(&world);
    let foreign = subject.bucket.journal(text(&other.succeeded()["runId"]));
    subject.bucket.delete_all(RUN_ID);
    subject.bucket.put_all(RUN_ID, &foreign);
    subject.assert_escalates_until_restored("CheckpointMissing", "replaced");
}

#[test]
fn a_journal_deleted_under_a_running_agent_is_not_begun_again() {
    let world = World::shared();
    let run = start(&world);
    let agent = run.container("agent");

    world.bucket().delete_all(RUN_ID);
    agent.kill();

    // A slot that the runtime writes as it stops leaves a journal with no beginning, not none at all.
    let status = run.wait_for_phase("Escalated");
    assert!(["CheckpointMissing", "CheckpointCorrupt"].contains(&status.reason()), "{}", status.reason());
    run.wait_until_no_pod_runs();
    assert_eq!(run.attempts_that("started"), [1]);
}
