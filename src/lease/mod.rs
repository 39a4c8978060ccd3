//! Leases, for runs and for the operator's leader.
//!
//! A Lease only detects failure. No clock is compared with another: a watcher times, on its own monotonic
//! clock, how long a Lease has gone unchanged. A holder that was paused may still believe that it holds its
//! Lease, so safety must not depend on a Lease alone. Fencing is the journal's job.

mod holder;
mod leader;
mod timing;

pub use holder::{Holder, Leases, Renewal};
use k8s_openapi::api::coordination::v1::Lease;
pub use leader::{Election, LEADER_LEASE};
pub use timing::{ApiConnectivity, Stopwatches};

pub use crate::deprecated::lease::*;

pub fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// A value that changes with each renewal and each new holder, but not with an edit of a label.
pub fn heartbeat_of(lease: &Lease) -> String {
    let spec = lease.spec.as_ref();
    format!("{:?}", spec.map(|spec| (&spec.holder_identity, &spec.acquire_time, &spec.renew_time)))
}
