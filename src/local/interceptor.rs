//! Layers between an agent and its runtime, with which a replay answers calls and a rehearsal watches them.

use std::sync::Arc;

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use bytes::Bytes;

use crate::{
    protocol::{BeginReply, CallError, RawJson, ReplayedResult},
    runtime::http::Json,
};

/// Puts a layer in front of the runtime's routes.
pub type Interceptor = Arc<dyn Fn(Router) -> Router + Send + Sync>;

pub fn reply(reply: impl serde::Serialize) -> Response {
    Json(reply).into_response()
}

/// Answers a `begin` with a recorded result.
pub fn replay(result: impl Into<Bytes>, note: Option<RawJson>) -> Response {
    reply(BeginReply::Replay(ReplayedResult { result: RawJson::stored(result), note, after_failure: false }))
}

pub fn refuse(why: impl std::fmt::Display) -> Response {
    CallError::BadRequest(why.to_string()).into_response()
}
