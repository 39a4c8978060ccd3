//! Deletes the blobs that only pruned checkpoints need. Slots are never pruned.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::{Error, History, Journal, Result};
use crate::store::{ErrorKind, StoreError};

/// With more dead blobs than this, a listing first finds those that are left.
const LIST_BEYOND: usize = 64;
const PARALLEL_DELETES: usize = 4;

impl Journal {
    /// Deletes the dead blobs. It first waits for the current `readers`, which may have looked a value up
    /// while it was still needed. Later readers cannot find such a value.
    pub(super) async fn prune(&self, history: &Mutex<History>, readers: &Mutex<TaskTracker>) -> Result<()> {
        let (id, mut dead) = {
            let mut history = history.lock();
            (history.head.id, history.take_dead_blobs())
        };
        if !dead.is_empty() {
            let earlier = std::mem::take(&mut *readers.lock());
            earlier.close();
            earlier.wait().await;
        }
        // A new process finds all blobs dead that have ever been, and most of those are gone.
        if dead.len() > LIST_BEYOND {
            let present: HashSet<_> = self.store.list(&self.keys.blobs(id)).await?.into_iter().collect();
            dead.retain(|blob| present.contains(&blob.to_string()));
        }
        let deletions =
            stream::iter(dead).map(|blob| async move { self.store.delete(&self.keys.blob(id, blob)).await });
        Ok(deletions.buffered(PARALLEL_DELETES).try_collect().await?)
    }

    /// Turns damage into a retryable error if the run has pruned since `history` was loaded, as a missing
    /// blob is then expected. This is for readers in other processes, which the runtime cannot wait for.
    pub(super) async fn unless_pruned<T>(&self, history: &History, read: Result<T>) -> Result<T> {
        if let Err(Error::Damaged(_)) = read
            && let Ok(Some(head)) = self.head(Some(history.head.known())).await
            && head.progress.kept_from > history.head.progress.kept_from
        {
            let message =
                "the run pruned old checkpoints while they were being read; try again, or suspend it first";
            return Err(StoreError::new(ErrorKind::Unavailable, message).into());
        }
        read
    }
}
