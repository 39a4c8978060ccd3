//! Logging in with a browser: OpenID Connect's code flow with PKCE.
//!
//! A session is the ID token itself, in cookies that no script can read. So the server keeps none, and one
//! lasts as long as the provider lets its tokens last.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use cookie::{Cookie, SameSite, time::Duration};
use sha2::{Digest, Sha256};

use super::oidc::Provider;
use crate::{
    util::{
        ambient::{Ambient, System},
        text,
    },
    web::Problem,
};

/// A browser keeps about 4 KiB in one cookie, and a token with many groups is longer.
const COOKIE_LEN: usize = 3600;
const SESSION_COOKIES: usize = 4;
/// How long a person may take at the provider.
const LOGIN_TIME: Duration = Duration::minutes(15);
const LONGEST_PLACE: usize = 1024;

pub struct Login {
    /// The server's own origin.
    pub origin: String,
    pub provider: Option<Provider>,
}

type Shared = State<Arc<Login>>;

fn parameters(query: Option<String>) -> HashMap<String, String> {
    serde_urlencoded::from_str(&query.unwrap_or_default()).unwrap_or_default()
}

/// A failure as plain text, since a person sees it in place of a page.
fn as_page(outcome: Result<Response, Problem>) -> Response {
    outcome.unwrap_or_else(|problem| {
        tracing::warn!(cause = problem.message(), "a login has failed");
        (problem.status, format!("The login has failed: {}\n", text::printable(problem.message())))
            .into_response()
    })
}

impl Login {
    pub fn router(self: Arc<Self>) -> Router {
        let begin =
            async |State(login): Shared, RawQuery(query)| as_page(login.begin(parameters(query)).await);
        let finish = async |State(login): Shared, RawQuery(query), headers: HeaderMap| {
            as_page(login.finish(parameters(query), &headers).await)
        };
        let end = async |State(login): Shared, headers: HeaderMap| {
            login.refuse_other_sites(&headers, true)?;
            Ok::<_, Problem>((StatusCode::NO_CONTENT, AppendHeaders(login.session_cookies(""))))
        };
        let router = Router::new().route("/auth/login", get(begin)).route("/auth/callback", get(finish));
        router.route("/auth/logout", post(end)).with_state(self)
    }

    /// Refuses what a page of another site has a browser send. A browser names the origin of whatever is not a
    /// plain read, so `needs_origin` is for a change that goes by cookies.
    pub fn refuse_other_sites(&self, headers: &HeaderMap, needs_origin: bool) -> Result<(), Problem> {
        let is_own_origin =
            headers.get(header::ORIGIN).map_or(!needs_origin, |origin| *origin == self.origin);
        let is_own_site =
            headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
        match is_own_origin && is_own_site {
            true => Ok(()),
            false => Err(Problem::forbidden(format!(
                "only a page of {} may call this from a browser",
                self.origin
            ))),
        }
    }

    pub fn provider(&self) -> Result<&Provider, Problem> {
        let absent = || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "this server has no OIDC provider, and takes only Kubernetes tokens",
            )
        };
        self.provider.as_ref().ok_or_else(absent)
    }

    fn is_secure(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// With the prefix `__Host-`, no other host of the same domain can set the cookie.
    fn cookie_name(&self, name: &str) -> String {
        format!("{}agentrun-{name}", if self.is_secure() { "__Host-" } else { "" })
    }

    /// The header that sets a cookie, or that removes it if `value` is empty.
    fn set_cookie(&self, name: &str, value: &str, lasts: Option<Duration>) -> (header::HeaderName, String) {
        let cookie = Cookie::build((self.cookie_name(name), value)).path("/").http_only(true);
        let mut cookie = cookie.secure(self.is_secure()).same_site(SameSite::Lax).build();
        cookie.set_max_age(if value.is_empty() { Some(Duration::ZERO) } else { lasts });
        (header::SET_COOKIE, cookie.to_string())
    }

    fn cookie(&self, headers: &HeaderMap, name: &str) -> Option<String> {
        let (lines, name) = (headers.get_all(header::COOKIE).iter(), self.cookie_name(name));
        let mut all =
            lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()))).flatten();
        all.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    fn session_cookies(&self, token: &str) -> Vec<(header::HeaderName, String)> {
        let mut parts = token.as_bytes().chunks(COOKIE_LEN).map(String::from_utf8_lossy);
        let set = |at| self.set_cookie(&format!("session-{at}"), &parts.next().unwrap_or_default(), None);
        (0..SESSION_COOKIES).map(set).collect()
    }

    /// The ID token in a request's cookies, not yet verified.
    pub fn session_token(&self, headers: &HeaderMap) -> Option<String> {
        let parts = (0..SESSION_COOKIES).map_while(|at| self.cookie(headers, &format!("session-{at}")));
        Some(parts.collect::<String>()).filter(|token| !token.is_empty())
    }

    fn callback(&self) -> String {
        format!("{}/auth/callback", self.origin)
    }

    /// Sends the browser to the provider. `next` is the fragment of the page to come back to.
    async fn begin(&self, query: HashMap<String, String>) -> Result<Response, Problem> {
        let provider = self.provider()?;
        let endpoint = &provider.description().await?.authorization_endpoint;
        let (state, verifier) =
            (System.random_id().to_string(), format!("{}{}", System.random_id(), System.random_id()));
        let challenge = BASE64.encode(Sha256::digest(&verifier));
        let request = serde_urlencoded::to_string([
            ("response_type", "code"),
            ("client_id", &provider.settings.client_id),
            ("redirect_uri", &self.callback()),
            ("scope", &provider.settings.scopes.join(" ")),
            ("state", &state),
            // Only this browser has the verifier, so its digest also ties the ID token to this browser.
            ("nonce", &challenge),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ])?;
        let next = query.get("next").filter(|next| next.len() <= LONGEST_PLACE).map_or("", String::as_str);
        // Each login has its own cookie, so that several tabs can log in at once.
        let cookie = self.set_cookie(
            &format!("login-{state}"),
            &format!("{verifier}.{}", BASE64.encode(next)),
            Some(LOGIN_TIME),
        );
        let joint = if endpoint.contains('?') { '&' } else { '?' };
        Ok((StatusCode::SEE_OTHER, [cookie, (header::LOCATION, format!("{endpoint}{joint}{request}"))])
            .into_response())
    }

    /// Takes the browser back from the provider, and begins its session.
    async fn finish(&self, query: HashMap<String, String>, headers: &HeaderMap) -> Result<Response, Problem> {
        let (provider, parameter) =
            (self.provider()?, |name: &str| query.get(name).map_or("", String::as_str));
        let name = format!("login-{}", parameter("state"));
        let begun = self.cookie(headers, &name).unwrap_or_default();
        let stale = || {
            Problem::bad(format!(
                "it was not begun in this browser, or too long ago; open {} again",
                self.origin
            ))
        };
        let (verifier, next) = begun.split_once('.').ok_or_else(stale)?;
        if !parameter("error").is_empty() {
            let said = text::head(&format!("{} {}", parameter("error"), parameter("error_description")), 300);
            return Err(Problem::forbidden(format!("the OIDC provider says: {said}")));
        }
        let token = provider.redeem(parameter("code"), verifier, &self.callback()).await?;
        let claims = provider.verify(&token).await?;
        if claims["nonce"] != BASE64.encode(Sha256::digest(verifier)) {
            return Err(Problem::unauthenticated("the ID token is of another login"));
        } else if token.len() > COOKIE_LEN * SESSION_COOKIES {
            let limit = COOKIE_LEN * SESSION_COOKIES;
            return Err(Problem::bad(format!(
                "the ID token is over the limit of {limit} bytes; have the provider send fewer groups"
            )));
        }
        tracing::info!(user = provider.user(&claims)?.name, "logged in");
        // Only a fragment is taken, so that no link can send a person elsewhere.
        let next = BASE64
            .decode(next)
            .ok()
            .filter(|next| next.starts_with(b"#") && next.iter().all(u8::is_ascii_graphic));
        let place = format!("/{}", String::from_utf8_lossy(&next.unwrap_or_default()));
        let cookies = self.session_cookies(&token).into_iter().chain([self.set_cookie(&name, "", None)]);
        Ok((AppendHeaders(cookies), Redirect::to(&place)).into_response())
    }
}
