//! A clock, ids and an async runtime that make the fuzz targets deterministic.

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

/// Runs a future on a paused Tokio clock, so that sleeps take no time.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}
