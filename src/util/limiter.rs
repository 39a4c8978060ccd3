//! Lets only so much work go on at once, without letting work that hangs stop the rest.

use std::time::Duration;

use tokio::sync::Semaphore;

pub struct ConcurrencyLimiter {
    free: Semaphore,
    longest: Duration,
}

impl ConcurrencyLimiter {
    /// Work that takes longer than `longest` goes on, and lets other work begin.
    pub const fn new(at_once: usize, longest: Duration) -> Self {
        Self { free: Semaphore::const_new(at_once), longest }
    }

    /// First come, first served. `begin` is called when the turn has come, so waiting takes almost no memory.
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
