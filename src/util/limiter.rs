//! Limits how much work runs at once, without letting work that hangs block the rest.

use std::time::Duration;

use tokio::sync::Semaphore;

pub struct ConcurrencyLimiter {
    free: Semaphore,
    longest: Duration,
}

impl ConcurrencyLimiter {
    /// Allows `at_once` tasks. One that takes longer than `longest` keeps running, but frees its permit.
    pub const fn new(at_once: usize, longest: Duration) -> Self {
        Self { free: Semaphore::const_new(at_once), longest }
    }

    /// Runs the work once a permit is free, in arrival order. `begin` is called only
    /// then, so waiting takes almost no memory.
    pub async fn take<F: Future>(&self, begin: impl FnOnce() -> F) -> F::Output {
        let turn = self.free.acquire().await;
        let mut work = Box::pin(begin());
        if let Ok(output) = tokio::time::timeout(self.longest, &mut work).await {
            return output;
        }
        drop(turn);
        work.await
    }
}
