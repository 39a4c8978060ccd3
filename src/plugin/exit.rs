//! The plugin's exit codes.

use std::{process::ExitCode, time::Duration};

use kube::ResourceExt;

use crate::{
    api::{AgentRunDecision, DecisionPhase},
    remote::decision,
    util::text,
};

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

/// A decision's outcome in words, and the exit code if the outcome is not a success.
pub fn verdict(decision: &AgentRunDecision, timeout: Duration) -> (String, Option<Exit>) {
    let (status, action) = (decision::status(decision), decision.spec.action);
    match status.phase {
        DecisionPhase::Applied => (format!("{action} applied"), None),
        DecisionPhase::Refused => (
            format!("{action} refused as {}: {}", status.reason, text::printable(&status.message)),
            Some(Exit::Refused),
        ),
        DecisionPhase::Pending if timeout.is_zero() => {
            (format!("{action} sent as {}", decision.name_any()), None)
        }
        DecisionPhase::Pending => {
            let message = format!(
                "{action} is still pending as {}, and acts when the operator can take it up",
                decision.name_any()
            );
            (message, Some(Exit::TimedOut))
        }
    }
}
