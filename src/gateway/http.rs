//! The gateway's routes: `<path>/<provider>[/v1]/<the API's own route>`.

use std::sync::Arc;

use axum::{
    Router,
    body::{HttpBody, to_bytes},
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::any,
};

use super::{
    provider::Route,
    reply::{Refusal, Reply},
    state::Gateway,
    wire::dialect_of,
};
use crate::{api::ProviderApi, journal::ModelApi, util::text};

const LARGEST_REQUEST: usize = 64 << 20;
/// How many bytes of requests may be in memory together. Further ones wait.
pub const ROOM_FOR_REQUESTS: usize = 2 * LARGEST_REQUEST;

fn metered_apis(api: ProviderApi) -> &'static [ModelApi] {
    match api {
        ProviderApi::OpenAI => &[ModelApi::Chat, ModelApi::Responses, ModelApi::Embeddings],
        ProviderApi::Anthropic => &[ModelApi::Messages],
    }
}

impl Gateway {
    pub fn router(self: &Arc<Self>, path: &str) -> Router {
        let (gateway, skipped) = (self.clone(), path.len() + 1);
        let serve = async move |request: Request| gateway.serve(skipped, request).await.into_response();
        Router::new().route(&format!("{path}/{{*route}}"), any(serve))
    }

    async fn serve(self: Arc<Self>, skipped: usize, request: Request) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        let below = parts.uri.path().get(skipped..).unwrap_or_default();
        let (name, path) = below.split_at(below.find('/').unwrap_or(below.len()));
        let provider =
            self.providers.iter().position(|provider| provider.name == name).ok_or_else(|| Refusal {
                status: StatusCode::NOT_FOUND,
                message: format!("spec.gateway.providers has no {:?}", text::head(name, 200)),
            })?;
        // Clients disagree on whether a base URL ends with the version, so it may come not at all, or twice.
        let mut path = path;
        while let Some(rest) = path.strip_prefix("/v1").filter(|rest| rest.starts_with('/')) {
            path = rest;
        }
        if parts.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refusal::new(
                "a compressed request cannot be read; send it with no Content-Encoding",
            ));
        }
        let too_large = || Refusal {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            message: format!("the request is incomplete, or over the limit of {} MiB", LARGEST_REQUEST >> 20),
        };
        let most = body.size_hint().upper().unwrap_or(u64::MAX).min(LARGEST_REQUEST as u64);
        let reserved = self.room.clone().acquire_many_owned(most as u32).await.ok();
        let body = to_bytes(body, LARGEST_REQUEST).await.map_err(|_| too_large())?;
        let room = reserved.and_then(|mut reserved| reserved.split(body.len()));
        let query = parts.uri.query().map(String::from);
        let route = Route { method: parts.method, path: path.into(), query, headers: parts.headers };

        // The call has a task of its own, so that it is finished and counted even if the agent hangs up.
        let ((reply, pending), gateway) = (Reply::new(), self.clone());
        self.calls.spawn(async move {
            let (_room, _call, provider) = (room, gateway.session.hold_call(), &gateway.providers[provider]);
            let is_it =
                |api: &&ModelApi| route.method == Method::POST && dialect_of(**api).path() == route.path;
            match metered_apis(provider.spec.api).iter().find(is_it) {
                Some(api) => gateway.handle((provider, *api), route, body, reply).await,
                None => gateway.pass_through(provider, route, body, reply).await,
            }
        });
        Ok(pending.response().await)
    }
}
