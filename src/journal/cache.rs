//! Bounds the memory that a writer's values take: those being read or sent, and those cached to compare the
//! next version with. Cached values are evicted when a reader needs the room.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ValueId;

/// The memory budget: room for the largest value that a call can write, and some small ones.
const BUDGET: usize = 320 << 20;
/// A value below this size needs no reservation, as it is no larger than a connection's own buffers.
pub(super) const SMALL_VALUE: usize = 64 << 10;

/// A share of the memory budget. It is released once it and all bytes attached to it are dropped.
#[derive(Clone)]
pub struct Reservation(Option<Arc<OwnedSemaphorePermit>>);

struct ReservedBytes {
    bytes: Bytes,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Reservation {
    /// Ties the reservation to `bytes`, so that it is held for as long as they are in use.
    pub(super) fn attach(&self, bytes: Bytes) -> Bytes {
        match self.0.clone() {
            Some(_permit) => Bytes::from_owner(ReservedBytes { bytes, _permit }),
            None => bytes,
        }
    }
}

pub(super) struct Cache {
    budget: Arc<Semaphore>,
    kept: Mutex<HashMap<ValueId, Bytes>>,
    /// Each caller that waits for the budget holds a clone.
    waiting: Arc<()>,
}

impl Cache {
    pub fn new() -> Self {
        Self { budget: Arc::new(Semaphore::new(BUDGET)), kept: Mutex::default(), waiting: Arc::default() }
    }

    pub fn try_reserve(&self, len: usize) -> Option<Reservation> {
        if len < SMALL_VALUE {
            return Some(Reservation(None));
        }
        let permit = self.budget.clone().try_acquire_many_owned(len.min(BUDGET) as u32).ok()?;
        Some(Reservation(Some(permit.into())))
    }

    /// Waits for `len` bytes of the budget, and evicts the cached values if there is no room. The caller must
    /// hold no other reservation, or two callers could deadlock.
    pub async fn reserve(&self, len: usize) -> Reservation {
        if let Some(reserved) = self.try_reserve(len) {
            return reserved;
        }
        let _waiting = self.waiting.clone();
        self.kept.lock().clear();
        Reservation(self.budget.clone().acquire_many_owned(len.min(BUDGET) as u32).await.ok().map(Arc::new))
    }

    pub fn get(&self, id: ValueId) -> Option<Bytes> {
        self.kept.lock().get(&id).cloned()
    }

    /// Caches a value, unless a caller is waiting for the budget. `bytes` must have a reservation attached.
    pub fn keep(&self, id: ValueId, bytes: Bytes) {
        let mut kept = self.kept.lock();
        if Arc::strong_count(&self.waiting) == 1 {
            kept.insert(id, bytes);
        }
    }

    pub fn forget(&self, id: ValueId) {
        self.kept.lock().remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::journal::SlotNumber;

    #[test]
    fn a_reader_evicts_what_is_kept_and_waits_for_what_is_in_use() {
        let (cache, id) = (Cache::new(), ValueId(SlotNumber(1), 0));
        let large = || cache.reserve(200 << 20).map(|reserved| reserved.attach("value".into()));
        cache.keep(id, large().now_or_never().unwrap());
        assert_eq!(cache.get(id).unwrap(), "value");
        let in_use = large().now_or_never().unwrap();
        assert_eq!(cache.get(id), None);

        let mut next = Box::pin(large());
        assert!((&mut next).now_or_never().is_none());
        assert!(cache.reserve(SMALL_VALUE - 1).now_or_never().is_some());
        cache.keep(id, in_use);
        assert!(next.now_or_never().is_some());
    }
}
