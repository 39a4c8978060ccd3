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
    store::{Keys, S3Access, S3Store},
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
        let (client, namespace, mut s3) =
            (&self.client, store.namespace().unwrap_or_default(), store.spec.s3.clone());
        let error = |notice: Notice| anyhow!(notice.message);
        let (keys, refusal) = match s3.credentials_secret_ref.as_ref().filter(|_| !self.flags.own_credentials)
        {
            None => (Keys::Ambient, None),
            Some(secret) => match secrets::keys(client, &namespace, secret).await {
                Err(notice) if notice.known_reason() == Some(Reason::Forbidden) => {
                    (Keys::Ambient, Some(notice.message))
                }
                keys => (keys.map_err(error)?, None),
            },
        };
        let explained = |error: anyhow::Error| Bucket::explain_refusal(refusal.as_deref(), error);
        let keyring = secrets::keyring(client, &namespace, &store.spec).await.map_err(error);
        let keyring = keyring.context("the journal is encrypted")?;
        let access = S3Access {
            keys,
            ca_bundle: secrets::ca_bundle(client, &namespace, s3.ca_bundle_ref.as_ref())
                .await
                .map_err(error)?,
        };
        let tunnel = match (&self.flags.s3_endpoint, &s3.endpoint) {
            (None, Some(endpoint)) => Tunnel::open(self, &namespace, endpoint).await.map_err(explained)?,
            _ => None,
        };
        s3.endpoint =
            self.flags.s3_endpoint.clone().or(tunnel.as_ref().map(|it| it.endpoint.clone())).or(s3.endpoint);
        let connected = match tunnel {
            Some(_) => S3Store::connect_on_loopback(&s3, access, STORE_DEADLINE).await?,
            None => S3Store::connect(&s3, access, STORE_DEADLINE).await?,
        };
        let bucket = Bucket::new(&namespace, &store.name_any(), Arc::new(connected), s3.bare_prefix());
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
