//! Why a request was refused.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::inspect::{NotFound, Sensitive};

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    /// For a program to go by.
    code: &'static str,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        let code = match status.as_u16() {
            401 => "unauthenticated",
            403 => "forbidden",
            404 => "notFound",
            409 => "conflict",
            ..500 => "badRequest",
            _ => "unavailable",
        };
        Self { status, code, message: message.to_string() }
    }

    pub fn bad(why: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    pub fn conflict(why: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, why)
    }

    pub fn forbidden(why: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, why)
    }

    pub fn unauthenticated(why: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, why)
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

/// The status to pass on, if the API server has refused a call.
fn api_status(error: &anyhow::Error) -> Option<StatusCode> {
    #[cfg(feature = "cluster")]
    match error.downcast_ref::<crate::k8s::ApiError>().and_then(crate::k8s::ApiError::code) {
        Some(code @ (403 | 404 | 409)) => return StatusCode::from_u16(code).ok(),
        Some(400 | 413 | 422) => return Some(StatusCode::BAD_REQUEST),
        _ => {}
    }
    error.is::<NotFound>().then_some(StatusCode::NOT_FOUND)
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        if let Some(Sensitive(what)) = error.downcast_ref() {
            let message = format!(
                "the run has handled sensitive data, which its {what} may hold, so it is shown only on request"
            );
            return Self { code: "sensitive", ..Self::forbidden(message) };
        }
        Self::new(api_status(&error).unwrap_or(StatusCode::BAD_GATEWAY), format!("{error:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": {"code": self.code, "message": self.message}}))).into_response()
    }
}
