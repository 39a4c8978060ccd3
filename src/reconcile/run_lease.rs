//! Converts a run's Lease to the plan's view of it, and builds the Lease that the plan asks for.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::ResourceExt;

use crate::{
    api::AgentRun,
    handoff::REPORT_ANNOTATION,
    k8s::owned_metadata,
    lease::holder_of,
    plan::{Finding, LeaseView},
};

const TAKEOVER_ANNOTATION: &str = "agentrun.dev/takeover";

pub fn view(lease: &Lease, silent_for: Duration) -> LeaseView {
    let annotation = |name| lease.annotations().get(name).map_or("", String::as_str);
    LeaseView {
        holder: holder_of(lease).map(str::to_owned),
        silent_for,
        renewed_at: lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0)),
        report: serde_json::from_str(annotation(REPORT_ANNOTATION)).ok(),
        takeover: serde_json::from_str(annotation(TAKEOVER_ANNOTATION)).ok(),
    }
}

/// Whether the only writes between `old` and `new` were renewals by the Lease's holder.
///
/// Reading the journal can take longer than the time between two renewals, so a takeover of a healthy attempt
/// could lose every compare-and-swap. After a mere renewal, the takeover therefore rereads only the Lease. A
/// holder's first renewal does not qualify: it may come from a pod that the takeover has not seen.
pub fn is_only_renewed(old: Option<&Lease>, new: Option<&Lease>) -> bool {
    let grant = |lease: Option<&Lease>| {
        let (lease, spec) = (lease?, lease?.spec.as_ref()?);
        spec.renew_time.as_ref()?;
        Some((lease.uid(), holder_of(lease)?.to_owned(), spec.acquire_time.clone()))
    };
    grant(old).is_some_and(|old| Some(old) == grant(new))
}

/// The Lease that replaces `old`, provided that nobody has written it since.
pub fn next(
    run: &AgentRun,
    old: Option<&Lease>,
    holder: Option<String>,
    takeover: Option<&Finding>,
    now: Timestamp,
) -> Lease {
    let mut lease = Lease { metadata: owned_metadata(run, run.lease_name()), spec: None };
    lease.metadata.resource_version = old.and_then(Lease::resource_version);
    if let Some(finding) = takeover.and_then(|finding| serde_json::to_string(finding).ok()) {
        lease.annotations_mut().insert(TAKEOVER_ANNOTATION.into(), finding);
        // Keep the report. Its slot number reveals a journal that loses its last slots before the claim.
        let report = old.and_then(|old| old.annotations().get_key_value(REPORT_ANNOTATION));
        lease.annotations_mut().extend(report.map(|(name, report)| (name.clone(), report.clone())));
    }
    lease.spec = Some(LeaseSpec {
        acquire_time: holder.is_some().then_some(MicroTime(now)),
        holder_identity: holder,
        lease_duration_seconds: Some(run.spec.lease_duration.get().as_secs().try_into().unwrap_or(i32::MAX)),
        ..LeaseSpec::default()
    });
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_is_told_from_the_first_one_from_a_takeover_and_from_a_new_grant() {
        let run: AgentRun = serde_json::from_str(r#"{"metadata": {"name": "orders"}, "spec": {}}"#).unwrap();
        let time = |second| Timestamp::from_second(second).unwrap();
        let lease = |holder: Option<&str>, granted, renewed: Option<i64>| {
            let mut lease = next(&run, None, holder.map(str::to_owned), None, time(granted));
            lease.spec.as_mut().unwrap().renew_time = renewed.map(|second| MicroTime(time(second)));
            lease
        };
        let (old, new) = (lease(Some("pod-1"), 1, Some(2)), lease(Some("pod-1"), 1, Some(3)));
        assert!(is_only_renewed(Some(&old), Some(&new)));
        assert!(!is_only_renewed(Some(&lease(Some("pod-1"), 1, None)), Some(&new)));
        assert!(!is_only_renewed(Some(&old), None));
        for (holder, granted) in [(None, 1), (Some("pod-2"), 1), (Some("pod-1"), 2)] {
            assert!(!is_only_renewed(Some(&old), Some(&lease(holder, granted, Some(3)))));
        }
    }
}
