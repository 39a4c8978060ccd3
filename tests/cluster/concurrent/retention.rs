//! What is removed, and when.

use serde_json::json;

use crate::support::{Agent, Mode, Proxy, World, cluster, wait};

const RUN_ID: &str = "orders";

#[test]
fn only_the_checkpoints_to_keep_take_up_room_and_the_run_still_resumes() {
    let world = World::shared();
    let script = r#"
        if first_attempt; then
            save_large first; note stored
            gate more
            save_large second; save_large third
        fi
        agentrun state | md5sum | report "state:$AGENTRUN_ATTEMPT"
        if first_attempt; then gate crash; exit 1; fi
    "#;
    let run =
        world.submit(&Agent::new(script).spec(json!({"runId": RUN_ID, "retention": {"keepCheckpoints": 1}})));
    run.heard("stored");
    let bucket = world.bucket();
    let oldest = bucket.blobs(RUN_ID).pop().unwrap();

    run.open("more");
    let state = run.heard("state:1").body;

    wait::until("the first checkpoint's blob to go", || !bucket.blobs(RUN_ID).contains(&oldest));
    run.decide("Rewind").with(json!({"checkpoint": 1})).refused("NoSuchCheckpoint");
    run.open("crash");
    run.succeeded();
    assert_eq!(run.heard("state:2").body, state);
}

#[test]
fn a_finished_run_is_deleted_after_its_time_to_live_and_its_journal_stays() {
    let world = World::shared();
    let agent = Agent::new("save 1; gate finish").spec(json!({"runId": RUN_ID, "ttlAfterFinished": "1s"}));
    let run = world.submit(&agent.lease_seconds(9));
    run.heard("saved:1");
    run.wait_for_renewals(1);
    assert!(run.object().unwrap()["metadata"]["deletionTimestamp"].is_null());

    run.open("finish");

    world.kubectl("wait agentrun/run --for=delete --timeout=90s").run();
    assert!(!world.bucket().journal(RUN_ID).is_empty());
}

#[test]
fn a_namespace_can_be_deleted_with_the_secret_gone_and_the_store_down() {
    let proxy = Proxy::start(Mode::Faithful);
    let world = World::without_store();
    world.apply_credentials(json!({}));
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    let agent =
        Agent::new("save 1; gate never").spec(json!({"runId": RUN_ID, "retention": {"onDelete": "Delete"}}));
    world.submit(&agent).heard("saved:1");

    proxy.set(Mode::Down);
    world.kubectl("delete secret s3").run();

    cluster::kubectl("delete namespace --timeout=180s").arg(&world.namespace).run();
    assert!(!world.bucket().journal(RUN_ID).is_empty(), "the store was reached after all");
}
