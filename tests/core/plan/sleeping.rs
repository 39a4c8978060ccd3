//! An agent that sleeps again and again.

use agentrun::journal::Stop;
use serde_json::json;

use super::world::{MINUTE, World};
use crate::support::assert_mentions;

/// The current attempt sleeps for a minute, and the operator sees the end of that.
async fn sleep(world: &mut World, attempt: u32) {
    world.until_running(attempt).await;
    let sleep = json!({"key": format!("sleep-{attempt}"), "kind": "sleep", "duration": "1m"});
    assert_eq!(world.agent().wait(&sleep).await["action"], "stop");
    world.exit(75);
    assert_eq!(world.pass().await, Some(MINUTE));
    world.tick(MINUTE).await;
}

#[tokio::test]
async fn an_agent_that_only_sleeps_spends_its_deferrals_and_wakes_on_time_until_then() {
    let mut world = World::running(json!({"budget": {"deferrals": 2}, "backoff": {"initial": "5m"}})).await;
    for (attempt, deferrals) in (1..).zip([0, 0, 0, 1, 2]) {
        sleep(&mut world, attempt).await;
        assert_eq!((world.spent().await, world.created.last()), ([0, 0, deferrals], Some(&(attempt + 1))));
    }
    sleep(&mut world, 6).await;
    assert_eq!(world.shown(), "Escalated DeferralBudgetExhausted");
    assert_mentions(world.message(), "sleeps with no new step");

    world.decide(json!({"action": "Retry"}));
    sleep(&mut world, 7).await;
    assert_eq!(world.spent().await, [0, 0, 0]);
}

#[tokio::test]
async fn an_agent_that_works_or_observes_between_its_sleeps_goes_on_for_ever() {
    for observes in [false, true] {
        let mut world = World::running(json!({"budget": {"deferrals": 0}})).await;
        for attempt in 1..=8 {
            world.until_running(attempt).await;
            if observes {
                world.agent().perform(&json!({"key": "price", "maxAge": "1s"}), json!(7)).await;
            } else {
                world.agent().checkpoint("round", json!(attempt)).await;
            }
            sleep(&mut world, attempt).await;
        }
        world.until_running(9).await;
        assert_eq!(world.spent().await, [0, 0, 0]);
    }
}

#[test]
fn a_stop_is_stored_with_one_more_field_if_it_is_idle_and_otherwise_as_it_always_was() {
    for (stored, idle) in
        [(r#"{"message":"m","activeMs":7}"#, false), (r#"{"message":"m","activeMs":7,"idle":true}"#, true)]
    {
        let stop: Stop = serde_json::from_str(stored).unwrap();
        assert_eq!((stop.idle, &*serde_json::to_string(&stop).unwrap()), (idle, stored));
    }
}
