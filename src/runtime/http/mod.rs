//! The HTTP front end of a [`Session`]. `docs/protocol.md` describes it.

mod field_sizes;
mod request;
mod response;

use std::sync::Arc;

use axum::{
    Router,
    extract::{
        Path, Query, Request, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{Method, Uri},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use bytes::Bytes;
pub use request::LARGEST_BODY;
pub use response::Json;
use tokio::net::TcpListener;

use self::request::Call;
use super::{Session, ValueChanges};
use crate::{
    journal::Halt,
    protocol::{CallError, Run, StepPage, StepsQuery, ValuePage, ValueReply, ValuesQuery},
    util::{ambient::Id, text},
};

type Shared = State<Arc<Session>>;
type Reply<T> = Result<Json<T>, CallError>;
type Key = Result<Path<String>, PathRejection>;
type Parameters<T> = Result<Query<T>, QueryRejection>;

pub async fn serve(calls: TcpListener, app: Router) -> std::io::Result<()> {
    // Nagle's algorithm would hold the second part of a reply for 40 ms.
    axum::serve(calls.tap_io(|connection| drop(connection.set_nodelay(true))), app).await
}

pub fn router(session: Arc<Session>) -> Router {
    Router::new()
        .route("/v1/run", get(get_run))
        .route(
            "/v1/checkpoints",
            post(async |State(session): Shared, mut call: Call| {
                let id = call.id();
                session.save_checkpoint(call.take_json()?, id).await.map(Json)
            }),
        )
        .route("/v1/steps", get(list_steps))
        .route(
            "/v1/steps/begin",
            post(async |State(session): Shared, mut call: Call| {
                let id = call.id();
                session.begin_step(call.take_json()?, id).await.map(Json)
            }),
        )
        .route(
            "/v1/steps/complete",
            post(async |State(session): Shared, mut call: Call| {
                session.record_result(call.take_json()?).await.map(Json)
            }),
        )
        .route(
            "/v1/steps/fail",
            post(async |State(session): Shared, mut call: Call| {
                session.record_failure(call.take_json()?).await.map(Json)
            }),
        )
        .route(
            "/v1/waits",
            post(async |State(session): Shared, mut call: Call| {
                session.wait_for(call.take_json()?).await.map(Json)
            }),
        )
        .route(
            "/v1/children",
            post(async |State(session): Shared, mut call: Call| {
                session.spawn_child(call.take_json()?).await.map(Json)
            }),
        )
        .route(
            "/v1/values",
            get(list_values).post(async |State(session): Shared, mut call: Call| {
                let id = call.id();
                session.write_batch(call.take_json()?, id).await.map(Json)
            }),
        )
        .route("/v1/values/{*key}", get(get_value).put(change_value).delete(change_value))
        .route(
            "/v1/events",
            post(async |State(session): Shared, mut call: Call| {
                let id = call.id();
                session.publish_events(call.take_json()?, id).await.map(Json)
            }),
        )
        .route("/v1/heartbeat", post(async |State(session): Shared, _: Call| session.keep_alive().map(Json)))
        .route(
            "/v1/exit",
            post(async |State(session): Shared, _: Call| session.save_final_files().await.map(Json)),
        )
        .route(
            "/v1/complete",
            post(async |State(session): Shared, mut call: Call| {
                session.complete_run(call.take_json()?).await.map(Json)
            }),
        )
        .route(
            "/v1/fail",
            post(async |State(session): Shared, mut call: Call| {
                session.fail_attempt(call.take_json()?).await.map(Json)
            }),
        )
        .fallback(async |uri: Uri| {
            CallError::NotFound(format!("there is no call {}", text::head(uri.path(), 200)))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            CallError::WrongMethod(format!("{} does not take {method}", uri.path()))
        })
        .layer(middleware::from_fn_with_state(session.clone(), run_to_completion))
        .with_state(session)
}

/// Runs a call in a task of its own, so that it goes on when its client hangs up.
async fn run_to_completion(State(session): Shared, request: Request, next: Next) -> Response {
    let call = tokio::spawn(async move {
        let _call = session.hold_call();
        next.run(request).await
    });
    call.await.unwrap_or_else(|error| CallError::from(Halt::Broken(error.to_string())).into_response())
}

fn key_in(key: Key) -> Result<String, CallError> {
    key.map(|Path(key)| key).map_err(|rejection| CallError::BadRequest(rejection.body_text()))
}

fn parameters<T>(query: Parameters<T>) -> Result<T, CallError> {
    query.map(|Query(query)| query).map_err(|rejection| CallError::BadRequest(rejection.body_text()))
}

/// `GET /v1/run`. Unknown query parameters are ignored, just as an older runtime ignores `state=false`.
async fn get_run(State(session): Shared, uri: Uri, _: Call) -> Reply<Run> {
    let without_state =
        uri.query().unwrap_or_default().split('&').any(|parameter| parameter == "state=false");
    session.get_run(!without_state).await.map(Json)
}

async fn list_steps(State(session): Shared, query: Parameters<StepsQuery>, _: Call) -> Reply<StepPage> {
    session.list_steps(parameters(query)?).await.map(Json)
}

async fn list_values(State(session): Shared, query: Parameters<ValuesQuery>, _: Call) -> Reply<ValuePage> {
    session.value_page(parameters(query)?).await.map(Json)
}

async fn get_value(State(session): Shared, key: Key, _: Call) -> Result<Bytes, CallError> {
    session.get_value(&key_in(key)?).await
}

async fn change_value(State(session): Shared, method: Method, key: Key, mut call: Call) -> Reply<ValueReply> {
    let key = key_in(key)?;
    let id = call.id().map(|id| Id::digest(&[&id.0, method.as_str().as_bytes(), key.as_bytes()]));
    let (puts, deletes) =
        if method == Method::PUT { (vec![(key, call.take_body())], vec![]) } else { (vec![], vec![key]) };
    let written = session.write_values(ValueChanges { puts, deletes, ..ValueChanges::default() }, id).await?;
    Ok(Json(ValueReply { action: written.action }))
}
