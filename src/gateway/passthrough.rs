//! The routes that a ModelProvider lists as unmetered.

use axum::http::{HeaderMap, Method, StatusCode};
use bytes::Bytes;
use serde_json::Value;

use super::{
    provider::{Provider, Route},
    reply::{Refusal, Reply},
    rules::glob_matches,
    state::Gateway,
    wire::{LONGEST_NAME, stored_ids_in},
};
use crate::{
    journal::{History, Record},
    util::text,
};

/// What the ids of things that a provider stores start with, where a path names one.
const STORED_PREFIXES: [&str; 8] =
    ["resp_", "conv_", "file-", "file_", "vs_", "cntr_", "container_", "chatcmpl-"];

fn is_listed(provider: &Provider, route: &Route) -> bool {
    // A server would resolve a dot, an empty segment or an escape to some other route than was matched.
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    };
    let mut listed = provider.spec.unmetered_routes.iter().filter_map(|listed| listed.split_once(' '));
    route.path.split('/').skip(1).all(is_plain)
        && listed.any(|(method, path)| {
            method == route.method.as_str()
                && glob_matches(path.strip_prefix("/v1").unwrap_or(path), &route.path)
        })
}

impl Gateway {
    pub(super) async fn pass_through(
        &self,
        provider: &Provider,
        route: Route,
        body: Bytes,
        mut reply: Reply,
    ) {
        match self.fetch(provider, &route, body).await {
            Ok((status, headers, body)) => drop(reply.send(status, headers, body)),
            Err(refusal) => reply.refuse(&refusal),
        }
    }

    async fn fetch(
        &self,
        provider: &Provider,
        route: &Route,
        body: Bytes,
    ) -> Result<(StatusCode, HeaderMap, Bytes), Refusal> {
        self.ensure_open()?;
        if !is_listed(provider, route) {
            let named = format!("{} {}", route.method, text::head(&route.path, 200));
            let why = format!(
                "{named} cannot be metered. To allow it, add {named:?} to unmeteredRoutes in the ModelProvider {}",
                provider.name
            );
            return Err(self.refuse(why).await);
        }
        let context = self.session.context();
        if let Some(spent) = self.look(|history| context.spent(history, &history.head.progress.usage)) {
            return Err(self.stop(spent, None).await);
        }
        let mut ids = Vec::new();
        stored_ids_in(&serde_json::from_slice(&body).unwrap_or_default(), &mut ids);
        // The prompt of an image or a completion is text, where that of a response is a stored one.
        ids.retain(|id| STORED_PREFIXES.iter().any(|prefix| id.starts_with(prefix)));
        let in_path =
            route.path.split('/').filter(|segment| STORED_PREFIXES.iter().any(|it| segment.starts_with(it)));
        if let Some(why) = self.foreign_id(provider, ids.iter().map(String::as_str).chain(in_path)) {
            return Err(self.refuse(why).await);
        }

        let failed = |why: &str| Refusal {
            status: StatusCode::BAD_GATEWAY,
            message: format!("the provider {} {why}", provider.name),
        };
        let mut incoming = provider
            .send(route, body)
            .await
            .map_err(|none| failed(&format!("has not answered: {}", none.why)))?;
        let body =
            incoming.whole().await.map_err(|why| failed(&format!("has cut its reply short: {why}")))?;
        if incoming.status.is_redirection() {
            return Err(failed("has answered with a redirect, which is not followed"));
        } else if !incoming.status.is_success() {
            return Ok((incoming.status, incoming.headers.clone(), incoming.redact(&body).into()));
        }
        let made: Value = (route.method == Method::POST)
            .then(|| serde_json::from_slice(&body).ok())
            .flatten()
            .unwrap_or_default();
        if let Some(id) = made["id"].as_str().filter(|id| id.len() <= LONGEST_NAME).map(String::from) {
            let plan = move |_: &History| (vec![Record::StoredId(id.clone()).into()], ());
            self.session.writer().commit("gateway".into(), plan).await?;
        }
        Ok((incoming.status, incoming.headers, body))
    }
}
