//! A bucket as a local run's store, with the settings of each cloud's own tools.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use aws_config::{
    Region, environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider,
};

use aws_types::service_config::ServiceConfigKey;

use crate::{
    api::{AzureSpec, Backend, GcsSpec, S3Spec},
    store::{self, Access, Store, connection_string_part},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Builds a store's spec from the URL in `--store` and the environment.
pub async fn parse(text: &str) -> anyhow::Result<Backend> {
    let Some((scheme @ ("s3" | "gs" | "az"), address)) = text.split_once("://") else {
        bail!(
            "--store {text:?} is neither a folder nor s3://BUCKET[/PREFIX], gs://BUCKET[/PREFIX] or az://CONTAINER[/PREFIX]"
        );
    };
    let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
    ensure!(!bucket.is_empty(), "--store {text:?} names no bucket");
    let (bucket, prefix) =
        (bucket.to_owned(), Some(prefix.trim_matches('/').to_owned()).filter(|it| !it.is_empty()));
    // Azure drops a dot at the end of a name, and takes a backslash for a slash.
    let is_odd = |part: &str| {
        matches!(part, "" | "." | "..") || (scheme == "az" && (part.ends_with('.') || part.contains('\\')))
    };
    let odd = prefix.iter().flat_map(|prefix| prefix.split('/')).find(|part| scheme != "s3" && is_odd(part));
    ensure!(
        odd.is_none(),
        "--store {text:?}: the prefix may not have the part {:?}",
        odd.unwrap_or_default()
    );
    Ok(match scheme {
        "gs" => Backend::Gcs(GcsSpec { bucket, prefix, ..gcs_settings() }),
        "az" => Backend::Azure(AzureSpec { container: bucket, prefix, ..azure_settings()? }),
        _ => Backend::S3(S3Spec { bucket, prefix, ..s3_settings().await }),
    })
}

async fn s3_settings() -> S3Spec {
    // The SDK's own chain would go on to ask an instance's metadata service.
    let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new());
    let region = regions.region().await.unwrap_or(Region::new("us-east-1"));
    // The endpoint comes from a variable or the profile, and the one for S3 wins over the one for all services.
    let shared = aws_config::from_env().region(region.clone()).no_credentials().load().await;
    let key =
        ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let own = shared.service_config().zip(key.ok()).and_then(|(config, key)| config.load_config(key));
    let endpoint = own.into_iter().chain(shared.endpoint_url().map(String::from)).find(|url| !url.is_empty());
    S3Spec { region: region.to_string(), force_path_style: endpoint.is_some(), endpoint, ..S3Spec::default() }
}

fn gcs_settings() -> GcsSpec {
    let with_scheme = |host: String| if host.contains("://") { host } else { format!("http://{host}") };
    GcsSpec { endpoint: variable("STORAGE_EMULATOR_HOST").map(with_scheme), ..GcsSpec::default() }
}

fn azure_settings() -> anyhow::Result<AzureSpec> {
    let text = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let part = |name| connection_string_part(&text, name).map(String::from);
    let account = variable("AZURE_STORAGE_ACCOUNT")
        .or_else(|| variable("AZURE_STORAGE_ACCOUNT_NAME"))
        .or_else(|| part("AccountName"))
        .context("--store az://... needs the storage account's name in AZURE_STORAGE_ACCOUNT")?;
    let endpoint = variable("AZURE_STORAGE_ENDPOINT")
        .or_else(|| part("BlobEndpoint"))
        .or_else(|| part("EndpointSuffix").map(|suffix| format!("https://{account}.blob.{suffix}")));
    Ok(AzureSpec { account, endpoint, ..AzureSpec::default() })
}

pub async fn open(backend: &Backend) -> anyhow::Result<Arc<dyn Store>> {
    let bundle = variable("AWS_CA_BUNDLE").filter(|_| matches!(backend, Backend::S3(_)));
    let ca_bundle = bundle.map(std::fs::read).transpose().context("cannot read AWS_CA_BUNDLE")?;
    let connected = store::connect(
        backend,
        Access { ca_bundle, bundle_covers_tokens: true, ..Access::default() },
        STORE_DEADLINE,
    )
    .await;
    connected.map_err(|notice| anyhow!(notice.message))
}
