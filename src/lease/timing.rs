//! How long something has gone unchanged while we could have seen it change.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Contacts are made each second. A longer gap than this is an outage, or a pause of our own.
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// Whether the API server has been answering. While it is not, nobody can renew, so no silence counts.
#[derive(Default)]
pub struct Sight(Mutex<Option<Unbroken>>);

#[derive(Clone, Copy)]
struct Unbroken {
    since: Instant,
    last: Instant,
}

impl Sight {
    pub fn contact(&self) {
        let now = Instant::now();
        let since = self.since().unwrap_or(now);
        *self.0.lock() = Some(Unbroken { since, last: now });
    }

    pub fn lose(&self) {
        *self.0.lock() = None;
    }

    pub fn since(&self) -> Option<Instant> {
        self.0.lock().filter(|sight| sight.last.elapsed() <= LONGEST_GAP).map(|sight| sight.since)
    }
}

/// For each key, when its state was last seen to change.
#[derive(Default)]
pub struct Stopwatches(Mutex<HashMap<String, (String, Instant)>>);

impl Stopwatches {
    /// Notes the state of `key`, and returns how long it has been the same, in sight throughout.
    pub fn unchanged_for(&self, key: &str, state: String, sight: &Sight) -> Duration {
        let mut watches = self.0.lock();
        let changed = match watches.get(key) {
            Some((known, changed)) if *known == state => *changed,
            _ => {
                let now = Instant::now();
                watches.insert(key.to_owned(), (state, now));
                now
            }
        };
        sight.since().map_or(Duration::ZERO, |since| since.max(changed).elapsed())
    }

    pub fn forget(&self, key: &str) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn pass(seconds: u64, sight: Option<&Sight>) {
        for _ in 0..seconds {
            tokio::time::advance(Duration::from_secs(1)).await;
            sight.inspect(|sight| sight.contact());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silence_counts_from_the_last_change_and_from_zero_after_an_outage() {
        let (sight, watches) = (Sight::default(), Stopwatches::default());
        let silence = |state: &str| watches.unchanged_for("lease", state.into(), &sight).as_secs();
        sight.contact();
        silence("a");
        pass(4, Some(&sight)).await;
        assert_eq!((silence("a"), silence("b")), (4, 0));

        sight.lose();
        pass(2, Some(&sight)).await;
        assert_eq!(silence("b"), 1);

        // Paused ourselves, we saw no error either.
        pass(60, None).await;
        assert_eq!(silence("b"), 0);
        pass(3, Some(&sight)).await;
        assert_eq!(silence("b"), 2);
    }
}
