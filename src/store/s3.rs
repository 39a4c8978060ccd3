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
const SLOWEST_UPLOAD: u64 = 256 << 10;

/// The pauses before a request is sent again.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(200)];

pub struct S3Store {
    client: Client,
    spec: S3Spec,
    deadline: Duration,
}

/// Why one try of a request failed.
enum Failure {
    /// Another try may well succeed: a connection that the server had closed (MinIO does so after
    /// a 412), a 5xx, or the 409 that S3 gives to conditional writes that overlap.
    Passing(StoreError),
    Lasting(StoreError),
}

type Try<T> = std::result::Result<T, Failure>;

impl S3Store {
    /// `deadline` is how long the server may keep a request waiting.
    pub async fn connect(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Ok(Self { client: client::build(spec, access, false).await?, spec: spec.clone(), deadline })
    }

    /// For a forwarded port: whatever the endpoint's host, it is reached on this machine.
    pub async fn connect_on_loopback(spec: &S3Spec, access: S3Access, deadline: Duration) -> Result<Self> {
        Ok(Self { client: client::build(spec, access, true).await?, spec: spec.clone(), deadline })
    }

    pub async fn create_bucket(&self) -> Result<()> {
        // The first region is the only one that must not be named.
        let location = (self.spec.region != "us-east-1").then(|| {
            let region = BucketLocationConstraint::from(self.spec.region.as_str());
            CreateBucketConfiguration::builder().location_constraint(region).build()
        });
        let request =
            self.client.create_bucket().bucket(&self.spec.bucket).set_create_bucket_configuration(location);
        repeat(|| async {
            match self.within(0, request.clone().send()).await? {
                Err(error) if error.code() != Some("BucketAlreadyOwnedByYou") => {
                    Err(self.explain("create", &error))
                }
                _ => Ok(()),
            }
        })
        .await
    }

    async fn within<T>(&self, upload: usize, request: impl Future<Output = T>) -> Try<T> {
        let deadline = self.deadline + Duration::from_secs(upload as u64 / SLOWEST_UPLOAD);
        // Signing hashes the body, which takes several times as long as reading as much JSON.
        tokio::time::timeout(deadline, heavy_polls(8 * upload, request))
            .await
            .map_err(|_| Failure::Lasting(self.unavailable(&format!("no answer in {}s", deadline.as_secs()))))
    }

    fn unavailable(&self, cause: &str) -> StoreError {
        let server = self.spec.endpoint.as_deref().unwrap_or("AWS S3");
        StoreError::new(ErrorKind::Unavailable, format!("cannot use {server}: {}", text::head(cause, 400)))
    }

    fn explain<E>(&self, verb: &str, error: &SdkError<E>) -> Failure
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let Some(status) = status_of(error) else {
            return Failure::Passing(self.unavailable(&text::root_cause(error)));
        };
        let bucket = &self.spec.bucket;
        let said = format!(
            "HTTP {status} {} {}",
            error.code().unwrap_or_default(),
            error.message().unwrap_or_default()
        );
        let said = text::head(said.trim(), 300);
        let lasting = |kind, message| Failure::Lasting(StoreError::new(kind, message));
        match (status, error.code()) {
            (_, Some("NoSuchBucket")) => lasting(
                ErrorKind::BucketNotFound,
                format!("the bucket {bucket} does not exist; create it, or set spec.s3.createBucket"),
            ),
            (401 | 403, _) | (_, Some("ExpiredToken" | "InvalidToken")) => lasting(
                ErrorKind::AccessDenied,
                format!("the credentials may not {verb} the bucket {bucket}: {said}"),
            ),
            (501, _) if verb == CONDITIONAL_WRITE => lasting(
                ErrorKind::ConditionalWritesBroken,
                format!("the server refuses conditional writes (If-None-Match: *): {said}"),
            ),
            (301, _) => Failure::Lasting(
                self.unavailable(&format!("the bucket is not in {}: {said}", self.spec.region)),
            ),
            (408 | 409 | 429 | 500.., _) => Failure::Passing(self.unavailable(&said)),
            _ => Failure::Lasting(self.unavailable(&said)),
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
        repeat(|| async {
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
                None => self.within(object.len(), request.send()).await?,
                Some(gate) => {
                    self.within(object.len(), request.customize().interceptor(gate.clone()).send()).await?
                }
            };
            match reply {
                Ok(_) => Ok(Creation::Created),
                Err(error) if status_of(&error) == Some(412) => Ok(Creation::Exists),
                // A missing KMS is a 501 as well, and no fault of conditional writes.
                Err(error) if only_if_absent && encryption.is_none() => {
                    Err(self.explain(CONDITIONAL_WRITE, &error))
                }
                Err(error) => Err(self.explain("write to", &error)),
            }
        })
        .await
    }
}

const CONDITIONAL_WRITE: &str = "create objects in";

fn status_of<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

async fn repeat<T, F: Future<Output = Try<T>>>(request: impl Fn() -> F) -> Result<T> {
    let mut pauses = PAUSES.into_iter();
    loop {
        match (request().await, pauses.next()) {
            (Ok(reply), _) => return Ok(reply),
            (Err(Failure::Passing(_)), Some(pause)) => tokio::time::sleep(pause).await,
            (Err(Failure::Passing(error) | Failure::Lasting(error)), _) => return Err(error),
        }
    }
}

#[async_trait]
impl Store for S3Store {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        repeat(|| async {
            let request = self.client.get_object().bucket(&self.spec.bucket).key(key);
            let mut reply = match self.within(0, request.send()).await? {
                Ok(reply) => reply,
                // Only this code: a bare 404 may be a proxy's, and a 403 may hide a key that exists.
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                Err(error) => return Err(self.explain("read", &error)),
            };
            let length = reply.content_length.and_then(|length| usize::try_from(length).ok());
            let mut object = BytesMut::with_capacity(length.unwrap_or_default().min(MAX_OBJECT));
            while object.len() < MAX_OBJECT
                && let Some(chunk) = self.within(0, reply.body.next()).await?
            {
                let chunk =
                    chunk.map_err(|error| Failure::Passing(self.unavailable(&text::root_cause(&error))))?;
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
        repeat(|| async {
            let reply = self.within(0, request.clone().send()).await?;
            reply.map(drop).map_err(|error| self.explain("delete from", &error))
        })
        .await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut request =
            self.client.list_objects_v2().bucket(&self.spec.bucket).prefix(folder).delimiter("/");
        let mut names = Vec::new();
        loop {
            let page = repeat(|| async {
                self.within(0, request.clone().send()).await?.map_err(|error| self.explain("list", &error))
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
