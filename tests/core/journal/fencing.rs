//! Who may write, and what a claim costs.

use agentrun::{
    journal::{Attempt, Commit, DamageKind, Halt, Record},
    runtime::Session,
};

use crate::support::{
    assert_mentions,
    run::{Run, claim, commit_step, commit_steps, ending, node_loss, step_keys},
};

#[track_caller]
fn assert_fenced<T>(result: Result<T, Halt>, cause: &str) {
    match result.err() {
        Some(Halt::Fenced(why)) => assert_mentions(&why, cause),
        other => panic!("not fenced: {other:?}"),
    }
}

#[tokio::test]
async fn a_claim_fences_the_old_writer_and_keeps_its_work() {
    let run = Run::new().await;
    let old = run.open(1).await;
    commit_step(&old, "before", "1").await.unwrap();
    run.append(node_loss(1)).await;
    assert_fenced(commit_step(&old, "after", "2").await, "attempt 2");
    assert_fenced(commit_step(&old, "again", "3").await, "attempt 2");
    assert_fenced(run.try_open(1).await, "attempt 2");
    assert_eq!(step_keys(&run.open(2).await), ["before"]);
}

#[tokio::test]
async fn a_put_that_a_claim_overtakes_is_not_acknowledged() {
    let run = Run::new().await;
    let (old, spy) = run.open_spied(1).await;
    spy.hold();
    let (overtaken, ()) = tokio::join!(commit_step(&old, "slow", "1"), async {
        spy.held().await;
        run.append(node_loss(1)).await;
        spy.release();
    });
    assert_fenced(overtaken, "attempt 2");
    assert!(step_keys(&run.open(2).await).is_empty());
}

#[tokio::test]
async fn a_claim_that_loses_its_slot_ends_nothing() {
    let run = Run::new().await;
    let session = run.open(1).await;
    let stale = run.head().await;
    commit_step(&session, "quick", "1").await.unwrap();
    let Commit::Lost(head) = run.journal().append(&stale, node_loss(1)).await.unwrap() else {
        panic!("the claim replaced a step")
    };
    assert_eq!((head.ledger.attempt, head.progress.steps), (Attempt(1), 1));
    assert_eq!(commit_step(&session, "next", "2").await, Ok(()));
}

#[tokio::test]
async fn a_claim_for_an_ended_attempt_charges_nothing_and_fences_nobody() {
    let run = Run::new().await;
    run.append(node_loss(1)).await;
    let current = run.open(2).await;
    let before = run.head().await;
    assert_eq!(run.append(ending(1, "Error", "failure")).await.ledger, before.ledger);
    assert_eq!(commit_step(&current, "a", "1").await, Ok(()));
}

#[tokio::test]
async fn a_second_pod_cannot_bind_an_attempt() {
    let run = Run::new().await;
    let first = run.open(1).await;
    assert_fenced(run.open_as(run.store.clone(), 1, "twin").await, "pod-1");
    assert_eq!(commit_step(&first, "a", "1").await, Ok(()));
}

#[tokio::test]
async fn of_two_pods_that_race_to_bind_one_is_fenced() {
    let run = Run::new().await;
    let spy = run.spy();
    spy.hold();
    let (slow, _quick) = tokio::join!(run.open_as(spy.clone(), 1, "twin"), async {
        spy.held().await;
        let quick = run.open(1).await;
        spy.release();
        quick
    });
    assert_fenced(slow, "pod-1");
}

#[tokio::test]
async fn another_owner_fences_the_writer() {
    let run = Run::new().await;
    let old = run.open(1).await;
    run.append(claim("owner-2")).await;
    assert_fenced(commit_step(&old, "a", "1").await, "adopted");
}

#[tokio::test]
async fn a_takeover_marker_is_for_one_attempt() {
    let run = Run::new().await;
    let (journal, id) = (run.journal(), run.known.id);
    journal.mark_takeover(id, Attempt(1)).await.unwrap();
    journal.mark_takeover(id, Attempt(1)).await.unwrap();
    assert!(journal.takeover_is_marked(id, Attempt(1)).await.unwrap());
    assert!(!journal.takeover_is_marked(id, Attempt(2)).await.unwrap());
}

#[tokio::test]
async fn writers_stalled_across_a_purge_and_a_new_journal_write_nothing() {
    let run = Run::new().await;
    let mut stalled: Vec<Session> = Vec::new();
    for attempt in 1..=3 {
        if attempt > 1 {
            run.append(node_loss(attempt - 1)).await;
        }
        stalled.push(run.open(attempt).await);
        commit_steps(stalled.last().unwrap(), 3).await;
    }
    let tombstone = run.append(Record::Tombstone).await;
    run.journal().purge(&tombstone).await.unwrap();
    let next = Run::begin(run.store.clone(), tombstone.slot).await;
    commit_steps(&next.open(1).await, 2).await;

    let before = run.store.objects();
    for session in &stalled {
        let halt = commit_step(session, "zombie", "1").await.unwrap_err();
        let is_missing = matches!(&halt, Halt::Damaged(damage) if damage.kind == DamageKind::Missing);
        assert!(is_missing || matches!(halt, Halt::Fenced(_)), "{halt:?}");
        assert_mentions(&halt.to_string(), "deleted");
    }
    assert_eq!(run.store.objects(), before);
}
