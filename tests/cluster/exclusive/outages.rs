//! An outage of the API server or of the store stops no agent, and costs no budget.

use std::{thread, time::Duration};

use super::{LEASE_SECONDS, assert_finishes_undisturbed, start_steady, steady_agent};
use crate::support::{Service, World, operator};

#[test]
fn an_agent_works_on_while_the_api_server_is_down_for_four_leases() {
    let world = World::exclusive();
    let run = start_steady(&world);
    run.pod();

    world.faults().stop(Service::ApiServer);
    thread::sleep(Duration::from_secs(4 * LEASE_SECONDS));
    run.wait_for_more_checkpoints(3);
    world.faults().start(Service::ApiServer);

    // An operator that counted the outage against the Lease would take the run over in this time.
    operator::wait_for_leader(&world.api).unwrap();
    let saved = run.numbers("saved").pop();
    run.wait_for("show its progress", |status| status["lastCheckpoint"]["number"].as_u64() >= saved);
    run.wait_for_renewals(4);
    assert_finishes_undisturbed(&run);
}

#[test]
fn agents_wait_while_s3_is_down_for_a_minute() {
    let world = World::exclusive();
    let run = start_steady(&world);

    world.faults().stop(Service::S3);
    let saved = run.numbers("saved").len();
    let latecomer = world.submit(&steady_agent().named("latecomer"));
    thread::sleep(Duration::from_secs(60));
    // One acknowledgement may have been on its way to the witness.
    assert!(run.numbers("saved").len() <= saved + 1, "checkpoints were acknowledged with the store down");
    latecomer.blocked("StoreUnavailable", &[]);
    world.faults().start(Service::S3);

    for run in [run, latecomer] {
        run.wait_for_more_checkpoints(3);
        assert_finishes_undisturbed(&run);
    }
}
