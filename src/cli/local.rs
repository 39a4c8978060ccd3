//! `agentrun local`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Args, Subcommand};
use serde_json::Value;

use crate::{
    api::{DecisionAction, ProviderApi},
    inspect::{self, verbs::Of},
    local::{self, Folder, LocalRunRequest, Options, Replay},
    telemetry,
    terminal::{self, DataFormat},
    user_input::{
        decision::{Answer, Choice, EffectOutcomeArgs, MessageArgs},
        fork::ForkArgs,
        manifest::{json_argument, pair_argument},
    },
    web::Loopback,
};

const EXIT_CODES: &str = "Exit codes: 0 Succeeded; 1 Failed, Cancelled or an error; 2 wrong usage; 3 Escalated; \
                          4 waiting, with --no-wait; 130 or 143 interrupted. Of a replay: 3 diverged; 4 stopped.";

#[derive(Args)]
#[command(subcommand_negates_reqs = true, after_help = EXIT_CODES)]
#[command(override_usage = "agentrun local [OPTIONS] -- CMD...\n       \
                            agentrun local [OPTIONS] -f FILE [-- CMD...]\n       \
                            agentrun local --replay ID|FOLDER -- CMD...\n       \
                            agentrun local [--run-id ID] [--dir DIR] <COMMAND>")]
pub struct Local {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// The run's name. The default is the manifest's, or else comes from the command, the input and the directory
    #[arg(long, global = true, value_name = "ID")]
    run_id: Option<String>,
    /// Where runs are kept [default: .agentrun]
    #[arg(long, global = true, env = "AGENTRUN_DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentArgs,
    /// A folder, or s3://, gs:// or az://BUCKET[/PREFIX] with that cloud's variables [default: DIR/store]
    #[arg(long)]
    store: Option<String>,
    /// Exit when the run needs an approval, a signal or a message
    #[arg(long)]
    no_wait: bool,
    /// Delete the run's journal and start again; its effects will happen again
    #[arg(long)]
    fresh: bool,
    /// Run the agent once against a local run, or what `kubectl agentrun export` wrote, performing no effect
    #[arg(long, value_name = "ID|FOLDER", conflicts_with_all = ["file", "store", "set", "run_id", "no_wait", "fresh", "provider"])]
    replay: Option<PathBuf>,
    /// Replay from this checkpoint; 0 is the beginning
    #[arg(long, value_name = "N", requires = "replay")]
    from: Option<u64>,
    /// Wait for Enter before each replayed call
    #[arg(long, requires = "replay")]
    step: bool,
    /// The agent, and its arguments
    #[arg(last = true, value_name = "CMD", required_unless_present = "file")]
    command: Vec<String>,
}

/// What to run, for `local`, `rehearse` and `test` alike.
#[derive(Args)]
pub struct AgentArgs {
    /// A manifest with one AgentRun, whose agent's command is run without its image
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The run's input
    #[arg(long, value_name = "JSON|@FILE", value_parser = json_argument, allow_hyphen_values = true)]
    input: Option<Value>,
    /// Any field of an AgentRun's spec, such as budget.failures=2
    #[arg(long, value_name = "PATH=VALUE", value_parser = pair_argument)]
    set: Vec<(String, String)>,
    /// A variable for the agent, which wins over the manifest's
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair_argument)]
    env: Vec<(String, String)>,
    /// Give the agent a workspace that starts as a copy of this folder
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
    /// Put the gateway in front of this API, with the address and the key from its usual variables
    #[arg(long, value_name = "openai|anthropic", value_parser = provider_argument)]
    provider: Vec<ProviderApi>,
}

fn provider_argument(name: &str) -> Result<ProviderApi, &'static str> {
    let known = ProviderApi::ALL.into_iter().find(|api| api.short_name().eq_ignore_ascii_case(name));
    known.ok_or("it is neither openai nor anthropic; any other needs a ModelProvider in the file of -f")
}

impl AgentArgs {
    pub fn with(self, command: Vec<String>, run_id: Option<String>) -> LocalRunRequest {
        let Self { file, input, set, env, workspace, provider: providers } = self;
        LocalRunRequest {
            file,
            command,
            run_id,
            input,
            set,
            env,
            workspace,
            providers,
            manifest: Default::default(),
        }
    }
}

/// Runs `work` on a new Tokio runtime, and does not wait for threads that are still blocked, such as in a
/// read of the terminal.
pub fn block_on(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

// The run is chosen by the flags of `local` itself.
#[derive(Args)]
struct ThisRun {}

#[derive(Subcommand)]
enum Verb {
    /// Show where a run stands, and what it asks
    Status {
        /// Print the status as an AgentRun has it
        #[arg(long)]
        json: bool,
        /// Also show requests that are marked as sensitive
        #[arg(long, conflicts_with = "json")]
        show_sensitive: bool,
    },
    #[command(flatten)]
    Inspect(inspect::verbs::Verb<ThisRun>),
    /// Print what the agent has printed, across attempts
    Logs {
        #[command(flatten)]
        of: Of<ThisRun>,
        /// Only this attempt
        #[arg(long, value_name = "N")]
        attempt: Option<u32>,
        /// Only the last lines of each attempt
        #[arg(long, value_name = "LINES")]
        tail: Option<u32>,
    },
    /// Serve the web view of all runs on loopback
    Ui(Loopback),
    /// Approve what the run asks
    Approve(Answer),
    /// Reject what the run asks
    Reject(Answer),
    /// Send a signal, also before the run waits for it
    Signal(Answer),
    /// Send a message to a run that takes a queue of them
    Send(MessageArgs),
    /// Show the run with its children, and what they have used in all
    Tree {
        /// Print it as data
        #[arg(short, long)]
        output: Option<DataFormat>,
    },
    /// Make a new run that starts from a checkpoint of this one, and print its id
    Fork {
        #[command(flatten)]
        fork: ForkArgs,
        /// The fork's run id [default: a generated one]
        #[arg(long = "as", value_name = "ID")]
        fork_id: Option<String>,
        /// Do not ask, whatever effects it crosses
        #[arg(short, long)]
        yes: bool,
    },
    /// Say whether an effect in doubt has happened
    Resolve {
        #[command(flatten)]
        answer: Answer,
        #[command(flatten)]
        finding: EffectOutcomeArgs,
    },
    /// Refill the budgets of an escalated run
    Retry,
    /// Go back to a checkpoint, or with 0 to the beginning; effects stay
    Rewind { checkpoint: u64 },
    /// End the run
    Cancel,
}

impl Local {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if self.replay.is_none()
            && let Err(warning) = telemetry::start()
        {
            terminal::note(&format!("agentrun: {warning}"));
        }
        let ended = block_on(self.dispatch());
        telemetry::flush();
        ended
    }

    async fn dispatch(self) -> anyhow::Result<ExitCode> {
        let Self { verb, run_id, dir, agent, store, no_wait, fresh, replay, from, step, command } = self;
        let request = agent.with(command, run_id);
        let Some(verb) = verb else {
            return match replay {
                Some(folder) => local::replay_in(dir, request, Replay { folder, from, step }).await,
                None => local::run(request, Options { dir, store, no_wait, fresh }).await,
            };
        };
        let run_id = if request.file.is_some() { Some(request.run_id()?) } else { request.run_id };
        let folder = if matches!(verb, Verb::Ui(_)) {
            Folder::new(dir, "")?
        } else {
            Folder::find(dir, run_id.as_deref())?
        };
        let choice = match verb {
            Verb::Status { json, show_sensitive } => return status(&folder, json, show_sensitive).await,
            Verb::Inspect(verb) => return verb.run(folder.reader().await?).await.map(|()| ExitCode::SUCCESS),
            Verb::Logs { of, attempt, tail } => return logs(&folder, attempt, tail, of.show_sensitive).await,
            Verb::Ui(loopback) => return local::ui(folder, loopback).await.map(|()| ExitCode::SUCCESS),
            Verb::Send(message) => {
                return local::send_message(&folder, &message).await.map(|()| ExitCode::SUCCESS);
            }
            Verb::Tree { output } => return tree(&folder, output),
            Verb::Fork { fork, fork_id, yes } => {
                return local::fork(&folder, &fork, fork_id.as_deref(), yes)
                    .await
                    .map(|()| ExitCode::SUCCESS);
            }
            Verb::Approve(answer) => answer.to(DecisionAction::Approve),
            Verb::Reject(answer) => answer.to(DecisionAction::Reject),
            Verb::Signal(answer) => answer.to(DecisionAction::Signal),
            Verb::Resolve { answer, finding } => answer.to(finding.action()),
            Verb::Retry => Choice::new(DecisionAction::Retry),
            Verb::Cancel => Choice::new(DecisionAction::Cancel),
            Verb::Rewind { checkpoint } => {
                Choice { checkpoint: Some(checkpoint), ..Choice::new(DecisionAction::Rewind) }
            }
        };
        local::decide(&folder, choice).await.map(|()| ExitCode::SUCCESS)
    }
}

async fn status(folder: &Folder, json: bool, show_sensitive: bool) -> anyhow::Result<ExitCode> {
    let mut text = Vec::new();
    if json {
        let status = folder.load()?.context("the run is gone")?.run.status.unwrap_or_default();
        writeln!(text, "{}", crate::util::text::printable_json(&serde_json::to_string_pretty(&status)?))?;
    } else {
        local::describe(&mut text, folder, show_sensitive).await?;
    }
    super::client::print(&text).map(|_| ExitCode::SUCCESS)
}

fn tree(folder: &Folder, format: Option<DataFormat>) -> anyhow::Result<ExitCode> {
    let (top, all) = (folder.load()?.context("the run is gone")?.run, folder.runs().map(|saved| saved.run));
    inspect::Tree::of(&top, &all.collect::<Vec<_>>()).print(format).map(|()| ExitCode::SUCCESS)
}

async fn logs(
    folder: &Folder,
    only: Option<u32>,
    tail: Option<u32>,
    reveal: bool,
) -> anyhow::Result<ExitCode> {
    let reader = folder.reader().await?;
    for attempt in only.unwrap_or(1)..=only.unwrap_or(reader.latest_attempt()) {
        terminal::note(&format!("--- attempt {attempt}"));
        reader.print_log(attempt, tail, reveal).await?;
    }
    Ok(ExitCode::SUCCESS)
}
