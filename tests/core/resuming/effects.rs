//! Effects: what `begin` answers for each kind and each outcome.

use agentrun::journal::RequestKind::{self, DivergedEffect, UnknownEffect};
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, replay},
    run::Run,
    scene::{Scene, effect, merged},
    spy::Verb,
};

async fn assert_escalates(scene: &Scene, agent: &Agent, body: &Value, kind: RequestKind) {
    assert_eq!(agent.ask(body).await["action"], "stop");
    let ledger = scene.head().await.ledger.clone();
    assert!(ledger.stop.is_some());
    assert_eq!(
        ledger.pending.iter().map(|request| (request.kind, &*request.key)).collect::<Vec<_>>(),
        [(kind, "pay")]
    );
}

/// An agent for which the outcome of `body` is unknown, and what the first `begin` said.
async fn in_doubt(body: &Value, later_attempt: bool) -> (Scene, Agent, Value) {
    let scene = Scene::new().await;
    let mut agent = scene.agent().await;
    let begun = agent.ask(body).await;
    assert_eq!(begun["action"], "run");
    if later_attempt {
        agent = scene.next().await;
    } else {
        agent.give_up(&begun, "unknown").await;
    }
    (scene, agent, begun)
}

#[tokio::test]
async fn an_intent_is_durable_before_run_and_an_effect_costs_two_puts() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    let (agent, pay) = (Agent::of(session).await, effect("pay", "once"));
    spy.take_requests();
    spy.hold();
    let mut asking = std::pin::pin!(agent.ask(&pay));
    tokio::select! {
        begun = &mut asking => panic!("{begun} came before the intent was stored"),
        _ = spy.held() => spy.release(),
    }
    let begun = asking.await;
    assert!(run.head().await.progress.unresolved.contains_key("pay"));
    agent.finish(&begun, json!(1)).await.ok();
    assert_eq!(spy.take_requests(), [Verb::Create; 2]);
    assert!(run.head().await.progress.unresolved.is_empty());
}

#[tokio::test]
async fn an_unknown_once_effect_needs_a_new_decision_each_time() {
    for later in [false, true] {
        let pay = effect("pay", "once");
        let (scene, agent, _) = in_doubt(&pay, later).await;
        assert_escalates(&scene, &agent, &pay, UnknownEffect).await;
        let first = scene.pending().await.remove(0);
        assert_eq!(scene.next_after("pay", "MarkNotApplied", None).await.ask(&pay).await["action"], "run");
        assert_escalates(&scene, &scene.next().await, &pay, UnknownEffect).await;
        assert_ne!(scene.pending().await[0].id, first.id);
        let agent = scene.next_after("pay", "MarkApplied", Some("[7]")).await;
        assert_eq!(agent.ask(&pay).await, replay(json!([7])));
        assert!(scene.unresolved().await.is_empty());
    }
}

#[tokio::test]
async fn an_unknown_idempotent_effect_runs_again_with_its_key() {
    for later in [false, true] {
        let pay = effect("pay", "idempotent");
        let (scene, agent, first) = in_doubt(&pay, later).await;
        assert_eq!(agent.perform(&pay, json!(1)).await["idempotencyKey"], first["idempotencyKey"]);
        assert_ne!(
            agent.ask(&effect("other", "idempotent")).await["idempotencyKey"],
            first["idempotencyKey"]
        );
        assert_ne!(in_doubt(&pay, later).await.2["idempotencyKey"], first["idempotencyKey"]);
        assert_eq!(scene.next().await.ask(&pay).await, replay(json!(1)));
    }
}

#[tokio::test]
async fn idempotent_for_counts_from_the_first_try() {
    let pay = merged(effect("pay", "idempotent"), json!({"idempotentFor": "100s"}));
    let (scene, agent, _) = in_doubt(&pay, true).await;
    scene.pass(60);
    assert_eq!(agent.ask(&pay).await["action"], "run");
    scene.pass(60);
    assert_escalates(&scene, &scene.next().await, &pay, UnknownEffect).await;
}

#[tokio::test]
async fn an_unknown_effect_is_not_repeated_with_another_input_or_kind() {
    let keyed = effect("pay", "idempotent");
    for (first, second) in [
        (keyed.clone(), merged(keyed.clone(), json!({"input": 6}))),
        (effect("pay", "once"), keyed.clone()),
        (keyed.clone(), merged(keyed, json!({"effect": null}))),
    ] {
        let (scene, agent, _) = in_doubt(&first, true).await;
        assert_escalates(&scene, &agent, &second, UnknownEffect).await;
    }
}

#[tokio::test]
async fn not_applied_settles_a_first_try_and_not_a_repeat() {
    let pay = effect("pay", "idempotent");
    let (scene, agent, _) = in_doubt(&pay, true).await;
    agent.give_up(&agent.ask(&pay).await, "notApplied").await;
    agent.give_up(&agent.ask(&effect("first", "once")).await, "notApplied").await;
    assert_eq!(scene.unresolved().await, ["pay"]);
    agent.perform(&effect("first", "once"), json!(1)).await;
}

#[tokio::test]
async fn a_probe_settles_an_effect_allows_it_anew_or_escalates() {
    let pay = effect("pay", "reconcile");
    for later in [false, true] {
        for answer in ["applied", "notApplied", "unknown"] {
            let (scene, agent, first) = in_doubt(&pay, later).await;
            scene.pass(60);
            let probe = agent.ask(&pay).await;
            assert_eq!(
                (&probe["action"], &probe["idempotencyKey"]),
                (&json!("reconcile"), &first["idempotencyKey"])
            );
            match answer {
                "applied" => drop(agent.finish(&probe, json!(1)).await.ok()),
                "notApplied" => {
                    assert_eq!(agent.give_up(&probe, answer).await, json!({}));
                    agent.perform(&pay, json!(1)).await;
                }
                _ => {
                    assert_eq!(agent.give_up(&probe, answer).await["action"], "stop");
                    assert_eq!(scene.pending().await[0].kind, UnknownEffect);
                    scene.next_after("pay", "MarkApplied", Some("1")).await;
                }
            }
            assert_eq!(scene.next().await.ask(&pay).await, replay(json!(1)));
        }
    }
}

#[tokio::test]
async fn an_applied_effect_with_another_input_escalates_until_it_is_waived_or_allowed_anew() {
    let (pay, more) = (effect("pay", "once"), merged(effect("pay", "once"), json!({"input": 6})));
    for action in ["MarkApplied", "MarkNotApplied"] {
        let scene = Scene::new().await;
        let first = scene.agent().await.perform(&pay, json!("old")).await;
        assert_escalates(&scene, &scene.next().await, &more, DivergedEffect).await;
        let agent = scene.next_after("pay", action, None).await;
        if action == "MarkApplied" {
            assert_eq!(agent.ask(&more).await, replay(json!("old")));
        } else {
            assert_ne!(agent.perform(&more, json!("new")).await["idempotencyKey"], first["idempotencyKey"]);
            assert_eq!(agent.ask(&more).await, replay(json!("new")));
        }
        assert_escalates(&scene, &agent, &merged(pay.clone(), json!({"input": 7})), DivergedEffect).await;
    }
}

#[tokio::test]
async fn a_resent_begin_gets_its_first_reply_from_a_restarted_runtime() {
    let scene = Scene::new().await;
    let send = async || {
        let body = effect("pay", "once").to_string();
        scene.agent().await.send("/v1/steps/begin", &[("idempotency-key", "a")], body).await.ok()
    };
    let (first, slot) = (send().await, scene.head().await.slot);
    assert_eq!(first["action"], "run");
    assert_eq!((send().await, scene.head().await.slot), (first, slot));
}

#[tokio::test]
async fn fields_that_do_not_go_together_are_refused_and_write_nothing() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let slot = scene.head().await.slot;
    for (fields, cause) in [
        (json!({"effect": "reconcile"}), "needs a timeout"),
        (json!({"effect": "once", "idempotentFor": "1h"}), "idempotentFor"),
        (json!({"effect": "once", "maxAge": "1h"}), "maxAge"),
        (json!({"uses": ["price"]}), "uses is for effects"),
        (json!({"effect": "once", "uses": ["price"]}), "no recorded step"),
        (json!({"effect": "twice"}), "effect"),
        (json!({"maxAge": -1}), "maxAge"),
    ] {
        agent.post("/v1/steps/begin", merged(json!({"key": "a"}), fields)).await.assert_refused(
            400,
            "badRequest",
            cause,
        );
    }
    assert_eq!(scene.head().await.slot, slot);
}
