//! The notification endpoints in the chart's values, and the HTTP request that delivers to one.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;

use crate::{
    api::{DurationText, NotificationEvent},
    k8s::secrets,
    util::{http_client, text},
};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Notifications {
    /// The cluster's name.
    pub source: String,
    /// The address at which people reach the server, if there is one.
    pub server_url: String,
    pub give_up_after: DurationText,
    pub endpoints: Vec<Endpoint>,
}

impl Default for Notifications {
    fn default() -> Self {
        Self {
            source: String::new(),
            server_url: String::new(),
            give_up_after: "24h".into(),
            endpoints: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    pub name: String,
    url: Option<String>,
    url_secret_ref: Option<SecretKey>,
    signing_secret_ref: Option<SecretKey>,
    #[serde(default)]
    pub format: Format,
    /// The events to deliver. An empty list means all, here and in `namespaces`.
    #[serde(default)]
    events: Vec<NotificationEvent>,
    #[serde(default)]
    namespaces: Vec<String>,
    ca_bundle: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretKey {
    name: String,
    key: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    CloudEvents,
    /// The CloudEvents body, for receivers that parse only `application/json`.
    Json,
    Slack,
}

impl SecretKey {
    /// Reads the value. Each try reads it again, so that rotating the Secret needs no restart.
    async fn read(&self, client: &Client, namespace: &str) -> Result<String, String> {
        let Self { name, key } = self;
        let entries = secrets::secret(client, namespace, name).await.map_err(|it| it.message)?;
        entries
            .get(key)
            .and_then(|value| text::secret(value))
            .ok_or(format!("the Secret {name} has no usable {key}"))
    }
}

/// The `webhook-signature` header, as the Standard Webhooks specification defines it.
pub(crate) fn signature(secret: &str, signed: &str) -> Result<String, String> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| "what follows whsec_ in the signing key is not base64")?,
        None => secret.into(),
    };
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).map_err(|error| error.to_string())?;
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(signed).finalize().into_bytes())))
}

impl Endpoint {
    pub fn wants(&self, namespace: &str, event: NotificationEvent) -> bool {
        (self.events.is_empty() || self.events.contains(&event))
            && (self.namespaces.is_empty() || self.namespaces.iter().any(|listed| listed == namespace))
    }

    /// Sends one request, with Secrets from `namespace`. The error never quotes the URL, which is often a
    /// credential.
    pub(super) async fn post(
        &self,
        client: &Client,
        namespace: &str,
        id: &str,
        body: String,
    ) -> Result<(), String> {
        let url = match &self.url_secret_ref {
            Some(secret) => secret.read(client, namespace).await?,
            None => self.url.clone().unwrap_or_default(),
        };
        let is_http = |url: &ureq::http::Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some()
        };
        let url = url.parse().ok().filter(is_http).ok_or("its URL is not an http:// or https:// one")?;
        let time = Timestamp::now().as_second().to_string();
        let json = if self.format == Format::CloudEvents {
            "application/cloudevents+json"
        } else {
            "application/json"
        };
        let mut request = self.agent()?.post(url).content_type(format!("{json}; charset=utf-8"));
        request = request.header("webhook-id", id).header("webhook-timestamp", &time);
        if let Some(secret) = &self.signing_secret_ref {
            let signature =
                signature(&secret.read(client, namespace).await?, &format!("{id}.{time}.{body}"))?;
            request = request.header("webhook-signature", signature);
        }
        let sent = tokio::task::spawn_blocking(move || request.send(body).map(|reply| reply.status()));
        match sent.await.map_err(|error| error.to_string())? {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("it answered {status}")),
            Err(ureq::Error::BadUri(_)) => Err("its URL cannot be used".into()),
            Err(error) => Err(text::head(&error.to_string(), 300)),
        }
    }

    fn agent(&self) -> Result<ureq::Agent, String> {
        let bundle = self.ca_bundle.as_deref().filter(|bundle| !bundle.is_empty());
        let config = http_client::config(bundle.map(str::as_bytes));
        let config = config.ok_or("its caBundle is not a list of PEM certificates")?;
        Ok(config.timeout_global(Some(DEADLINE)).build().into())
    }
}
