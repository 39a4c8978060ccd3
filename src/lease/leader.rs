//! Leader election. It only avoids duplicate work and status churn: two leaders at once would be safe.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::{sync::watch, time::Instant};

use super::{ApiConnectivity, Stopwatches, heartbeat_of, holder_of};
use crate::k8s::{ApiError, call_within, ignore_codes};

pub const LEADER_LEASE: &str = "agentrun-operator";
const DURATION: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A leader that has not renewed for this long stands down, before another can take over.
const STAND_DOWN_AFTER: Duration = Duration::from_secs(6);
const ROUND: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(2);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// Each round of the election also serves as the check that the API server is reachable.
    connectivity: Arc<ApiConnectivity>,
    leading: watch::Sender<bool>,
    stopwatch: Stopwatches,
    renewed: Option<Instant>,
}

impl Election {
    pub fn new(
        api: Api<Lease>,
        identity: String,
        connectivity: Arc<ApiConnectivity>,
        leading: watch::Sender<bool>,
    ) -> Self {
        Self { api, identity, connectivity, leading, stopwatch: Stopwatches::default(), renewed: None }
    }

    /// Runs the election until the future is dropped. A replica that loses keeps running, with warm caches.
    pub async fn campaign(&mut self) -> std::convert::Infallible {
        let mut failing = false;
        loop {
            match self.round().await {
                // Only a whole round counts as contact: an API server that refuses
                // writes also refuses renewals.
                Ok(()) => {
                    self.connectivity.contact();
                    failing = false;
                }
                Err(error) => {
                    self.connectivity.lose();
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(%error, "cannot reach the API server; no Lease expires until it is back");
                    }
                }
            }
            let leading = self.renewed.is_some_and(|renewed| renewed.elapsed() < STAND_DOWN_AFTER);
            if self.leading.send_if_modified(|was| std::mem::replace(was, leading) != leading) {
                tracing::info!(leading, "leadership changed");
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn round(&mut self) -> Result<(), ApiError> {
        let began = Instant::now();
        let lease = call_within(DEADLINE, self.api.get_opt(LEADER_LEASE)).await?.unwrap_or_default();
        let silence = self.stopwatch.unchanged_for(LEADER_LEASE, heartbeat_of(&lease), &self.connectivity);
        let due = match holder_of(&lease) {
            Some(holder) if holder == self.identity => {
                self.renewed.is_none_or(|at| at.elapsed() >= RENEW_EVERY)
            }
            other => {
                self.renewed = None;
                other.is_none() || silence >= DURATION
            }
        };
        if due && ignore_codes(&[409], self.write(lease, Some(&self.identity)).await)?.is_some() {
            self.renewed = Some(began);
        }
        Ok(())
    }

    async fn write(&self, mut lease: Lease, holder: Option<&str>) -> Result<Lease, ApiError> {
        let now = Some(MicroTime(Timestamp::now()));
        let changes_hands = holder_of(&lease) != holder;
        lease.metadata.name = Some(LEADER_LEASE.into());
        let spec = lease.spec.get_or_insert_default();
        if changes_hands {
            spec.acquire_time = now.clone();
        }
        spec.holder_identity = holder.map(str::to_owned);
        spec.lease_duration_seconds = Some(DURATION.as_secs() as i32);
        spec.renew_time = now;
        let params = PostParams::default();
        match lease.metadata.resource_version {
            Some(_) => call_within(DEADLINE, self.api.replace(LEADER_LEASE, &params, &lease)).await,
            None => call_within(DEADLINE, self.api.create(&params, &lease)).await,
        }
    }

    /// Frees the Lease, so that the other replica need not wait for it to expire.
    pub async fn resign(self) -> Result<(), ApiError> {
        match call_within(DEADLINE, self.api.get_opt(LEADER_LEASE)).await? {
            Some(lease) if holder_of(&lease) == Some(&self.identity) => {
                self.write(lease, None).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
