//! What every store must do. Each case works in a folder of its own.

use agentrun::{
    store::{Creation, DirectoryStore, MemoryStore, Store, probe},
    util::ambient::{Ambient, System},
};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};

use crate::support::data::noise;

macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {
        $(mod $case {
            use super::*;

            #[tokio::test]
            async fn in_memory() {
                $case(&MemoryStore::default(), &new_folder()).await;
            }

            #[tokio::test]
            async fn in_a_directory() {
                let root = tempfile::tempdir().unwrap();
                $case(&DirectoryStore::new(root.path()), &new_folder()).await;
            }

            #[tokio::test]
            async fn on_s3() {
                $case(&crate::store::s3::bucket().await, &new_folder()).await;
            }
        })*
    };
}

macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        on_every_store!(one_of_many_racers_wins, $($case),*);

        /// For a server that is too dear to start for each case, and may keep many losers waiting long.
        pub async fn all(store: &dyn Store, racers: u64) {
            let race = async { one_racer_wins(store, &new_folder(), racers).await };
            tokio::join!(race, $(async { $case(store, &new_folder()).await }),*);
        }
    };
}

contract!(
    a_key_is_created_once,
    objects_read_back_as_they_were_put,
    a_deleted_key_is_absent_and_free,
    a_listing_holds_direct_children_only,
    a_listing_goes_past_a_thousand_keys,
    requests_succeed_after_a_refused_creation,
    the_probe_passes_and_leaves_nothing,
);

fn new_folder() -> String {
    format!("{}/", System.random_id())
}

async fn sorted(store: &dyn Store, folder: &str) -> Vec<String> {
    let mut names = store.list(folder).await.unwrap();
    names.sort();
    names
}

async fn a_key_is_created_once(store: &dyn Store, folder: &str) {
    let key = format!("{folder}a/b");
    assert_eq!(store.create(&key, "first".into()).await, Ok(Creation::Created));
    assert_eq!(store.create(&key, "second".into()).await, Ok(Creation::Exists));
    assert_eq!(store.create(&key, "first".into()).await, Ok(Creation::Exists));
    assert_eq!(store.get(&key).await, Ok(Some("first".into())));
}

async fn one_of_many_racers_wins(store: &dyn Store, folder: &str) {
    one_racer_wins(store, folder, 12).await;
}

async fn one_racer_wins(store: &dyn Store, folder: &str, racers: u64) {
    let race = async |round| {
        let key = format!("{folder}{round}/slot");
        let objects: Vec<Bytes> = (0..racers).map(|racer| noise(racer, 4096).into()).collect();
        let replies = store.race(&key, &objects).await;
        let won =
            objects.iter().zip(replies).filter(|(_, reply)| reply.clone().unwrap() == Creation::Created);
        let winners: Vec<&Bytes> = won.map(|(object, _)| object).collect();
        assert_eq!(winners.len(), 1);
        assert_eq!(store.get(&key).await.unwrap().as_ref(), Some(winners[0]));
    };
    join_all((0..8).map(race)).await;
}

async fn objects_read_back_as_they_were_put(store: &dyn Store, folder: &str) {
    let key = format!("{folder}object");
    assert_eq!(store.get(&key).await, Ok(None));
    for len in [100, 5 << 20, 0, 1] {
        let object = Bytes::from(noise(1, len));
        store.put(&key, object.clone()).await.unwrap();
        assert!(store.get(&key).await.unwrap() == Some(object), "{len} bytes");
    }
}

async fn a_deleted_key_is_absent_and_free(store: &dyn Store, folder: &str) {
    let key = format!("{folder}object");
    assert_eq!(store.delete(&key).await, Ok(()));
    store.put(&key, "old".into()).await.unwrap();
    assert_eq!(store.delete(&key).await, Ok(()));
    assert_eq!(store.get(&key).await, Ok(None));
    assert!(sorted(store, folder).await.is_empty());
    assert_eq!(store.create(&key, "new".into()).await, Ok(Creation::Created));
}

async fn a_listing_holds_direct_children_only(store: &dyn Store, folder: &str) {
    for key in ["run/a", "run/b", "run/sub/c", "run/sub/deep/d", "run-2/e", "runs"] {
        store.put(&format!("{folder}{key}"), "x".into()).await.unwrap();
    }
    assert_eq!(sorted(store, &format!("{folder}run/")).await, ["a", "b", "sub/"]);
    assert!(sorted(store, &format!("{folder}ru/")).await.is_empty());
}

async fn a_listing_goes_past_a_thousand_keys(store: &dyn Store, folder: &str) {
    let names: Vec<String> = (0..1010).map(|number| format!("{number:04}")).collect();
    let put = async |name| store.put(&format!("{folder}{name}"), "x".into()).await.unwrap();
    stream::iter(&names).for_each_concurrent(8, put).await;
    assert_eq!(sorted(store, folder).await, names);
}

/// MinIO closes the connection after a 412, sooner still if it has not read the body.
async fn requests_succeed_after_a_refused_creation(store: &dyn Store, folder: &str) {
    let key = format!("{folder}taken");
    store.create(&key, "first".into()).await.unwrap();
    for (round, len) in [10, 2 << 20].repeat(5).into_iter().enumerate() {
        assert_eq!(store.create(&key, vec![0; len].into()).await, Ok(Creation::Exists));
        assert_eq!(store.create(&format!("{folder}{round}"), "next".into()).await, Ok(Creation::Created));
        assert_eq!(store.create(&key, vec![0; len].into()).await, Ok(Creation::Exists));
        assert_eq!(store.get(&key).await, Ok(Some("first".into())));
    }
}

async fn the_probe_passes_and_leaves_nothing(store: &dyn Store, folder: &str) {
    assert_eq!(probe(store, folder, System.random_id()).await, Ok(()));
    assert!(sorted(store, folder).await.is_empty());
}
