//! The inputs of steps and effects.

use agentrun::{inspect::Showing, journal::LONGEST_INPUT};
use serde_json::{Value, json};

use super::{ALL, raw, reader, texts};
use crate::support::{
    data::words,
    scene::{Scene, effect, merged},
};

/// A conversation in which a range of equal bytes often ends within a character.
fn conversation(speaker: u64, turns: u64) -> Value {
    let accents = ['é', 'è', '😀', '😁'];
    let turn = |turn| {
        format!("{}{}", words(speaker * 1000 + turn, 300), accents[((turn + 1) / turns + turns) as usize % 4])
    };
    json!((0..turns).map(turn).collect::<Vec<_>>())
}

#[tokio::test]
async fn growing_inputs_of_two_conversations_are_stored_by_difference_and_read_back_exactly() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let calls =
        || (1..=140).flat_map(|turns| [1, 2].map(|speaker| (format!("{speaker}/{turns}"), speaker, turns)));
    let input = |speaker: u64, turns: u64| json!({"history": (0..turns).map(|turn| words(speaker * 1000 + turn, 300)).collect::<Vec<_>>()});
    let mut sent = 0;
    for (key, speaker, turns) in calls() {
        sent += input(speaker, turns).to_string().len();
        agent.step(&key, input(speaker, turns), json!(turns)).await;
    }
    assert!(scene.stored_bytes() < sent / 15, "{} bytes are stored of {sent}", scene.stored_bytes());
    let reader = reader(scene.store.clone()).await;
    // The last ones are beyond the longest chain of differences.
    for (key, speaker, turns) in calls().filter(|(.., turns)| [1, 2, 70, 129, 130, 140].contains(turns)) {
        assert_eq!(raw(&reader, &key, "input").await, input(speaker, turns).to_string());
    }
}

#[tokio::test]
async fn a_difference_cuts_no_character() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    for turns in 1..=9 {
        agent.step(&turns.to_string(), conversation(1, turns), Value::Null).await;
    }
    let reader = reader(scene.store.clone()).await;
    for turns in 1..=9 {
        assert_eq!(raw(&reader, &turns.to_string(), "input").await, conversation(1, turns).to_string());
    }
}

#[tokio::test]
async fn an_input_that_was_never_committed_is_no_base() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.begin("abandoned", conversation(1, 3)).await;
    agent.step("done", conversation(1, 4), Value::Null).await;
    scene.next().await.step("later", conversation(1, 5), Value::Null).await;
    let reader = reader(scene.store.clone()).await;
    assert_eq!(raw(&reader, "done", "input").await, conversation(1, 4).to_string());
    assert_eq!(raw(&reader, "later", "input").await, conversation(1, 5).to_string());
}

#[tokio::test]
async fn a_long_input_keeps_its_two_ends_and_says_so() {
    let scene = Scene::new().await;
    scene
        .agent()
        .await
        .step("long", json!(format!("start{}end", "é".repeat(LONGEST_INPUT))), Value::Null)
        .await;
    let reader = reader(scene.store.clone()).await;
    let input = &texts(&reader, "long", ALL).await["input"];
    assert!(
        input.starts_with("\"starté")
            && input.ends_with("éend\"")
            && input.contains("bytes are not recorded]")
    );
    assert!(input.len() < LONGEST_INPUT + 100);
    let entry = reader.entries_about("long", true).remove(0);
    assert!(reader.raw_part(&entry, "input", true).await.unwrap_err().to_string().contains("too long"));
}

#[tokio::test]
async fn a_sensitive_input_is_not_recorded_and_the_rest_of_its_run_is_hidden() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.step("before", json!("open"), json!("answer")).await;
    agent.perform(&json!({"key": "step", "input": "4111", "sensitive": true}), json!(1)).await;
    agent
        .perform(&merged(effect("pay", "once"), json!({"input": "4111", "sensitive": true})), json!(2))
        .await;
    let reader = reader(scene.store.clone()).await;
    for key in ["step", "pay"] {
        assert_eq!(texts(&reader, key, ALL).await.into_keys().collect::<Vec<_>>(), ["result"]);
    }
    assert!(texts(&reader, "before", Showing { reveal: false, ..ALL }).await.is_empty());
    assert_eq!(texts(&reader, "before", ALL).await["input"], "open");
}

#[tokio::test]
async fn an_effect_in_doubt_shows_its_key_its_pod_and_why_it_was_cut_short() {
    let scene = Scene::new().await;
    let pay = merged(effect("pay", "once"), json!({"input": 5}));
    let begun = scene.agent().await.ask(&pay).await;
    assert_eq!(scene.next().await.ask(&pay).await["action"], "stop");
    let reader = reader(scene.store.clone()).await;
    let asked = reader.asked(reader.pending().next().unwrap(), ALL).await.unwrap();
    let effect = json!(asked.effect);
    assert_eq!((&effect["idempotencyKey"], &effect["pod"]), (&begun["idempotencyKey"], &json!("pod-1")));
    assert_eq!(
        (&effect["parts"][0]["text"], &effect["parts"][1]["text"]),
        (&json!("5"), &json!("as the test says"))
    );
}

#[tokio::test]
async fn a_diverged_effect_shows_both_inputs_and_the_recorded_result_also_once_it_is_decided() {
    let scene = Scene::new().await;
    let pay = |amount: u32| merged(effect("pay", "once"), json!({"input": amount}));
    scene.agent().await.perform(&pay(5), json!("receipt")).await;
    assert_eq!(scene.next().await.ask(&pay(6)).await["action"], "stop");
    scene.answer("pay", "MarkApplied", None).await;
    let shown = json!(texts(&reader(scene.store.clone()).await, "pay", ALL).await);
    assert_eq!(shown, json!({"recordedInput": "5", "newInput": "6", "recordedResult": "receipt"}));
}
