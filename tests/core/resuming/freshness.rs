//! Observations expire, unless an effect rests on them.

use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    scene::{Scene, effect, merged},
};

fn price() -> Value {
    json!({"key": "price", "maxAge": "1m"})
}

fn using_price(key: &str) -> Value {
    merged(effect(key, "idempotent"), json!({"uses": ["price"]}))
}

async fn observed() -> (Scene, Agent) {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.perform(&price(), json!(1)).await;
    (scene, agent)
}

#[tokio::test]
async fn an_old_observation_runs_again_whatever_other_effects_came_after_it() {
    let (scene, agent) = observed().await;
    agent.perform(&effect("mail", "once"), json!(0)).await;
    scene.pass(60);
    assert_eq!(agent.ask(&price()).await, replay(json!(1)));
    scene.pass(1);
    let agent = scene.next().await;
    agent.perform(&price(), json!(2)).await;
    assert_eq!(agent.ask(&price()).await, replay(json!(2)));
}

#[tokio::test]
async fn an_effect_that_may_have_happened_pins_its_observation_and_is_repeated_on_it() {
    let (scene, agent) = observed().await;
    agent.ask(&using_price("pay")).await;
    scene.pass(3600);
    let agent = scene.next().await;
    assert_eq!(agent.ask(&price()).await, replay(json!(1)));
    agent.perform(&using_price("pay"), json!(0)).await;
    assert_eq!(agent.ask(&price()).await, replay(json!(1)));
}

#[tokio::test]
async fn a_new_effect_on_an_old_observation_is_stale_until_that_is_made_again() {
    let (scene, agent) = observed().await;
    agent.perform(&using_price("deposit"), json!(0)).await;
    scene.pass(61);
    assert_eq!(agent.ask(&using_price("pay")).await, json!({"action": "stale", "keys": ["price"]}));
    assert!(scene.unresolved().await.is_empty());
    agent.perform(&price(), json!(2)).await;
    agent.perform(&using_price("pay"), json!(0)).await;
}
