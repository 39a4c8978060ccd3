//! Why a call was refused.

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
    /// The HTTP status, and the code that clients go by.
    pub fn code(&self) -> (u16, &'static str) {
        match self {
            Self::BadRequest(_) => (400, "badRequest"),
            Self::NotFound(_) => (404, "notFound"),
            Self::WrongMethod(_) => (405, "methodNotAllowed"),
            Self::Stopped(_) => (409, "stopped"),
            Self::Halted(Halt::Fenced(_)) => (409, "fenced"),
            Self::Halted(Halt::Damaged(_)) => (409, "journalDamaged"),
            Self::TooLarge(_) => (413, "tooLarge"),
            Self::Halted(Halt::Broken(_)) => (503, "unavailable"),
        }
    }
}

const LONGEST_NAME: usize = 512;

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
