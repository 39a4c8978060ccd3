//! Remembers the API server's answers for a few seconds.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a revoked token or right goes on working for reads.
const LIFETIME: Duration = Duration::from_secs(10);
/// When there are this many answers, all are forgotten.
const CAPACITY: usize = 20_000;

pub struct Expiring<K, V>(Mutex<HashMap<K, (V, Instant)>>);

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Expiring<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).filter(|(_, since)| since.elapsed() < LIFETIME).map(|(value, _)| value.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        let mut all = self.0.lock();
        if all.len() >= CAPACITY {
            all.clear();
        }
        all.insert(key, (value, Instant::now()));
    }
}
