//! Why a call was refused.

use schemars::JsonSchema;
use serde::Serialize;

use crate::journal::Halt;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    WrongMethod(String),
    /// The attempt is over: the agent has completed, failed or been stopped.
    #[error("{0}")]
    Stopped(String),
    #[error(transparent)]
    Halted(#[from] Halt),
}

impl CallError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::BadRequest(_) => ErrorCode::BadRequest,
            Self::NotFound(_) => ErrorCode::NotFound,
            Self::WrongMethod(_) => ErrorCode::MethodNotAllowed,
            Self::Stopped(_) => ErrorCode::Stopped,
            Self::Halted(Halt::Fenced(_)) => ErrorCode::Fenced,
            Self::Halted(Halt::Damaged(_)) => ErrorCode::JournalDamaged,
            Self::TooLarge(_) => ErrorCode::TooLarge,
            Self::Halted(Halt::Broken(_)) => ErrorCode::Unavailable,
        }
    }
}

/// What a client goes by.
///
/// - `badRequest` (400), `notFound` (404), `methodNotAllowed` (405), `tooLarge` (413): the call is wrong.
/// - `stopped` (409): the attempt was stopped, or has ended in another way.
/// - `fenced` (409): the attempt may no longer write.
/// - `journalDamaged` (409): the run is being escalated.
/// - `unavailable` (503): send the call again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ErrorCode {
    BadRequest,
    NotFound,
    MethodNotAllowed,
    Stopped,
    Fenced,
    JournalDamaged,
    TooLarge,
    Unavailable,
}

impl ErrorCode {
    pub fn http_status(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::Stopped => 409,
            Self::Fenced => 409,
            Self::JournalDamaged => 409,
            Self::TooLarge => 413,
            Self::Unavailable => 503,
        }
    }
}

/// The body of every reply other than a 200.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody {
    error: ErrorDetail,
}

/// Why a call was refused.
#[derive(Serialize, JsonSchema)]
struct ErrorDetail {
    code: ErrorCode,
    /// The cause, for a person. Its wording may change.
    message: String,
}

impl From<&CallError> for ErrorBody {
    fn from(error: &CallError) -> Self {
        Self { error: ErrorDetail { code: error.code(), message: error.to_string() } }
    }
}

const LONGEST_NAME: usize = 512;

/// Refuses a key or a name that is empty, too long, or has control characters.
pub fn check_name(field: &str, name: &str) -> Result<(), CallError> {
    if name.len() > LONGEST_NAME {
        return Err(CallError::TooLarge(format!(
            "{field} has {} bytes; the limit is {LONGEST_NAME} bytes",
            name.len()
        )));
    }
    if name.is_empty() || name.contains(char::is_control) {
        return Err(CallError::BadRequest(format!("{field} must not be empty or hold control characters")));
    }
    Ok(())
}
