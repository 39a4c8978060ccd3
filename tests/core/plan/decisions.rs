//! Decisions that race with an agent, or with an outage.

use agentrun::api::{Phase, Reason, names::EFFECTS_SEEN_ANNOTATION};
use serde_json::{Value, json};

use super::world::{MINUTE, World};

/// A signal has been sent, to an agent that commits flat out.
async fn outrun() -> World {
    let mut world = World::running(json!({})).await;
    world.agent_is_busy = true;
    world.decide(json!({"action": "Signal", "key": "go"}));
    assert!(world.pass().await.is_some(), "nothing calls for another try");
    assert_eq!((&*world.shown(), world.verdicts()), ("Running AgentRunning", vec![""]));
    world
}

#[tokio::test]
async fn a_signal_that_a_busy_agent_outruns_is_applied_in_the_first_lull() {
    let mut world = outrun().await;
    world.agent_is_busy = false;
    world.pass().await;
    assert_eq!((world.verdicts(), &world.created[..]), (vec!["Applied"], &[1][..]));
}

#[tokio::test]
async fn a_signal_that_a_busy_agent_outruns_holds_up_no_cancel() {
    let mut world = outrun().await;
    world.decide(json!({"action": "Cancel"}));
    world.wait(MINUTE).await;
    assert_eq!((&*world.shown(), world.verdicts()), ("Cancelled Cancelled", vec!["RunFinished", "Applied"]));
}

#[tokio::test]
async fn a_flood_of_messages_holds_up_neither_the_next_attempt_nor_a_cancel() {
    let mut world = World::running(json!({})).await;
    world.exit(1);
    for number in 0..18 {
        world.decide(json!({"action": "Signal", "request": "message", "key": "chat", "value": number}));
    }
    world.operator.dies_after = Some(16);
    world.pass().await;
    assert_eq!(world.endings().await.len(), 1);
    assert!(world.verdicts().contains(&""));

    world.decide(json!({"action": "Cancel"}));
    world.wait(MINUTE).await;
    assert_eq!(world.verdicts()[17..], ["RunFinished", "Applied"]);
}

/// The operator has journalled the decision, and died before it could say so.
async fn unconfirmed(spec: Value, decision: Value, until: impl Fn(&World) -> bool) -> World {
    let mut world = World::running(spec).await;
    world.decide(decision);
    for actions in 1.. {
        world.operator.dies_after = Some(actions);
        world.pass().await;
        if world.head().await.ledger.decisions == 1 && until(&world) {
            break;
        }
    }
    world.decisions[0].status = None;
    world
}

#[tokio::test]
async fn a_cancel_that_has_acted_is_not_refused_while_the_store_is_down() {
    let cancelled = |world: &World| world.phase() == Some(Phase::Cancelled);
    let mut world = unconfirmed(json!({}), json!({"action": "Cancel"}), cancelled).await;
    world.store_outage = Some(Reason::StoreUnavailable.notice("connection refused"));
    world.decide(json!({"action": "Retry"}));
    world.wait(MINUTE).await;
    assert_eq!(world.verdicts(), ["", "RunFinished"]);
    world.store_outage = None;
    world.wait(MINUTE).await;
    assert_eq!(world.verdicts(), ["Applied", "RunFinished"]);
}

#[tokio::test]
async fn a_decision_that_has_acted_is_confirmed_before_its_journal_is_deleted() {
    let (spec, signal) =
        (json!({"retention": {"onDelete": "Delete"}}), json!({"action": "Signal", "key": "go"}));
    let mut world = unconfirmed(spec, signal, |_| true).await;
    world.pods.clear();
    world.delete_run();
    world.until(|world| world.run_is_gone).await;
    assert_eq!(world.verdicts(), ["Applied"]);
}

#[tokio::test]
async fn a_cancel_that_has_moved_the_token_on_is_not_refused_for_that_while_the_store_is_down() {
    let mut world = unconfirmed(json!({}), json!({"action": "Cancel"}), |_| true).await;
    world.run.status.as_mut().unwrap().decision_token = Some("the next token".into());
    world.store_outage = Some(Reason::StoreUnavailable.notice("connection refused"));
    world.wait(MINUTE).await;
    world.store_outage = None;
    world.wait(MINUTE).await;
    assert_eq!((&*world.shown(), world.verdicts()), ("Cancelled Cancelled", vec!["Applied"]));
}

/// Until then, a leader that cannot reach the store may apply it in the status.
#[tokio::test]
async fn a_cancel_is_refused_only_once_the_status_has_stopped_showing_its_token() {
    let token = |world: &World| world.run.status.as_ref().unwrap().decision_token.clone();
    let mut world = unconfirmed(json!({}), json!({"action": "Signal", "key": "go"}), |_| true).await;
    let named = token(&world);
    world.decide(json!({"action": "Cancel"}));
    for actions in 1..20 {
        world.operator.dies_after = Some(actions);
        world.pass().await;
        assert!(world.verdicts()[1].is_empty() || token(&world) != named);
    }
    assert_eq!(world.verdicts(), ["Applied", "UnknownRequest"]);
}

#[tokio::test]
async fn a_cancel_does_not_wait_for_a_cached_head_that_is_behind_the_status() {
    let mut world = World::running(json!({})).await;
    let stale = world.head().await;
    world.decide(json!({"action": "Signal", "key": "go"}));
    world.pass().await;
    world.operator.cached_head = Some(stale);
    world.decide(json!({"action": "Cancel"}));
    world.pass().await;
    assert_eq!(world.verdicts(), ["Applied", "Applied"]);
}

/// Takes up every decision, however many passes that needs.
async fn settle_all(world: &mut World) {
    while world.verdicts().contains(&"") {
        world.operator.dies_after = Some(30);
        world.pass().await;
    }
}

#[tokio::test]
async fn signals_that_name_one_token_are_all_applied_and_each_key_once() {
    let mut world = World::running(json!({})).await;
    let token = world.status().decision_token.clone();
    for child in 0..150 {
        world.decide(json!({"action": "Signal", "key": format!("child/{child}"), "value": child}));
    }
    settle_all(&mut world).await;
    assert_eq!(world.verdicts(), ["Applied"; 150]);

    world.decide(json!({"action": "Signal", "key": "child/0", "value": "again", "request": token}));
    world.decide(json!({"action": "Rewind", "checkpoint": 0, "request": token}));
    world.decide(json!({"action": "Cancel", "request": token}));
    settle_all(&mut world).await;
    assert_eq!(world.verdicts()[150..], ["AlreadySignalled", "UnknownRequest", "UnknownRequest"]);
    for child in [0, 149] {
        let wait = json!({"key": format!("child/{child}"), "kind": "signal"});
        assert_eq!(world.agent().wait(&wait).await["value"], child);
    }
}

#[tokio::test]
async fn a_signal_with_the_token_of_an_earlier_object_is_refused() {
    let mut world = World::running(json!({})).await;
    let token = world.status().decision_token.clone();
    world.recreate_run("owner-2");
    world.until_running(2).await;
    world.decide(json!({"action": "Signal", "key": "go", "request": token}));
    settle_all(&mut world).await;
    assert_eq!(world.verdicts(), ["UnknownRequest"]);
}

#[tokio::test]
async fn a_rewind_is_refused_if_an_effect_has_begun_since_its_author_looked() {
    let mut world = World::running(json!({})).await;
    for (pays, verdict) in [(true, "EffectsChanged"), (false, "Applied")] {
        let seen = world.head().await.effects_mark().to_string();
        if pays {
            world.agent().perform(&json!({"key": "pay", "effect": "once"}), Value::Null).await;
        }
        world.decide(json!({"action": "Rewind", "checkpoint": 0}));
        world.decisions.last_mut().unwrap().metadata.annotations =
            Some([(EFFECTS_SEEN_ANNOTATION.into(), seen)].into());
        world.pass().await;
        assert_eq!(world.verdicts().last(), Some(&verdict));
    }
}

#[tokio::test]
async fn an_early_signal_with_a_key_that_no_wait_is_likely_to_have_is_refused() {
    let mut world = World::running(json!({})).await;
    for key in ["go ", " go", "go\u{a0}on", "go\u{200b}", "go on"] {
        world.decide(json!({"action": "Signal", "key": key}));
    }
    world.pass().await;
    assert_eq!(world.verdicts(), ["WrongAction", "WrongAction", "WrongAction", "WrongAction", "Applied"]);
}

#[tokio::test]
async fn a_rewound_run_that_stays_escalated_says_why_and_in_a_browser_names_no_command() {
    let mut world = World::running(json!({"budget": {"failures": 0}})).await;
    world.exit(1);
    world.pass().await;
    world.decide(json!({"action": "Rewind", "checkpoint": 0}));
    world.pass().await;
    assert_eq!(world.shown(), "Escalated FailureBudgetExhausted");
    assert_eq!(
        agentrun::plan::without_commands(world.message()),
        "The run was rewound to its beginning. A rewind refills no budget, and spec.budget.failures (0) is spent. \
         To go on, retry the run or raise the budget."
    );
}
