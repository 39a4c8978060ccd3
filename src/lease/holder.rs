//! Renewing a Lease that has been granted.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};

use super::holder_of;
use crate::k8s::{ApiError, call_within, unless};

#[derive(Debug, PartialEq, Eq)]
pub enum Renewal {
    Held,
    Lost,
}

pub struct Holder {
    api: Api<Lease>,
    name: String,
    identity: String,
    deadline: Duration,
    /// The Lease as last written, so that a renewal is one request.
    last: Option<Lease>,
}

impl Holder {
    pub fn new(api: Api<Lease>, name: String, identity: String, deadline: Duration) -> Self {
        Self { api, name, identity, deadline, last: None }
    }

    /// Renews by compare-and-swap, with any further change that `edit` makes.
    pub async fn renew(&mut self, mut edit: impl FnMut(&mut Lease)) -> Result<Renewal, ApiError> {
        if let Some(lease) = self.last.take()
            && unless(&[409], self.write(lease, &mut edit).await)?.is_some()
        {
            return Ok(Renewal::Held);
        }
        let lease = call_within(self.deadline, self.api.get(&self.name)).await?;
        if holder_of(&lease) != Some(&self.identity) {
            return Ok(Renewal::Lost);
        }
        self.write(lease, &mut edit).await.map(|()| Renewal::Held)
    }

    async fn write(&mut self, mut lease: Lease, edit: &mut impl FnMut(&mut Lease)) -> Result<(), ApiError> {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        edit(&mut lease);
        let params = PostParams::default();
        self.last = Some(call_within(self.deadline, self.api.replace(&self.name, &params, &lease)).await?);
        Ok(())
    }
}
