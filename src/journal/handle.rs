//! The handle through which the objects of one run are read and written. Other files add its methods.

use std::sync::Arc;

use super::{Keyring, layout};
use crate::{
    store::{RetryingStore, Store},
    util::ambient::Ambient,
};

/// A handle to one run's journal in a store.
#[derive(Clone)]
pub struct Journal {
    pub(crate) store: Arc<dyn Store>,
    pub(super) ambient: Arc<dyn Ambient>,
    pub(crate) keys: layout::Keys,
    pub(super) keyring: Option<Arc<Keyring>>,
}

impl Journal {
    pub fn new(
        store: Arc<dyn Store>,
        ambient: Arc<dyn Ambient>,
        prefix: &str,
        namespace: &str,
        run_id: &str,
    ) -> Self {
        Self { store, ambient, keys: layout::Keys::new(prefix, namespace, run_id), keyring: None }
    }

    /// Sets the keyring. With one, all content is written encrypted, and unencrypted content is refused.
    pub fn encrypted(self, keyring: Option<Arc<Keyring>>) -> Self {
        Self { keyring, ..self }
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
