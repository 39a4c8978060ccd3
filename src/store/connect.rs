//! Opens the bucket that a store names, on whichever cloud it is.

use std::{sync::Arc, time::Duration};

use super::{
    Keys, S3Access, S3Store, Store,
    access::{Access, Credentials, invalid_secret},
    cloud::CloudStore,
};
use crate::api::{Backend, Notice};

/// Builds a client. `deadline` is how long the server may keep a request waiting.
pub async fn connect(
    backend: &Backend,
    access: Access,
    deadline: Duration,
) -> std::result::Result<Arc<dyn Store>, Notice> {
    let Backend::S3(spec) = backend else {
        return Ok(Arc::new(CloudStore::connect(backend, access, deadline)?));
    };
    let keys = match access.credentials {
        Credentials::Ambient => Keys::Ambient,
        Credentials::Folder(folder) => Keys::Folder(folder),
        Credentials::Secret(entries) => Keys::from_entries(|name| entries.get(name).cloned())
            .map_err(|name| invalid_secret(backend, &format!("has no usable {name}")))?,
    };
    let s3_access = S3Access { keys, ca_bundle: access.ca_bundle };
    Ok(Arc::new(
        S3Store::connect_with(spec, s3_access, (access.on_loopback, access.bundle_covers_tokens), deadline)
            .await?,
    ))
}
