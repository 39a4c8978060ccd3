//! Keeps work on large data from holding up a thread's other tasks, the Lease's renewal among them.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Past this size, reading JSON takes long enough to matter.
pub const LARGE_JSON: usize = 4 << 20;

/// Runs CPU-heavy work that borrows its data. If `size` is large, the thread's other
/// tasks first move to another thread.
pub fn heavy<T>(size: usize, work: impl FnOnce() -> T) -> T {
    let threaded =
        || Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread);
    if size >= LARGE_JSON && threaded() { tokio::task::block_in_place(work) } else { work() }
}

/// Wraps each poll of a future in [`heavy`]. The future is boxed, as the AWS SDK's take tens of kilobytes.
pub fn heavy_polls<F: Future>(size: usize, work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    std::future::poll_fn(move |context| heavy(size, || work.as_mut().poll(context)))
}

/// Runs CPU-heavy work that owns its data, on a blocking thread if `size` is large. Unlike with [`heavy`],
/// one task can have several under way.
pub async fn off_thread<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    if size < 1 << 20 {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn the_only_worker_runs_other_tasks_during_a_heavy_poll() {
        let work = heavy_polls(LARGE_JSON, async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send(()) });
            receiver.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(tokio::spawn(work).await.unwrap(), Ok(()));
    }
}
