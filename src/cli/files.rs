//! `agentrun files`: the container that saves and restores a workspace.

use std::{os::unix::net::UnixStream, path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;

use crate::{
    handoff, process,
    workspace::{Exclusions, Workspace},
};

const RECONNECT_AFTER: Duration = Duration::from_millis(100);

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
                restored,
            };
            tokio::select! {
                () = termination => Ok(ExitCode::SUCCESS),
                failure = tokio::task::spawn_blocking(move || serve(&workspace)) => Err(failure?.into()),
            }
        })
    }
}

/// Carries on through restarts of the runtime. Any other error ends the container, and shows in its status.
fn serve(workspace: &Workspace) -> std::io::Error {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    loop {
        if let Ok(Err(error)) = UnixStream::connect(handoff::LINK_SOCKET).map(|link| workspace.serve(link))
            && !matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
        {
            return error;
        }
        std::thread::sleep(RECONNECT_AFTER);
    }
}
