//! The command lines of the verbs.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::{
    inspect::{events::EventId, files::Point},
    terminal::DataFormat,
};

// `R` is the arguments that choose the run.
#[derive(Subcommand)]
pub enum Verb<R: Args> {
    /// List every step, effect, attempt and decision, with times and usage
    History {
        #[command(flatten)]
        of: Of<R>,
        /// Only the last ones
        #[arg(long, value_name = "COUNT")]
        tail: Option<usize>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the input, result, error and idempotency key of a step or an effect, or a request and its answer
    Show {
        #[command(flatten)]
        of: Of<R>,
        /// A key that `history` lists
        #[arg(required_unless_present = "entry")]
        key: Option<String>,
        /// Any one entry, by its index in `history -o json`
        #[arg(long, value_name = "INDEX", conflicts_with = "key")]
        entry: Option<usize>,
        /// Print only this part of the last entry, such as input or result, byte for byte
        #[arg(long, value_name = "PART", conflicts_with_all = ["output", "json"])]
        raw: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the conversations with models, and each call's usage and cost
    Transcript {
        #[command(flatten)]
        of: Of<R>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the messages that the run has been sent, and the agent's replies
    Messages {
        #[command(flatten)]
        of: Of<R>,
        /// Only this queue
        #[arg(long)]
        key: Option<String>,
        /// Only the last ones of each queue
        #[arg(long, value_name = "COUNT")]
        tail: Option<usize>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the state at a checkpoint
    State {
        #[command(flatten)]
        of: Of<R>,
        /// The checkpoint's number [default: the one that the run would resume from]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        at: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
    /// Show how the state changed between two checkpoints; 0 is the beginning
    Diff {
        #[command(flatten)]
        of: Of<R>,
        #[arg(value_name = "N")]
        from: u64,
        #[arg(value_name = "M")]
        to: u64,
    },
    /// Print the whole text of what a run asks, and what is known of an effect in doubt
    Request {
        #[command(flatten)]
        of: Of<R>,
        /// One request's key or id
        key: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List the saved workspace, or show how it has changed
    Files {
        #[command(flatten)]
        of: Of<R>,
        /// Only this file or folder, from the workspace's root
        path: Option<PathBuf>,
        /// A checkpoint's number, or latest for the last save
        #[arg(long, value_name = "N", default_value = "latest")]
        at: Point,
        /// Show what has changed since this checkpoint; 0 is the beginning
        #[arg(long, value_name = "N")]
        diff: Option<Point>,
        #[command(flatten)]
        format: Format,
    },
    /// Copy a file or a folder out of the saved workspace; nothing is overwritten
    Cp {
        #[command(flatten)]
        of: Of<R>,
        /// From the workspace's root; . is all of it
        path: PathBuf,
        /// Where to put it; - prints a file
        target: PathBuf,
        /// A checkpoint's number, or latest for the last save
        #[arg(long, value_name = "N", default_value = "latest")]
        at: Point,
    },
    /// Print the progress events, one JSON object a line
    Events {
        #[command(flatten)]
        of: Of<R>,
        /// Go on until the run ends
        #[arg(long)]
        follow: bool,
        /// Only those after the one with this id
        #[arg(long, value_name = "ID")]
        after: Option<EventId>,
    },
}

#[derive(Args)]
#[group(skip)]
pub struct Of<R: Args> {
    #[command(flatten)]
    pub run: R,
    /// Also show what is marked as sensitive
    #[arg(long)]
    pub show_sensitive: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print it as data
    #[arg(short, long)]
    output: Option<DataFormat>,
    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl Format {
    pub(super) fn data(self) -> Option<DataFormat> {
        self.output.or(self.json.then_some(DataFormat::Json))
    }
}

impl<R: Args> Verb<R> {
    pub fn of(&self) -> &Of<R> {
        let (Self::History { of, .. }
        | Self::Show { of, .. }
        | Self::Transcript { of, .. }
        | Self::Messages { of, .. }
        | Self::State { of, .. }
        | Self::Diff { of, .. }
        | Self::Request { of, .. }
        | Self::Files { of, .. }
        | Self::Cp { of, .. }
        | Self::Events { of, .. }) = self;
        of
    }
}
