//! Calls to the API server, each with a deadline.

use std::time::Duration;

use crate::text;

const DEADLINE: Duration = Duration::from_secs(10);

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
    call_within(DEADLINE, request).await
}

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
