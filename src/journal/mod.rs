//! A run's append-only log in a store. `docs/journal.md` specifies what is stored.
//!
//! [`Journal`] reads and writes single objects, and is all that the operator needs: the last slot
//! tells it where a run stands. The runtime loads the whole [`History`] and appends to it through
//! a [`Writer`]. Nothing here knows Kubernetes.

mod audit;
mod blob;
mod cache;
mod compression;
mod delta;
mod effects;
mod failures;
mod format;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod head;
mod history;
mod input;
mod keyring;
mod layout;
mod ledger;
mod load;
mod pack;
mod progress;
mod prune;
mod purge;
mod record;
mod recount;
mod request;
mod slot;
mod spool;
mod unsaved;
mod value;
mod versioned;
mod writer;

use std::sync::Arc;

pub use audit::Audit;
pub use cache::Reservation;
pub use effects::{Effect, Effects, Outcome};
pub use failures::{Caller, FailedCall, Failure, Failures, Sequel};
pub use format::VERSION;
pub use head::{Commit, Head, Known};
pub use history::{History, RecordedCheckpoint, RecordedStep, SavedWith};
pub use keyring::Keyring;
pub use ledger::*;
pub use progress::*;
pub use record::*;
pub use recount::{Question, Written};
pub use request::*;
use serde::{Deserialize, Serialize};
pub use slot::{Entry, SlotNumber};
pub use value::{Staged, Stored, ValueId};
pub use versioned::Versioned;
pub use writer::{Halt, Writer};

use crate::{
    ambient::Ambient,
    store::{Patient, Store, StoreError},
};

/// The place of one run in a store.
#[derive(Clone)]
pub struct Journal {
    store: Arc<dyn Store>,
    ambient: Arc<dyn Ambient>,
    keys: layout::Keys,
    keyring: Option<Arc<Keyring>>,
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

    /// With keys, everything is written encrypted, and nothing else is read.
    pub fn encrypted(self, keyring: Option<Arc<Keyring>>) -> Self {
        Self { keyring, ..self }
    }

    /// See [`Store::paused`].
    pub fn paused(&self) -> std::time::Duration {
        self.store.paused()
    }

    /// For packing and pruning. No call waits for those, so their failures must not pause the attempt's clocks.
    fn for_housekeeping(&self) -> Self {
        match self.store.underlying() {
            Some(store) => Self { store: Arc::new(Patient::in_background(store)), ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn ambient(&self) -> &dyn Ambient {
        &*self.ambient
    }
}

pub use layout::probe_folder;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Says nothing about the journal; try again.
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("the runtime's scratch file: {0}")]
    Scratch(#[from] std::io::Error),
}

/// Something wrong with what is stored. A run cannot go on without a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Damage {
    pub kind: DamageKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DamageKind {
    Missing,
    Corrupt,
    Incompatible,
}

impl Damage {
    fn incompatible(key: &str, problem: impl std::fmt::Display) -> Self {
        Self { kind: DamageKind::Incompatible, ..Self::corrupt(key, problem) }
    }

    fn missing(message: String) -> Self {
        Self { kind: DamageKind::Missing, message }
    }

    fn corrupt(key: &str, problem: impl std::fmt::Display) -> Self {
        Self { kind: DamageKind::Corrupt, message: format!("the object {key} {problem}") }
    }
}
