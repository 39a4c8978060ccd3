//! The `agentrun` command.

mod capture;
mod children;
pub(crate) mod client;
mod exit;
mod failure;
#[cfg(feature = "cluster")]
mod files;
mod in_pod;
mod input;
mod local;
mod output;
#[cfg(feature = "cluster")]
mod post_start;
#[cfg(feature = "cluster")]
mod pre_stop;
mod rehearse;
#[cfg(feature = "cluster")]
mod services;
mod step;
mod streams;
#[cfg(feature = "cluster")]
mod supervise;
mod test;
mod values;
mod verbs;
#[cfg(feature = "cluster")]
pub mod verbs_program;
mod waits;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

/// Runs long agent workflows on Kubernetes to their end.
///
/// The verbs from `step` to `value` are for use inside a run, where this program is at
/// /agentrun/bin/agentrun. They wait through outages, and exit with 75 when the agent should exit.
#[derive(Parser)]
#[command(name = "agentrun", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an agent on this machine, with no cluster; run it again to resume
    Local(Box<local::Local>),
    /// Kill an agent at each commit, resume it, and report what comes out differently
    Rehearse(Box<rehearse::Rehearse>),
    /// Run an agent once with scripted answers and crashes, and write a report for a test to assert on
    Test(Box<test::Test>),
    /// Stand in for an agent that runs inside a test's own process; the clients' test helpers start this
    #[command(hide = true)]
    Attach { socket: PathBuf },
    #[command(flatten)]
    InPod(in_pod::Command),
    /// Run the operator
    #[cfg(feature = "cluster")]
    Operator(Box<services::Operator>),
    /// Serve the web view and its API to people who log in
    #[cfg(feature = "cluster")]
    Server(Box<services::Server>),
    /// Run the sidecar; the operator starts this in each pod
    #[cfg(feature = "cluster")]
    Runtime(services::Runtime),
    /// Wait until the attempt is bound; the operator makes this the runtime's postStart hook
    #[cfg(feature = "cluster")]
    #[command(hide = true)]
    PostStart,
    /// Write the CustomResourceDefinitions to a folder
    Crds { folder: PathBuf },
    /// Print the OpenAPI description of the agent protocol
    Openapi,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Local(local) => local.run(),
        Command::Rehearse(rehearse) => rehearse.run(),
        Command::Test(test) => test.run(),
        Command::Attach { socket } => test::attach(socket),
        Command::InPod(command) => return command.run(),
        #[cfg(feature = "cluster")]
        Command::PostStart => post_start::run(),
        #[cfg(feature = "cluster")]
        Command::Operator(operator) => return operator.run(),
        #[cfg(feature = "cluster")]
        Command::Server(server) => return server.run(),
        #[cfg(feature = "cluster")]
        Command::Runtime(runtime) => return runtime.run(),
        Command::Openapi => crate::protocol::openapi()
            .and_then(|yaml| client::print(yaml.as_bytes()))
            .map(|_| ExitCode::SUCCESS),

        Command::Crds { folder } => write_crds(folder),
    };
    exit::code(result, false)
}

fn write_crds(folder: PathBuf) -> anyhow::Result<ExitCode> {
    std::fs::create_dir_all(&folder)?;
    for (name, yaml) in crate::api::manifests()? {
        std::fs::write(folder.join(name), yaml)?;
    }
    Ok(ExitCode::SUCCESS)
}
