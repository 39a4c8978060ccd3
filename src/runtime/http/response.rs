//! Sends a reply or an error as JSON.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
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
        let mut json = match EncodedJson::new(&self.0) {
            Ok(json) => json,
            Err(error) => return CallError::from(Halt::Broken(error.to_string())).into_response(),
        };
        let (len, first) = (json.len, json.next().unwrap_or_default());
        let content_type = (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Nearly every reply is one chunk, which then goes out in one write with the headers.
        let body = match first.len() == len {
            true => Body::from(first),
            false => Body::from_stream(futures::stream::iter(
                [first].into_iter().chain(json).map(Ok::<_, Infallible>),
            )),
        };
        ([content_type, (header::CONTENT_LENGTH, len.into())], body).into_response()
    }
}

impl IntoResponse for CallError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code().http_status());
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), axum::Json(ErrorBody::from(&self)))
            .into_response()
    }
}
