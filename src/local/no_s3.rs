//! Takes the place of `s3` in a build without the feature `cluster`, which has no S3 client.

use std::sync::Arc;

use crate::{api::S3Spec, store::Store};

const ABSENT: &str =
    "this agentrun was built for local mode alone, and cannot use S3; build it with its default features";

pub async fn parse(_: &str, _: &str) -> anyhow::Result<S3Spec> {
    anyhow::bail!(ABSENT)
}

pub async fn open(_: &S3Spec) -> anyhow::Result<Arc<dyn Store>> {
    anyhow::bail!(ABSENT)
}
