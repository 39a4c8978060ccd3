//! `agentrun rehearse`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;

use super::local::{AgentArgs, block_on};
use crate::{
    api::{DecisionAction, parse_duration},
    local::rehearse::{self, Answer, Answers, Kill, Options, Selection},
};

const AFTER_HELP: &str = "The agent's effects really happen in every run, so point it at test services.\n\n\
                          Exit codes: 0 no difference; 1 the agent does not succeed with no kill, or an error; \
                          2 wrong usage; 3 a difference; 130 interrupted.";
const ANSWER: &str = "KEY[=JSON]";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
#[command(override_usage = "agentrun rehearse [OPTIONS] -- CMD...\n       \
                            agentrun rehearse [OPTIONS] -f FILE [-- CMD...]")]
pub struct Rehearse {
    #[command(flatten)]
    agent: AgentArgs,
    /// What the id of each run starts with [default: rehearsal]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Keep the runs in a new folder within this one [default: they are removed]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Keep the journals in this folder, or in s3://, gs:// or az://BUCKET[/PREFIX]
    #[arg(long)]
    store: Option<String>,
    /// As for `agentrun local`, and always so here
    #[arg(long, hide = true)]
    no_wait: bool,
    /// As for `agentrun local`, and always so here
    #[arg(long, hide = true)]
    fresh: bool,

    #[command(flatten)]
    answers: AnswerArgs,

    /// Try only so many kills, chosen at random; the one at the end is always among them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Trials")]
    sample: Option<u32>,
    /// Choose the same sample as an earlier rehearsal did
    #[arg(long, requires = "sample", help_heading = "Trials")]
    seed: Option<u64>,
    /// Try only this kill: before-N, after-N or end; may be repeated
    #[arg(long, value_name = "POINT", help_heading = "Trials")]
    kill: Vec<Kill>,
    /// Shell text that puts your test services back, before each run
    #[arg(long, value_name = "CMD", help_heading = "Trials")]
    reset: Option<String>,
    /// How long one run may take [default: any time for the first, then ten times that and a minute]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Trials")]
    timeout: Option<Duration>,
    /// How many attempts one run may take
    #[arg(long, value_name = "N", default_value_t = 100, help_heading = "Trials")]
    max_attempts: u32,
    /// Show the agent's output, and each change of its status
    #[arg(short, long, help_heading = "Trials")]
    verbose: bool,

    /// Compare this file or folder too, besides the workspace and the working directory
    #[arg(long, value_name = "PATH", help_heading = "Comparing")]
    watch: Vec<PathBuf>,
    /// Shell text that prints a line for each thing that a test service has done; a kill must add none
    #[arg(long, value_name = "CMD", help_heading = "Comparing")]
    ledger: Option<String>,
    /// Leave out these files, as with spec.workspace.exclude
    #[arg(long, value_name = "GLOB", help_heading = "Comparing")]
    ignore_file: Vec<String>,
    /// Leave out this part of the outputs, such as stats.seconds
    #[arg(long, value_name = "PATH", help_heading = "Comparing")]
    ignore_output: Vec<String>,

    /// The agent, and its arguments
    #[arg(last = true, value_name = "CMD", required_unless_present = "file")]
    command: Vec<String>,
}

/// The answers to an agent's requests, for `rehearse` and `test` alike.
#[derive(Args)]
pub struct AnswerArgs {
    /// Approve the approvals that this key or glob matches, or all of them
    #[arg(long, value_name = ANSWER, num_args = 0..=1, default_missing_value = "*", help_heading = "Answers")]
    approve: Vec<Answer>,
    /// Reject the approvals that this key or glob matches, or all of them
    #[arg(long, value_name = ANSWER, num_args = 0..=1, default_missing_value = "*", help_heading = "Answers")]
    reject: Vec<Answer>,
    /// Send this signal once the agent waits for it
    #[arg(long, value_name = ANSWER, help_heading = "Answers")]
    signal: Vec<Answer>,
    /// Send this message once the agent waits for the next under its key; repeat it for each, in order
    #[arg(long, value_name = ANSWER, help_heading = "Answers")]
    message: Vec<Answer>,
    /// If its outcome is unknown, take this effect to have happened, with this result
    #[arg(long, value_name = ANSWER, help_heading = "Answers")]
    applied: Vec<Answer>,
    /// If its outcome is unknown, take this effect not to have happened
    #[arg(long, value_name = "KEY", help_heading = "Answers")]
    not_applied: Vec<Answer>,
}

impl AnswerArgs {
    pub fn parse(self) -> anyhow::Result<Answers> {
        Answers::new([
            (DecisionAction::Approve, self.approve),
            (DecisionAction::Reject, self.reject),
            (DecisionAction::Signal, self.signal),
            (DecisionAction::MarkApplied, self.applied),
            (DecisionAction::MarkNotApplied, self.not_applied),
        ])
        .map(|answers| answers.with_messages(self.message))
    }
}

impl Rehearse {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selection = match self.sample {
            _ if !self.kill.is_empty() => Selection::Named(self.kill),
            Some(size) => {
                let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
                Selection::Sample { size: size as usize, seed }
            }
            None => Selection::All,
        };
        let options = Options {
            dir: self.dir,
            store: self.store,
            answers: self.answers.parse()?,
            selection,
            reset: self.reset,
            timeout: self.timeout,
            max_attempts: self.max_attempts,
            verbose: self.verbose,
            watch: self.watch,
            ledger: self.ledger,
            ignored_files: self.ignore_file,
            ignored_outputs: self.ignore_output,
        };
        block_on(rehearse::rehearse(self.agent.with(self.command, self.run_id), options))
    }
}
