//! Where a workspace is, and how its files are read.

use std::{path::PathBuf, time::Duration};

use super::{Exclusions, Paused};

/// A folder with this file in it is left out of a seed. Local mode keeps its workspaces in such a
/// folder, which may well be inside the seed.
pub const NO_SEED: &str = ".agentrun-folder";

pub struct Workspace {
    pub root: PathBuf,
    pub exclusions: Exclusions,
    /// The folder to copy into a workspace that has never been saved, if that folder exists.
    pub seed: Option<PathBuf>,
    /// A marker file, created once the files are restored. From then on they are the agent's, and are only
    /// read.
    pub restored: PathBuf,
}

/// How a save deals with files that are being written.
pub struct Snapshots {
    /// Pauses the agent, if that can be done.
    pub pause: Box<dyn Fn() -> Option<Paused> + Send>,
    /// How long to try for a consistent snapshot before the save fails.
    pub patience: Duration,
}

impl Default for Snapshots {
    fn default() -> Self {
        Self { pause: Box::new(|| None), patience: Duration::from_secs(30) }
    }
}
