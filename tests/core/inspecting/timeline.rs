//! A timeline that grows with its journal.

use serde_json::json;

use super::reader;
use crate::support::scene::{Scene, effect};

#[tokio::test]
async fn a_reader_that_follows_has_what_a_new_one_has_and_knows_what_a_rewind_has_changed() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    agent.checkpoint("first", json!(1)).await;
    agent.step("later", json!(1), json!(2)).await;
    let mut follower = reader(scene.store.clone()).await;
    let count = follower.entry_count();
    scene.rewind(1).await.step("again", json!(1), json!(3)).await;
    follower.extend(follower.journal.poll(&follower.history.head, 100).await.unwrap()).unwrap();
    let all = 0..usize::MAX;
    assert_eq!(
        json!(follower.entries(all.clone(), true)),
        json!(reader(scene.store.clone()).await.entries(all, true))
    );
    let changed = follower.entry(follower.changed_since(count), true).unwrap();
    assert_eq!((changed.key.as_deref(), changed.rewound), (Some("later"), true));
    assert_eq!(follower.changed_since(follower.entry_count()), follower.entry_count());
}

#[tokio::test]
async fn a_rewind_goes_back_to_the_checkpoints_own_name_also_across_earlier_rewinds() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    for number in 1..=5 {
        agent.checkpoint(&format!("name-{number}"), json!(number)).await;
    }
    let agent = scene.rewind(2).await;
    for number in 6..=8 {
        agent.checkpoint(&format!("name-{number}"), json!(number)).await;
    }
    for (number, name) in
        [(7, Some("name-7")), (6, Some("name-6")), (2, Some("name-2")), (1, Some("name-1")), (0, None)]
    {
        scene.rewind(number).await;
        let progress = scene.head().await.progress;
        assert_eq!(
            (progress.step.as_deref(), progress.checkpoint.as_ref().map(|it| &*it.step)),
            (name, name)
        );
    }
}

#[tokio::test]
async fn only_an_effect_changes_the_mark_that_a_rewind_is_confirmed_with() {
    let scene = Scene::new().await;
    let agent = scene.agent().await;
    let seen = scene.head().await.effects_mark();
    agent.step("read", json!(1), json!(2)).await;
    assert_eq!(scene.head().await.effects_mark(), seen);
    agent.ask(&effect("pay", "once")).await;
    assert_ne!(scene.head().await.effects_mark(), seen);
}
