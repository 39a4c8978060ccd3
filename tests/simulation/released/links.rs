//! The simulated store, Leases and clock, behind the earlier release's traits.

use std::sync::Arc;

use agentrun::{lease::Leases, store, store::Store, util::ambient::Ambient};
use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use released::{
    ambient::Id,
    journal::Keyring,
    store::{Creation, ErrorKind, Result, StoreError},
};

use crate::{
    keys::JOURNAL_KEY,
    network::Link,
    world::{Clock, World},
};

pub fn keyring(world: &World) -> Option<Arc<Keyring>> {
    let keys = [("key".to_owned(), JOURNAL_KEY.into())];
    world.settings.encrypted.then(|| Arc::new(Keyring::from_entries(keys.into()).unwrap()))
}

/// No request is denied in a history with two releases.
fn unavailable(error: store::StoreError) -> StoreError {
    StoreError::new(ErrorKind::Unavailable, error.message)
}

#[async_trait]
impl released::store::Store for Link {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Store::get(self, key).await.map_err(unavailable)
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        Ok(match Store::create(self, key, object).await.map_err(unavailable)? {
            store::Creation::Created => Creation::Created,
            store::Creation::Exists => Creation::Exists,
        })
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        Store::put(self, key, object).await.map_err(unavailable)
    }

    async fn delete(&self, key: &str) -> Result<()> {
        Store::delete(self, key).await.map_err(unavailable)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Store::list(self, folder).await.map_err(unavailable)
    }
}

#[async_trait]
impl released::lease::Leases for Link {
    async fn read(&self, name: &str) -> kube::Result<Lease> {
        Leases::read(self, name).await
    }

    async fn swap(&self, name: &str, lease: Lease) -> kube::Result<Lease> {
        Leases::swap(self, name, lease).await
    }
}

impl released::ambient::Ambient for Clock {
    fn now(&self) -> Timestamp {
        Ambient::now(self)
    }

    fn random_id(&self) -> Id {
        Id(Ambient::random_id(self).0)
    }
}
