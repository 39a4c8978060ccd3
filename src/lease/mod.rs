//! Leases, for runs and for the operator's leader.
//!
//! A Lease only detects. No clock is compared with another: a watcher times, on its own monotonic
//! clock, how long a Lease has gone unchanged. A holder that was paused may still believe that it
//! holds one, so nothing that matters may rest on a Lease alone. The journal fences.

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

/// Changes with each renewal and each change of hands, and not with an edit of a label.
pub fn heartbeat_of(lease: &Lease) -> String {
    let spec = lease.spec.as_ref();
    format!("{:?}", spec.map(|spec| (&spec.holder_identity, &spec.acquire_time, &spec.renew_time)))
}
