//! What makes a target do the same each time for one input.

use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;

use crate::util::ambient::{Ambient, Id};

/// A clock that stands still, and ids that count up.
#[derive(Default)]
pub struct Repeatable(AtomicU64);

impl Ambient for Repeatable {
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0)
    }

    fn random_id(&self) -> Id {
        Id::digest(&[&self.0.fetch_add(1, Ordering::Relaxed).to_be_bytes()])
    }
}

/// Sleeps take no time here.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}
