//! Reads the log of an attempt that is ending.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::LogParams};

use crate::{
    journal::LONGEST_LOG,
    k8s::{ApiError, call_within, logs},
    util::limiter::ConcurrencyLimiter,
};

/// The timeout for reading an agent's log. It is short, since the log only informs a person and the next
/// attempt waits for it.
const LOG_DEADLINE: Duration = Duration::from_secs(3);
/// How many lines are read of a log that is too long for that.
const FALLBACK_LINES: i64 = 200;
/// Each read holds megabytes, and thousands of runs may end at once. One from a lost node soon gives up its turn.
static READS: ConcurrencyLimiter = ConcurrencyLimiter::new(8, Duration::from_millis(500));

/// The end of a container's log: all of it, or more than a journal keeps.
pub async fn read(pods: Api<Pod>, pod: &str, container: Option<String>) -> Result<Vec<u8>, ApiError> {
    READS.take(|| read_end(pods, pod, container)).await
}

/// The API can give a log's last lines but not its last bytes, so this reads all and keeps the end.
async fn read_end(pods: Api<Pod>, pod: &str, container: Option<String>) -> Result<Vec<u8>, ApiError> {
    let mut end = Vec::new();
    let whole = LogParams { container, ..LogParams::default() };
    let keep_end = |line: &[u8]| {
        if end.len() > 2 * LONGEST_LOG {
            end.drain(..LONGEST_LOG);
        }
        end.extend_from_slice(line);
    };
    match call_within(LOG_DEADLINE, logs::read_lines(&pods, pod, &whole, keep_end)).await {
        // The log is too long to get to its end in time.
        Err(_) if !end.is_empty() => {
            end = b"[agentrun: the log could not be read in time; these are its last lines]\n".into()
        }
        read => return read.map(|()| end),
    }
    let last =
        LogParams { tail_lines: Some(FALLBACK_LINES), limit_bytes: Some(2 * LONGEST_LOG as i64), ..whole };
    call_within(LOG_DEADLINE, logs::read_lines(&pods, pod, &last, |line| end.extend_from_slice(line)))
        .await?;
    Ok(end)
}
