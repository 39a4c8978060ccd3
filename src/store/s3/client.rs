//! Configures the AWS SDK for a store.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use aws_config::{default_provider::credentials::DefaultCredentialsChain, retry::RetryConfig};
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError, future};
use aws_sdk_s3::{
    Client, Config,
    config::{
        BehaviorVersion, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
        SharedCredentialsProvider, StalledStreamProtectionConfig,
    },
};
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::dns::{DnsFuture, ResolveDns};
use rustls_pki_types::{CertificateDer, pem::PemObject};

use crate::{
    api::S3Spec,
    store::{ErrorKind, Result, StoreError},
    util::text,
};

/// How long keys that were read from files are used before the files are read again.
const FILE_KEYS_TTL: Duration = Duration::from_secs(30);

/// The credentials and certificates needed to reach a bucket.
#[derive(Clone, Default, PartialEq)]
pub struct S3Access {
    pub keys: Keys,
    /// PEM certificates to trust, beside the system's.
    pub ca_bundle: Option<Vec<u8>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Keys {
    /// The process's own identity, from the SDK's default chain.
    #[default]
    Ambient,
    Fixed(Credentials),
    /// A mounted Secret, which may be rotated while it is in use.
    Folder(PathBuf),
}

impl Keys {
    /// Keys from the entries of a Secret, or the name of the entry that is missing.
    pub fn from_entries(entry: impl Fn(&str) -> Option<Vec<u8>>) -> std::result::Result<Self, &'static str> {
        credentials(entry, None).map(Self::Fixed)
    }
}

fn credentials(
    entry: impl Fn(&str) -> Option<Vec<u8>>,
    expiry: Option<SystemTime>,
) -> std::result::Result<Credentials, &'static str> {
    let text = |name| {
        let value = entry(name).and_then(|bytes| text::secret(&bytes));
        value.filter(|value| !value.contains(char::is_control)).ok_or(name)
    };
    let (id, secret) = (text("AWS_ACCESS_KEY_ID")?, text("AWS_SECRET_ACCESS_KEY")?);
    Ok(Credentials::new(id, secret, text("AWS_SESSION_TOKEN").ok(), expiry, "Secret"))
}

#[derive(Debug)]
struct FolderKeys(PathBuf);

impl ProvideCredentials for FolderKeys {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        let expiry = SystemTime::now() + FILE_KEYS_TTL;
        let keys = credentials(|name| std::fs::read(self.0.join(name)).ok(), Some(expiry));
        future::ProvideCredentials::ready(
            keys.map_err(|name| CredentialsError::invalid_configuration(format!("the Secret has no {name}"))),
        )
    }
}

/// Parses a CA bundle. Each certificate is checked here, as the SDK would panic on a
/// bad one at its first request.
fn trust_store(bundle: Vec<u8>) -> Result<TrustStore> {
    let bundle = text::decode(&bundle).unwrap_or_default().into_owned().into_bytes();
    let mut roots = rustls::RootCertStore::empty();
    let all_valid =
        CertificateDer::pem_slice_iter(&bundle).all(|der| der.is_ok_and(|der| roots.add(der).is_ok()));
    if !all_valid || roots.is_empty() {
        return Err(StoreError::new(
            ErrorKind::Unavailable,
            "the CA bundle is not a list of PEM certificates",
        ));
    }
    Ok(TrustStore::default().with_pem_certificate(bundle))
}

/// A DNS resolver that answers 127.0.0.1 for every host.
#[derive(Clone, Debug)]
struct Loopback;

impl ResolveDns for Loopback {
    fn resolve_dns<'a>(&'a self, _: &'a str) -> DnsFuture<'a> {
        DnsFuture::ready(Ok(vec![std::net::Ipv4Addr::LOCALHOST.into()]))
    }
}

pub async fn build(spec: &S3Spec, access: S3Access, on_loopback: bool) -> Result<Client> {
    let region = Region::new(spec.region.clone());
    let keys = match access.keys {
        Keys::Fixed(keys) => SharedCredentialsProvider::new(keys),
        Keys::Folder(folder) => SharedCredentialsProvider::new(FolderKeys(folder)),
        Keys::Ambient => SharedCredentialsProvider::new(
            DefaultCredentialsChain::builder().region(region.clone()).build().await,
        ),
    };
    let mut config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(region)
        .credentials_provider(keys)
        .force_path_style(spec.force_path_style)
        // The store has retries and deadlines of its own, which know about conditional writes.
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    if let Some(endpoint) = &spec.endpoint {
        // Not every server understands the SDK's checksums, and each object carries its own.
        config = config
            .endpoint_url(endpoint.trim_end_matches('/'))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    }
    if access.ca_bundle.is_some() || on_loopback {
        let trusted = access.ca_bundle.map(trust_store).transpose()?.unwrap_or_default();
        let context = TlsContext::builder().with_trust_store(trusted).build();
        let context = context
            .map_err(|error| StoreError::new(ErrorKind::Unavailable, format!("the CA bundle: {error}")))?;
        let http =
            aws_smithy_http_client::Builder::new().tls_provider(tls::Provider::Rustls(CryptoMode::AwsLc));
        let http = http.tls_context(context);
        config = config.http_client(if on_loopback {
            http.build_with_resolver(Loopback)
        } else {
            http.build_https()
        });
    }
    Ok(Client::from_conf(config.build()))
}
