//! Configures the AWS SDK for a store.

use std::{path::PathBuf, time::SystemTime};

use aws_config::{
    default_provider::credentials::DefaultCredentialsChain, provider_config::ProviderConfig,
    retry::RetryConfig,
};
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError, future};
use aws_sdk_s3::{
    Client, Config,
    config::{
        BehaviorVersion, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
        SharedCredentialsProvider, SharedHttpClient, StalledStreamProtectionConfig,
    },
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{self, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::dns::{DnsFuture, ResolveDns};

use crate::{
    api::S3Spec,
    store::{
        ErrorKind, Result, StoreError,
        access::{FOLDER_TTL, checked_bundle},
    },
    util::text,
};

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
        let expiry = SystemTime::now() + FOLDER_TTL;
        let keys = credentials(|name| std::fs::read(self.0.join(name)).ok(), Some(expiry));
        future::ProvideCredentials::ready(
            keys.map_err(|name| CredentialsError::invalid_configuration(format!("the Secret has no {name}"))),
        )
    }
}

/// A DNS resolver that answers 127.0.0.1 for every host.
#[derive(Clone, Debug)]
struct Loopback;

impl ResolveDns for Loopback {
    fn resolve_dns<'a>(&'a self, _: &'a str) -> DnsFuture<'a> {
        DnsFuture::ready(Ok(vec![std::net::Ipv4Addr::LOCALHOST.into()]))
    }
}

/// An HTTP client that trusts `ca_bundle` too. Like the SDK's own, it obeys the proxy variables, unless it is
/// for a forwarded port.
fn http_client(ca_bundle: Option<&[u8]>, on_loopback: bool) -> Result<SharedHttpClient> {
    let bundle = ca_bundle.map(checked_bundle).transpose()?;
    let trusted = bundle.into_iter().fold(TrustStore::default(), TrustStore::with_pem_certificate);
    let context = TlsContext::builder().with_trust_store(trusted).build();
    let context = context
        .map_err(|error| StoreError::new(ErrorKind::Unavailable, format!("the CA bundle: {error}")))?;
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut builder = Connector::builder();
        builder.set_connector_settings(settings.cloned());
        builder.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        let builder =
            builder.tls_provider(tls::Provider::Rustls(CryptoMode::AwsLc)).tls_context(context.clone());
        match on_loopback {
            true => builder.build_with_resolver(Loopback),
            false => builder.proxy_config(ProxyConfig::from_env()).build(),
        }
    }))
}

pub async fn build(
    spec: &S3Spec,
    access: S3Access,
    on_loopback: bool,
    bundle_covers_tokens: bool,
) -> Result<Client> {
    let bundle = access.ca_bundle.as_deref();
    let region = Region::new(spec.region.clone());
    let keys = match access.keys {
        Keys::Fixed(keys) => SharedCredentialsProvider::new(keys),
        Keys::Folder(folder) => SharedCredentialsProvider::new(FolderKeys(folder)),
        Keys::Ambient => {
            let settings = ProviderConfig::default()
                .with_http_client(http_client(bundle.filter(|_| bundle_covers_tokens), false)?);
            let chain = DefaultCredentialsChain::builder().configure(settings).region(region.clone());
            SharedCredentialsProvider::new(chain.build().await)
        }
    };
    let mut config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(region)
        .credentials_provider(keys)
        .http_client(http_client(bundle, on_loopback)?)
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
    Ok(Client::from_conf(config.build()))
}
