//! The runtime: answers an agent's calls and writes the journal, for one attempt.
//!
//! [`Session`] is the core. It takes and returns the types of [`crate::protocol`], and knows neither HTTP
//! nor Kubernetes. [`router`] is its HTTP front end.

mod begin;
pub(crate) mod canonical;
mod excerpt;
mod failures;
mod files;
pub(crate) mod http;
mod limits;
mod metered;
mod recent_values;
mod repeated_edits;
mod session;
mod spawn;
mod step_details;
pub(crate) mod token;
mod waits;
mod workers;

pub(crate) use begin::BeginDecision;
pub(crate) use canonical::input_digest;
pub(crate) use failures::replayed_failure;
pub use http::{LARGEST_BODY, router, serve};
pub(crate) use limits::{CallContext, is_over};
pub(crate) use session::{LARGEST_ERROR, plan_approval, plan_once};
pub use session::{Session, ValueChanges};

#[cfg(feature = "cluster")]
pub use crate::deprecated::runtime::*;
