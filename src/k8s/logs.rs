//! Reads a container's log as a stream, since it may be far larger than what is kept of it.

use futures::{AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::LogParams};

/// A longer line comes in parts.
pub const LONGEST_LINE: u64 = 1 << 20;
/// What a kubelet sends, as if it were the log, for a container that it has just removed.
const REMOVED: &[u8] = b"unable to retrieve container logs for ";

/// Whether the first line of a log says only that there is none.
pub fn is_removed(first_line: &[u8]) -> bool {
    first_line.starts_with(REMOVED) && !first_line.ends_with(b"\n")
}

/// Passes each line of a log to `take`, with its line break. The caller sets the deadline.
pub async fn read_lines(
    pods: &Api<Pod>,
    pod: &str,
    params: &LogParams,
    mut take: impl FnMut(&[u8]),
) -> kube::Result<()> {
    let (mut log, mut line) = (std::pin::pin!(pods.log_stream(pod, params).await?), Vec::new());
    loop {
        line.clear();
        let read = log.as_mut().take(LONGEST_LINE).read_until(b'\n', &mut line).await;
        if read.map_err(kube::Error::ReadEvents)? == 0 || is_removed(&line) {
            return Ok(());
        }
        take(&line);
    }
}
