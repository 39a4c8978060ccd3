//! Installing and removing the product.

use std::fs;

use super::{assert_finishes_undisturbed, start_steady, steady_agent};
use crate::support::{Agent, Kind, World, cluster, operator, wait};

#[test]
fn the_crds_apply_client_side() {
    const RECORD: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let world = World::exclusive();

    // The chart has installed the same CRDs, so all that this adds is the size-limited record.
    let applied = cluster::kubectl("apply --filename crds/ --output name").run();
    let stored =
        cluster::kubectl("get --output jsonpath={.items[*].metadata.annotations}").words(&applied).run();
    cluster::kubectl("annotate").words(&applied).arg(format!("{RECORD}-")).run();

    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/crds")).unwrap().count();
    assert_eq!(applied.lines().count(), files);
    assert_eq!(stored.matches(RECORD).count(), files);
    world.submit(&Agent::new("true")).succeeded();
}

#[test]
fn runs_outlive_an_uninstall_and_carry_on_after_a_reinstall() {
    let world = World::exclusive();
    let run = start_steady(&world);

    operator::helm("uninstall agentrun").run();
    wait::until("the operator's pods to go", || {
        world.api.list(Kind::Pod, operator::NAMESPACE, operator::SELECTOR).is_some_and(|pods| pods.is_empty())
    });
    run.wait_for_renewals(4);
    run.wait_for_more_checkpoints(3);
    assert!(run.object().unwrap()["metadata"]["deletionTimestamp"].is_null());
    let latecomer = world.submit(&steady_agent().named("latecomer"));
    assert_eq!(latecomer.object().unwrap()["status"]["observedGeneration"], -1);

    operator::install().run();

    latecomer.heard("saved:1");
    assert_finishes_undisturbed(&run);
    assert_finishes_undisturbed(&latecomer);
}
