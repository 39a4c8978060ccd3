//! A pod that cannot start says why, is not a lost pod, and goes on by itself once the cause is gone.

use serde_json::json;

use crate::support::{Agent, Kind, Mode, Proxy, Run, Spent, World, assert_mentions};

fn agent() -> Agent {
    Agent::new("true")
}

#[track_caller]
fn assert_succeeds_free_of_charge(run: &Run) {
    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
    assert_eq!(run.attempts_that("started").len(), 1);
}

#[test]
fn a_quota_holds_a_run_up_until_it_is_lifted() {
    let world = World::shared();
    world.forbid_pods();
    let run = world.submit(&agent());
    assert_eq!(run.blocked("QuotaExceeded", &["no-pods"]).phase(), "Pending");

    world.allow_pods();
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn a_pod_that_violates_pod_security_is_reported_until_the_template_is_mended() {
    let world = World::shared();
    let run =
        world.submit(&agent().container(json!({"securityContext": {"allowPrivilegeEscalation": true}})));
    run.blocked("PodRefused", &["PodSecurity", "allowPrivilegeEscalation"]);

    world.submit(&agent());
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn a_missing_image_is_reported_until_the_template_is_mended() {
    let world = World::shared();
    let run = world.submit(&agent().container(json!({"image": "agentrun.local/absent:test"})));
    run.blocked("ImagePullFailed", &["agentrun.local/absent"]);

    world.submit(&agent());
    assert_succeeds_free_of_charge(&run);
    assert_eq!(run.succeeded().endings(), ["Replaced", "Completed"]);
}

#[test]
fn a_missing_secret_of_the_agent_is_reported_until_it_exists() {
    let world = World::shared();
    let run = world.submit(&agent().container(json!({"envFrom": [{"secretRef": {"name": "model-keys"}}]})));
    run.blocked("ContainerConfigError", &["model-keys"]);

    world.kubectl("create secret generic model-keys --from-literal KEY=value").run();
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn a_missing_secret_of_a_volume_is_reported_until_it_exists() {
    let world = World::shared();
    let volumes = json!({"volumes": [{"name": "keys", "secret": {"secretName": "model-keys"}}]});
    let mount = json!({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]});
    let run = world.submit(&agent().pod(volumes).container(mount));
    run.blocked("ContainerConfigError", &["Secret model-keys"]);

    world.kubectl("create secret generic model-keys --from-literal KEY=value").run();
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn an_unschedulable_pod_is_not_lost_however_many_leases_go_by() {
    let world = World::shared();
    let run = world.submit(&agent().only_on("absent").lease_seconds(3));
    let clock = world.submit(&Agent::new("gate never").named("clock").lease_seconds(9));
    let before = run.blocked("Unschedulable", &["node affinity/selector"]);

    clock.pod();
    clock.wait_for_renewals(3);
    let after = run.blocked("Unschedulable", &[]);
    assert_eq!((&after["attempt"], &after["podName"]), (&json!(1), &before["podName"]));

    world.submit(&agent());
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn a_start_that_takes_too_long_escalates_with_the_cause_until_the_spec_is_edited() {
    let world = World::shared();
    let run = world.submit(&agent().only_on("absent").spec(json!({"startTimeout": "6s"})));

    assert_mentions(run.escalated("StartFailed").message(), &["node affinity/selector"]);
    run.wait_until_no_pod_runs();

    world.submit(&agent());
    assert_succeeds_free_of_charge(&run);
}

#[test]
fn no_container_starts_before_its_attempt_is_bound() {
    let proxy = Proxy::start(Mode::Deny { method: "PUT", under: "/000000000002" });
    let world = super::blocked::world_behind(&proxy);
    let run = world.submit(&Agent::new("save 1"));
    run.wait_for("wait for the store", |status| status["reason"] == "AccessDenied");
    let runtime = || run.owned(Kind::Pod).unwrap()[0]["spec"]["initContainers"][0].take();
    assert!(runtime()["lifecycle"]["postStart"].is_object() && runtime()["startupProbe"].is_null());
    assert!(run.notes().is_empty());

    // A pod whose hook waits can still be stopped, and the one after it has a probe.
    run.edit(json!({"suspend": true}));
    run.wait_until_no_pod_runs();
    proxy.set(Mode::Faithful);
    run.wait_for_phase("Suspended");
    assert!(run.notes().is_empty());
    run.edit(json!({"suspend": false}));
    assert_eq!(run.succeeded().spent(), Spent::NOTHING);
    assert!(runtime()["startupProbe"].is_object());
}

#[test]
fn a_pod_whose_hook_waits_can_be_deleted_while_the_store_is_down() {
    let proxy = Proxy::start(Mode::Deny { method: "PUT", under: "/000000000002" });
    let world = super::blocked::world_behind(&proxy);
    let run = world.submit(&Agent::new("save 1").lease_seconds(6));
    run.wait_for("wait for the store", |status| status["reason"] == "AccessDenied");
    proxy.set(Mode::Down);
    world.kubectl("delete pods --all --wait=false").run();
    run.wait_until_no_pod_runs();
    assert!(run.notes().is_empty());
    proxy.set(Mode::Faithful);
    run.succeeded();
}
