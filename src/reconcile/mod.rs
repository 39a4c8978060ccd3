//! The one reconcile loop: ask [`crate::plan`] what to do, do it, and ask again until there is nothing to do.
//!
//! [`run_until_rest`] is the loop itself, for any [`Executor`]. `Pass` is the executor for Kubernetes
//! objects, and reaches them only through the trait `Cluster`. The operator implements that trait with an API
//! server and the simulation with a model of one, so the simulation tests the code that the operator runs.
//! Local mode has no Kubernetes objects, and is an executor of its own.

mod executor;
pub mod journal_actions;

pub use executor::{Executor, MAX_ACTIONS, Outcome, run_until_rest};

#[cfg(feature = "cluster")]
mod apply;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod family;
#[cfg(feature = "cluster")]
mod memory;
#[cfg(feature = "cluster")]
mod observe;
#[cfg(feature = "cluster")]
mod pass;
#[cfg(feature = "cluster")]
mod retries;
#[cfg(feature = "cluster")]
pub mod run_lease;
#[cfg(feature = "cluster")]
mod suspect_nodes;

#[cfg(feature = "cluster")]
pub use apply::refusal;
#[cfg(feature = "cluster")]
pub use cluster::{Cached, Cluster};
#[cfg(feature = "cluster")]
pub use memory::Memory;
#[cfg(feature = "cluster")]
pub use pass::Pass;
#[cfg(feature = "cluster")]
pub use retries::{LONGEST as LONGEST_RETRY_DELAY, Retry, SOON, backoff};
