//! The settings that every outgoing HTTP request shares, other than those to S3 and Kubernetes.

use ureq::{config::ConfigBuilder, typestate::AgentScope};

/// Whether this build can reach an `https://` URL.
pub const HAS_TLS: bool = cfg!(feature = "cluster");

/// A client that follows no redirect, since that would take a secret or a signed body somewhere else. It
/// trusts the certificates in `ca_bundle`, or else the system's. `None` if the bundle is not PEM.
pub fn config(ca_bundle: Option<&[u8]>) -> Option<ConfigBuilder<AgentScope>> {
    let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
    with_tls(config.user_agent(concat!("agentrun-operator/", env!("CARGO_PKG_VERSION"))), ca_bundle)
}

#[cfg(feature = "cluster")]
fn with_tls(
    config: ConfigBuilder<AgentScope>,
    ca_bundle: Option<&[u8]>,
) -> Option<ConfigBuilder<AgentScope>> {
    use rustls_pki_types::{CertificateDer, pem::PemObject};
    use ureq::tls::{Certificate, RootCerts, TlsConfig};

    let roots = match ca_bundle {
        None => RootCerts::PlatformVerifier,
        Some(bundle) => {
            let pem = super::text::decode(bundle)?;
            let roots = CertificateDer::pem_slice_iter(pem.as_bytes())
                .map(|der| Some(Certificate::from_der(&der.ok()?).to_owned()));
            RootCerts::new_with_certs(&roots.collect::<Option<Vec<_>>>().filter(|roots| !roots.is_empty())?)
        }
    };
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider.into());
    Some(config.tls_config(tls.build()))
}

#[cfg(not(feature = "cluster"))]
fn with_tls(config: ConfigBuilder<AgentScope>, _: Option<&[u8]>) -> Option<ConfigBuilder<AgentScope>> {
    Some(config)
}
