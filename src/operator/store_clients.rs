//! Clients for the CheckpointStores. Secrets are read when they are needed and never watched.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use kube::{Client, ResourceExt};
use parking_lot::Mutex;

use super::settings::WorkloadIdentity;
use crate::{
    api::{Backend, CheckpointStore, CheckpointStoreSpec, Notice, Reason},
    journal::Keyring,
    k8s::secrets,
    store::{self, Access, Credentials, Store},
    util::proxy::split_at_bare_host,
};

const DEADLINE: Duration = Duration::from_secs(5);

/// A client for one CheckpointStore's bucket, with the store's encryption keys.
#[derive(Clone)]
pub struct StoreClient {
    pub bucket: Arc<dyn Store>,
    /// Whether the probe has passed with these settings and keys.
    pub probed: Arc<AtomicBool>,
    pub keyring: Option<Arc<Keyring>>,
    made_from: Arc<(CheckpointStoreSpec, Access)>,
}

/// The cached client of each CheckpointStore, by its UID.
#[derive(Default)]
pub struct StoreClients(Mutex<HashMap<String, StoreClient>>);

impl StoreClients {
    pub async fn open(
        &self,
        client: &Client,
        identity: &WorkloadIdentity,
        store: &CheckpointStore,
    ) -> Result<StoreClient, Notice> {
        let (namespace, mut backend) = (store.namespace().unwrap_or_default(), store.spec.backend());
        let credentials = match backend.credentials_secret_ref() {
            Some(secret) => Credentials::Secret(secrets::secret(client, &namespace, &secret.name).await?),
            None if identity.covers(&namespace, &backend) => Credentials::Ambient,
            None => {
                let account = if matches!(backend, Backend::Azure(_)) { "account, " } else { "" };
                return Err(Reason::IdentityNotAllowed.notice(format!(
                    "there is no spec.{0}.credentialsSecretRef, and the chart's workloadIdentity.allow does not \
                    list this namespace, endpoint, {account}bucket and prefix with the type {0}",
                    backend.field()
                )));
            }
        };
        let ca_bundle = secrets::ca_bundle(client, &namespace, backend.ca_bundle_ref()).await?;
        let keyring = secrets::keyring(client, &namespace, &store.spec).await?;
        let (uid, wanted) = (
            store.uid().unwrap_or_default(),
            (
                store.spec.clone(),
                Access { credentials, ca_bundle, bundle_covers_tokens: false, on_loopback: false },
            ),
        );
        if let Some(opened) = self.0.lock().get(&uid).filter(|opened| *opened.made_from == wanted) {
            return Ok(StoreClient { keyring, ..opened.clone() });
        }
        if let Some(endpoint) = backend.endpoint() {
            backend.set_endpoint(as_seen_from(&namespace, endpoint));
        }
        let bucket = store::connect(&backend, wanted.1.clone(), DEADLINE).await?;
        let opened = StoreClient { bucket, keyring, probed: Arc::default(), made_from: Arc::new(wanted) };
        self.0.lock().insert(uid, opened.clone());
        Ok(opened)
    }

    pub fn forget(&self, store: &CheckpointStore) {
        self.0.lock().remove(&store.uid().unwrap_or_default());
    }
}

/// Qualifies an endpoint's host name that has no dot. A run's pod resolves such a name to a Service in the
/// store's namespace, and the operator must reach the same Service from its own namespace.
pub(crate) fn as_seen_from(namespace: &str, endpoint: &str) -> String {
    match split_at_bare_host(endpoint) {
        Some((scheme, host, rest)) => format!("{scheme}://{host}.{namespace}.svc{rest}"),
        None => endpoint.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_host_name_is_put_in_the_stores_namespace() {
        let seen = |endpoint| as_seen_from("team", endpoint);
        assert_eq!(seen("http://s3:9000"), "http://s3.team.svc:9000");
        assert_eq!(seen("https://s3/a.b"), "https://s3.team.svc/a.b");
        for whole in ["http://s3.storage:9000", "http://10.0.0.1", "http://[fd00::1]:9000"] {
            assert_eq!(seen(whole), whole);
        }
    }
}
