//! The HTTP client under `object_store`. It turns each refusal into an error that keeps the server's code.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use axum::http::{Method, Uri};
use http_body_util::{BodyExt, Limited};
use object_store::{
    ClientOptions, RetryConfig,
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use serde::Deserialize;

use crate::{
    store::{
        Access, Credentials, Result,
        access::checked_bundle,
        requests::{Refusal, Server},
    },
    util::text,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The most of a refusal's body that is read.
const MAX_REFUSAL: usize = 64 << 10;
/// The limit on a page of a listing and on a token's reply, which the crate reads whole.
const MAX_REPLY: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Http {
    client: reqwest::Client,
    token_client: reqwest::Client,
    seen_versions: Arc<AtomicBool>,
}

/// A failed request for an access token.
#[derive(Debug, thiserror::Error)]
#[error("{host}: {why}")]
pub struct NoToken {
    host: String,
    why: String,
    /// Whether the identity was refused, so that another try is of no use.
    pub is_final: bool,
}

/// The body of a refusal: XML from a store, and JSON from a token service.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    #[serde(rename = "Code", alias = "error")]
    code: String,
    #[serde(rename = "Message", alias = "error_description")]
    message: String,
    /// Where Google names the permission that is missing.
    #[serde(rename = "Details")]
    details: String,
    /// Where Azure tells an expired signature, or a wrong clock, from a wrong key.
    #[serde(rename = "AuthenticationErrorDetail")]
    why_unauthenticated: String,
}

/// The store has retries of its own, which know about conditional writes.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Http {
    /// A client that obeys the proxy variables, unless it is for a forwarded port. It follows no redirect.
    pub fn new(access: &Access, endpoint: Option<&str>, server: &Server) -> Result<Self> {
        let own = || Self::client(access, endpoint, server);
        let bare = || Self::client(&Access::default(), None, server);
        if access.bundle_covers_tokens || access.ca_bundle.is_none() {
            let client = own()?;
            return Ok(Self { token_client: client.clone(), client, seen_versions: Arc::default() });
        }
        // The cloud's own endpoint needs no bundle, and is sent the token of an identity that is only lent.
        let is_lent = access.credentials == Credentials::Ambient && endpoint.is_none();
        Ok(Self {
            client: if is_lent { bare()? } else { own()? },
            token_client: bare()?,
            seen_versions: Arc::default(),
        })
    }

    fn client(access: &Access, endpoint: Option<&str>, server: &Server) -> Result<reqwest::Client> {
        let unusable = |error: reqwest::Error| server.unavailable(&text::root_cause(&error));
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("agentrun-operator/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // A request that is given up then takes its connection along.
            .http1_only();
        if let Some(bundle) = &access.ca_bundle {
            let roots = reqwest::Certificate::from_pem_bundle(&checked_bundle(bundle)?);
            builder = builder.tls_certs_merge(roots.map_err(unusable)?);
        }
        if let Some(url) = endpoint.filter(|_| access.on_loopback).and_then(|url| url.parse::<Uri>().ok()) {
            let here = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
            builder = builder.no_proxy().resolve(url.host().unwrap_or_default(), here);
        }
        builder.build().map_err(unusable)
    }

    /// Whether a reply from Azure has shown versioning or soft delete.
    pub fn has_seen_versions(&self) -> bool {
        self.seen_versions.load(Relaxed)
    }
}

async fn refusal(response: HttpResponse) -> Refusal {
    let (head, body) = response.into_parts();
    let body =
        Limited::new(body, MAX_REFUSAL).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let body = text::decode(&body).unwrap_or_default();
    let said: Said =
        serde_json::from_str(&body).or_else(|_| quick_xml::de::from_str(&body)).unwrap_or_default();
    let code = head.headers.get("x-ms-error-code").and_then(|code| code.to_str().ok());
    // The lines after the first have the request's id and time.
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    // The details of a wrong key quote a signature.
    let is_about_time =
        ["time", "date"].iter().any(|word| first_line(&said.why_unauthenticated).contains(word));
    let message = match is_about_time && !said.why_unauthenticated.contains("to sign") {
        true => first_line(&said.why_unauthenticated),
        false => format!("{} {}", first_line(&said.message), said.details),
    };
    Refusal { status: head.status.as_u16(), code: code.map_or(said.code, String::from), message }
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> std::result::Result<HttpResponse, HttpError> {
        // A token comes from a POST or a metadata server, and nothing else does.
        let is_for_token = request.method() == Method::POST
            || ["metadata", "metadata-flavor"].iter().any(|name| request.headers().contains_key(*name));
        let is_read_whole =
            is_for_token || request.uri().query().is_some_and(|query| query.contains("prefix="));
        // Azure's metadata service answers 404 while it is being updated.
        let last_final = if request.headers().contains_key("metadata") { 403 } else { 404 };
        let host = request.uri().host().unwrap_or_default().to_owned();
        let no_token =
            |why, is_final| HttpError::new(HttpErrorKind::Unknown, NoToken { host, why, is_final });
        let client = if is_for_token { &self.token_client } else { &self.client };
        match client.call(request).await {
            Ok(response) if response.status().is_success() => {
                let header = |name| response.headers().get(name);
                let is_soft = header("x-ms-delete-type-permanent").is_some_and(|it| it == "false");
                self.seen_versions.fetch_or(is_soft || header("x-ms-version-id").is_some(), Relaxed);
                if !is_read_whole {
                    return Ok(response);
                }
                let (head, body) = response.into_parts();
                let body = Limited::new(body, MAX_REPLY).collect().await;
                let body = body.map_err(|error| HttpError::new_boxed(HttpErrorKind::Decode, error))?;
                Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
            }
            Ok(response) => Err(match refusal(response).await {
                refusal if is_for_token => {
                    no_token(refusal.to_string(), (400..=last_final).contains(&refusal.status))
                }
                refusal => HttpError::new(HttpErrorKind::Unknown, refusal),
            }),
            Err(error) if is_for_token => Err(no_token(text::root_cause(&error), false)),
            Err(error) => Err(error),
        }
    }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
