//! Sends requests to one provider, with its key, and nowhere else.

use std::{
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::http::{self, HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

pub use super::no_reply::NoReply;
use super::stand_in::{Pieces, STAND_IN, StandIn};
use crate::{
    api::{ModelProviderSpec, ProviderApi},
    util::{http_client, text},
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// A model that reasons may send nothing for a long time.
const LONGEST_SILENCE: Duration = Duration::from_secs(15 * 60);
const CALL_DEADLINE: Duration = Duration::from_secs(60 * 60);
/// The limit on a reply, with all the events of a stream.
pub const LARGEST_REPLY: usize = 128 << 20;
const READ_SIZE: usize = 16 << 10;
/// A shorter key is a placeholder such as "EMPTY", which may well be part of an error's words.
const SHORTEST_SECRET: usize = 8;

/// The headers of an agent that reach the provider, and the other way, by how their names start. Any other
/// might carry a credential, or tell a proxy behind the URL to send the call elsewhere.
const SENT_HEADERS: [&str; 11] = [
    "anthropic-",
    "openai-",
    "x-stainless-",
    "user-agent",
    "idempotency-key",
    "traceparent",
    "x-app",
    "originator",
    "session",
    "http-referer",
    "x-title",
];
const RETURNED_HEADERS: [&str; 7] = [
    "content-type",
    "retry-after",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "x-ratelimit-",
    "anthropic-ratelimit-",
];

/// Where a provider's key comes from.
#[derive(Clone)]
pub enum Key {
    None,
    Fixed(String),
    /// A mounted Secret. It is read for each call, since it may be rotated.
    File(PathBuf),
}

/// The key in a Secret's entry, if it can be sent in a header.
pub fn read_key(bytes: &[u8]) -> Option<String> {
    text::secret(bytes).filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' '))
}

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub spec: ModelProviderSpec,
    /// The premium tier at which it has served a request that asked for none.
    pub(super) project_tier: std::sync::OnceLock<&'static str>,
    key: Key,
    /// The URL up to a route's path, and its query.
    base: (String, Option<String>),
    client: ureq::Agent,
    stand_in: Option<Arc<dyn StandIn>>,
}

/// An agent's request without its body. `path` is below the base URL.
#[derive(Clone)]
pub struct Route {
    pub method: Method,
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
}

/// The head of a provider's reply, and its body as it comes.
pub struct Incoming {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Pieces,
    key: Option<String>,
}

fn only(headers: &HeaderMap, starts: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| starts.iter().any(|start| name.as_str().starts_with(start)));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Provider {
    /// The error says what is wrong with the settings.
    pub fn new(
        name: &str,
        spec: ModelProviderSpec,
        key: Key,
        ca_bundle: Option<&[u8]>,
    ) -> Result<Self, String> {
        let url = spec.url.as_deref().unwrap_or(spec.api.default_url());
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.authority().is_some_and(|it| !it.as_str().contains('@')));
        match uri.as_ref().and_then(Uri::scheme_str) {
            Some("https") if !http_client::HAS_TLS => return Err("this build of agentrun has no TLS".into()),
            Some("http" | "https") => {}
            _ => return Err("its URL is not an http:// or https:// one without a user name".into()),
        }
        let (base, query) =
            url.split_once('?').map_or((url, None), |(base, query)| (base, Some(query.to_owned())));
        let mut base = base.trim_end_matches('/').to_owned();
        // Anthropic's SDKs add the version themselves.
        if spec.api == ProviderApi::Anthropic && !base.ends_with("/v1") {
            base += "/v1";
        }
        let mut config =
            http_client::config(ca_bundle).ok_or("its CA bundle is not a list of PEM certificates")?;
        if let Some(proxy) = &spec.proxy {
            config =
                config.proxy(Some(ureq::Proxy::new(proxy).map_err(|_| "its proxy's URL cannot be used")?));
        }
        let config = config
            .timeout_connect(Some(CONNECT_DEADLINE))
            .timeout_per_read(Some(LONGEST_SILENCE))
            .timeout_global(Some(CALL_DEADLINE))
            .input_buffer_size(2 * READ_SIZE)
            .max_response_header_size(2 * READ_SIZE)
            .output_buffer_size(2 * READ_SIZE)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64);
        Ok(Self {
            name: name.into(),
            spec,
            project_tier: Default::default(),
            key,
            base: (base, query),
            client: super::keep_alive::agent(config.build()),
            stand_in: STAND_IN.try_with(Arc::clone).ok(),
        })
    }

    fn key(&self) -> Result<Option<String>, String> {
        match &self.key {
            Key::None => Ok(None),
            Key::Fixed(key) => Ok(Some(key.clone())),
            Key::File(_) if let Some(stand_in) = &self.stand_in => Ok(Some(stand_in.key())),
            Key::File(path) => {
                let key = std::fs::read(path).ok().and_then(|bytes| read_key(&bytes));
                key.map(Some).ok_or_else(|| "its Secret has no usable key".into())
            }
        }
    }

    fn request(&self, route: &Route, key: Option<&str>, body: Bytes) -> Option<http::Request<Bytes>> {
        let (base, own_query) = &self.base;
        let query = own_query.iter().chain(&route.query).map(String::as_str).collect::<Vec<_>>().join("&");
        let url = format!("{base}{}{}{query}", route.path, if query.is_empty() { "" } else { "?" });
        let mut headers = only(&route.headers, &SENT_HEADERS);
        let content_type = route.headers.get(header::CONTENT_TYPE).cloned();
        headers.extend(content_type.map(|content_type| (header::CONTENT_TYPE, content_type)));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if self.spec.api == ProviderApi::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = key {
            let (name, value) = match (self.spec.key_header.as_deref(), self.spec.api) {
                (Some(name), _) if !name.eq_ignore_ascii_case("authorization") => (name, key.to_owned()),
                (None, ProviderApi::Anthropic) => ("x-api-key", key.to_owned()),
                _ => ("authorization", format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).ok()?, value);
        }
        let mut request = http::Request::builder().method(route.method.clone()).uri(url).body(body).ok()?;
        *request.headers_mut() = headers;
        Some(request)
    }

    /// Sends a request, and returns once the head of its reply has come. Dropping the reply ends the call.
    pub async fn send(&self, route: &Route, body: Bytes) -> Result<Incoming, NoReply> {
        let unsent = |why: String| NoReply { why, was_sent: false };
        let key = self.key().map_err(unsent)?;
        let request = self.request(route, key.as_deref(), body);
        let request = request.ok_or_else(|| unsent("the request's URL cannot be used".into()))?;
        if let Some(stand_in) = &self.stand_in {
            let (head, body) = stand_in.send(request).await?.into_parts();
            return Ok(Incoming {
                status: head.status,
                headers: only(&head.headers, &RETURNED_HEADERS),
                body,
                key,
            });
        }
        let (client, (head, has_head), (pieces, body)) =
            (self.client.clone(), oneshot::channel(), mpsc::channel(8));
        tokio::task::spawn_blocking(move || {
            let (parts, body) = request.into_parts();
            let reply = match body.is_empty() && matches!(parts.method, Method::GET | Method::DELETE) {
                true => client.run(http::Request::from_parts(parts, ())),
                false => client.run(http::Request::from_parts(parts, &body[..])),
            };
            drop(body);
            match reply.map(http::Response::into_parts) {
                Ok((parts, body)) => {
                    let _ = head.send(Ok((parts.status, only(&parts.headers, &RETURNED_HEADERS))));
                    copy(body.into_reader(), &pieces);
                }
                Err(error) => drop(head.send(Err(NoReply::from(error)))),
            }
        });
        let (status, headers) = has_head.await.map_err(|_| unsent("the runtime is stopping".into()))??;
        Ok(Incoming { status, headers, body, key })
    }
}

fn copy(mut from: impl Read, to: &mpsc::Sender<Result<Bytes, String>>) {
    let (mut buffer, mut total) = (vec![0; READ_SIZE], 0);
    loop {
        let piece = match from.read(&mut buffer) {
            Ok(0) => return,
            Ok(len) if total + len > LARGEST_REPLY => {
                Err(format!("it is over the limit of {} MiB", LARGEST_REPLY >> 20))
            }
            Ok(len) => Ok(Bytes::copy_from_slice(&buffer[..len])),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => Err(error.to_string()),
        };
        total += piece.as_ref().map_or(0, Bytes::len);
        let is_last = piece.is_err();
        if to.blocking_send(piece).is_err() || is_last {
            return;
        }
    }
}

impl From<ureq::Error> for NoReply {
    fn from(error: ureq::Error) -> Self {
        use io::ErrorKind::{ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        let was_sent = match &error {
            ureq::Error::Timeout(stage) => !matches!(stage, ureq::Timeout::Resolve | ureq::Timeout::Connect),
            ureq::Error::Io(error) => {
                matches!(error.kind(), UnexpectedEof | ConnectionReset | ConnectionAborted | TimedOut)
            }
            other => matches!(other, ureq::Error::Protocol(_)),
        };
        Self { why: text::head(&error.to_string(), 300), was_sent }
    }
}

impl Incoming {
    pub fn is_stream(&self) -> bool {
        self.headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
    }

    /// The rest of the body.
    pub async fn whole(&mut self) -> Result<Bytes, String> {
        let mut body = Vec::new();
        while let Some(piece) = self.body.recv().await {
            body.extend_from_slice(&piece?);
        }
        Ok(body.into())
    }

    /// An error's text without the key, which some servers quote.
    pub fn redact(&self, error: &[u8]) -> String {
        let error = String::from_utf8_lossy(error);
        match self.key.as_ref().filter(|key| key.len() >= SHORTEST_SECRET) {
            Some(key) => error.replace(key, "[the key]"),
            None => error.into_owned(),
        }
    }
}
