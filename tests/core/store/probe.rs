//! The probe refuses stores that cannot fence, and leaves no litter in those that fail.

use std::{collections::HashSet, sync::Arc};

use agentrun::{
    store::{Creation, ErrorKind, MemoryStore, Result, Store, StoreError, probe},
    util::ambient::Id,
};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::support::{
    assert_mentions,
    spy::{Spy, Verb},
};

#[derive(PartialEq)]
enum Flaw {
    IgnoresTheCondition,
    ChecksAndThenWrites,
    ListsNothing,
    /// As SeaweedFS does: with more than one loser, the last may outwait a request's deadline.
    KeepsLosersWaiting,
}

/// With the keys that have had a loser.
struct Flawed(MemoryStore, Flaw, Mutex<HashSet<String>>);

#[async_trait]
impl Store for Flawed {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.0.get(key).await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        if self.1 != Flaw::IgnoresTheCondition && self.0.get(key).await?.is_some() {
            if self.1 == Flaw::KeepsLosersWaiting && !self.2.lock().insert(key.to_owned()) {
                return Err(StoreError::new(ErrorKind::Unavailable, "no answer in 5s"));
            }
            return Ok(Creation::Exists);
        }
        if self.1 == Flaw::ChecksAndThenWrites {
            tokio::task::yield_now().await;
        }
        self.0.put(key, object).await.map(|()| Creation::Created)
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.0.put(key, object).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.0.delete(key).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        if self.1 == Flaw::ListsNothing { Ok(Vec::new()) } else { self.0.list(folder).await }
    }
}

async fn assert_refused(flaw: Flaw, cause: &str) {
    let store = Flawed(MemoryStore::default(), flaw, Mutex::default());
    let error = probe(&store, "probe/", Id::default()).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ConditionalWritesBroken);
    assert_mentions(&error.message, cause);
    assert!(store.0.objects().is_empty());
}

#[tokio::test]
async fn a_store_that_ignores_the_condition_is_refused() {
    assert_refused(Flaw::IgnoresTheCondition, "ignores conditional writes").await;
}

#[tokio::test]
async fn a_store_that_lets_two_racers_win_is_refused() {
    assert_refused(Flaw::ChecksAndThenWrites, "racing").await;
}

#[tokio::test]
async fn a_store_whose_listings_lag_is_refused() {
    assert_refused(Flaw::ListsNothing, "listing").await;
}

#[tokio::test]
async fn a_store_that_keeps_losers_waiting_passes() {
    let store = Flawed(MemoryStore::default(), Flaw::KeepsLosersWaiting, Mutex::default());
    assert_eq!(probe(&store, "probe/", Id::default()).await, Ok(()));
}

#[tokio::test]
async fn a_store_that_denies_any_one_request_is_refused_cheaply_and_gets_no_object() {
    for verb in [Verb::Get, Verb::Create, Verb::Delete, Verb::List] {
        let store = Arc::new(MemoryStore::default());
        let spy = Spy::on(store.clone());
        spy.deny(Some(verb));
        assert_eq!(probe(&*spy, "probe/", Id::default()).await.unwrap_err().kind, ErrorKind::AccessDenied);
        assert!(store.objects().is_empty() && spy.take_requests().len() <= 5, "{verb:?}");
    }
}

#[tokio::test]
async fn what_probes_that_were_cut_short_leave_does_not_add_up_and_goes_with_the_next() {
    let store = Arc::new(MemoryStore::default());
    let spy = Spy::on(store.clone());
    for _ in 0..5 {
        spy.go_down_after(30);
        probe(&*spy, "probe/", Id::default()).await.unwrap_err();
        assert!((1..=13).contains(&store.objects().len()), "{:?}", store.objects().keys());
    }
    spy.come_back();
    assert_eq!(probe(&*spy, "probe/", Id::default()).await, Ok(()));
    assert!(store.objects().is_empty());
}

#[tokio::test]
async fn a_probe_removes_the_old_objects_of_others_and_not_those_of_one_that_may_be_running() {
    let (store, other) = (MemoryStore::default(), Id([7; 16]));
    let now = jiff::Timestamp::now().as_millisecond();
    let kept = [format!("probe/{other}-0-{now}"), "probe/notes-1".to_owned()];
    let old = [format!("probe/{other}-12"), format!("probe/{other}-1-{}", now - 600_000)];
    for key in kept.iter().chain(&old) {
        store.put(key, Bytes::new()).await.unwrap();
    }
    assert_eq!(probe(&store, "probe/", Id::default()).await, Ok(()));
    assert_eq!(store.objects().into_keys().collect::<Vec<_>>(), kept);
}
