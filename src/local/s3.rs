//! A bucket as a local run's store, with the settings of the AWS tools.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use aws_config::{
    environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider,
};

use crate::{
    api::S3Spec,
    store::{S3Access, S3Store, Store},
};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

/// Builds a store's spec from `--store` and the AWS settings. `address` is what follows `s3://` in `text`.
pub async fn parse(text: &str, address: &str) -> anyhow::Result<S3Spec> {
    let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
    ensure!(!bucket.is_empty(), "--store {text:?} names no bucket");
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let endpoint = variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL"));
    // The SDK's own chain would go on to ask an instance's metadata service.
    let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new());
    Ok(S3Spec {
        bucket: bucket.to_owned(),
        prefix: Some(prefix.trim_matches('/').to_owned()).filter(|prefix| !prefix.is_empty()),
        region: regions.region().await.map_or("us-east-1".into(), |region| region.to_string()),
        force_path_style: endpoint.is_some(),
        endpoint,
        ..S3Spec::default()
    })
}

pub async fn open(spec: &S3Spec) -> anyhow::Result<Arc<dyn Store>> {
    let bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty());
    let ca_bundle = bundle.map(std::fs::read).transpose().context("cannot read AWS_CA_BUNDLE")?;
    let access = S3Access { ca_bundle, ..S3Access::default() };
    Ok(Arc::new(S3Store::connect(spec, access, STORE_DEADLINE).await?))
}
