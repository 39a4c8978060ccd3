//! What is checked before a run resumes, and before it counts as a success.

use serde_json::json;

use crate::support::{Agent, Kind, World, assert_mentions};

#[test]
fn state_of_another_version_is_not_resumed_until_it_is_listed() {
    let world = World::shared();
    let run = world.submit(&Agent::new("resume; save 1; gate finish").spec(json!({"stateVersion": "alpha"})));
    run.heard("saved:1");
    run.suspend();

    run.edit(json!({"stateVersion": "beta", "suspend": false}));
    assert_mentions(run.escalated("CheckpointIncompatible").message(), &["alpha", "compatibleStateVersions"]);
    assert_eq!(run.attempts_that("started"), [1]);

    run.edit(json!({"compatibleStateVersions": ["alpha"]}));
    run.finish();
    assert_eq!(run.numbers("resumed"), [0, 1]);
}

#[test]
fn a_run_that_may_only_resume_does_not_start_from_nothing() {
    let world = World::shared();
    let run = world.submit(&Agent::new("true").spec(json!({"runId": "orders", "resumeOnly": true})));

    assert_mentions(run.escalated("CheckpointMissing").message(), &["resumeOnly"]);
    assert_eq!(run.owned(Kind::Pod).unwrap().len(), 0);
    assert_eq!(world.bucket().journal("orders").len(), 0);

    run.edit(json!({"resumeOnly": false}));
    assert_eq!(run.succeeded().endings(), ["Completed"]);
}

#[test]
fn a_run_does_not_succeed_without_its_required_outputs() {
    let world = World::shared();
    let spec = json!({"input": {"log": "build.txt"}, "outputs": {"required": ["log", "suiteUrl"]}});
    let run = world.submit(&Agent::new("work build; agentrun input | agentrun complete -").spec(spec));

    assert_mentions(run.escalated("OutputsMissing").message(), &["suiteUrl"]);

    run.edit(json!({"input": {"suiteUrl": "suite/1"}}));
    assert_eq!(run.succeeded()["outputs"], json!({"log": "build.txt", "suiteUrl": "suite/1"}));
    assert_eq!(run.attempts_that("ran:build"), [1]);
}
