//! What a journal costs in requests and in stored bytes.

use std::time::Duration;

use agentrun::{handoff::Assignment, journal::Head, store::Store};
use bytes::Bytes;
use serde_json::json;

use crate::support::{
    agent::Agent,
    data::words,
    eventually,
    run::{
        Run, assignment, commit_state, commit_step, commit_steps, journal, node_loss, result_of, session,
        step_keys,
    },
    spy::Verb,
};

const MAX_BYTES: usize = 2_500_000;

async fn assert_small(run: &Run) {
    run.packed().await;
    let stored: usize = run.store.objects().values().map(Bytes::len).sum();
    println!("{stored} bytes are stored");
    assert!(stored <= MAX_BYTES);
}

async fn run_with_steps(count: u64) -> Run {
    let run = Run::new().await;
    let session = run.open(1).await;
    commit_steps(&session, count).await;
    run.packed().await;
    run
}

#[tokio::test]
async fn a_step_or_a_checkpoint_costs_one_put_and_a_replay_none() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    let agent = Agent::of(session).await;
    spy.take_requests();
    // Up to just before the first pack.
    for number in 0..6 {
        let key = format!("step-{number}");
        agent.step(&key, json!(number), json!(words(number, 2048))).await;
        assert_eq!(spy.take_requests(), [Verb::Create]);
        agent.checkpoint(&key, json!(words(number, 2048))).await;
        assert_eq!(spy.take_requests(), [Verb::Create]);
        assert_eq!(agent.begin(&key, json!(number)).await["action"], "replay");
        assert_eq!(spy.take_requests(), []);
    }
}

#[tokio::test]
async fn packs_cost_at_most_one_put_in_sixteen_slots() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    spy.take_requests();
    for number in 0..1100 {
        commit_step(&session, &format!("step-{number}"), "1").await.unwrap();
        run.packed().await;
    }
    let requests = spy.take_requests();
    let count = |verb| requests.iter().filter(|it| **it == verb).count();
    assert_eq!((count(Verb::Create), count(Verb::Put)), (1100, 1102 / 16));
    assert_eq!(count(Verb::Get) + count(Verb::List), 0);
}

#[tokio::test]
async fn a_thousand_steps_take_linear_space() {
    let run = Run::new().await;
    let session = run.open(1).await;
    for number in 0..1000 {
        commit_step(&session, &format!("step-{number}"), words(number, 2048)).await.unwrap();
    }
    assert_small(&run).await;
}

#[tokio::test]
async fn a_thousand_checkpoints_of_a_growing_state_take_linear_space() {
    let run = Run::new().await;
    let session = run.open(1).await;
    let (mut messages, mut last) = (String::new(), None);
    for turn in 0..1000 {
        messages += &format!(r#","{}""#, words(turn, 2048));
        let state = format!(r#"{{"turn":{turn},"messages":["start"{messages}]}}"#);
        last = Some(commit_state(&session, state.into(), last).await);
    }
    assert_small(&run).await;
    let (id, state) = last.unwrap();
    assert!(run.open(1).await.writer().read(id).await.unwrap() == state);
}

#[tokio::test]
async fn packs_bound_the_requests_of_a_resume() {
    let run = run_with_steps(2500).await;
    let (resumed, spy) = run.open_spied(1).await;
    // Three listings, two slots for the head, packs of 1,024 (2), 256, 128 and 64, and 6 loose slots.
    let requests = spy.take_requests();
    assert!(requests.len() <= 16, "{requests:?}");
    assert_eq!(step_keys(&resumed).len(), 2500);
    for number in [0, 1021, 1022, 2047, 2499] {
        assert_eq!(result_of(&resumed, &format!("step-{number}")).await.unwrap(), format!("result {number}"));
    }
}

#[tokio::test]
async fn packs_are_not_joined_past_a_mebibyte_and_large_slots_still_get_short_ones() {
    for (len, steps, spans) in [(2048, 1100, vec![256, 256, 256, 256, 64]), (100_000, 40, vec![16, 16])] {
        let run = Run::new().await;
        let session = run.open(1).await;
        for number in 0..steps {
            commit_step(&session, &format!("step-{number}"), words(number, len)).await.unwrap();
        }
        run.packed().await;
        let span =
            |name: &String| name[13..].parse::<u64>().unwrap() - name[..12].parse::<u64>().unwrap() + 1;
        assert_eq!(run.names("packs").await.iter().map(span).collect::<Vec<_>>(), spans);
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_callers_of_a_slow_store_share_each_slot_and_a_lone_one_never_waits() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    let put = Duration::from_millis(30);
    spy.slow_creations_to(put);
    let ten_steps = async |caller: u64| {
        for number in 0..10 {
            tokio::time::sleep(Duration::from_millis(caller % 3)).await;
            commit_step(&session, &format!("{caller}/{number}"), "1").await.unwrap();
        }
    };
    let began = tokio::time::Instant::now();
    ten_steps(99).await;
    assert_eq!(began.elapsed(), 10 * put);

    spy.take_requests();
    futures::future::join_all((0..64).map(ten_steps)).await;
    assert_eq!(spy.take_requests().iter().filter(|verb| **verb == Verb::Create).count(), 11);
}

#[tokio::test]
async fn a_new_attempt_lists_no_slots_unless_the_journal_has_grown_since_its_claim() {
    let run = run_with_steps(70).await;
    let open = async |claim: Head| {
        let given = assignment(&claim.ledger.owner, claim.ledger.attempt.0, claim.known(), None);
        let spy = run.spy();
        let opened =
            session(journal(spy.clone()), Assignment { at_end: true, ..given }, "pod").await.unwrap();
        (opened, spy.take_requests().iter().filter(|verb| **verb == Verb::List).count())
    };
    let claim = run.append(node_loss(1)).await;
    let (first, listings) = open(claim.clone()).await;
    assert_eq!((step_keys(&first).len(), listings), (70, 1));

    commit_step(&first, "later", "1").await.unwrap();
    let (second, listings) = open(claim).await;
    assert_eq!((step_keys(&second).len(), listings), (71, 3));
}

#[tokio::test]
async fn a_damaged_pack_is_read_from_its_slots_and_written_again() {
    let run = run_with_steps(70).await;
    let key = run.key("packs", &run.names("packs").await[0]);
    run.store.put(&key, "junk".into()).await.unwrap();
    let resumed = run.open(1).await;
    assert_eq!(step_keys(&resumed).len(), 70);
    assert_eq!(result_of(&resumed, "step-3").await.unwrap(), "result 3");
    eventually("the pack is whole", async || run.store.objects()[&key] != "junk").await;
}

#[tokio::test]
async fn the_head_takes_four_requests_however_long_the_journal() {
    for steps in [40, 254, 1100] {
        let run = run_with_steps(steps).await;
        let spy = run.spy();
        let head = journal(spy.clone()).head(Some(run.known)).await.unwrap().unwrap();
        assert_eq!((head.progress.steps, head.ledger.bound.is_some()), (steps, true));
        assert_eq!(spy.take_requests(), [Verb::List, Verb::List, Verb::Get, Verb::Get]);
    }
}
