//! The runtime: serves the agent's protocol and writes the journal, for one attempt.
//!
//! [`Session`] is the protocol's meaning and [`router`] its HTTP form; neither knows Kubernetes.
//! [`sidecar`] runs them in a pod.

mod begin;
mod bulk;
mod canonical;
mod capped;
mod checkpoints;
mod error;
mod failures;
mod files;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod http;
mod limits;
mod redone;
mod renewal;
mod replays;
mod saving;
mod session;
pub mod sidecar;
mod steps;
mod token;
mod values;
mod verdict;
mod waits;
mod workers;

pub(crate) use failures::reply as failed_reply;
pub use http::{LARGEST_BODY, router, serve};
pub use session::Session;
pub(crate) use steps::{LARGEST_ERROR, input_digest, replay_reply};
