//! The errors that a caller tells apart from a failure to read.

/// What was asked for is shown only on request.
#[derive(Debug, thiserror::Error)]
#[error("the run has handled sensitive data, which its {0} may hold; --show-sensitive shows it")]
pub struct Sensitive(pub &'static str);

/// The run has no such thing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);
