//! The in-pod verbs that wait.

use std::process::ExitCode;

use clap::Subcommand;
use serde_json::{Value, json};

use super::client::{Client, print, unless_stopped};

#[derive(Subcommand)]
pub enum Wait {
    /// Ask a person; print their answer as JSON, and exit with 1 if they reject
    Approval {
        key: String,
        /// What is approved; another subject is asked about again
        #[arg(long, allow_hyphen_values = true)]
        subject: Option<String>,
        /// More for the person to read, which may change
        #[arg(long, allow_hyphen_values = true)]
        details: Option<String>,
        /// Escalate the run if nobody has answered after this long
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
        /// Keep the subject, and the agent's output, out of the run's status
        #[arg(long)]
        sensitive: bool,
    },
    /// Wait for a Signal; print it as JSON
    Signal {
        key: String,
        /// Escalate the run if it has not come after this long
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
    },
    /// Wait for a message of a queue; print it as JSON
    Receive {
        key: String,
        /// Which message, from 1
        number: u64,
        /// Text to show as the reply to the message before
        #[arg(long, allow_hyphen_values = true)]
        reply: Option<String>,
        /// Escalate the run if it has not come after this long
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
        /// Keep the reply, and the agent's output, out of the run's status
        #[arg(long)]
        sensitive: bool,
    },
    /// Sleep with no pod; the time counts from the first call with this key
    Sleep { key: String, duration: String },
}

impl Wait {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let request = match &self {
            Self::Approval { key, subject, details, timeout, sensitive } => {
                json!({"kind": "approval", "key": key, "subject": subject, "details": details, "timeout": timeout, "sensitive": sensitive})
            }
            Self::Signal { key, timeout } => json!({"kind": "signal", "key": key, "timeout": timeout}),
            Self::Receive { key, number, reply, timeout, sensitive } => {
                json!({"kind": "message", "key": key, "number": number, "reply": reply, "timeout": timeout, "sensitive": sensitive})
            }
            Self::Sleep { key, duration } => json!({"kind": "sleep", "key": key, "duration": duration}),
        };
        let reply = unless_stopped(Client::from_env()?.post_with("/v1/waits", &request, &[])?)?;
        if !matches!(self, Self::Sleep { .. }) {
            print(&[&reply[..], b"\n"].concat())?;
        }
        let rejected = serde_json::from_slice::<Value>(&reply)?["approved"] == false;
        Ok(if rejected { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
