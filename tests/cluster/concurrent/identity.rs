//! A `runId` names one journal and one Lease, and outlives the object.

use serde_json::json;

use crate::support::{Agent, Kind, Spent, World, name_of, text, wait};

const RUN_ID: &str = "orders";

/// Records one step and a checkpoint, and waits. It takes two seconds to stop.
const PATIENT: &str = r#"
    trap 'sleep 2; note stopped; exit 143' TERM
    resume
    work fetch
    save 1
    gate finish
    agentrun complete '{"orders": 12}'
"#;

fn identified(script: &str) -> Agent {
    Agent::new(script).spec(json!({"runId": RUN_ID})).lease_seconds(9).grace_seconds(30)
}

#[test]
fn a_second_object_with_the_run_id_starts_only_after_the_first_has_stopped() {
    let world = World::shared();
    let first = world.submit(&identified(PATIENT).named("first"));
    first.heard("saved:1");

    let second = world.submit(&identified(PATIENT).named("second"));
    second.blocked("RunIdInUse", &["first"]);
    first.wait_for_renewals(2);
    assert_eq!(second.owned(Kind::Pod).unwrap().len(), 0);

    first.delete();
    assert_eq!(second.finish()["outputs"]["orders"], 12);
    assert!(first.heard("stopped").at < second.heard("started").at, "the two agents overlapped");
    assert_eq!(second.numbers("resumed"), [1]);
    assert!(second.attempts_that("ran:fetch").is_empty());
}

#[test]
fn of_several_objects_created_at_once_with_one_run_id_only_one_runs() {
    let world = World::shared();
    let names = ["a", "b", "c"];
    let manifests = names.map(|name| world.manifest(&identified(PATIENT).named(name)));
    world.apply(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}));

    let winner = world.run(&wait::for_some("an agent to start", || world.witness.notes().pop()).run);
    for name in names.into_iter().filter(|name| *name != winner.name) {
        world.run(name).blocked("RunIdInUse", &[]);
    }
    winner.finish();
    assert!(world.witness.notes().iter().all(|note| note.run == winner.name));
}

#[test]
fn a_recreated_run_with_a_run_id_resumes() {
    let world = World::shared();
    let run = world.submit(&identified(PATIENT));
    run.heard("saved:1");
    run.delete();

    world.submit(&identified(PATIENT));

    assert_eq!(run.finish().spent(), Spent::NOTHING);
    assert_eq!(run.numbers("resumed"), [0, 1]);
    assert_eq!(run.attempts_that("ran:fetch"), [1]);
}

#[test]
fn a_recreated_finished_run_reports_its_result_without_running() {
    let world = World::shared();
    let succeeding = identified(r#"agentrun complete '{"orders": 12}'"#).named("succeeding");
    let failing =
        Agent::new("agentrun fail final 'no orders'").named("failing").spec(json!({"runId": "failing"}));

    for (agent, phase, outputs) in
        [(succeeding, "Succeeded", json!({"orders": 12})), (failing, "Failed", json!(null))]
    {
        let run = world.submit(&agent);
        let before = run.wait_for_phase(phase);
        run.delete();

        let after = world.submit(&agent).wait_for_phase(phase);
        assert_eq!(after["outputs"], outputs);
        assert_eq!((after.reason(), &after["journal"]["id"]), (before.reason(), &before["journal"]["id"]));
        assert_eq!(run.attempts_that("started"), [1]);
    }
}

#[test]
fn a_recreated_run_without_a_run_id_starts_afresh_and_the_old_journal_stays() {
    let world = World::shared();
    let agent = Agent::new("resume; save 1");
    let run = world.submit(&agent);
    let before = run.succeeded();
    assert_eq!(before["runId"], run.object().unwrap()["metadata"]["uid"]);
    run.delete();

    world.submit(&agent).succeeded();

    assert_eq!(run.numbers("resumed"), [0, 0]);
    let retained = world.bucket().journal(text(&before["runId"]));
    assert!(retained.len() as u64 >= before["journal"]["slot"].as_u64().unwrap(), "{:?}", retained.keys());
}

#[test]
fn on_delete_delete_leaves_no_user_data_and_frees_the_run_id() {
    const STATE_BYTES: usize = 300_000;
    let world = World::shared();
    // Random, so that compression cannot hide it. One state is small and one large.
    let script = format!(
        r#"
        agentrun state | wc -c | report "state-bytes"
        if opened finish; then exit 0; fi
        for bytes in 6000 {STATE_BYTES}; do
            printf '"%s"' "$(head -c "$bytes" /dev/urandom | base64 -w0)" | agentrun checkpoint "random-$bytes"
        done
        note stored
        gate never
        "#
    );
    let agent = identified(&script).spec(json!({"retention": {"onDelete": "Delete"}}));
    let run = world.submit(&agent);
    run.heard("stored");
    let bucket = world.bucket();
    assert!(bucket.journal(RUN_ID).values().map(Vec::len).sum::<usize>() > STATE_BYTES);

    run.delete();

    for (name, object) in bucket.journal(RUN_ID) {
        assert!(
            name.starts_with("slots/") && object.len() < 2000,
            "{name} remains, with {} bytes",
            object.len()
        );
    }
    run.open("finish");
    assert_eq!(world.submit(&agent).succeeded().endings(), ["Completed"]);
    let found: Vec<_> = run.notes().into_iter().filter(|note| note.what == "state-bytes").collect();
    assert_eq!(found.iter().map(|note| note.body.trim()).collect::<Vec<_>>(), ["0", "0"]);
}

#[test]
fn a_run_whose_journal_was_adopted_elsewhere_is_superseded_and_does_not_claim_it_back() {
    // Two namespaces with copies of one journal stand for two clusters with one bucket.
    let (here, elsewhere) = (World::shared(), World::shared());
    let original = here.submit(&identified(PATIENT));
    original.heard("saved:1");
    original.suspend();

    elsewhere.bucket().put_all(RUN_ID, &here.bucket().journal(RUN_ID));
    let adopter = elsewhere.submit(&identified(PATIENT));
    adopter.heard("saved:1");
    assert_eq!(adopter.numbers("resumed"), [1]);
    let adopted = elsewhere.bucket().journal(RUN_ID);
    here.bucket().put_all(RUN_ID, &adopted);

    original.edit(json!({"suspend": false}));

    original.escalated("Superseded");
    assert_eq!(original.attempts_that("started"), [1]);
    assert!(
        here.bucket().journal(RUN_ID).keys().eq(adopted.keys()),
        "the superseded run wrote to the journal"
    );
}

#[test]
fn a_foreign_lease_with_the_runs_name_is_left_alone() {
    let world = World::shared();
    let agent = identified("gate finish").spec(json!({"retention": {"onDelete": "Delete"}}));
    let run = world.submit(&agent);
    let name = name_of(&run.lease()).to_owned();
    run.delete();
    world.kubectl("delete lease --ignore-not-found").arg(&name).run();
    world.apply(&json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name},
        "spec": {"holderIdentity": "a-stranger", "leaseDurationSeconds": 1},
    }));
    let foreign = world.get(Kind::Lease, &name).unwrap();

    world.submit(&agent).blocked("LeaseConflict", &[&name]);
    assert_eq!(world.get(Kind::Lease, &name).unwrap(), foreign);

    world.kubectl("delete lease").arg(&name).run();
    assert_eq!(run.finish().spent(), Spent::NOTHING);
}
