//! Builds the runtime's links to the bucket and the API server, from what is mounted in its container.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use rustls_pki_types::{CertificateDer, pem::PemObject};

use super::log_keeper::LogKeeper;
use crate::{
    api::Backend,
    handoff::{self, LogSettings, SidecarConfig},
    journal::{Journal, Keyring},
    k8s,
    lease::Leases,
    store::{self, Access, Credentials, Store},
    util::ambient::{Ambient, System},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

/// The sidecar's external dependencies, which the simulation replaces.
pub struct Links {
    pub bucket: Arc<dyn Store>,
    pub keyring: Option<Arc<Keyring>>,
    pub leases: Box<dyn Leases>,
    pub ambient: Arc<dyn Ambient>,
    /// Other setup that must finish before the agent starts.
    pub prepared: BoxFuture<'static, anyhow::Result<()>>,
}

pub async fn connect(
    backend: &Backend,
    config: &SidecarConfig,
    pod: String,
    log: Option<LogSettings>,
) -> anyhow::Result<(Links, Option<LogKeeper>)> {
    let installed = tokio::task::spawn_blocking(super::programs::install_verbs);
    let (client, namespace) = (k8s::client(kube_config()?)?, &config.namespace);
    let links = Links {
        bucket: bucket(backend).await?,
        keyring: config.encrypted.then(read_keyring).transpose()?.map(Arc::new),
        leases: Box::new(Api::<Lease>::namespaced(client.clone(), namespace)),
        ambient: Arc::new(System),
        prepared: Box::pin(async { installed.await?.context("cannot install the agentrun binary") }),
    };
    let keeper = log.map(|settings| {
        let (store, run_id) = (links.bucket.clone(), &config.assignment.run_id);
        let journal = Journal::new(store, links.ambient.clone(), config.s3.bare_prefix(), namespace, run_id);
        let journal = journal.encrypted(links.keyring.clone());
        LogKeeper::new(Api::namespaced(client, namespace), pod, settings, journal, &config.assignment)
    });
    Ok((links, keeper))
}

async fn bucket(backend: &Backend) -> anyhow::Result<Arc<dyn Store>> {
    let mounted = |_| Credentials::Folder(handoff::KEYS_FOLDER.into());
    let credentials = backend.credentials_secret_ref().map_or(Credentials::Ambient, mounted);
    let bundle =
        backend.ca_bundle_ref().map(|_| fs::read(Path::new(handoff::CA_FOLDER).join(handoff::CA_FILE)));
    let ca_bundle = bundle.transpose().context("cannot read the CA bundle")?;
    let access = Access { credentials, ca_bundle, bundle_covers_tokens: true, on_loopback: false };
    store::connect(backend, access, STORE_DEADLINE).await.map_err(|notice| anyhow!(notice.message))
}

fn read_keyring() -> anyhow::Result<Keyring> {
    let mut entries = std::collections::BTreeMap::new();
    for entry in fs::read_dir(handoff::KEYRING_FOLDER).context("cannot read the encryption keys")? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // The kubelet's own links start with two dots, which no key of a Secret may.
        if !name.starts_with("..") {
            entries.insert(name, fs::read(entry.path())?);
        }
    }
    Keyring::from_entries(entries).map_err(|why| anyhow!("the Secret of spec.encryption {why}"))
}

fn kube_config() -> anyhow::Result<kube::Config> {
    let variable = |name| {
        std::env::var(name).with_context(|| format!("{name} is not set: the runtime runs only in a pod"))
    };
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let folder = Path::new(handoff::TOKEN_FOLDER);
    let mut config = kube::Config::new(format!("https://{host}:{port}").parse()?);
    let roots =
        CertificateDer::pem_file_iter(folder.join("ca.crt")).context("cannot read the cluster's CA")?;
    config.root_cert = Some(roots.map(|root| root.map(|der| der.to_vec())).collect::<Result<_, _>>()?);
    config.auth_info.token_file = Some(folder.join("token").display().to_string());
    Ok(config)
}
