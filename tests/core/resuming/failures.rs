//! Failures that an agent went past, as any client of the protocol meets them again.

use agentrun::journal::RequestKind::DivergedEffect;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    scene::{Scene, effect, merged},
};

fn plain(key: &str) -> Value {
    json!({"key": key})
}

/// Runs the step, and fails it with these further fields.
async fn fail(agent: &Agent, body: &Value, more: Value) {
    let begun = agent.ask(body).await;
    assert_eq!(begun["action"], "run");
    let failure = json!({"token": begun["token"], "outcome": "notApplied", "message": "declined"});
    assert_eq!(agent.post("/v1/steps/fail", merged(failure, more)).await.ok(), json!({}));
}

/// `first` has failed, and an effect has made up for it.
async fn after_fallback(first: &Value, more: Value) -> Scene {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    fail(&agent, first, more).await;
    agent.perform(&effect("wallet", "once"), json!("paid")).await;
    scene
}

async fn assert_asks_about(scene: &Scene, key: &str) {
    let pending = scene.pending().await;
    assert_eq!(pending.iter().map(|it| (it.kind, &*it.key)).collect::<Vec<_>>(), [(DivergedEffect, key)]);
    assert!(pending[0].failure.is_some() && scene.head().await.ledger.stop.is_some());
}

#[tokio::test]
async fn a_failure_is_replayed_once_in_each_attempt_and_a_resent_begin_gets_it_again() {
    let card = effect("card", "once");
    let scene = after_fallback(&card, json!({"error": {"code": 51}, "exitCode": 7})).await;
    for _ in 0..2 {
        let agent = scene.next().await;
        for _ in 0..2 {
            let failed =
                agent.send("/v1/steps/begin", &[("Idempotency-Key", "a")], card.to_string()).await.ok();
            let told = [&failed["action"], &failed["error"], &failed["exitCode"], &failed["attempt"]];
            assert_eq!(told, [&json!("failed"), &json!({"code": 51}), &json!(7), &json!(1)]);
        }
    }
    let agent = scene.next().await;
    assert_eq!(agent.ask(&card).await["action"], "failed");
    assert_eq!(agent.ask(&effect("wallet", "once")).await, replay(json!("paid")));
    assert_eq!(agent.ask(&card).await["action"], "run");
}

#[tokio::test]
async fn an_effect_whose_failure_has_no_error_is_put_to_a_person() {
    let card = effect("card", "once");
    for (decision, then) in [("MarkApplied", "failed"), ("MarkNotApplied", "run")] {
        let scene = after_fallback(&card, json!({})).await;
        assert_eq!(scene.next().await.ask(&card).await["action"], "stop");
        assert_asks_about(&scene, "card").await;
        assert_eq!(scene.next_after("card", decision, None).await.ask(&card).await["action"], then);
    }
}

#[tokio::test]
async fn a_plain_step_whose_failure_has_no_error_may_fail_again_and_not_succeed() {
    let scene = after_fallback(&plain("quote"), json!({})).await;
    fail(&scene.next().await, &plain("quote"), json!({})).await;
    assert!(scene.pending().await.is_empty());
    let agent = scene.next().await;
    let begun = agent.ask(&plain("quote")).await;
    assert_eq!(agent.finish(&begun, json!(1)).await.ok(), json!({"recorded": false}));
    assert_asks_about(&scene, "quote").await;
}

#[tokio::test]
async fn a_retry_loop_without_errors_replays_its_result() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    fail(&agent, &plain("fetch"), json!({})).await;
    agent.perform(&plain("log"), json!(0)).await;
    agent.perform(&plain("fetch"), json!(1)).await;
    agent.perform(&effect("pay", "once"), json!(2)).await;
    assert_eq!(scene.next().await.ask(&plain("fetch")).await, replay(json!(1)));
}

#[tokio::test]
async fn work_that_was_under_way_does_not_make_a_failure_stand() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let beside = [agent.ask(&plain("beside")).await, agent.ask(&effect("pay", "once")).await];
    fail(&agent, &plain("fetch"), json!({"error": 1})).await;
    for begun in &beside {
        agent.finish(begun, json!(1)).await.ok();
    }
    assert_eq!(scene.next().await.ask(&plain("fetch")).await["action"], "run");
}

#[tokio::test]
async fn a_failure_that_a_stop_caused_does_not_stand() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.session.drain();
    fail(&agent, &plain("fetch"), json!({"error": 1})).await;
    agent.checkpoint("leaving", json!(1)).await;
    assert_eq!(scene.next().await.ask(&plain("fetch")).await["action"], "run");
}

#[tokio::test]
async fn a_rewind_runs_a_failed_plain_step_again_and_keeps_a_declined_effect() {
    for (first, then) in [(plain("quote"), "run"), (effect("card", "once"), "failed")] {
        let scene = after_fallback(&first, json!({"error": 1})).await;
        assert_eq!(scene.rewind(0).await.ask(&first).await["action"], then);
    }
}

#[tokio::test]
async fn a_restarted_runtime_ends_the_attempt_before_it_replays_a_failure_twice() {
    let scene = after_fallback(&plain("quote"), json!({"error": 1})).await;
    assert_eq!(scene.next().await.ask(&plain("quote")).await["action"], "failed");
    assert_eq!(scene.agent().await.ask(&plain("quote")).await["action"], "stop");
    assert!(scene.pending().await.is_empty());
    assert_eq!(scene.next().await.ask(&plain("quote")).await["action"], "failed");
}

#[tokio::test]
async fn an_observation_fails_at_the_call_that_failed() {
    let (scene, price) = (Scene::new().await, json!({"key": "price", "maxAge": 10}));
    let agent = scene.agent().await;
    agent.perform(&price, json!(1)).await;
    scene.pass(60);
    fail(&agent, &price, json!({"error": 1})).await;
    agent.perform(&plain("cached"), json!(1)).await;
    let agent = scene.next().await;
    agent.perform(&price, json!(2)).await;
    assert_eq!(agent.ask(&price).await["action"], "failed");
}

#[tokio::test]
async fn a_peek_begins_nothing() {
    let scene = Scene::new().await;
    let (agent, pay) = (scene.agent().await, effect("pay", "once"));
    let peek = merged(pay.clone(), json!({"peek": true}));
    assert_eq!(agent.ask(&peek).await, json!({"action": "absent"}));
    agent.perform(&pay, json!(1)).await;
    assert_eq!(agent.ask(&peek).await, replay(json!(1)));
}

#[tokio::test]
async fn a_call_after_the_checkpoint_was_read_is_a_new_try_unless_work_depends_on_the_failure() {
    let (with_error, wallet) = (json!({"error": 1}), effect("wallet", "once"));
    for (more, sequel, is_new) in [
        (&with_error, None, true),
        (&with_error, Some(plain("cache")), false),
        (&json!({}), Some(plain("cache")), true),
        (&json!({}), Some(wallet), false),
    ] {
        let scene = Scene::new().await;
        let agent = scene.agent().await;
        fail(&agent, &plain("fetch"), more.clone()).await;
        if let Some(sequel) = &sequel {
            agent.perform(sequel, json!(1)).await;
        }
        agent.checkpoint("one", json!(1)).await;

        let resumed = scene.next().await;
        resumed.run().await;
        let begun = resumed.ask(&plain("fetch")).await;
        assert_eq!(resumed.finish(&begun, json!(2)).await.ok()["recorded"], is_new, "{more} {sequel:?}");
        assert_eq!(scene.pending().await.is_empty(), is_new);
    }
}

#[tokio::test]
async fn a_retry_that_succeeds_after_the_step_around_it_has_failed_keeps_its_failures() {
    for succeeds in [true, false] {
        let scene = Scene::new().await;
        let agent = scene.agent().await;
        let outer = agent.ask(&plain("outer")).await;
        let inner = json!({"key": "inner", "within": outer["id"]});
        fail(&agent, &inner, json!({"error": 1})).await;
        let retry = agent.ask(&inner).await;
        agent.post("/v1/steps/fail", json!({"token": outer["token"], "error": 2})).await.ok();
        if succeeds {
            agent.finish(&retry, json!(3)).await.ok();
        }
        agent.step("tidy", Value::Null, Value::Null).await;
        agent.post("/v1/fail", json!({"class": "transient", "retry": [outer["id"]]})).await.ok();

        let resumed = scene.next().await;
        assert_eq!(resumed.ask(&plain("outer")).await["id"], outer["id"]);
        assert_eq!(resumed.ask(&inner).await["action"], if succeeds { "failed" } else { "run" });
    }
}

#[tokio::test]
async fn a_retry_that_a_person_says_has_happened_is_replayed_after_its_failure() {
    let (scene, card) = (Scene::new().await, effect("card", "once"));
    let agent = scene.agent().await;
    fail(&agent, &card, json!({"error": 1, "exitCode": 7})).await;
    agent.ask(&card).await;
    let doubting = scene.next().await;
    assert_eq!(doubting.ask(&card).await["action"], "failed");
    assert_eq!(doubting.ask(&card).await["action"], "stop");
    scene.lose_node().await;
    scene.answer("card", "MarkApplied", Some("5")).await;
    scene.agent().await.perform(&effect("ship", "once"), json!(1)).await;

    let resumed = scene.next().await;
    assert_eq!(resumed.ask(&card).await["action"], "failed");
    assert_eq!(resumed.ask(&card).await, replay(json!(5)));
}

#[tokio::test]
async fn work_that_a_later_attempt_repeats_does_not_count_as_following_a_failure() {
    let (scene, pay) = (Scene::new().await, effect("pay", "idempotent"));
    let agent = scene.agent().await;
    fail(&agent, &pay, json!({"outcome": "unknown"})).await;
    assert_eq!(agent.ask(&pay).await["action"], "run");
    let agent = scene.next().await;
    agent.post("/v1/values", json!({"puts": [{"key": "progress", "value": 1}]})).await.ok();
    assert_eq!(agent.ask(&pay).await["action"], "run");
}
