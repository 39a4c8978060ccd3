//! Renewing a Lease that has been granted.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};

use super::holder_of;
use crate::{
    k8s::{ApiError, call_within, ignore_codes},
    util::ambient::Ambient,
};

/// The calls that a Lease's holder makes to the API server.
#[async_trait]
pub trait Leases: Send + Sync {
    async fn read(&self, name: &str) -> kube::Result<Lease>;
    /// Replaces the Lease. Fails with 409 if it has changed since it was read.
    async fn swap(&self, name: &str, lease: Lease) -> kube::Result<Lease>;
}

#[async_trait]
impl Leases for Api<Lease> {
    async fn read(&self, name: &str) -> kube::Result<Lease> {
        self.get(name).await
    }

    async fn swap(&self, name: &str, lease: Lease) -> kube::Result<Lease> {
        self.replace(name, &PostParams::default(), &lease).await
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Renewal {
    Held,
    Lost,
}

/// Renews one Lease on behalf of the identity that holds it.
pub struct Holder {
    api: Box<dyn Leases>,
    ambient: Arc<dyn Ambient>,
    name: String,
    identity: String,
    deadline: Duration,
    /// The Lease as last written, so that a renewal is one request.
    last: Option<Lease>,
}

impl Holder {
    pub fn new(
        api: Box<dyn Leases>,
        ambient: Arc<dyn Ambient>,
        name: String,
        identity: String,
        deadline: Duration,
    ) -> Self {
        Self { api, ambient, name, identity, deadline, last: None }
    }

    /// Renews by compare-and-swap, with any further change that `edit` makes.
    pub async fn renew(&mut self, mut edit: impl FnMut(&mut Lease)) -> Result<Renewal, ApiError> {
        if let Some(lease) = self.last.take()
            && ignore_codes(&[409], self.write(lease, &mut edit).await)?.is_some()
        {
            return Ok(Renewal::Held);
        }
        let lease = call_within(self.deadline, self.api.read(&self.name)).await?;
        if holder_of(&lease) != Some(&self.identity) {
            return Ok(Renewal::Lost);
        }
        self.write(lease, &mut edit).await.map(|()| Renewal::Held)
    }

    async fn write(&mut self, mut lease: Lease, edit: &mut impl FnMut(&mut Lease)) -> Result<(), ApiError> {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(self.ambient.now()));
        // One empty entry clears the field managers, and later writes add none. They are half of a Lease's bytes.
        lease.metadata.managed_fields = lease.metadata.managed_fields.map(|_| vec![Default::default()]);
        edit(&mut lease);
        self.last = Some(call_within(self.deadline, self.api.swap(&self.name, lease)).await?);
        Ok(())
    }
}
