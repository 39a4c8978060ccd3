//! A commit happens once, whatever becomes of its request.

use agentrun::{
    journal::{Commit, Head, SlotNumber},
    store::{Creation, Store},
    util::ambient::{Ambient, System},
};
use bytes::Bytes;
use futures::future::{join_all, maybe_done};

use crate::support::{
    run::{Run, claim, commit_step, journal, node_loss, result_of, step_keys},
    spy::Verb,
};

#[tokio::test(start_paused = true)]
async fn a_step_whose_replies_are_lost_is_committed_once() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    let before = run.head().await.slot;
    spy.lose_replies(3);
    commit_step(&session, "a", "1").await.unwrap();
    let head = run.head().await;
    assert_eq!((head.slot, head.progress.steps), (before.next(), 1));
    commit_step(&session, "b", "2").await.unwrap();
    assert_eq!(step_keys(&run.open(1).await), ["a", "b"]);
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_charges_once() {
    let run = Run::new().await;
    let (spy, head) = (run.spy(), run.head().await);
    let operator = journal(spy.clone());
    spy.lose_replies(1);
    assert!(operator.append(&head, node_loss(1)).await.is_err());
    let Commit::Lost(after) = operator.append(&head, node_loss(1)).await.unwrap() else {
        panic!("the slot was written twice")
    };
    assert_eq!((after.ledger.attempt.0, after.ledger.spent.disruptions), (2, 1));
    assert_eq!(after, run.head().await);
}

/// The request of a runtime that died while it was on its way.
async fn put_in_flight(run: &Run) -> (String, Bytes) {
    let (session, spy) = run.open_spied(1).await;
    spy.hold();
    tokio::select! {
        _ = commit_step(&session, "late", "from the dead process") => panic!("acknowledged before it was stored"),
        request = spy.held() => request,
    }
}

#[tokio::test]
async fn a_late_put_of_an_earlier_process_is_taken_in() {
    let run = Run::new().await;
    let (key, object) = put_in_flight(&run).await;
    let restarted = run.open(1).await;
    assert_eq!(run.store.create(&key, object).await, Ok(Creation::Created));
    commit_step(&restarted, "next", "2").await.unwrap();
    assert_eq!(result_of(&restarted, "late").await.unwrap(), "from the dead process");
    assert_eq!(step_keys(&run.open(1).await), ["late", "next"]);
    assert_eq!(run.head().await.progress.steps, 2);
}

#[tokio::test]
async fn a_late_put_cannot_replace_a_newer_commit() {
    let run = Run::new().await;
    let (key, object) = put_in_flight(&run).await;
    commit_step(&run.open(1).await, "next", "2").await.unwrap();
    assert_eq!(run.store.create(&key, object).await, Ok(Creation::Exists));
    assert_eq!(step_keys(&run.open(1).await), ["next"]);
}

#[tokio::test]
async fn of_two_that_begin_a_journal_the_second_sees_the_first() {
    let run = Run::new().await;
    let rival = Head::empty(System.random_id(), SlotNumber(0));
    let Commit::Lost(head) = run.journal().append(&rival, claim("rival")).await.unwrap() else {
        panic!("the journal was begun twice")
    };
    assert_eq!(head, run.head().await);
}

#[tokio::test]
async fn steps_that_wait_behind_a_put_share_the_next() {
    let run = Run::new().await;
    let (session, spy) = run.open_spied(1).await;
    spy.take_requests();
    spy.hold();
    let mut first = Box::pin(commit_step(&session, "first", "0"));
    assert!(futures::poll!(&mut first).is_pending());
    spy.held().await;

    let keys: Vec<String> = (0..64).map(|number| format!("parallel-{number}")).collect();
    let mut steps: Vec<_> =
        keys.iter().map(|key| Box::pin(maybe_done(commit_step(&session, key, key.clone())))).collect();
    for step in &mut steps {
        assert!(futures::poll!(tokio::task::unconstrained(step)).is_pending());
    }
    spy.release();
    first.await.unwrap();
    join_all(&mut steps).await;
    assert!(steps.iter_mut().all(|step| step.as_mut().take_output() == Some(Ok(()))));

    assert_eq!(spy.take_requests(), [Verb::Create; 2]);
    let reopened = run.open(1).await;
    for key in &keys {
        assert_eq!(result_of(&reopened, key).await.unwrap(), *key);
    }
}
