//! Checks that a store can fence. Some servers ignore `If-None-Match`, and some
//! honour it only when the writes do not overlap.

use bytes::Bytes;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::{Creation, ErrorKind, Result, Store, StoreError};
use crate::util::ambient::Id;

/// The probe runs many small races, since SeaweedFS keeps the first loser of a race waiting for 2 s and each
/// further one for longer, soon past a request's deadline.
const RACES: usize = 12;
const RACERS: usize = 2;
/// The age at which a probe's objects are leftovers. No probe takes this long, even allowing for clock skew.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(120);
/// The most objects that one sweep deletes.
const MAX_SWEPT: usize = 512;
const PARALLEL_DELETES: usize = 16;

/// Tries everything that a journal needs, under `folder`, and removes what it wrote. It writes
/// nothing until it has deleted what earlier probes left, so a store that fails does not fill up.
/// Probes that may run at the same time need different nonces.
pub async fn probe(store: &dyn Store, folder: &str, nonce: Id) -> Result<()> {
    let began = Timestamp::now().as_millisecond();
    let names: Vec<String> = (0..=RACES).map(|round| format!("{nonce}-{round}-{began}")).collect();
    let keys: Vec<String> = names.iter().map(|name| format!("{folder}{name}")).collect();
    // Without the right to list, S3 refuses to say that a key is missing.
    store.get(&keys[0]).await?;
    store.delete(&keys[0]).await?;
    sweep_probes(store, folder, &store.list(folder).await?, nonce).await?;
    let mut written = &keys[..1];
    let verdict = async {
        check_sequential_creates(store, &keys[0]).await?;
        written = &keys[..];
        // Wait for every race to end, or a late write would leave its object behind.
        join_all(keys[1..].iter().map(|key| race(store, key))).await.into_iter().collect::<Result<()>>()?;
        let listed = store.list(folder).await?;
        if names.iter().all(|name| listed.contains(name)) {
            return Ok(());
        }
        Err(broken("left a new object out of a listing"))
    }
    .await;
    let removal = join_all(written.iter().map(|key| store.delete(key))).await;
    verdict.and(removal.into_iter().collect())
}

/// Deletes those of the `listed` names in `folder` that belong to probes which are over.
pub async fn sweep_probes(store: &dyn Store, folder: &str, listed: &[String], own_nonce: Id) -> Result<()> {
    let left = listed.iter().filter(|name| is_left_over(name, own_nonce)).take(MAX_SWEPT);
    let mut keys: Vec<String> = left.map(|name| format!("{folder}{name}")).collect();
    // Delete one key first, so that a store which refuses deletions is asked only once.
    let Some(first) = keys.pop() else { return Ok(()) };
    store.delete(&first).await?;
    for keys in keys.chunks(PARALLEL_DELETES) {
        join_all(keys.iter().map(|key| store.delete(key))).await.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

/// Whether `name` is the object of a probe that is over. A name is a nonce, a round and the time in
/// milliseconds. The first release's names have no time.
fn is_left_over(name: &str, own_nonce: Id) -> bool {
    let mut parts = name.splitn(3, '-');
    let (Some(Ok(nonce)), Some(Ok(_))) =
        (parts.next().map(str::parse::<Id>), parts.next().map(str::parse::<u8>))
    else {
        return false;
    };
    let is_stale = |time: &str| {
        let began = time.parse().ok().and_then(|time| Timestamp::from_millisecond(time).ok());
        began.is_some_and(|began| Timestamp::now().duration_since(began) >= STALE_AFTER)
    };
    nonce == own_nonce || parts.next().is_none_or(is_stale)
}

async fn check_sequential_creates(store: &dyn Store, key: &str) -> Result<()> {
    let first = Bytes::from_static(b"first");
    store.create(key, first.clone()).await?;
    let second = store.create(key, Bytes::from_static(b"second")).await?;
    if second == Creation::Created || store.get(key).await? != Some(first) {
        return Err(broken("ignores conditional writes (If-None-Match: *)"));
    }
    Ok(())
}

async fn race(store: &dyn Store, key: &str) -> Result<()> {
    let objects: Vec<Bytes> = (0..RACERS).map(|racer| racer.to_string().into()).collect();
    let replies: Vec<Creation> = store.race(key, &objects).await.into_iter().collect::<Result<_>>()?;
    let stored = store.get(key).await?;
    // There may be no `Created` reply at all, if the winner's request had to be sent twice.
    let mut winners = objects.iter().zip(replies).filter(|(_, reply)| *reply == Creation::Created);
    if stored.is_none() || winners.any(|(object, _)| stored.as_ref() != Some(object)) {
        return Err(broken("let more than one of several racing conditional writes (If-None-Match: *) win"));
    }
    Ok(())
}

fn broken(what: &str) -> StoreError {
    let message = format!("the server {what}, so it cannot keep an old attempt from writing");
    StoreError::new(ErrorKind::ConditionalWritesBroken, message)
}
