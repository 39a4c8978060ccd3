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
    api::{CheckpointStore, CheckpointStoreSpec, Notice, Reason, S3Spec},
    journal::Keyring,
    k8s::secrets,
    store::{Keys, S3Access, S3Store},
};

const DEADLINE: Duration = Duration::from_secs(5);

/// A client for one CheckpointStore's bucket, with the store's encryption keys.
#[derive(Clone)]
pub struct StoreClient {
    pub bucket: Arc<S3Store>,
    /// Whether the probe has passed with these settings and keys.
    pub probed: Arc<AtomicBool>,
    pub keyring: Option<Arc<Keyring>>,
    made_from: Arc<(CheckpointStoreSpec, S3Access)>,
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
        let (namespace, s3) = (store.namespace().unwrap_or_default(), &store.spec.s3);
        let keys = match &s3.credentials_secret_ref {
            Some(secret) => secrets::keys(client, &namespace, secret).await?,
            None if identity.allows(&namespace, s3) => Keys::Ambient,
            None => {
                let message = "there is no spec.s3.credentialsSecretRef, and the chart's workloadIdentity.allow does not \
                    list this namespace, endpoint, bucket and prefix";
                return Err(Reason::IdentityNotAllowed.notice(message));
            }
        };
        let ca_bundle = secrets::ca_bundle(client, &namespace, s3.ca_bundle_ref.as_ref()).await?;
        let keyring = secrets::keyring(client, &namespace, &store.spec).await?;
        let (uid, wanted) =
            (store.uid().unwrap_or_default(), (store.spec.clone(), S3Access { keys, ca_bundle }));
        if let Some(opened) = self.0.lock().get(&uid).filter(|opened| *opened.made_from == wanted) {
            return Ok(StoreClient { keyring, ..opened.clone() });
        }
        let bucket =
            Arc::new(S3Store::connect(&as_seen_from(&namespace, s3), wanted.1.clone(), DEADLINE).await?);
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
pub(crate) fn as_seen_from(namespace: &str, s3: &S3Spec) -> S3Spec {
    let qualified = s3.endpoint.as_deref().and_then(|endpoint| {
        let (scheme, rest) = endpoint.split_once("://")?;
        let (host, rest) = rest.split_at(rest.find([':', '/']).unwrap_or(rest.len()));
        (!host.contains(['.', '['])).then(|| format!("{scheme}://{host}.{namespace}.svc{rest}"))
    });
    S3Spec { endpoint: qualified.or_else(|| s3.endpoint.clone()), ..s3.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_host_name_is_put_in_the_stores_namespace() {
        let seen = |endpoint: &str| {
            as_seen_from("team", &S3Spec { endpoint: Some(endpoint.into()), ..S3Spec::default() })
                .endpoint
                .unwrap()
        };
        assert_eq!(seen("http://s3:9000"), "http://s3.team.svc:9000");
        assert_eq!(seen("https://s3/a.b"), "https://s3.team.svc/a.b");
        for whole in ["http://s3.storage:9000", "http://10.0.0.1", "http://[fd00::1]:9000"] {
            assert_eq!(seen(whole), whole);
        }
    }
}
