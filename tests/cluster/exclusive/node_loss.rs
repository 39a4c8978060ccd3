//! A node loses its power, or is drained.

use serde_json::json;

use super::{assert_finishes_after_one_disruption, start_steady, steady_agent};
use crate::support::{Kind, Spent, World, cluster::WORKERS, name_of, wait};

#[test]
fn after_a_power_cut_the_run_finishes_on_another_node() {
    let world = World::exclusive();
    let run = start_steady(&world);
    let (node, old_pod) = (run.node(), run.pod());

    world.faults().power_off(&node);

    run.heard_a_later_attempt_save();
    let status = assert_finishes_after_one_disruption(&run);
    let (lost, last) = (&status.attempts()[0], status.last_attempt());
    assert_eq!((&lost["reason"], &lost["charge"]), (&json!("NodeLost"), &json!("disruption")));
    assert_eq!(lost["node"], node);
    assert_ne!(last["node"], node);
    assert!(last["resumedFrom"].as_u64().unwrap() >= 3);
    wait::until("the old pod to be deleted", || {
        world
            .get(Kind::Pod, name_of(&old_pod))
            .is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    });
}

#[test]
fn the_next_pod_is_steered_away_from_a_dead_node_that_still_counts_as_ready() {
    let world = World::exclusive();
    let run = start_steady(&world);
    let node = run.node();
    // The weakest preference is enough to bring a pod back to this node, unless the operator objects.
    let here =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let preferences =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": here}]});
    world.submit(&steady_agent().pod(json!({"affinity": {"nodeAffinity": preferences}})));
    run.wait_for_phase("Running");

    world.faults().power_off(&node);

    run.heard_a_later_attempt_save();
    assert_eq!(assert_finishes_after_one_disruption(&run).endings(), ["NodeLost", "Completed"]);
}

#[test]
fn a_run_with_one_eligible_node_goes_on_when_that_node_returns() {
    let world = World::exclusive();
    let node = WORKERS[0];
    let run = world.submit(&steady_agent().only_on(node));
    run.heard("saved:3");

    world.faults().power_off(node);
    run.wait_for("be taken over", |status| status.spent().disruptions == 1);
    world.faults().power_on(node);

    run.heard_a_later_attempt_save();
    assert_eq!(assert_finishes_after_one_disruption(&run).last_attempt()["node"], node);
}

#[test]
fn a_pod_that_its_kubelet_never_picks_up_is_replaced_free_of_charge() {
    let world = World::exclusive();
    let [dead, alive] = WORKERS;
    world.faults().power_off(dead);

    let run = world.submit(&steady_agent().only_on(dead));
    run.wait_for("give up on its pod", |status| status.endings().contains(&"NotPickedUp"));
    world.submit(&steady_agent().only_on(alive));

    run.heard("saved:1");
    assert_eq!(run.finish().spent(), Spent::NOTHING);
    assert_eq!(run.attempts_that("started").len(), 1);
}

#[test]
fn a_drain_is_a_disruption() {
    let world = World::exclusive();
    let run = start_steady(&world);
    let node = run.node();

    let drain = world.kubectl("drain --delete-emptydir-data --timeout=90s").arg(&node);
    drain.arg("--pod-selector").arg(run.selector()).run();

    run.heard_a_later_attempt_save();
    let status = assert_finishes_after_one_disruption(&run);
    assert_eq!(status.endings(), ["Evicted", "Completed"]);
    assert_ne!(status.last_attempt()["node"], node);
}
