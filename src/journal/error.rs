//! What can go wrong with a journal.

use serde::{Deserialize, Serialize};

use crate::store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store has failed. The journal itself may be intact, so the call can be retried.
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

/// What the message about a pruned journal begins with, which tells it from one that was lost.
pub const PRUNED: &str = "the run had finished, and its journal was pruned";

impl Damage {
    pub(super) fn incompatible(key: &str, problem: impl std::fmt::Display) -> Self {
        Self { kind: DamageKind::Incompatible, ..Self::corrupt(key, problem) }
    }

    pub(super) fn missing(message: String) -> Self {
        Self { kind: DamageKind::Missing, message }
    }

    pub(crate) fn corrupt(key: &str, problem: impl std::fmt::Display) -> Self {
        Self { kind: DamageKind::Corrupt, message: format!("the object {key} {problem}") }
    }
}
