//! A run's append-only log in a store. `docs/journal.md` specifies what is stored.
//!
//! [`Journal`] reads and writes single objects, and is all that the operator needs: the last slot
//! tells it where a run stands. The runtime loads the whole [`History`] and appends to it through
//! a [`Writer`]. Nothing here knows Kubernetes.

mod audit;
mod blob;
mod body;
mod cache;
mod compression;
pub(crate) mod delta;
mod effects;
mod error;
mod failed_call;
mod failures;
mod follow;
pub(crate) mod format;
mod handle;
mod head;
mod history;
mod input;
mod inspection;
mod keyring;
pub(crate) mod layout;
mod ledger;
pub(crate) mod load;
mod model_call;
mod numbers;
mod outputs;
mod pack;
mod progress;
mod prune;
mod purge;
mod reasons;
mod record;
mod request;
mod slot;
mod spool;
mod stored;
mod terms;
mod turns;
mod unsaved;
mod value;
mod versioned;
mod writer;

pub use audit::Audit;
pub use cache::Reservation;
pub use effects::{Effect, Effects, Outcome};
pub use error::{Damage, DamageKind, Error, Result};
pub use failed_call::{Caller, FailedCall};
pub use failures::{Failure, Failures, LaterWork};
pub use format::VERSION;
pub use handle::Journal;
pub use head::{Commit, Head, Known};
pub use history::{History, RecordedCheckpoint, RecordedStep, SavedWith};
pub use inspection::{Question, Written};
pub use keyring::Keyring;
pub use layout::probe_folder;
pub use ledger::*;
pub use model_call::*;
pub use numbers::{Attempt, SlotNumber, ValueId};
pub use outputs::{OUTPUTS_KEY, OutputsPlaceholder};
pub use progress::*;
pub use record::*;
pub use request::*;
pub use slot::Entry;
pub use stored::Stored;
pub use terms::*;
pub use turns::{Turn, Turns};
pub use value::Staged;
pub use versioned::Versioned;
pub use writer::{Halt, Writer};
