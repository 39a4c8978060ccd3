//! Keeps work on large data from holding up a thread's other tasks, the Lease's renewal among them.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Past this size, reading JSON takes long enough to matter.
pub const LARGE_JSON: usize = 4 << 20;

/// For work that borrows: the thread's other tasks move to another for the while.
pub fn heavy<T>(size: usize, work: impl FnOnce() -> T) -> T {
    let threaded =
        || Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread);
    if size >= LARGE_JSON && threaded() { tokio::task::block_in_place(work) } else { work() }
}

/// For a future that does heavy work when it is polled. It is boxed, as the AWS SDK's take tens of kilobytes.
pub fn heavy_polls<F: Future>(size: usize, work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    std::future::poll_fn(move |context| heavy(size, || work.as_mut().poll(context)))
}

/// For work that owns its data, and of which one task may have several under way.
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
            let (tell, hear) = mpsc::channel();
            tokio::spawn(async move { tell.send(()) });
            hear.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(tokio::spawn(work).await.unwrap(), Ok(()));
    }
}
