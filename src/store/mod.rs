//! Object storage with one guarantee beyond the usual: of all who create a key, one wins.

mod directory;
mod memory;
mod probe;
mod retrying;
#[cfg(feature = "cluster")]
mod s3;

pub use directory::DirectoryStore;
pub use memory::MemoryStore;
pub use probe::{probe, sweep_probes};
pub use retrying::RetryingStore;
#[cfg(feature = "cluster")]
pub use s3::{Keys, S3Access, S3Store};

pub use crate::deprecated::store::*;

use async_trait::async_trait;
use bytes::Bytes;

use crate::api::{Notice, Reason};

/// No object that the journal writes is this large. A read stops here, so that a foreign object
/// under one of our keys fails its checksum instead of filling the memory.
pub const MAX_OBJECT: usize = 16 << 20;

pub type Result<T> = std::result::Result<T, StoreError>;

/// After an error, a write may have happened or may still happen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Unavailable,
    AccessDenied,
    BucketNotFound,
    ConditionalWritesBroken,
}

impl ErrorKind {
    fn reason(self) -> Reason {
        match self {
            Self::Unavailable => Reason::StoreUnavailable,
            Self::AccessDenied => Reason::AccessDenied,
            Self::BucketNotFound => Reason::BucketNotFound,
            Self::ConditionalWritesBroken => Reason::ConditionalWritesBroken,
        }
    }
}

impl From<StoreError> for Notice {
    fn from(error: StoreError) -> Self {
        error.kind.reason().notice(error.message)
    }
}

impl StoreError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The word for it in a status.
    pub fn reason(&self) -> &'static str {
        self.kind.reason().as_str()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    /// The object may be the caller's own, from a request whose reply was lost.
    Exists,
}

/// Keys are paths with `/` between their parts.
#[async_trait]
pub trait Store: Send + Sync {
    /// `None` only if the store says that there is no such key.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// Stores the object durably, unless the key exists.
    async fn create(&self, key: &str, object: Bytes) -> Result<Creation>;

    /// Tries to create the key with each of the objects, as nearly at once as the store can arrange.
    async fn race(&self, key: &str, objects: &[Bytes]) -> Vec<Result<Creation>> {
        futures::future::join_all(objects.iter().map(|object| self.create(key, object.clone()))).await
    }

    /// Stores the object durably, over any other.
    async fn put(&self, key: &str, object: Bytes) -> Result<()>;

    /// Succeeds also if there is no such key.
    async fn delete(&self, key: &str) -> Result<()>;

    /// The names directly in `folder`, which ends in `/`, in no order. A folder's name ends in
    /// `/`, and it may be empty.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// How long requests have been kept waiting by outages, in all. Only [`RetryingStore`] waits.
    fn paused(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    /// The store underneath, which gives its errors at once, if this one waits them out.
    fn underlying(&self) -> Option<std::sync::Arc<dyn Store>> {
        None
    }
}
