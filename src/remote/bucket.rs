//! Opens a CheckpointStore's bucket from a person's machine, with their own rights.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use kube::{Api, ResourceExt};

use super::{
    cluster::{Cluster, explain, list_all},
    tunnel::Tunnel,
};
use crate::{
    api::{AgentRun, CheckpointStore, Notice, Reason},
    inspect::{Bucket, Reader},
    k8s::{call, secrets},
    store::{self, Access, Credentials},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

impl Cluster {
    pub async fn store(&self, namespace: &str, name: &str) -> anyhow::Result<CheckpointStore> {
        Ok(call(self.api(namespace).get(name)).await?)
    }

    /// The CheckpointStores of one namespace, or of all.
    pub async fn stores(&self, namespace: Option<&str>) -> anyhow::Result<Vec<CheckpointStore>> {
        let stores = namespace.map_or_else(|| Api::all(self.client.clone()), |namespace| self.api(namespace));
        list_all(&stores, Default::default()).await.map_err(explain)
    }

    pub async fn bucket(&self, store: &CheckpointStore) -> anyhow::Result<Bucket> {
        let (client, namespace, mut backend) =
            (&self.client, store.namespace().unwrap_or_default(), store.spec.backend());
        let error = |notice: Notice| anyhow!(notice.message);
        let (credentials, refusal) =
            match backend.credentials_secret_ref().filter(|_| !self.flags.own_credentials) {
                None => (Credentials::Ambient, None),
                Some(secret) => match secrets::secret(client, &namespace, &secret.name).await {
                    Err(notice) if notice.known_reason() == Some(Reason::Forbidden) => {
                        (Credentials::Ambient, Some(notice.message))
                    }
                    entries => (Credentials::Secret(entries.map_err(error)?), None),
                },
            };
        let explained = |error: anyhow::Error| Bucket::explain_refusal(refusal.as_deref(), error);
        if credentials == Credentials::Ambient
            && self.flags.s3_endpoint.is_none()
            && backend.would_expose_token()
        {
            return Err(explained(anyhow!(
                "the store's endpoint {} is not its cloud's, and would get your own access token; if you trust it, \
                 name it with --store-endpoint",
                backend.endpoint().unwrap_or_default()
            )));
        }
        let keyring = secrets::keyring(client, &namespace, &store.spec).await.map_err(error);
        let keyring = keyring.context("the journal is encrypted")?;
        let ca_bundle =
            secrets::ca_bundle(client, &namespace, backend.ca_bundle_ref()).await.map_err(error)?;
        let tunnel = match (&self.flags.s3_endpoint, backend.endpoint()) {
            (None, Some(endpoint)) => Tunnel::open(self, &namespace, endpoint).await.map_err(explained)?,
            _ => None,
        };
        if let Some(endpoint) = self.flags.s3_endpoint.as_ref().or(tunnel.as_ref().map(|it| &it.endpoint)) {
            backend.set_endpoint(endpoint.clone());
        }
        let access =
            Access { credentials, ca_bundle, bundle_covers_tokens: false, on_loopback: tunnel.is_some() };
        let connected =
            store::connect(&backend, access, STORE_DEADLINE).await.map_err(error).map_err(explained)?;
        let bucket = Bucket::new(&namespace, &store.name_any(), connected, backend.bare_prefix());
        Ok(Bucket { keyring, refusal, connection: Some(Arc::new(tunnel)), ..bucket })
    }

    pub async fn bucket_of(&self, run: &AgentRun) -> anyhow::Result<Bucket> {
        Bucket::known(run)?;
        self.bucket(&self.store(run.namespace_name(), &run.spec.store_ref.name).await?).await
    }

    pub async fn reader(&self, run: &AgentRun) -> anyhow::Result<Reader> {
        Reader::open(self.bucket_of(run).await?, run).await
    }
}
