//! The flags of a rehearsal.

use std::{path::PathBuf, time::Duration};

use super::{Answers, Selection};

pub struct Options {
    /// Where to keep the runs. Without it they are removed.
    pub dir: Option<PathBuf>,
    pub store: Option<String>,
    pub answers: Answers,
    pub selection: Selection,
    pub reset: Option<String>,
    pub timeout: Option<Duration>,
    pub max_attempts: u32,
    pub verbose: bool,
    pub watch: Vec<PathBuf>,
    /// Shell text that prints a line for each thing that a service has done.
    pub ledger: Option<String>,
    pub ignored_files: Vec<String>,
    pub ignored_outputs: Vec<String>,
}
