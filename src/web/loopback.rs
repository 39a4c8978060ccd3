//! The web view for one person on their own machine, as the plugin and local mode serve it.
//!
//! It acts with that person's credentials, so only their own page may call it. The page proves that with a
//! token from its URL's fragment, which no other site and no other user of the machine sees.

use std::{net::Ipv4Addr, process::Stdio, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use axum::{
    extract::Request,
    http::{HeaderMap, Method, header},
    middleware,
};
use clap::Args;
use tokio::net::TcpListener;

use super::{
    app::{Access, App, Backend, Right, Session, User},
    problem::Problem,
    routes::serve,
    runs::Runs,
};
use crate::{
    terminal,
    util::{
        ambient::{Ambient, System},
        process,
    },
};

#[derive(Args)]
pub struct Loopback {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

/// Whoever has the token. Their backend refuses what they may not do.
struct TokenHolder {
    name: String,
    token: String,
    /// Whether the backend can create a run and edit a spec at all.
    can_edit: bool,
}

#[async_trait]
impl Access for TokenHolder {
    async fn identify(&self, _: &Method, headers: &HeaderMap) -> Result<User, Problem> {
        let token =
            headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        // Digests compare in constant time.
        match blake3::hash(token.unwrap_or_default()) == blake3::hash(self.token.as_bytes()) {
            true => Ok(User { name: self.name.clone(), ..User::default() }),
            false => Err(Problem::unauthenticated("open the address that the command `ui` printed")),
        }
    }

    async fn allows(&self, _: &User, right: &Right, afresh: bool) -> Result<bool, Problem> {
        // The page is not offered what cannot work. Asked to do it all the same, the backend says why not.
        Ok(self.can_edit || afresh || right.verb != "patch")
    }
}

impl Loopback {
    /// Serves the view as `user` until a signal comes. `follow` keeps `runs` up to date meanwhile.
    pub async fn serve(
        self,
        (backend, user): (Arc<dyn Backend>, String),
        session: Session,
        (runs, follow): (Arc<Runs>, impl Future<Output = ()>),
    ) -> anyhow::Result<()> {
        let (termination, port) = (process::termination()?, self.port.unwrap_or(0));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let holder = TokenHolder {
            name: user,
            token: System.random_id().to_string(),
            can_edit: session.mode != "local",
        };
        let address = format!("http://{}/#token={}", listener.local_addr()?, holder.token);
        terminal::line(&address)?;
        terminal::note(&format!("Whoever has this address acts as {}. Ctrl-C stops it.", holder.name));
        let _page = (!self.no_open).then(|| open(&address));
        let app = App::new(backend, Arc::new(holder), runs, session);
        tokio::select! {
            () = termination => Ok(()),
            () = follow => Ok(()),
            ended = serve(listener, app, |router| router.layer(middleware::map_request(refuse_other_sites))) => Ok(ended?),
        }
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

async fn refuse_other_sites(request: Request) -> Result<Request, Problem> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    // Any other host name means DNS rebinding by another site. Any port is allowed, for tunnels.
    let host =
        text(header::HOST).filter(|host| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")));
    let is_own =
        host.is_some() && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == host);
    is_own.then_some(request).ok_or_else(|| Problem::forbidden("only the web view's own page may call this"))
}
