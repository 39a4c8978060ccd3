//! Turns a command's result into its exit code.

use std::process::ExitCode;

use super::client;

/// What a verb exits with when its attempt is over and the agent should exit too: EX_TEMPFAIL.
const STOP: u8 = 75;
/// What `approval`, `join` and `value get` exit with on an error, since 1 is an answer of theirs: EX_SOFTWARE.
const NO_ANSWER: u8 = 70;

/// Prints the error, if there is one. With `answers_by_exit_code`, 1 is an answer and cannot stand for an error.
pub fn code(result: anyhow::Result<ExitCode>, answers_by_exit_code: bool) -> ExitCode {
    result.unwrap_or_else(|error| {
        if error.is::<crate::terminal::StdoutClosed>() {
            return ExitCode::SUCCESS;
        }
        eprintln!("agentrun: {}", crate::util::text::printable(&format!("{error:#}")));
        match error {
            _ if error.is::<client::Stop>() => ExitCode::from(STOP),
            _ if answers_by_exit_code && !error.is::<client::NotFound>() => ExitCode::from(NO_ANSWER),
            _ => ExitCode::FAILURE,
        }
    })
}
