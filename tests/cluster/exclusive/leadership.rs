//! The leading operator dies or leaves, and another carries on.

use serde_json::{Value, json};

use super::{LEASE_SECONDS, assert_finishes_after_one_disruption, assert_finishes_undisturbed, start_steady};
use crate::support::{Agent, Container, Kind, Mode, Proxy, Run, World, cluster, name_of, operator, text};

/// Writes nothing while it waits, so the next slot is the operator's.
fn start_quiet(world: &World) -> Run<'_> {
    let script = "resume; work fetch; save $((n + 1)); gate finish";
    let run = world.submit(&Agent::new(script).lease_seconds(LEASE_SECONDS));
    run.heard("saved:1");
    run
}

fn leader(world: &World) -> Container {
    Container::of(&operator::wait_for_leader(&world.api).unwrap(), "operator").unwrap()
}

#[track_caller]
fn assert_the_takeover_happens_once(run: &Run) {
    run.heard("saved:2");
    assert_eq!(assert_finishes_after_one_disruption(run).endings(), ["NodeLost", "Completed"]);
    assert_eq!(run.attempts_that("started"), [1, 2]);
}

#[test]
fn a_takeover_is_finished_if_the_operator_dies_between_the_lease_and_the_claim() {
    let world = World::exclusive();
    let proxy = Proxy::start(Mode::Faithful);
    world.apply_store(json!({"endpoint": proxy.endpoint()}));
    world.wait_for_store("True");
    let run = start_quiet(&world);
    let (leader, old_pod) = (leader(&world), run.pod());

    proxy.set(Mode::HoldSlots);
    world.faults().power_off(text(&old_pod["spec"]["nodeName"]));
    proxy.wait_until_holding();
    leader.kill();
    assert_ne!(run.lease()["spec"]["holderIdentity"], name_of(&old_pod), "the claim came before the Lease");
    proxy.set(Mode::Faithful);

    assert_the_takeover_happens_once(&run);
}

#[test]
fn a_takeover_is_finished_if_the_operator_dies_between_the_claim_and_the_pod() {
    let world = World::exclusive();
    let run = start_quiet(&world);
    let (leader, node) = (leader(&world), run.node());

    world.forbid_pods();
    world.faults().power_off(&node);
    assert_eq!(run.blocked("QuotaExceeded", &[]).spent().disruptions, 1);
    leader.kill();
    world.allow_pods();

    assert_the_takeover_happens_once(&run);
}

#[test]
fn a_leader_that_is_asked_to_stop_releases_its_lease_and_disturbs_no_run() {
    let world = World::exclusive();
    let run = start_steady(&world);
    let old = operator::wait_for_leader(&world.api).unwrap();
    let lease = operator::lease(&world.api).unwrap();

    cluster::kubectl("delete pod --namespace").arg(operator::NAMESPACE).arg(name_of(&old)).run();

    assert_ne!(name_of(&operator::wait_for_leader(&world.api).unwrap()), name_of(&old));
    let versions = world.api.versions_after(Kind::Lease, &lease);
    let released =
        |lease: &Value| lease["kind"] == "Lease" && text(&lease["spec"]["holderIdentity"]).is_empty();
    assert!(versions.iter().any(released), "the Lease was left to expire: {versions:?}");
    run.wait_for_renewals(4);
    assert_finishes_undisturbed(&run);
}
