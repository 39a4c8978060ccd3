//! The handle through which the objects of one run are read and written. Other files add its methods.

use std::sync::Arc;

use super::{Keyring, layout};
use crate::{
    store::{RetryingStore, Store},
    util::ambient::Ambient,
};

/// How many bytes of slots make a snapshot of the index due. Fewer are read sooner than a snapshot and then its values.
const SNAPSHOT_AFTER: u64 = 8 << 20;

/// A handle to one run's journal in a store.
#[derive(Clone)]
pub struct Journal {
    pub(crate) store: Arc<dyn Store>,
    pub(super) ambient: Arc<dyn Ambient>,
    pub(crate) keys: layout::Keys,
    pub(super) keyring: Option<Arc<Keyring>>,
    pub(super) snapshot_after: u64,
}

impl Journal {
    pub fn new(
        store: Arc<dyn Store>,
        ambient: Arc<dyn Ambient>,
        prefix: &str,
        namespace: &str,
        run_id: &str,
    ) -> Self {
        let keys = layout::Keys::new(prefix, namespace, run_id);
        Self { store, ambient, keys, keyring: None, snapshot_after: SNAPSHOT_AFTER }
    }

    /// Sets the keyring. With one, all content is written encrypted, and unencrypted content is refused.
    pub fn encrypted(self, keyring: Option<Arc<Keyring>>) -> Self {
        Self { keyring, ..self }
    }

    /// Sets how many bytes of slots make a snapshot of the index due, so that tests can have one soon.
    pub fn snapshotting_after(self, snapshot_after: u64) -> Self {
        Self { snapshot_after, ..self }
    }

    /// Deletes copies that newer ones have replaced. What cannot be deleted stays in `replaced` for the next
    /// time, so that a run works without the right to delete.
    pub(super) async fn delete_replaced<T>(&self, replaced: &mut Vec<T>, key_of: impl Fn(&T) -> String) {
        let store = self.store.underlying().unwrap_or_else(|| self.store.clone());
        while let Some(key) = replaced.last().map(&key_of) {
            if let Err(error) = store.delete(&key).await {
                tracing::warn!(key, %error, "cannot delete a copy that has been replaced");
                break;
            }
            replaced.pop();
        }
    }

    /// See [`Store::paused`].
    pub fn paused(&self) -> std::time::Duration {
        self.store.paused()
    }

    /// A handle for packing and pruning. No call waits for that work, so its failures
    /// must not pause the attempt's clocks.
    pub(super) fn for_housekeeping(&self) -> Self {
        match self.store.underlying() {
            Some(store) => Self { store: Arc::new(RetryingStore::in_background(store)), ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn ambient(&self) -> &dyn Ambient {
        &*self.ambient
    }
}
