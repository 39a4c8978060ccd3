//! A histogram of an attempt's commit latencies, small enough to be reported in its Lease.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The buckets' upper bounds, in seconds. Runtimes outlive an upgrade, so these cannot change.
pub const BOUNDS: [f64; 11] = [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    /// The count for each bucket of [`BOUNDS`], and then the count above the last bound.
    pub counts: [u64; BOUNDS.len() + 1],
    /// The sum of all latencies, in microseconds.
    pub micros: u64,
}

impl Latencies {
    pub fn observe(&mut self, took: Duration) {
        self.counts[BOUNDS.partition_point(|bound| *bound < took.as_secs_f64())] += 1;
        self.micros += took.as_micros() as u64;
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the increase from `old` to `new`. If a count has fallen, the runtime has
    /// restarted, and all of `new` is added.
    pub fn add_growth(&mut self, old: &Self, new: &Self) {
        let restarted = Self::default();
        let old =
            if old.counts.iter().zip(&new.counts).all(|(old, new)| old <= new) { old } else { &restarted };
        for ((count, old), new) in self.counts.iter_mut().zip(old.counts).zip(new.counts) {
            *count = count.saturating_add(new - old);
        }
        self.micros = self.micros.saturating_add(new.micros.saturating_sub(old.micros));
    }
}
