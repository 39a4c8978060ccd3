//! Following a journal from a known slot.

use agentrun::{
    journal::{DamageKind, Error, Head, Known, Record, SlotNumber},
    store::Store,
    util::ambient::Id,
};

use crate::support::run::{Run, commit_steps, node_loss, slot_key};

async fn follow(run: &Run, head: &mut Head, limit: usize) -> Vec<u64> {
    run.journal().follow(head, limit).await.unwrap().iter().map(|written| written.slot.0).collect()
}

#[tokio::test]
async fn a_follower_gets_each_later_slot_once_and_in_order() {
    let run = Run::new().await;
    let session = run.open(1).await;
    commit_steps(&session, 40).await;
    // Nothing before the known slot and its ledger is needed.
    run.store.delete(&slot_key(4)).await.unwrap();
    let mut head = run.journal().head_as_of(Known { slot: SlotNumber(5), ..run.known }).await.unwrap();

    assert_eq!(follow(&run, &mut head, 3).await, [6, 7, 8]);
    assert_eq!(follow(&run, &mut head, 1000).await, (9..=42).collect::<Vec<_>>());
    assert!(follow(&run, &mut head, 1000).await.is_empty());
    let end = run.append(node_loss(1)).await;
    assert_eq!(follow(&run, &mut head, 1000).await, [43]);
    assert_eq!(head, end);
}

#[tokio::test]
async fn a_lost_slot_is_not_taken_for_the_end() {
    for lost in 2..12 {
        let run = Run::new().await;
        let mut head = run.head().await;
        commit_steps(&run.open(1).await, 10).await;
        run.store.delete(&slot_key(lost)).await.unwrap();

        let Err(Error::Damaged(damage)) = run.journal().follow(&mut head, 1000).await else {
            panic!("the loss of slot {lost} went unnoticed")
        };
        assert!(damage.message.contains(&slot_key(lost)), "{damage}");
        assert_eq!(head.slot, SlotNumber(1));
    }
}

#[tokio::test]
async fn a_follower_stops_at_a_tombstone_and_never_follows_another_journal() {
    let run = Run::new().await;
    let mut head = run.head().await;
    let end = run.append(Record::Tombstone).await;
    let next = Run::begin(run.store.clone(), end.slot).await;

    assert_eq!(follow(&run, &mut head, 1000).await, [2]);
    assert!(head.ledger.deleted && follow(&run, &mut head, 1000).await.is_empty());
    let stranger = run.journal().head_as_of(Known { id: Id::default(), ..next.known }).await;
    assert!(matches!(stranger, Err(Error::Damaged(damage)) if damage.kind == DamageKind::Missing));
}
