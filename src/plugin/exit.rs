//! The plugin's exit codes.

use std::process::ExitCode;

/// The exit codes other than 0 for success, 1 for an error and 2 for wrong usage.
#[derive(Clone, Copy)]
pub enum Exit {
    Escalated = 3,
    TimedOut = 4,
    Failed = 5,
    Refused = 6,
    Unhealthy = 7,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// The result of a command: its exit code, or an error.
pub type Outcome = anyhow::Result<ExitCode>;
