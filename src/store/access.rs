//! The credentials and certificates with which a bucket is reached.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use rustls_pki_types::{CertificateDer, pem::PemObject};

use super::{ErrorKind, Result, StoreError};
use crate::{
    api::{Backend, Notice, Reason},
    util::text,
};

/// How long credentials that were read from a folder are used before it is read again.
pub(super) const FOLDER_TTL: Duration = Duration::from_secs(30);

/// How to reach a bucket.
#[derive(Clone, Default, PartialEq)]
pub struct Access {
    pub credentials: Credentials,
    /// PEM certificates to trust, beside the system's.
    pub ca_bundle: Option<Vec<u8>>,
    /// Whether the bundle is trusted for the requests that fetch a token too. It must not be if the identity is lent
    /// to whoever has chosen the bundle.
    pub bundle_covers_tokens: bool,
    /// Whether the endpoint's host stands for this machine, as it does behind a forwarded port.
    pub on_loopback: bool,
}

#[derive(Clone, Default, PartialEq)]
pub enum Credentials {
    /// The process's own identity, found as the cloud's tools find it.
    #[default]
    Ambient,
    /// The entries of the store's Secret.
    Secret(BTreeMap<String, Vec<u8>>),
    /// The store's Secret as it is mounted. It may be rotated while it is in use.
    Folder(PathBuf),
}

pub(super) fn invalid_secret(backend: &Backend, why: &str) -> Notice {
    let name = backend.credentials_secret_ref().map_or("", |secret| &secret.name);
    Reason::SecretInvalid.notice(format!("the Secret {name} {why}"))
}

/// A CA bundle as UTF-8. Each certificate is checked here, as the AWS SDK would panic on a bad one at its
/// first request.
pub(super) fn checked_bundle(bundle: &[u8]) -> Result<Vec<u8>> {
    let bundle = text::decode(bundle).unwrap_or_default().into_owned().into_bytes();
    let mut roots = rustls::RootCertStore::empty();
    let all_valid =
        CertificateDer::pem_slice_iter(&bundle).all(|der| der.is_ok_and(|der| roots.add(der).is_ok()));
    if !all_valid || roots.is_empty() {
        return Err(StoreError::new(
            ErrorKind::Unavailable,
            "the CA bundle is not a list of PEM certificates",
        ));
    }
    Ok(bundle)
}
