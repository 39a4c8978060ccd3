//! `Rewind` goes back to a checkpoint, and keeps what cannot be undone.

use serde_json::json;

use crate::support::{Agent, World};

#[test]
fn a_rewind_forgets_later_steps_values_and_files_but_not_payments() {
    let world = World::shared();
    let script = r#"
        resume
        note "found:$(agentrun value list notes/ | xargs | tr ' ' ,):$(ls /repo | xargs | tr ' ' ,)"
        work early
        if [ "$n" = 0 ]; then
            touch /repo/early
            for key in notes/early notes/dropped other; do echo kept | agentrun value put "$key"; done
            agentrun value delete notes/dropped
            save 1
        fi
        agentrun value get notes/early | report "value:$AGENTRUN_ATTEMPT"
        touch /repo/late
        echo forgotten | agentrun value put notes/late
        work late
        agentrun step pay/order --effect once -- wget -qO- "$witness/charge/order"
        save 2
        gate finish
    "#;
    let run = world.submit(&Agent::new(script).spec(json!({"workspace": {"path": "/repo"}})));
    run.heard("saved:2");

    run.decide("Rewind").with(json!({"checkpoint": 9})).refused("NoSuchCheckpoint");
    run.decide("Rewind").with(json!({"checkpoint": 1})).applied();

    let attempt = run.heard_a_later_attempt_save().attempt;
    assert_eq!(run.finish()["lastCheckpoint"]["number"], 3);
    assert_eq!(run.numbers("resumed"), [0, 1]);
    assert_eq!(run.attempts_that("found:notes/early:early"), [attempt]);
    assert_eq!(run.heard(&format!("value:{attempt}")).body, "kept\n");
    assert_eq!(run.attempts_that("ran:early"), [1]);
    assert_eq!(run.attempts_that("ran:late"), [1, attempt]);
    assert_eq!(run.charges("order"), 1);
}

#[test]
fn a_rewind_is_the_way_out_of_a_damaged_checkpoint() {
    const RUN_ID: &str = "damaged";
    let world = World::shared();
    let script = "if first_attempt; then save 1; save_large second; note stored; gate never; fi; resume";
    let run = world.submit(&Agent::new(script).spec(json!({"runId": RUN_ID})));
    run.heard("stored");
    run.suspend();
    let bucket = world.bucket();
    let blob = bucket.blobs(RUN_ID).pop().unwrap();
    let mut object = bucket.journal(RUN_ID).remove(&blob).unwrap();
    let middle = object.len() / 2;
    object[middle] ^= 1;
    bucket.put(RUN_ID, &blob, &object);
    run.edit(json!({"suspend": false}));
    run.escalated("CheckpointCorrupt");

    run.decide("Rewind").with(json!({"checkpoint": 1})).applied();

    run.succeeded();
    assert_eq!(run.numbers("resumed"), [1]);
}

#[test]
fn a_rewind_brings_back_the_state_version_of_its_checkpoint() {
    let world = World::shared();
    let agent = Agent::new(r#"save "$AGENTRUN_ATTEMPT"; agentrun fail permanent"#);
    let run = world.submit(&agent.spec(json!({"stateVersion": "1"})));
    run.escalated("PermanentFailure");
    run.edit(json!({"stateVersion": "2", "compatibleStateVersions": ["1"], "input": "again"}));
    run.heard("saved:2");
    run.edit(json!({"compatibleStateVersions": null}));
    run.wait_for_phase("Escalated");

    run.decide("Rewind").with(json!({"checkpoint": 1})).applied();
    run.escalated("CheckpointIncompatible");
}
