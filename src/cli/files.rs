//! `agentrun files`: the container that saves and restores a workspace.

use std::{os::unix::net::UnixStream, path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;

use super::{client::Client, supervise::ask_for_pause};
use crate::{
    handoff,
    util::process,
    workspace::{Exclusions, Snapshots, Workspace},
};

const RECONNECT_AFTER: Duration = Duration::from_millis(100);
/// How long the final save retries an unreachable runtime. This is short, since a runtime that is down when
/// its pod ends is not started again.
const FINAL_SAVE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Files {
    /// The workspace
    #[arg(long)]
    root: PathBuf,
    /// What a workspace that has never been saved starts as a copy of
    #[arg(long)]
    seed: Option<PathBuf>,
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Save the files once more on SIGTERM, which comes when the agent has exited
    #[arg(long)]
    save_at_exit: bool,
}

impl Files {
    pub fn run(self) -> ExitCode {
        super::services::serve(1, async {
            let termination = process::termination()?;
            let restored = PathBuf::from(handoff::LINK_FOLDER).join("restored");
            let workspace = Workspace {
                root: self.root,
                exclusions: Exclusions::new(&self.exclude)?,
                seed: self.seed,
                restored: restored.clone(),
            };
            let runtime = tokio::runtime::Handle::current();
            let snapshots = Snapshots {
                pause: Box::new(move || runtime.block_on(ask_for_pause())),
                ..Snapshots::default()
            };
            tokio::select! {
                () = termination => {}
                failure = tokio::task::spawn_blocking(move || serve(&workspace, &snapshots)) => return Err(failure?.into()),
            }
            if self.save_at_exit && restored.exists() {
                let client =
                    Client::new(format!("http://127.0.0.1:{}", handoff::AGENT_PORT), FINAL_SAVE_TIMEOUT);
                tokio::task::spawn_blocking(move || client.save_final_files()).await??;
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// Serves the runtime's workspace requests, and reconnects when the runtime restarts. Any other error is
/// returned, which ends the container and shows in its status.
fn serve(workspace: &Workspace, snapshots: &Snapshots) -> std::io::Error {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    loop {
        if let Ok(Err(error)) =
            UnixStream::connect(handoff::LINK_SOCKET).map(|link| workspace.serve_with(link, snapshots))
            && !matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
        {
            return error;
        }
        std::thread::sleep(RECONNECT_AFTER);
    }
}
