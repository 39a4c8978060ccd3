//! Calls to the API server, each with a deadline.

use std::time::Duration;

use crate::util::{limiter::ConcurrencyLimiter, text};

const DEADLINE: Duration = Duration::from_secs(10);

/// Limits concurrent calls, each of which has its own connection. Hundreds of TLS handshakes at once, as
/// after an election, would all miss their deadlines and be retried together.
static LIMITER: ConcurrencyLimiter = ConcurrencyLimiter::new(24, MAX_PERMIT_HOLD);
/// A call that takes longer frees its permit, so that one namespace's slow webhook blocks no other namespace.
const MAX_PERMIT_HOLD: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server answered with an error status.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    /// The call got no usable answer. A write may still have been applied.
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

/// Builds a client without kube's retries, which would repeat a write up to 15 times,
/// long after what it was based on had changed.
pub fn client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(3));
    config.try_into()
}

/// Makes a call with the default deadline, within the limit on concurrent calls.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    LIMITER.take(|| call_within(DEADLINE, request)).await
}

/// Makes a call that bypasses the limit on concurrent calls, as the renewal of a Lease must.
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
pub fn ignore_codes<T>(codes: &[u16], result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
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
        assert_eq!(began.elapsed(), 2 * MAX_PERMIT_HOLD + DEADLINE);
    }
}
