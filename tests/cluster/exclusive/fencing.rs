//! An old attempt that is still alive gets nothing acknowledged after the claim, and is stopped.

use super::{LEASE_SECONDS, assert_finishes_after_one_disruption};
use crate::support::{Agent, Container, Peer, Run, World, wait};

/// The first attempt commits flat out, and heeds neither refusals nor SIGTERM. Its checkpoints only
/// count up, so one that is acknowledged after the claim is higher than the one that the next
/// attempt resumes from.
const STUBBORN: &str = r#"
    resume
    if ! first_attempt; then gate finish; exit 0; fi
    trap '' TERM
    for writer in a b; do
        while :; do n=$((n + 1)); agentrun step "$writer/$n" -- true 2>/dev/null || sleep 0.2; done &
    done
    while :; do
        n=$((n + 1))
        save "$n" || { note "refused:$?" || true; sleep 0.2; }
    done
"#;

fn start_stubborn(world: &World) -> (Run<'_>, Container) {
    let run = world.submit(&Agent::new(STUBBORN).lease_seconds(LEASE_SECONDS).grace_seconds(5));
    run.heard("saved:5");
    let agent = run.container("agent");
    (run, agent)
}

#[track_caller]
fn wait_for_takeover(run: &Run) {
    run.heard_that("that a later attempt resumed", |note| {
        note.attempt > 1 && note.detail("resumed").is_some()
    });
}

#[track_caller]
fn assert_stopped_and_fenced(run: &Run, old_agent: &Container) {
    wait::until("the old agent to be stopped", || !old_agent.is_running());
    let status = assert_finishes_after_one_disruption(run);
    assert_ne!(status.last_attempt()["node"], old_agent.node);
    // Each checkpoint's number is its state, so nothing of the old attempt came after the claim.
    assert_eq!(status["lastCheckpoint"]["number"], run.numbers("resumed")[1]);
}

#[test]
fn an_attempt_on_a_node_that_thaws_after_the_takeover_is_fenced() {
    let world = World::exclusive();
    let (run, old_agent) = start_stubborn(&world);

    world.faults().freeze(&old_agent.node);
    wait_for_takeover(&run);
    world.faults().thaw(&old_agent.node);

    run.heard("refused:75");
    assert_stopped_and_fenced(&run, &old_agent);
}

#[test]
fn an_attempt_that_reaches_s3_but_not_the_api_server_is_fenced_while_it_commits_flat_out() {
    let world = World::exclusive();
    let (run, old_agent) = start_stubborn(&world);

    world.faults().cut(&old_agent.node, Peer::ApiServer);
    run.wait_for_more_checkpoints(5);
    wait_for_takeover(&run);

    run.heard("refused:75");
    assert_stopped_and_fenced(&run, &old_agent);
}

#[test]
fn an_agent_on_a_node_that_reaches_nothing_is_stopped() {
    let world = World::exclusive();
    let (run, old_agent) = start_stubborn(&world);

    world.faults().cut(&old_agent.node, Peer::Everything);
    wait_for_takeover(&run);

    assert_stopped_and_fenced(&run, &old_agent);
}
