//! Calls to the API server, each with a deadline.

use std::time::Duration;

use crate::util::{limiter::ConcurrencyLimiter, text};

const DEADLINE: Duration = Duration::from_secs(10);

/// Each call under way has a connection of its own. Hundreds of TLS handshakes at once, as after an
/// election, would all miss their deadlines and be tried again together.
static TURNS: ConcurrencyLimiter = ConcurrencyLimiter::new(24, LONGEST_TURN);
/// A call that takes longer lets another start, so that one namespace's slow webhook stops nobody else.
const LONGEST_TURN: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    /// A write may have happened all the same.
    #[error("cannot use the API server: {0}")]
    Failed(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Failed(_) => None,
        }
    }
}

/// kube would repeat a write up to 15 times, long after what it was based on had changed.
pub fn client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(3));
    config.try_into()
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    TURNS.take(|| call_within(DEADLINE, request)).await
}

/// It does not wait for a turn, which suits the renewal of a Lease.
pub async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(deadline, Box::pin(request)).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => Err(ApiError::Refused(status)),
        Ok(Err(error)) => Err(ApiError::Failed(text::root_cause(&error))),
        Err(_) => Err(ApiError::Failed(format!("no answer in {deadline:?}"))),
    }
}

/// Makes a refusal with one of these HTTP codes into `None`.
pub fn unless<T>(codes: &[u16], result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_calls_that_hang_begins_in_turns_and_each_gets_its_whole_deadline() {
        let (began, starts) = (Instant::now(), parking_lot::Mutex::new(Vec::new()));
        let hang = async || {
            starts.lock().push(began.elapsed().as_secs());
            std::future::pending::<kube::Result<()>>().await
        };
        futures::future::join_all((0..72).map(|_| call(hang()))).await;
        assert_eq!(*starts.lock(), [[0; 24], [1; 24], [2; 24]].concat());
        assert_eq!(began.elapsed(), 2 * LONGEST_TURN + DEADLINE);
    }
}
