//! The agent protocol over HTTP. `docs/protocol.md` describes it.

use std::{borrow::Cow, convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{
        FromRequest, Path, Query, Request, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{Method, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, SemaphorePermit},
};

use super::{
    bulk,
    error::CallError,
    replays::Following,
    session::{Reply, Session},
    values::{Changes, Listing, Page},
};
use crate::{
    ambient::Id,
    blocking::{LARGE_JSON, heavy},
    buffer::Buffer,
    journal::Halt,
    text,
};

/// Room for a state of 256 MiB and what surrounds it.
pub const LARGEST_BODY: usize = 300 << 20;

/// Bounds the bytes of large bodies in memory together. Further ones wait their turn.
static ROOM: Semaphore = Semaphore::const_new(LARGEST_BODY);
/// The same for smaller bodies and for the starts of large ones, so that those hold up no others.
static SHARED_ROOM: Semaphore = Semaphore::const_new(128 << 20);
/// This is no more than a connection's own buffers, and never waits.
const SMALL_BODY: usize = 64 << 10;
/// How much of an oversized body is read, so that its sender hears the refusal and does not try again.
const LARGEST_DROPPED: usize = 12 * LARGEST_BODY;

type Shared = State<Arc<Session>>;
type Answer = Result<Json, CallError>;

pub async fn serve(calls: TcpListener, app: Router) -> std::io::Result<()> {
    // Nagle's algorithm would hold the second part of a reply for 40 ms.
    axum::serve(calls.tap_io(|connection| drop(connection.set_nodelay(true))), app).await
}

pub fn router(session: Arc<Session>) -> Router {
    Router::new()
        .route("/v1/run", get(describe))
        .route(
            "/v1/checkpoints",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.checkpoint(call.read()?, &call.body, call.id()).await.map(Json)
            }),
        )
        .route("/v1/steps", get(list_steps))
        .route(
            "/v1/steps/begin",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.begin(call.read()?, call.id()).await.map(Json)
            }),
        )
        .route(
            "/v1/steps/complete",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.complete_step(call.read()?, &call.body).await.map(Json)
            }),
        )
        .route(
            "/v1/steps/fail",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.fail_step(call.read()?).await.map(Json)
            }),
        )
        .route(
            "/v1/waits",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.wait(call.read()?).await.map(Json)
            }),
        )
        .route(
            "/v1/values",
            get(list_values).post(async |State(session): Shared, mut call: Call| -> Answer {
                let (id, (changes, reserved)) = (call.id(), session.unpack(call.read()?, &call.body).await?);
                drop((std::mem::take(&mut call.body), reserved));
                session.change_values(changes, id).await.map(Json)
            }),
        )
        .route("/v1/values/{*key}", get(get_value).put(change_value).delete(change_value))
        .route("/v1/heartbeat", post(async |State(session): Shared, _: Call| Json(session.heartbeat())))
        .route(
            "/v1/exit",
            post(async |State(session): Shared, _: Call| session.save_final_files().await.map(Json)),
        )
        .route(
            "/v1/complete",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.complete(call.read()?).await.map(Json)
            }),
        )
        .route(
            "/v1/fail",
            post(async |State(session): Shared, call: Call| -> Answer {
                session.fail(call.read()?).await.map(Json)
            }),
        )
        .fallback(async |uri: Uri| {
            CallError::NotFound(format!("there is no call {}", text::head(uri.path(), 200)))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            CallError::WrongMethod(format!("{} does not take {method}", uri.path()))
        })
        .layer(middleware::from_fn_with_state(session.clone(), to_the_end))
        .with_state(session)
}

/// A call goes on when its client hangs up: cut short between a commit and what follows from it,
/// it would leave the workspace out of step with the journal.
async fn to_the_end(State(session): Shared, request: Request, next: Next) -> Response {
    let call = tokio::spawn(async move {
        let _calling = (session.activity.call(), session.writer.defer_pruning());
        let only_reports =
            matches!(request.uri().path(), "/v1/heartbeat" | "/v1/steps/complete" | "/v1/steps/fail");
        if request.method() != Method::GET && !only_reports {
            session.fail_steps_of_dead_workers().await;
        }
        next.run(request).await
    });
    call.await.unwrap_or_else(|error| CallError::from(Halt::Broken(error.to_string())).into_response())
}

type Key = Result<Path<String>, PathRejection>;

fn key_in(key: Key) -> Result<String, CallError> {
    key.map(|Path(key)| key).map_err(|rejection| CallError::BadRequest(rejection.body_text()))
}

fn parameters<T>(query: Result<Query<T>, QueryRejection>) -> Result<T, CallError> {
    query
        .map(|Query(parameters)| parameters)
        .map_err(|rejection| CallError::BadRequest(rejection.body_text()))
}

/// Other parameters are ignored, as an older runtime ignores this one.
async fn describe(State(session): Shared, uri: Uri, _: Call) -> Answer {
    let without_state =
        uri.query().unwrap_or_default().split('&').any(|parameter| parameter == "state=false");
    session.describe(!without_state).await.map(Json)
}

async fn list_steps(
    State(session): Shared,
    query: Result<Query<Following>, QueryRejection>,
    _: Call,
) -> Answer {
    session.steps_after(parameters(query)?).await.map(Json)
}

async fn list_values(
    State(session): Shared,
    query: Result<Query<Listing>, QueryRejection>,
    _: Call,
) -> Result<Page, CallError> {
    session.list_values(parameters(query)?).await
}

async fn get_value(State(session): Shared, key: Key, _: Call) -> Result<Bytes, CallError> {
    session.get_value(&key_in(key)?).await
}

async fn change_value(State(session): Shared, method: Method, key: Key, call: Call) -> Answer {
    let key = key_in(key)?;
    let id = call.id().map(|id| Id::digest(&[&id.0, method.as_str().as_bytes(), key.as_bytes()]));
    let (puts, deletes) =
        if method == Method::PUT { (vec![(key, call.body.clone())], vec![]) } else { (vec![], vec![key]) };
    session.change_values(Changes { puts, deletes, ..Changes::default() }, id).await.map(Json)
}

struct Json(Reply);

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        Page { len: self.0.iter().map(Bytes::len).sum(), parts: Box::new(self.0.into_iter()) }.into_response()
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let body = Body::from_stream(futures::stream::iter(self.parts.map(Ok::<_, Infallible>)));
        (
            [
                (header::CONTENT_TYPE, "application/json".to_owned()),
                (header::CONTENT_LENGTH, self.len.to_string()),
            ],
            body,
        )
            .into_response()
    }
}

impl IntoResponse for CallError {
    fn into_response(self) -> Response {
        let (status, code) = self.code();
        let error = json!({"error": {"code": code, "message": self.to_string()}});
        (StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), axum::Json(error))
            .into_response()
    }
}

/// A request that has been received whole, by a runtime that may still answer.
struct Call {
    body: Bytes,
    /// The Idempotency-Key header, within this attempt.
    key: Option<Id>,
    _room: Option<SemaphorePermit<'static>>,
}

impl FromRequest<Arc<Session>> for Call {
    type Rejection = CallError;

    async fn from_request(request: Request, session: &Arc<Session>) -> Result<Self, CallError> {
        let attempt = session.assignment.attempt.0.to_be_bytes();
        let key = request.headers().get("idempotency-key").map(|key| Id::digest(&[&attempt, key.as_bytes()]));
        // The body of a PUT is a value's bytes.
        let is_json = request.method() == Method::POST;
        let (body, _room) = receive(request.into_body()).await?;
        let body = if is_json { in_utf8(body, session).await? } else { body };
        session.unless_halted()?;
        Ok(Self { body, key, _room })
    }
}

/// A client that is still sending misses the refusal, so an oversized body is read and dropped, up to a point.
async fn receive(mut body: Body) -> Result<(Bytes, Option<SemaphorePermit<'static>>), CallError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut kept = (announced <= LARGEST_BODY).then(|| Buffer::with_capacity(announced));
    let (mut received, mut share, mut room) = (0, None, None);
    while announced.max(received) <= LARGEST_DROPPED
        && let Some(frame) = body.frame().await
    {
        let frame = frame
            .map_err(|error| CallError::BadRequest(format!("the body did not arrive whole: {error}")))?;
        let chunk = frame.into_data().unwrap_or_default();
        received += chunk.len();
        kept = kept.filter(|_| received <= LARGEST_BODY);
        if let Some(kept) = &mut kept {
            if received >= SMALL_BODY && share.is_none() {
                let most = if announced > 0 { announced.min(LARGE_JSON) } else { LARGE_JSON };
                share = SHARED_ROOM.acquire_many(most as u32).await.ok();
            }
            if received >= LARGE_JSON && room.is_none() {
                room =
                    ROOM.acquire_many(if announced > 0 { announced } else { LARGEST_BODY } as u32).await.ok();
            }
            kept.extend_from_slice(&chunk);
        }
    }
    kept.map(|kept| (kept.freeze(), room.or(share))).ok_or_else(too_large)
}

fn too_large() -> CallError {
    CallError::TooLarge(format!("the body is over the limit of {} MiB", LARGEST_BODY >> 20))
}

fn no_object() -> CallError {
    CallError::BadRequest(format!("the body must be a JSON object in {}", text::ENCODINGS))
}

async fn in_utf8(body: Bytes, session: &Session) -> Result<Bytes, CallError> {
    let is_utf16 = matches!(body.first(), Some(0xfe | 0xff));
    let _for_the_copy = session.writer.reserve(if is_utf16 { body.len() / 2 * 3 } else { 0 }).await;
    match heavy(body.len(), || text::as_utf8(&body)).ok_or_else(no_object)? {
        Cow::Borrowed(json) => Ok(body.slice_ref(json)),
        Cow::Owned(json) if json.len() > LARGEST_BODY => Err(too_large()),
        Cow::Owned(json) => Ok(json.into()),
    }
}

impl Call {
    /// The same key on another body is another call, which must not get this one's reply and be lost.
    fn id(&self) -> Option<Id> {
        self.key.map(|key| heavy(self.body.len(), || Id::digest(&[&key.0, &self.body])))
    }

    fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, CallError> {
        let json = self.body.trim_ascii_end();
        let json = if json.is_empty() { b"{}" } else { json };
        // serde would take an array's items for the fields, in order. A NUL is UTF-16 with no mark.
        if !json.trim_ascii_start().starts_with(b"{") || json.get(1) == Some(&0) {
            return Err(no_object());
        }
        heavy(json.len(), || bulk::check(json))?;
        let bad = |why: String| {
            CallError::BadRequest(format!("the body cannot be read: {}", text::head(&why, 600)))
        };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let request = heavy(json.len(), || serde_path_to_error::deserialize(&mut reader))
            .map_err(|error| bad(error.to_string()))?;
        reader.end().map_err(|error| bad(error.to_string()))?;
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn bodies_wait_once_their_room_is_taken_and_small_ones_never_do() {
        for (len, fitting) in [(1 << 20, 128), (100 << 20, 3)] {
            let bytes = Bytes::from(vec![0; len]);
            let arrive = || Box::pin(receive(bytes.clone().into()));
            let mut held: Vec<_> =
                (0..fitting).map(|_| arrive().now_or_never().unwrap().unwrap().1).collect();
            let mut next = arrive();
            assert!((&mut next).now_or_never().is_none());
            assert!(receive(vec![0; SMALL_BODY - 1].into()).now_or_never().is_some());
            held.pop();
            assert!(next.now_or_never().is_some());
        }
    }
}
