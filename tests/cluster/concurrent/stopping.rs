//! `Cancel` and `suspend` work in every phase, and no pod starts after them.

use serde_json::json;

use crate::support::{Agent, Kind, Mode, Proxy, Run, World, merged, name_of, wait};

/// A run in each phase that is neither final nor Suspended, and the id of the waiting one's request.
fn unfinished_runs(world: &World) -> ([Run<'_>; 5], String) {
    let agent = |script: &str| Agent::new(&format!("if opened finish; then exit 0; fi; {script}"));
    let [pending, running, recovering, waiting, escalated] = [
        agent("").only_on("absent").named("pending"),
        agent("note working; gate never").named("running"),
        agent("exit 1").spec(json!({"backoff": {"initial": "1h", "max": "1h"}})).named("recovering"),
        agent("agentrun approval release").named("waiting"),
        agent("exit 1").spec(json!({"budget": {"failures": 0}})).named("escalated"),
    ]
    .map(|agent| world.submit(&agent));
    pending.blocked("Unschedulable", &[]);
    running.heard("working");
    running.wait_for_phase("Running");
    recovering.wait_for("back off", |status| status["nextAttemptAt"].is_string());
    let request = waiting.waiting("AwaitingApproval").request("release").to_owned();
    escalated.escalated("FailureBudgetExhausted");
    ([pending, running, recovering, waiting, escalated], request)
}

/// Edits away what else holds the runs up, and gives them as long as a new run takes to finish.
#[track_caller]
fn assert_no_pod_starts(world: &World, runs: &[&Run], phase: &str) {
    let pods = |run: &Run| -> Vec<String> {
        run.owned(Kind::Pod).unwrap().iter().map(|pod| name_of(pod).to_owned()).collect()
    };
    let mut before = Vec::new();
    for run in runs {
        run.wait_until_no_pod_runs();
        before.push((pods(run), run.attempts_that("started")));
        run.open("finish");
        run.edit(json!({
            "budget": {"failures": 5},
            "backoff": {"initial": "1s", "max": "1s"},
            "template": {"spec": {"nodeSelector": null}},
        }));
    }

    world.submit(&Agent::new("true").named("clock")).succeeded();

    for (run, (old_pods, starts)) in runs.iter().zip(before) {
        run.wait_for_phase(phase);
        assert!(pods(run).iter().all(|pod| old_pods.contains(pod)), "{} got a new pod", run.name);
        assert_eq!(run.attempts_that("started"), starts, "{}", run.name);
    }
}

#[test]
fn a_run_can_be_cancelled_in_every_phase_and_stays_so() {
    let world = World::shared();
    let (runs, request) = unfinished_runs(&world);
    let suspended = world.submit(&Agent::new("true").named("suspended").spec(json!({"suspend": true})));
    suspended.wait_for_phase("Suspended");
    let storeless =
        world.submit(&Agent::new("true").named("storeless").spec(json!({"storeRef": {"name": "absent"}})));
    storeless.blocked("StoreNotFound", &[]);
    let runs: Vec<_> = runs.iter().chain([&suspended, &storeless]).collect();

    for run in &runs {
        run.decide("Cancel").applied();
        let status = run.wait_for_phase("Cancelled");
        assert_eq!(
            (status.reason(), status.true_conditions()),
            ("Cancelled", vec!["Stalled"]),
            "{}",
            run.name
        );
    }

    world.run("waiting").answer("Approve", &request).refused("RunFinished");
    suspended.edit(json!({"suspend": false}));
    world.apply(&merged(world.store(json!({})), json!({"metadata": {"name": "absent"}})));
    assert_no_pod_starts(&world, &runs, "Cancelled");
}

#[test]
fn a_run_can_be_suspended_in_every_phase_and_an_approval_waits_for_it() {
    let world = World::shared();
    let (runs, request) = unfinished_runs(&world);

    for run in &runs {
        assert_eq!(run.suspend().true_conditions(), ["Suspended"], "{}", run.name);
    }

    let waiting = world.run("waiting");
    waiting.answer("Approve", &request).applied();
    assert_no_pod_starts(&world, &runs.each_ref(), "Suspended");
    waiting.edit(json!({"suspend": false}));
    assert_eq!(waiting.succeeded().endings(), ["Stopped", "Completed"]);
}

#[test]
fn a_cancel_during_an_outage_passes_a_waiting_decision_and_reaches_the_journal_afterwards() {
    let world = World::without_store();
    let proxy = Proxy::start(Mode::Faithful);
    world.apply_credentials(json!({}));
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    let agent = Agent::new("agentrun approval release").spec(json!({"runId": "release"}));
    let run = world.submit(&agent);
    let request = run.waiting("AwaitingApproval").request("release").to_owned();

    proxy.set(Mode::Down);
    run.answer("Approve", &request).creating().run();
    run.decide("Cancel").applied();
    assert!(run.wait_for_phase("Cancelled")["cancelledBy"].is_object());

    proxy.set(Mode::Faithful);
    wait::until("the journal to record the Cancel", || {
        run.wait_for_phase("Cancelled")["cancelledBy"].is_null()
    });
    run.delete();
    let again = world.submit(&agent);
    again.wait_for_phase("Cancelled");
    assert_eq!(again.attempts_that("started"), [1]);
}

#[test]
fn a_final_failure_after_a_stop_does_not_end_a_run_that_nobody_has_answered() {
    let world = World::shared();
    let run = world.submit(&Agent::new("agentrun approval release || agentrun fail final"));
    run.answer("Approve", run.waiting("AwaitingApproval").request("release")).applied();
    assert_eq!(run.succeeded().endings(), ["Stopped", "Completed"]);
}
