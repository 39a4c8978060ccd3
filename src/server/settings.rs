//! The server's settings, which come from the Helm chart.

use axum::http::Uri;
use serde::Deserialize;

use crate::operator::WorkloadIdentity;

/// What the names of Kubernetes' own users and groups begin with.
pub const RESERVED_PREFIX: &str = "system:";

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// The address at which people reach the server, as a browser gives it in `Origin`.
    pub url: String,
    /// The cluster's name, for the page's header.
    pub cluster: Option<String>,
    /// The namespaces to serve. An empty list means all.
    #[serde(default)]
    pub namespaces: Vec<String>,
    #[serde(default)]
    pub workload_identity: WorkloadIdentity,
    /// Without it there is no login, and the API takes only Kubernetes tokens.
    pub oidc: Option<Oidc>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub scopes: Vec<String>,
    pub username_claim: String,
    pub username_prefix: String,
    pub groups_claim: String,
    pub groups_prefix: String,
    /// The PEM certificates to trust, in place of the system's.
    pub ca_bundle: Option<String>,
    /// Allows an issuer without TLS, whose keys anyone on the network could replace.
    pub allow_http: bool,
}

impl Default for Oidc {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            client_id: String::new(),
            scopes: ["openid", "email", "profile"].map(String::from).into(),
            username_claim: "email".into(),
            username_prefix: "oidc:".into(),
            groups_claim: "groups".into(),
            groups_prefix: "oidc:".into(),
            ca_bundle: None,
            allow_http: false,
        }
    }
}

/// The origin of an address that has nothing more, with no default port.
fn origin_of(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok().filter(|url: &Uri| url.path() == "/" && url.query().is_none())?;
    let (scheme, host) = (url.scheme_str()?, url.host()?.to_ascii_lowercase());
    match (scheme, url.port_u16()) {
        ("https", None | Some(443)) | ("http", None | Some(80)) => Some(format!("{scheme}://{host}")),
        ("https" | "http", Some(port)) => Some(format!("{scheme}://{host}:{port}")),
        _ => None,
    }
}

impl Oidc {
    /// Whether the provider may be called at `url`.
    pub fn may_call(&self, url: &str) -> bool {
        url.starts_with("https://") || (self.allow_http && url.starts_with("http://"))
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_reserved =
            |prefix: &str| prefix.starts_with(RESERVED_PREFIX) || RESERVED_PREFIX.starts_with(prefix);
        if !self.may_call(&self.issuer) {
            Err("oidc.issuer must be an https:// address")
        } else if self.client_id.is_empty() {
            Err("oidc.clientId is needed")
        } else if !self.scopes.iter().any(|scope| scope == "openid") {
            Err("oidc.scopes must have openid")
        } else if is_reserved(&self.username_prefix) || is_reserved(&self.groups_prefix) {
            Err(
                "oidc.usernamePrefix and oidc.groupsPrefix must not be empty, or be able to make a name begin with system:",
            )
        } else {
            Ok(())
        }
    }
}

impl std::str::FromStr for Settings {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        let reader = &mut serde_json::Deserializer::from_str(json);
        let mut settings: Self =
            serde_path_to_error::deserialize(reader).map_err(|error| error.to_string())?;
        settings.url = origin_of(&settings.url)
            .ok_or("url must be an address with no path, such as https://agentrun.example.com")?;
        settings.oidc.iter().try_for_each(Oidc::check)?;
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_oidc(field: &str, value: &str) -> Result<Settings, String> {
        let mut oidc = json!({"issuer": "https://id.example.com", "clientId": "agentrun"});
        oidc[field] = value.into();
        json!({"url": "https://Runs.example.com:443/", "oidc": oidc}).to_string().parse()
    }

    #[test]
    fn no_prefix_lets_a_provider_name_one_of_kubernetes_own() {
        assert_eq!(with_oidc("usernamePrefix", "sso:").unwrap().url, "https://runs.example.com");
        for prefix in ["", "sys", "system:", "system:oidc:"] {
            assert!(
                with_oidc("usernamePrefix", prefix).is_err() && with_oidc("groupsPrefix", prefix).is_err(),
                "{prefix}"
            );
        }
    }

    #[test]
    fn an_issuer_needs_tls_and_the_address_has_no_path() {
        assert!(with_oidc("issuer", "http://id.example.com").unwrap_err().contains("oidc.issuer"));
        assert!(
            r#"{"url": "https://example.com/runs"}"#.parse::<Settings>().unwrap_err().contains("no path")
        );
    }
}
