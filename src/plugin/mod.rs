//! `kubectl agentrun`. It acts with the rights of the person who runs it, and has none of its own.

mod archive;
pub(crate) mod bulk;
pub(crate) mod completion;
mod convert;
mod describe;
mod doctor;
mod exit;
mod flags;
mod fork;
mod history;
mod list;
mod logs;
mod outputs;
mod past;
mod send;
mod submit;
mod tree;
mod trigger;
mod ui;
mod validate;
mod verbs;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Outcome;
use crate::{
    inspect,
    remote::cluster::{Cluster, Connection},
    terminal,
    util::text,
};

const EXIT_CODES: &str = "Exit codes: 1 an error; 2 wrong usage; 3 the run is Escalated; 4 the wait timed out; \
                          5 the run Failed or was Cancelled; 6 a decision was refused; 7 verify, validate or doctor found a problem.";

/// See and steer AgentRuns.
#[derive(Parser)]
#[command(name = "kubectl-agentrun", bin_name = "kubectl agentrun", version, after_help = EXIT_CODES)]
// As in kubectl, the last of a repeated flag counts.
#[command(args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Create a run, or join the one of that name
    Submit(Box<submit::Submit>),
    /// Make a run from a CronAgentRun now
    Trigger(trigger::Trigger),
    /// Start a new run from a checkpoint of another, after listing the effects since
    Fork(Box<fork::Fork>),
    /// List runs, and sum up those that need a person
    #[command(visible_aliases = ["ls", "get"])]
    List(list::List),
    /// Tell what happened to a run, and what to type next
    Describe(describe::Describe),
    /// Show a run with the runs that it has spawned, and what they have used in all
    Tree(tree::ShowTree),
    /// Follow one run until it ends or escalates, or the changes of many
    Watch(watch::Watch),
    /// Print the agent's output, across attempts
    Logs(logs::Logs),
    /// Print the whole outputs of a run that has succeeded
    Outputs(outputs::Outputs),
    #[command(flatten)]
    History(inspect::verbs::Verb<history::RunName>),
    #[command(flatten)]
    Decide(verbs::Verb),
    /// Send a message to a run that takes a queue of them
    Send(send::Send),
    #[command(flatten)]
    Archive(archive::Verb),
    /// Add up the tokens, cost and other counters of the runs in the stores
    Usage(past::Usage),
    /// Remove the journals of runs that finished long ago; their run ids stay taken
    Prune(past::Prune),
    /// Check the installation and this namespace's stores, and say what to fix
    Doctor(doctor::Doctor),
    /// Check manifests as the API server and the operator would, with no cluster
    Validate(validate::Validate),
    /// Print a Job's manifest as an AgentRun's, or a CronJob's as a CronAgentRun's, and name what is dropped
    Convert(convert::Convert),
    /// Serve the web view on loopback
    Ui(ui::Ui),
    /// Print a script that completes commands and run names
    Completion(completion::Completion),
}

pub fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(dispatch());
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        if error.is::<terminal::StdoutClosed>() {
            return ExitCode::SUCCESS;
        }
        terminal::note(&format!("error: {}", text::printable(&format!("{error:#}"))));
        ExitCode::FAILURE
    })
}

async fn dispatch() -> Outcome {
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    if let Some((completion::VERB, words)) = words.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        return completion::complete(Cli::command(), words).await;
    }
    let Cli { command, connection } = Cli::parse();
    let connect = || Cluster::connect(&connection);
    match command {
        Command::Completion(completion) => completion.run(Cli::command()),
        Command::Validate(validate) => validate.run(),
        Command::Convert(convert) => convert.run(),
        Command::Submit(submit) => submit.run(&connect().await?).await,
        Command::Trigger(trigger) => trigger.run(&connect().await?).await,
        Command::Fork(fork) => fork.run(&connect().await?).await,
        Command::Tree(tree) => tree.run(&connect().await?).await,
        Command::Send(send) => send.run(&connect().await?).await,
        Command::List(list) => list.run(&connect().await?).await,
        Command::Describe(describe) => describe.run(&connect().await?).await,
        Command::Watch(watch) => watch.run(&connect().await?).await,
        Command::Logs(logs) => logs.run(&connect().await?).await,
        Command::Outputs(outputs) => outputs.run(&connect().await?).await,
        Command::History(verb) => history::run(verb, &connect().await?).await,
        Command::Usage(usage) => usage.run(&connect().await?).await,
        Command::Prune(prune) => prune.run(&connect().await?).await,
        Command::Decide(verb) => verb.run(&connect().await?).await,
        Command::Archive(verb) => verb.run(&connect().await?).await,
        Command::Doctor(doctor) => doctor.run(&connect().await?).await,
        Command::Ui(ui) => ui.run(connect().await?).await,
    }
}
