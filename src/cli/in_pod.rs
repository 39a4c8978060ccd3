//! The commands that run in an agent's image.

use std::process::ExitCode;

use clap::Subcommand;

use super::{capture, children, exit, step, values, verbs, waits};
#[cfg(feature = "cluster")]
use super::{files, pre_stop, supervise};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run a command once and record its standard output; print the record from then on
    Step(Box<step::Step>),
    #[command(flatten)]
    Verb(verbs::Verb),
    #[command(flatten)]
    Wait(waits::Wait),
    #[command(flatten)]
    Child(children::Verb),
    /// Keep bytes under keys
    #[command(subcommand)]
    Value(values::Value),
    /// Save and restore a workspace; the operator starts this in each pod that has one
    #[cfg(feature = "cluster")]
    Files(files::Files),
    /// Note that the agent is being stopped; the operator makes this its preStop hook
    #[cfg(feature = "cluster")]
    PreStop(pre_stop::PreStop),
    /// Run an agent that has a workspace; the operator puts this before its command
    #[cfg(feature = "cluster")]
    Supervise(supervise::Supervise),
    /// Copy standard input to standard output; `step` starts this for what its command leaves running
    #[command(hide = true)]
    Drain,
}

impl Command {
    pub(super) fn run(self) -> ExitCode {
        // Exit code 1 means "rejected", "a child has failed" or "no such value" here, which a script must not confuse with an error.
        let answers_by_exit_code = matches!(
            self,
            Self::Wait(waits::Wait::Approval { .. })
                | Self::Child(children::Verb::Join { .. })
                | Self::Value(values::Value::Get { .. })
        );
        let result = match self {
            Self::Step(step) => step.run(),
            Self::Verb(verb) => verb.run(),
            Self::Wait(wait) => wait.run(),
            Self::Child(verb) => verb.run(),
            Self::Value(value) => value.run(),
            #[cfg(feature = "cluster")]
            Self::Files(files) => return files.run(),
            #[cfg(feature = "cluster")]
            Self::PreStop(hook) => hook.run(),
            #[cfg(feature = "cluster")]
            Self::Supervise(supervise) => supervise.run(),
            Self::Drain => capture::drain(),
        };
        exit::code(result, answers_by_exit_code)
    }
}
