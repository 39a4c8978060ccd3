//! `agentrun test`, on which the clients' test helpers are built, and `agentrun attach`.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::Args;

use super::{
    local::{AgentArgs, block_on},
    rehearse::AnswerArgs,
};
use crate::{
    api::parse_duration,
    local::rehearse::{self, KeyPattern, Moment, Options, Selection},
};

const AFTER_HELP: &str = "Exit codes: 0 the report is written, however the run has ended; 1 an error; 2 wrong usage; \
                          130 interrupted.";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Test {
    /// Write the run's status, outputs and calls to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: PathBuf,
    #[command(flatten)]
    agent: AgentArgs,
    /// How long the run may take [default: any time]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// How many attempts the run may take
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_attempts: u32,
    #[command(flatten)]
    answers: AnswerArgs,

    /// Kill the agent once, as it calls a step that this key or glob matches
    #[arg(long, value_name = "KEY", help_heading = "Crashes")]
    crash_before: Vec<KeyPattern>,
    /// Kill it once such a step's work is done, so that its result is lost
    #[arg(long, value_name = "KEY", help_heading = "Crashes")]
    crash_during: Vec<KeyPattern>,
    /// Kill it once such a step's result is stored, before it is told
    #[arg(long, value_name = "KEY", help_heading = "Crashes")]
    crash_after: Vec<KeyPattern>,

    /// The agent, and its arguments
    #[arg(last = true, value_name = "CMD", required_unless_present = "file")]
    command: Vec<String>,
}

impl Test {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let crashes = [
            (Moment::Before, self.crash_before),
            (Moment::During, self.crash_during),
            (Moment::After, self.crash_after),
        ];
        let crashes = crashes.into_iter().flat_map(|(at, keys)| keys.into_iter().map(move |key| (at, key)));
        let options = Options {
            dir: None,
            store: None,
            answers: self.answers.parse()?,
            selection: Selection::All,
            reset: None,
            timeout: self.timeout,
            max_attempts: self.max_attempts,
            verbose: true,
            watch: Vec::new(),
            ledger: None,
            ignored_files: Vec::new(),
            ignored_outputs: Vec::new(),
        };
        let request = self.agent.with(self.command, Some("test".into()));
        block_on(rehearse::test(request, options, crashes.collect(), &self.report))
    }
}

/// Stands in for an agent that runs inside a test's own process, which listens on `socket`. That process is
/// sent this one's environment, and answers with the exit code. A kill reaches it as a closed connection.
pub fn attach(socket: PathBuf) -> anyhow::Result<ExitCode> {
    let mut test =
        UnixStream::connect(&socket).with_context(|| format!("no test is at {}", socket.display()))?;
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let environment: BTreeMap<_, _> = std::env::vars_os().filter_map(text).collect();
    test.write_all(format!("{}\n", serde_json::to_string(&environment)?).as_bytes())?;
    // The wait is as long as the attempt, which `agentrun test --timeout` limits.
    let mut code = String::new();
    BufReader::new(test.take(16)).read_line(&mut code)?;
    Ok(ExitCode::from(code.trim().parse::<u8>().context("the test has sent no exit code")?))
}
