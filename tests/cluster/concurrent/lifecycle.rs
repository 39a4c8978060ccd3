//! A run from creation to deletion, as a person and a GitOps tool see it.

use serde_json::{Value, json};

use crate::support::{Agent, Kind, Run, STEADY, Spent, World, list, name_of, text, wait};

/// A run in each phase in which nothing happens by itself for a long time.
fn resting_runs(world: &World) -> [(&'static str, Run<'_>); 5] {
    let runs = [
        ("Recovering", Agent::new("exit 1").spec(json!({"backoff": {"initial": "1h", "max": "1h"}}))),
        ("Suspended", Agent::new("gate never")),
        ("Escalated", Agent::new("exit 1").spec(json!({"budget": {"failures": 0}}))),
        ("Succeeded", Agent::new("true")),
        ("Failed", Agent::new("agentrun fail final")),
    ]
    .map(|(phase, agent)| (phase, world.submit(&agent.named(&phase.to_lowercase()))));
    for (phase, run) in &runs {
        if *phase == "Suspended" {
            run.heard("started");
            run.suspend();
        }
        run.wait_for_phase(phase);
        run.wait_until_no_pod_runs();
    }
    runs
}

#[test]
fn status_follows_a_run_to_its_result() {
    let world = World::shared();
    let script = r#"
        work plan
        save 1
        gate finish
        agentrun complete '{"url": "https://example.com/suite"}'
    "#;
    let run = world.submit(&Agent::new(script).lease_seconds(9));

    let status = run.wait_for("show its checkpoint", |status| status["lastCheckpoint"]["number"] == 1);
    let pod = run.pod();
    assert_eq!(status["attempt"], 1);
    assert_eq!(status["step"], "step-1");
    assert_eq!(status["lastCheckpoint"]["step"], "step-1");
    assert_eq!(status["podName"], name_of(&pod));
    assert_eq!(run.lease()["spec"]["holderIdentity"], name_of(&pod));
    assert!(name_of(&run.lease()).starts_with("agentrun-"));

    let status = run.finish();
    assert_eq!(status["outputs"], json!({"url": "https://example.com/suite"}));
    assert_eq!(status.endings(), ["Completed"]);
    assert_eq!(status.last_attempt()["node"], pod["spec"]["nodeName"]);
    assert_eq!(status.spent(), Spent::NOTHING);
    assert!(status["finishedAt"].is_string());
    assert_eq!(run.object().unwrap()["metadata"]["generation"], 1, "the operator wrote the spec");
    world.kubectl("wait agentrun/run --for=condition=Succeeded --timeout=30s").run();
    run.wait_until_no_pod_runs();
    assert_eq!(run.owned(Kind::Pod).unwrap().len(), 1, "the last pod stays, for its logs");
}

#[test]
fn kubectl_get_tells_the_story() {
    let world = World::shared();
    let run = world.submit(&Agent::new("work draft; exit 1").spec(json!({"budget": {"failures": 0}})));
    run.escalated("FailureBudgetExhausted");

    let table = world.kubectl("get agentruns").run();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "PHASE", "REASON", "STEP", "ATTEMPT", "AGE"]);
    assert_eq!(rows[1][..5], ["run", "Escalated", "FailureBudgetExhausted", "draft", "1"]);

    let selected =
        |phase| world.kubectl(&format!("get arun -o name --field-selector status.phase={phase}")).run();
    assert_eq!(selected("Escalated").trim(), "agentrun.agentrun.dev/run");
    assert_eq!(selected("Running"), "");

    let stores = world.kubectl("get checkpointstores --no-headers").run();
    assert_eq!(stores.split_whitespace().take(2).collect::<Vec<_>>(), ["default", "True"]);
}

#[test]
fn each_phase_has_its_standard_conditions() {
    let world = World::shared();
    let pending =
        world.submit(&Agent::new("true").named("pending").spec(json!({"storeRef": {"name": "absent"}})));
    let running = world.submit(&Agent::new("gate never").named("running"));

    for (phase, run) in resting_runs(&world).into_iter().chain([("Pending", pending), ("Running", running)]) {
        let expected: &[&str] = match phase {
            "Suspended" => &["Suspended"],
            "Escalated" => &["Escalated", "Stalled"],
            "Succeeded" => &["Ready", "Succeeded"],
            "Failed" => &["Failed", "Stalled"],
            _ => &["Reconciling"],
        };
        let status = run.wait_for_phase(phase);
        assert_eq!(status.true_conditions(), expected, "in {phase}");
        for condition in list(&status["conditions"]) {
            assert_eq!(condition["observedGeneration"], status["observedGeneration"], "in {phase}");
        }
    }
}

#[test]
fn a_run_at_rest_causes_no_writes_and_renewals_none_to_status() {
    let world = World::shared();
    let resting = resting_runs(&world);
    let idle = world.submit(&Agent::new("gate never").named("idle").lease_seconds(6));
    idle.pod();
    idle.wait_for_renewals(2);

    let bucket = world.bucket();
    let version =
        |object: &Value| format!("{} at {}", name_of(object), object["metadata"]["resourceVersion"]);
    let observe = || {
        let mut seen =
            vec![version(&idle.object().unwrap()), version(&world.get(Kind::Store, "default").unwrap())];
        for (_, run) in &resting {
            let object = run.object().unwrap();
            seen.push(version(&object));
            seen.extend(run.owned(Kind::Lease).unwrap().iter().map(version));
            seen.extend(bucket.journal(text(&object["status"]["runId"])).into_keys());
        }
        let events = world.list(Kind::Event, "").unwrap();
        seen.extend(events.iter().filter(|event| event["involvedObject"]["kind"] == "AgentRun").map(version));
        seen
    };

    let before = observe();
    idle.wait_for_renewals(8);
    assert_eq!(observe(), before);
}

#[test]
fn suspending_stops_the_agent_and_resuming_costs_nothing() {
    let world = World::shared();
    let run = world.submit(&Agent::new(STEADY));
    run.heard("saved:2");
    let agent = run.container("agent");

    assert_eq!(run.suspend().endings(), ["Suspended"]);
    wait::until("the agent to stop", || !agent.is_running());
    assert_eq!(run.attempts_that("started"), [1]);

    run.edit(json!({"suspend": false}));
    run.heard_a_later_attempt_save();
    let status = run.finish();
    assert_eq!(status.endings(), ["Suspended", "Completed"]);
    assert_eq!(status.spent(), Spent::NOTHING);
    run.assert_no_work_lost();
}

#[test]
fn a_run_created_suspended_has_no_pod_until_it_is_resumed() {
    let world = World::shared();
    let run = world.submit(&Agent::new("true").spec(json!({"suspend": true})));
    run.wait_for_phase("Suspended");
    assert_eq!(run.owned(Kind::Pod).unwrap().len(), 0);

    run.edit(json!({"suspend": false}));
    assert_eq!(run.succeeded().endings(), ["Completed"]);
}

#[test]
fn an_edit_applies_from_the_next_attempt() {
    let world = World::shared();
    let old = Agent::new("gate edited; agentrun input | report old; exit 1").spec(json!({"input": 1}));
    let run = world.submit(&old);
    run.pod();

    world.submit(&Agent::new("agentrun input | report new").spec(json!({"input": 2})));
    run.wait_for_phase("Running");
    run.open("edited");

    assert_eq!(run.succeeded().endings(), ["Error", "Completed"]);
    assert_eq!((run.heard("old").json(), run.heard("new").json()), (json!(1), json!(2)));
}

#[test]
fn deleting_a_run_stops_its_agent_and_removes_what_was_made_for_it() {
    let world = World::shared();
    let run = world.submit(&Agent::new("gate never"));
    let agent = run.container("agent");
    assert_eq!(run.object().unwrap()["metadata"]["finalizers"], json!(["agentrun.dev/journal"]));
    let remains = || {
        let kinds = "get pods,leases,serviceaccounts,secrets,roles,rolebindings --output name --selector";
        world.kubectl(kinds).arg(run.selector()).run().lines().count()
    };
    assert_eq!(remains(), 6);

    run.delete();

    wait::until("the run's objects to go", || remains() == 0);
    assert!(!agent.is_running());
}

#[test]
fn outputs_that_the_api_server_would_round_are_refused() {
    let world = World::shared();
    let agent = Agent::new("agentrun complete 9223372036854775808 || agentrun complete 9223372036854775807");
    assert_eq!(world.submit(&agent).succeeded()["outputs"], i64::MAX);
}

#[test]
fn a_run_with_a_name_too_long_for_a_label_runs() {
    let world = World::shared();
    let run = world.submit(&Agent::new("save 1").named(&format!("long.{}", "n".repeat(240))));
    assert_eq!(run.succeeded().endings(), ["Completed"]);
}

#[test]
fn a_run_that_is_nested_too_deeply_to_read_says_so_holds_up_no_other_and_can_be_deleted() {
    let world = World::shared();
    let deep = world.submit(&Agent::new("true").named("deep").spec(json!({"suspend": true})));
    deep.wait_for_phase("Suspended");
    deep.edit(json!({"input": (0..200).fold(json!(0), |inner, _| json!([inner]))}));
    deep.warning("InvalidSpec", &["nested"]);

    world.submit(&Agent::new("true")).succeeded();
    deep.delete();
}
