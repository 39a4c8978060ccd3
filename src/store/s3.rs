//! A store in an S3 bucket.

mod client;
mod gate;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::{
    Client,
    error::{DisplayErrorContext, ProvideErrorMetadata, SdkError},
    primitives::ByteStream,
    types::{BucketLocationConstraint, CreateBucketConfiguration},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream::BoxStream};
use gate::Gate;
use md5::{Digest, Md5};

use super::{
    Creation, Result, Store, Versions,
    requests::{CONDITIONAL_WRITE, Failure, Refusal, Server, cause, with_retries},
};
use crate::{
    api::S3Spec,
    util::{blocking::heavy_polls, text},
};

pub use client::{Keys, S3Access};

pub struct S3Store {
    client: Client,
    spec: S3Spec,
    server: Server,
    /// Whether a deletion has been answered with a delete marker.
    is_versioned: AtomicBool,
}

impl S3Store {
    /// Builds the store. `deadline` is how long the server may keep a request waiting.
    pub async fn connect(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Self::connect_with(spec, access, (false, false), deadline).await
    }

    /// Builds a store that resolves the endpoint's host to this machine, for use through a forwarded port.
    pub async fn connect_on_loopback(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Self::connect_with(spec, access, (true, false), deadline).await
    }

    /// The two flags are those of [`super::Access`].
    pub(super) async fn connect_with(
        spec: &S3Spec,
        access: S3Access,
        (on_loopback, bundle_covers_tokens): (bool, bool),
        deadline: Duration,
    ) -> Result<Self> {
        Ok(Self::new(client::build(spec, access, on_loopback, bundle_covers_tokens).await?, spec, deadline))
    }

    fn new(client: Client, spec: &S3Spec, deadline: Duration) -> Self {
        let server = Server {
            name: spec.endpoint.clone().unwrap_or("AWS S3".into()),
            bucket: format!("the bucket {}", spec.bucket),
            if_missing: "create it, or set spec.s3.createBucket",
            deadline,
        };
        Self { client, spec: spec.clone(), server, is_versioned: AtomicBool::new(false) }
    }

    pub async fn create_bucket(&self) -> Result<()> {
        // S3 refuses a location constraint for us-east-1, and needs one for every other region.
        let location = (self.spec.region != "us-east-1").then(|| {
            let region = BucketLocationConstraint::from(self.spec.region.as_str());
            CreateBucketConfiguration::builder().location_constraint(region).build()
        });
        let request =
            self.client.create_bucket().bucket(&self.spec.bucket).set_create_bucket_configuration(location);
        with_retries(|| async {
            match self.server.with_deadline(0, request.clone().send()).await? {
                Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => {
                    Err(self.classify("create", &error))
                }
                _ => Ok(()),
            }
        })
        .await
    }

    /// Turns an SDK error into a transient or permanent failure. `verb` words the denied operation.
    fn classify<E>(&self, verb: &str, error: &SdkError<E>) -> Failure
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        if cause::<CredentialsError>(error).is_some() {
            let is_of_sso = DisplayErrorContext(error).to_string().contains("SSO");
            let hint = if is_of_sso || text::root_cause(error).contains("Session token") {
                "; run `aws sso login`"
            } else {
                ""
            };
            let cause = format!("cannot get AWS credentials: {}{hint}", text::root_cause(error));
            return Failure::Transient(self.server.unavailable(&cause));
        }
        // An error with the status of a success is a body that was cut short.
        let Some(status) = status_of(error).filter(|status| !(200..300).contains(status)) else {
            return self.server.unanswered(error);
        };
        let [code, message] = [error.code(), error.message()].map(|it| it.unwrap_or_default().to_owned());
        let refusal = Refusal { status, code, message };
        if status == 301 {
            let actual = error.raw_response().and_then(|reply| reply.headers().get("x-amz-bucket-region"));
            let actual = actual.map(|region| format!(" but in {region}")).unwrap_or_default();
            let cause = format!("the bucket is not in {}{actual}: {refusal}", self.spec.region);
            return Failure::Permanent(self.server.unavailable(&cause));
        }
        self.server.refused(verb, &refusal)
    }

    async fn write(
        &self,
        key: &str,
        object: Bytes,
        only_if_absent: bool,
        gate: Option<&Gate>,
    ) -> Result<Creation> {
        let encryption = self.spec.server_side_encryption.as_ref();
        // A bucket with Object Lock takes no object without a checksum, and the SDK's own are off for a
        // custom endpoint. Every server knows this one.
        let md5 = async { self.spec.endpoint.as_ref().map(|_| BASE64_STANDARD.encode(Md5::digest(&object))) };
        let md5 = heavy_polls(8 * object.len(), md5).await;
        with_retries(|| async {
            let request = self
                .client
                .put_object()
                .bucket(&self.spec.bucket)
                .key(key)
                .set_if_none_match(only_if_absent.then(|| "*".to_owned()))
                .set_content_md5(md5.clone())
                .set_server_side_encryption(encryption.map(|e| e.algorithm.as_str().into()))
                .set_ssekms_key_id(encryption.and_then(|e| e.kms_key_id.clone()))
                .body(object.clone().into());
            let reply = match gate {
                None => self.server.with_deadline(object.len(), request.send()).await?,
                Some(gate) => {
                    self.server
                        .with_deadline(object.len(), request.customize().interceptor(gate.clone()).send())
                        .await?
                }
            };
            match reply {
                Ok(_) => Ok(Creation::Created),
                Err(error) if status_of(&error) == Some(412) => Ok(Creation::Exists),
                // A missing KMS also gives a 501, so with encryption a 501 is not
                // blamed on conditional writes.
                Err(error) if only_if_absent && encryption.is_none() => {
                    Err(self.classify(CONDITIONAL_WRITE, &error))
                }
                Err(error) => Err(self.classify("write to", &error)),
            }
        })
        .await
    }
}

fn chunks_of(body: ByteStream) -> BoxStream<'static, std::result::Result<Bytes, String>> {
    let next = |mut body: ByteStream| async {
        Some((body.next().await?.map_err(|error| text::root_cause(&error)), body))
    };
    futures::stream::unfold(body, next).boxed()
}

fn status_of<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

#[async_trait]
impl Store for S3Store {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        with_retries(|| async {
            let request = self.client.get_object().bucket(&self.spec.bucket).key(key);
            let reply = match self.server.with_deadline(0, request.send()).await? {
                Ok(reply) => reply,
                // Only NoSuchKey means absent: a bare 404 may be a proxy's, and a 403
                // may hide a key that exists.
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                Err(error) => return Err(self.classify("read", &error)),
            };
            let length = reply.content_length.and_then(|length| usize::try_from(length).ok());
            self.server.read(length.unwrap_or_default(), chunks_of(reply.body)).await.map(Some)
        })
        .await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        self.write(key, object, true, None).await
    }

    async fn race(&self, key: &str, objects: &[Bytes]) -> Vec<Result<Creation>> {
        let gate = Gate::new(objects.len());
        join_all(objects.iter().map(|object| self.write(key, object.clone(), true, Some(&gate)))).await
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.write(key, object, false, None).await.map(drop)
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.spec.bucket).key(key);
        with_retries(|| async {
            let reply = self.server.with_deadline(0, request.clone().send()).await?;
            let reply = reply.map_err(|error| self.classify("delete from", &error))?;
            self.is_versioned.fetch_or(reply.delete_marker == Some(true), Relaxed);
            Ok(())
        })
        .await
    }

    fn versions(&self) -> Option<Versions> {
        self.is_versioned.load(Relaxed).then_some(Versions::Kept)
    }

    async fn create_bucket(&self) -> Result<()> {
        S3Store::create_bucket(self).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut request =
            self.client.list_objects_v2().bucket(&self.spec.bucket).prefix(folder).delimiter("/");
        let mut names = Vec::new();
        loop {
            let page = with_retries(|| async {
                self.server
                    .with_deadline(0, request.clone().send())
                    .await?
                    .map_err(|error| self.classify("list", &error))
            })
            .await?;
            let objects = page.contents().iter().filter_map(|object| object.key());
            let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix());
            let found = objects.chain(folders).filter_map(|key| key.strip_prefix(folder));
            names.extend(found.filter(|name| !name.is_empty()).map(str::to_owned));
            match page.next_continuation_token {
                Some(token) if page.is_truncated == Some(true) => request = request.continuation_token(token),
                _ => return Ok(names),
            }
        }
    }
}
