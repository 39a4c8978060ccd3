//! Reads what a run has recorded, for a person. The plugin, local mode and the server all read through this.
//!
//! A [`Bucket`] has the runs of one store, and a [`Reader`] has one run's journal. Every text that comes from
//! here is safe to print, unless it was asked for raw.

mod bucket;
mod conversation;
mod details;
mod errors;
mod events;
mod files;
mod logs;
pub mod past;
mod reader;
mod requests;
mod retry_advice;
mod saves;
mod sources;
mod state;
mod timeline;
mod tree;
pub mod verbs;

pub use bucket::Bucket;
pub use conversation::Said;
pub use details::{Details, Part, Showing};
pub use errors::{NotFound, Sensitive};
pub use events::{EventId, StreamEvent};
pub use files::{Files, Point};
pub use logs::Log;
pub use reader::Reader;
pub use requests::Asked;
pub use retry_advice::{retry_cannot_help, retry_takes_a_journal};
pub use timeline::{Entry, Kind};
pub use tree::Tree;
