//! Flags that several commands share.

use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::{api::parse_duration, terminal::DataFormat};

#[derive(Args)]
pub struct DryRun {
    /// Change nothing; with `server`, have the API server check the request
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRunMode>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRunMode {
    Client,
    Server,
    None,
}

impl DryRun {
    pub fn is_set(&self) -> bool {
        self.dry_run.is_some_and(|dry| dry != DryRunMode::None)
    }

    pub fn is_local(&self) -> bool {
        self.dry_run == Some(DryRunMode::Client)
    }

    pub fn suffix(&self) -> &str {
        if self.is_set() { " (dry run)" } else { "" }
    }
}

#[derive(Args)]
pub struct Waiting {
    /// How long to wait for the operator; with 0s, not at all
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "60s")]
    pub timeout: Duration,
    /// Print the result as data
    #[arg(short, long)]
    pub output: Option<DataFormat>,
}
