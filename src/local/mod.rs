//! Local mode: the operator's decision function and the pod's runtime, over a child process.
//!
//! | On a cluster | Here |
//! |---|---|
//! | The AgentRun and its decisions | Files in the run's [`Folder`] |
//! | The Lease | A lock on that folder. The journal still fences whoever has another folder |
//! | A pod | A process group, and a runtime in this process |

mod attempt;
#[cfg_attr(not(feature = "cluster"), path = "no_buckets.rs")]
mod buckets;
mod child;
mod command;
mod decision;
mod driver;
mod export;
mod folder;
mod fork;
mod interceptor;
pub(crate) mod launch;
pub(crate) mod prompt;
mod providers;
mod questions;
pub mod rehearse;
mod replay;
mod replay_server;
mod report;
mod request;

pub(crate) mod store_location;
mod ui;

pub use command::{Options, run};
pub use decision::{decide, send_message};
pub use export::Export;
pub use folder::Folder;
pub use fork::fork;
pub use replay::{Replay, replay, replay_in};
pub use report::describe;
pub use request::LocalRunRequest;
pub use ui::ui;

pub use crate::deprecated::local::*;
