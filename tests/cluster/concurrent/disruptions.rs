//! A pod that is taken away costs a disruption, and no failure.

use serde_json::json;

use crate::support::{Agent, Run, STEADY, Spent, World, assert_mentions, name_of, wait};

fn start_steady<'a>(world: &'a World, agent: &Agent) -> Run<'a> {
    let run = world.submit(agent);
    run.heard("saved:2");
    run
}

#[track_caller]
fn assert_resumes_after(run: &Run, ending: &str) {
    run.heard_a_later_attempt_save();
    let status = run.finish();
    assert_eq!(status.endings(), [ending, "Completed"]);
    assert_eq!(status.attempts()[0]["charge"], "disruption");
    assert_eq!(status.spent(), Spent::disruptions(1));
    run.assert_no_work_lost();
}

#[test]
fn a_deleted_pod_is_a_disruption() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY));
    run.delete_pod();
    assert_resumes_after(&run, "PodDeleted");
}

#[test]
fn a_pod_deleted_by_force_is_a_disruption() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY));
    world.kubectl("delete pod --force --grace-period=0").arg(name_of(&run.pod())).run();
    assert_resumes_after(&run, "PodDeleted");
}

#[test]
fn an_eviction_is_a_disruption() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY));
    world.api.evict(&world.namespace, name_of(&run.pod()));
    assert_resumes_after(&run, "Evicted");
}

#[test]
fn a_preemption_is_a_disruption() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY));

    // An important pod that will not share the node with this one, and so displaces no other test's.
    let apart = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"agentrun.dev/run": run.name}},
    });
    let important = Agent::new("").container(json!({"command": ["true"]})).only_on(&run.node()).pod(json!({
        "priorityClassName": "system-cluster-critical",
        "restartPolicy": "Never",
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    }));
    let spec = world.manifest(&important)["spec"]["template"]["spec"].take();
    world.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "important"}, "spec": spec}));

    assert_resumes_after(&run, "Evicted");
}

#[test]
fn an_evicted_agent_that_exits_0_is_resumed_and_not_succeeded() {
    let world = World::shared();
    let script = format!("trap 'note leaving; exit 0' TERM\n{STEADY}");
    let run = start_steady(&world, &Agent::new(&script).grace_seconds(30));

    world.api.evict(&world.namespace, name_of(&run.pod()));

    run.heard("leaving");
    run.wait_for("run again", |status| status["attempt"] == 2 && status.phase() == "Running");
    assert_resumes_after(&run, "Evicted");
}

#[test]
fn a_checkpoint_written_during_the_grace_period_is_kept() {
    let world = World::shared();
    let script = "
        trap 'note stopping; gate save; save 2; exit 0' TERM
        resume
        if first_attempt; then save 1; gate never; fi
    ";
    let run = world.submit(&Agent::new(script).lease_seconds(6).grace_seconds(60));
    run.heard("saved:1");

    world.api.evict(&world.namespace, name_of(&run.pod()));
    run.heard("stopping");
    // The grace period holds for longer than the Lease does.
    run.wait_for_renewals(4);
    run.open("save");

    let status = run.succeeded();
    assert_eq!(run.attempts_that("saved:2"), [1]);
    assert_eq!(run.numbers("resumed"), [0, 2]);
    assert_eq!(status.attempts()[1]["resumedFrom"], 2);
    assert_eq!(status.spent(), Spent::disruptions(1));
}

#[test]
fn an_agent_is_told_that_its_pod_is_draining() {
    let world = World::shared();
    let script = r#"
        first_attempt || exit 0
        trap '' TERM
        agentrun info | report before
        until agentrun info | grep -q '"draining": *true'; do sleep 0.2; done
        note draining
    "#;
    let run = world.submit(&Agent::new(script).grace_seconds(60));
    assert_eq!(run.heard("before").json()["draining"], false);

    run.delete_pod();

    run.heard("draining");
    assert_eq!(run.succeeded().endings(), ["PodDeleted", "Completed"]);
}

#[test]
fn a_spent_disruption_budget_escalates_until_it_is_raised() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY).spec(json!({"budget": {"disruptions": 0}})));

    run.delete_pod();
    assert_mentions(run.escalated("DisruptionBudgetExhausted").message(), &["disruptions"]);
    assert_eq!(run.attempts_that("started"), [1]);

    run.edit(json!({"budget": {"disruptions": 1}}));
    assert_resumes_after(&run, "PodDeleted");
}

#[test]
fn a_restart_of_the_sidecar_costs_nothing() {
    let world = World::shared();
    let run = start_steady(&world, &Agent::new(STEADY));

    run.container("agentrun").kill();
    wait::until("the sidecar to restart", || {
        run.pod()["status"]["initContainerStatuses"][0]["restartCount"] == 1
    });
    run.wait_for_more_checkpoints(3);
    run.wait_for_renewals(1);

    let status = run.finish();
    assert_eq!(status.endings(), ["Completed"]);
    assert_eq!(status.spent(), Spent::NOTHING);
    assert_eq!(status["lastCheckpoint"]["number"], status["outputs"]["steps"], "a checkpoint counted twice");
    run.assert_no_work_lost();
}
