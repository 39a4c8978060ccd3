//! Clients for the CheckpointStores. Secrets are read when they are needed and never watched.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use super::Context;
use crate::{
    api::{CaBundleRef, CheckpointStore, CheckpointStoreSpec, LocalRef},
    handoff::Notice,
    k8s::{ApiError, call},
    store::{Keys, S3Access, S3Store},
};

const DEADLINE: Duration = Duration::from_secs(5);

/// The reason of a notice that says nothing about the store itself.
pub const API_UNAVAILABLE: &str = "ApiUnavailable";

#[derive(Clone)]
pub struct Opened {
    pub bucket: Arc<S3Store>,
    /// Whether the probe has passed with these settings and keys.
    pub probed: Arc<AtomicBool>,
    made_from: Arc<(CheckpointStoreSpec, S3Access)>,
}

/// By the store's UID.
#[derive(Default)]
pub struct Stores(Mutex<HashMap<String, Opened>>);

impl Stores {
    pub async fn open(&self, context: &Context, store: &CheckpointStore) -> Result<Opened, Notice> {
        let (namespace, s3) = (store.namespace().unwrap_or_default(), &store.spec.s3);
        let keys = match &s3.credentials_secret_ref {
            Some(secret) => keys(context, &namespace, secret).await?,
            None if context.settings.workload_identity.allows(&namespace, s3) => Keys::Ambient,
            None => {
                let message = "there is no spec.s3.credentialsSecretRef, and the chart's workloadIdentity.allow does not \
                    list this namespace, endpoint, bucket and prefix";
                return Err(Notice::new("IdentityNotAllowed", message));
            }
        };
        let ca_bundle = match &s3.ca_bundle_ref {
            Some(bundle) => Some(ca_bundle(context, &namespace, bundle).await?),
            None => None,
        };
        let (uid, wanted) =
            (store.uid().unwrap_or_default(), (store.spec.clone(), S3Access { keys, ca_bundle }));
        if let Some(opened) = self.0.lock().get(&uid).filter(|opened| *opened.made_from == wanted) {
            return Ok(opened.clone());
        }
        let bucket = Arc::new(S3Store::connect(s3, wanted.1.clone(), DEADLINE).await?);
        let opened = Opened { bucket, probed: Arc::default(), made_from: Arc::new(wanted) };
        self.0.lock().insert(uid, opened.clone());
        Ok(opened)
    }

    pub fn forget(&self, store: &CheckpointStore) {
        self.0.lock().remove(&store.uid().unwrap_or_default());
    }
}

fn unreachable(error: ApiError) -> Notice {
    Notice::new(API_UNAVAILABLE, error.to_string())
}

async fn keys(context: &Context, namespace: &str, LocalRef { name }: &LocalRef) -> Result<Keys, Notice> {
    let secret = call(Api::<Secret>::namespaced(context.client.clone(), namespace).get_opt(name))
        .await
        .map_err(unreachable)?;
    let secret =
        secret.ok_or_else(|| Notice::new("SecretNotFound", format!("the Secret {name} does not exist")))?;
    Keys::from_entries(|key| Some(secret.data.as_ref()?.get(key)?.0.clone()))
        .map_err(|key| Notice::new("SecretInvalid", format!("the Secret {name} has no usable {key}")))
}

async fn ca_bundle(context: &Context, namespace: &str, bundle: &CaBundleRef) -> Result<Vec<u8>, Notice> {
    let (name, key) = (&bundle.config_map.name, &bundle.key);
    let map = call(Api::<ConfigMap>::namespaced(context.client.clone(), namespace).get_opt(name))
        .await
        .map_err(unreachable)?;
    let pem = map.and_then(|map| map.data?.remove(key)).map(String::into_bytes);
    pem.ok_or_else(|| {
        Notice::new("CaBundleNotFound", format!("there is no ConfigMap {name} with the key {key}"))
    })
}
