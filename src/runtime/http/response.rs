//! Sends a reply or an error as JSON.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;

use crate::{
    journal::Halt,
    protocol::{CallError, EncodedJson, ErrorBody},
};

/// Like axum's `Json`, but it copies none of an agent's large values.
pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let json = match EncodedJson::new(&self.0) {
            Ok(json) => json,
            Err(error) => return CallError::from(Halt::Broken(error.to_string())).into_response(),
        };
        let headers = [
            (header::CONTENT_TYPE, "application/json".to_owned()),
            (header::CONTENT_LENGTH, json.len.to_string()),
        ];
        (headers, Body::from_stream(futures::stream::iter(json.map(Ok::<_, Infallible>)))).into_response()
    }
}

impl IntoResponse for CallError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code().http_status());
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), axum::Json(ErrorBody::from(&self)))
            .into_response()
    }
}
