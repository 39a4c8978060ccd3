//! `agentrun-verbs`: the small program that each pod gets as its `agentrun`. Copying the whole one would be most of
//! what the runtime adds to a start.

use std::{ffi::OsString, os::unix::process::CommandExt, path::Path, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::Parser;

use super::{client::Client, exit, in_pod::Command};
use crate::handoff::{AGENT_PORT, WHOLE_PROGRAM, WHOLE_PROGRAM_PATH};

/// The verbs of an agent that runs in an AgentRun.
///
/// They wait through outages, and exit with 75 when the agent should exit. The other commands of `agentrun` work
/// here too, and take a moment longer the first time.
#[derive(Parser)]
#[command(name = "agentrun", version)]
enum Program {
    #[command(flatten)]
    Own(Command),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

pub fn main() -> ExitCode {
    match Program::parse() {
        Program::Own(command) => command.run(),
        Program::Other(words) => exit::code(run_whole_program(words), false),
    }
}

/// Has the runtime install the whole program, and becomes that.
fn run_whole_program(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    if !Path::new(WHOLE_PROGRAM).exists() {
        let runtime = Client::new(format!("http://127.0.0.1:{AGENT_PORT}"), Duration::from_secs(10));
        let command = words.first().cloned().unwrap_or_default();
        runtime.post(WHOLE_PROGRAM_PATH, &[]).with_context(|| {
            format!("{command:?} is no verb, and the runtime has not given the other commands")
        })?;
    }
    Err(std::process::Command::new(WHOLE_PROGRAM).args(words).exec())
        .with_context(|| format!("cannot run {WHOLE_PROGRAM}"))
}
