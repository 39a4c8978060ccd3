//! A store in an S3 bucket.

mod client;
mod gate;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::{
    Client,
    error::{ProvideErrorMetadata, SdkError},
    types::{BucketLocationConstraint, CreateBucketConfiguration},
};
use bytes::{Bytes, BytesMut};
use futures::future::join_all;
use gate::Gate;

use super::{Creation, ErrorKind, MAX_OBJECT, Result, Store, StoreError};
use crate::{
    api::S3Spec,
    util::{blocking::heavy_polls, text},
};

pub use client::{Keys, S3Access};

/// The slowest upload that is given time to finish, in bytes a second.
const MIN_UPLOAD_RATE: u64 = 256 << 10;

/// The delay before each retry of a request.
const RETRY_DELAYS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(200)];

pub struct S3Store {
    client: Client,
    spec: S3Spec,
    deadline: Duration,
}

/// Why one try of a request failed.
enum Failure {
    /// Another try may well succeed: a connection that the server had closed (MinIO does so after
    /// a 412), a 5xx, or the 409 that S3 gives to conditional writes that overlap.
    Transient(StoreError),
    Permanent(StoreError),
}

type Try<T> = std::result::Result<T, Failure>;

impl S3Store {
    /// Builds the store. `deadline` is how long the server may keep a request waiting.
    pub async fn connect(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Ok(Self { client: client::build(spec, access, false).await?, spec: spec.clone(), deadline })
    }

    /// Builds a store that resolves the endpoint's host to this machine, for use through a forwarded port.
    pub async fn connect_on_loopback(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Ok(Self { client: client::build(spec, access, true).await?, spec: spec.clone(), deadline })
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
            match self.with_deadline(0, request.clone().send()).await? {
                Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => {
                    Err(self.classify("create", &error))
                }
                _ => Ok(()),
            }
        })
        .await
    }

    /// Runs a request within the store's deadline, extended by the time to send `upload` bytes.
    async fn with_deadline<T>(&self, upload: usize, request: impl Future<Output = T>) -> Try<T> {
        let deadline = self.deadline + Duration::from_secs(upload as u64 / MIN_UPLOAD_RATE);
        // Signing hashes the body, which takes several times as long as reading as much JSON.
        tokio::time::timeout(deadline, heavy_polls(8 * upload, request)).await.map_err(|_| {
            Failure::Permanent(self.unavailable(&format!("no answer in {}s", deadline.as_secs())))
        })
    }

    fn unavailable(&self, cause: &str) -> StoreError {
        let server = self.spec.endpoint.as_deref().unwrap_or("AWS S3");
        StoreError::new(ErrorKind::Unavailable, format!("cannot use {server}: {}", text::head(cause, 400)))
    }

    /// Turns an SDK error into a transient or permanent failure. `verb` words the denied operation.
    fn classify<E>(&self, verb: &str, error: &SdkError<E>) -> Failure
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let Some(status) = status_of(error) else {
            return Failure::Transient(self.unavailable(&text::root_cause(error)));
        };
        let bucket = &self.spec.bucket;
        let said = format!(
            "HTTP {status} {} {}",
            error.code().unwrap_or_default(),
            error.message().unwrap_or_default()
        );
        let said = text::head(said.trim(), 300);
        let permanent = |kind, message| Failure::Permanent(StoreError::new(kind, message));
        match (status, error.code()) {
            (_, Some("NoSuchBucket")) => permanent(
                ErrorKind::BucketNotFound,
                format!("the bucket {bucket} does not exist; create it, or set spec.s3.createBucket"),
            ),
            (401 | 403, _) | (_, Some("ExpiredToken" | "InvalidToken")) => permanent(
                ErrorKind::AccessDenied,
                format!("the credentials may not {verb} the bucket {bucket}: {said}"),
            ),
            (501, _) if verb == CONDITIONAL_WRITE => permanent(
                ErrorKind::ConditionalWritesBroken,
                format!("the server refuses conditional writes (If-None-Match: *): {said}"),
            ),
            (301, _) => Failure::Permanent(
                self.unavailable(&format!("the bucket is not in {}: {said}", self.spec.region)),
            ),
            (408 | 409 | 429 | 500.., _) => Failure::Transient(self.unavailable(&said)),
            _ => Failure::Permanent(self.unavailable(&said)),
        }
    }

    async fn write(
        &self,
        key: &str,
        object: Bytes,
        only_if_absent: bool,
        gate: Option<&Gate>,
    ) -> Result<Creation> {
        let encryption = self.spec.server_side_encryption.as_ref();
        with_retries(|| async {
            let request = self
                .client
                .put_object()
                .bucket(&self.spec.bucket)
                .key(key)
                .set_if_none_match(only_if_absent.then(|| "*".to_owned()))
                .set_server_side_encryption(encryption.map(|e| e.algorithm.as_str().into()))
                .set_ssekms_key_id(encryption.and_then(|e| e.kms_key_id.clone()))
                .body(object.clone().into());
            let reply = match gate {
                None => self.with_deadline(object.len(), request.send()).await?,
                Some(gate) => {
                    self.with_deadline(object.len(), request.customize().interceptor(gate.clone()).send())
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

const CONDITIONAL_WRITE: &str = "create objects in";

fn status_of<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

async fn with_retries<T, F: Future<Output = Try<T>>>(request: impl Fn() -> F) -> Result<T> {
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        match (request().await, delays.next()) {
            (Ok(reply), _) => return Ok(reply),
            (Err(Failure::Transient(_)), Some(delay)) => tokio::time::sleep(delay).await,
            (Err(Failure::Transient(error) | Failure::Permanent(error)), _) => return Err(error),
        }
    }
}

#[async_trait]
impl Store for S3Store {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        with_retries(|| async {
            let request = self.client.get_object().bucket(&self.spec.bucket).key(key);
            let mut reply = match self.with_deadline(0, request.send()).await? {
                Ok(reply) => reply,
                // Only NoSuchKey means absent: a bare 404 may be a proxy's, and a 403
                // may hide a key that exists.
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                Err(error) => return Err(self.classify("read", &error)),
            };
            let length = reply.content_length.and_then(|length| usize::try_from(length).ok());
            let mut object = BytesMut::with_capacity(length.unwrap_or_default().min(MAX_OBJECT));
            while object.len() < MAX_OBJECT
                && let Some(chunk) = self.with_deadline(0, reply.body.next()).await?
            {
                let chunk =
                    chunk.map_err(|error| Failure::Transient(self.unavailable(&text::root_cause(&error))))?;
                object.extend_from_slice(&chunk[..chunk.len().min(MAX_OBJECT - object.len())]);
            }
            Ok(Some(object.freeze()))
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
            let reply = self.with_deadline(0, request.clone().send()).await?;
            reply.map(drop).map_err(|error| self.classify("delete from", &error))
        })
        .await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut request =
            self.client.list_objects_v2().bucket(&self.spec.bucket).prefix(folder).delimiter("/");
        let mut names = Vec::new();
        loop {
            let page = with_retries(|| async {
                self.with_deadline(0, request.clone().send())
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
