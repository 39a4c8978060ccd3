//! `ui`: the web view's server.
//!
//! The server acts with the user's credentials, so only the user's own page may call it. The page proves that
//! with a token from its URL's fragment, which no other site and no other user of the machine sees.

mod api;
mod runs;
mod server;

use std::{
    net::Ipv4Addr,
    process::{ExitCode, Stdio},
    sync::Arc,
};

use anyhow::Context;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use clap::Args;
use rust_embed::Embed;
use tokio::net::TcpListener;

use self::{api::Problem, runs::Runs, server::Server};
use super::{
    cluster::{Cluster, Selection},
    exit::Outcome,
    output,
};
use crate::util::{
    ambient::{Ambient, System},
    process,
};

/// The Content-Security-Policy: only the page's own scripts run, and none can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(Embed)]
#[folder = "web"]
struct Assets;

#[derive(Args)]
pub struct Ui {
    /// Show the runs of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Show only runs with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

impl Ui {
    pub async fn run(self, cluster: Cluster) -> Outcome {
        let termination = process::termination()?;
        let selection = Selection {
            all_namespaces: self.all_namespaces,
            selector: self.selector,
            ..Selection::default()
        };
        let runs = Runs::new(&cluster.select(&selection).await?);
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))?;
        let (user, token) = (cluster.user().await?, System.random_id().to_string());
        let address = format!("http://{}/#token={token}", listener.local_addr()?);
        let server = Arc::new(Server {
            cluster,
            all_namespaces: self.all_namespaces,
            user,
            token,
            runs,
            readers: Default::default(),
        });
        let app = Router::new().nest("/api", api::router()).fallback(get(asset));
        let app = app.layer(middleware::from_fn_with_state(server.clone(), guard)).with_state(server.clone());

        output::line(&address)?;
        output::note(&format!("Whoever has this address acts as {}. Ctrl-C stops it.", server.user));
        let _page = (!self.no_open).then(|| open(&address));
        tokio::select! {
            () = termination => {}
            () = server.runs.follow(server.cluster.watch(&selection, None)) => {}
            ended = crate::runtime::serve(listener, app) => ended?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Opens `address` in a browser through a private file that redirects there, since the address has the token
/// and anyone on the machine can read a command line.
fn open(address: &str) -> std::io::Result<tempfile::NamedTempFile> {
    let page = tempfile::Builder::new().prefix("agentrun-").suffix(".html").tempfile()?;
    std::fs::write(page.path(), format!("<meta http-equiv=refresh content=\"0; url={address}\">"))?;
    let mut opener =
        tokio::process::Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    opener.arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(page)
}

/// Refuses other sites' requests and API calls without the token, and sets the security headers.
async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (headers, is_api) = (request.headers().clone(), request.uri().path().starts_with("/api"));
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // Any other host name means DNS rebinding by another site. Any port is allowed, for tunnels.
    let host =
        text(header::HOST).filter(|host| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")));
    let is_own =
        host.is_some() && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == host);
    // Digests compare in constant time.
    let token =
        text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    let has_token = blake3::hash(token.as_bytes()) == blake3::hash(server.token.as_bytes());
    let mut response = match (is_own, has_token || !is_api) {
        (false, _) => Problem(StatusCode::FORBIDDEN, "only the web view's own page may call this".into())
            .into_response(),
        (_, false) => {
            Problem(StatusCode::UNAUTHORIZED, "open the address that `kubectl agentrun ui` printed".into())
                .into_response()
        }
        _ => next.run(request).await,
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn asset(uri: Uri) -> Response {
    let path =
        Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("index.html");
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    match Assets::get(path) {
        Some(file) => ([(header::CONTENT_TYPE, kind)], file.data).into_response(),
        None => Problem(StatusCode::NOT_FOUND, "there is no such page".into()).into_response(),
    }
}
