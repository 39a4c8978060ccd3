//! Receives a request's body within the runtime's memory limit, and parses it.

use std::{borrow::Cow, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::Method,
};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::field_sizes;
use crate::{
    protocol::{CallError, RawJson},
    runtime::Session,
    util::{
        ambient::Id,
        blocking::{LARGE_JSON, heavy},
        buffer::Buffer,
        text,
    },
};

/// The limit on a request's body: a state of 256 MiB and the JSON around it.
pub const LARGEST_BODY: usize = 300 << 20;

/// Limits the total bytes of large bodies in memory. A body that does not fit waits.
static LARGE_BODY_QUOTA: Semaphore = Semaphore::const_new(LARGEST_BODY);

/// Limits the total bytes of smaller bodies and of the starts of large ones. It is a separate limit so that
/// large bodies do not block smaller ones.
static SHARED_QUOTA: Semaphore = Semaphore::const_new(128 << 20);

/// A body below this size takes no more memory than a connection's own buffers, so it never waits.
const SMALL_BODY: usize = 64 << 10;

/// How much of an oversized body is read and dropped, so that the client gets the refusal and does not retry.
const LARGEST_DROPPED: usize = 12 * LARGEST_BODY;

/// A request whose whole body was received while the runtime had not halted.
pub struct Call {
    body: Bytes,
    /// The Idempotency-Key header, scoped to this attempt.
    key: Option<Id>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl FromRequest<Arc<Session>> for Call {
    type Rejection = CallError;

    async fn from_request(request: Request, session: &Arc<Session>) -> Result<Self, CallError> {
        let key = request.headers().get("idempotency-key").map(|key| session.call_key(key.as_bytes()));
        // The body of a PUT is a value's bytes.
        let is_json = request.method() == Method::POST;
        let (body, _permit) = receive(request.into_body()).await?;
        let body = if is_json { in_utf8(body, session).await? } else { body };
        session.ensure_running()?;
        Ok(Self { body, key, _permit })
    }
}

impl Call {
    /// Identifies a call that the agent may resend. The id covers the body: a call that reuses a key with
    /// another body must not get the first call's reply, or it would be lost.
    pub fn id(&self) -> Option<Id> {
        self.key.map(|key| heavy(self.body.len(), || Id::digest(&[&key.0, &self.body])))
    }

    pub fn take_body(&mut self) -> Bytes {
        std::mem::take(&mut self.body)
    }

    /// Parses the body. Afterwards only the slices of it in the parsed request keep it in memory.
    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T, CallError> {
        let body = self.take_body();
        let json = body.trim_ascii_end();
        let json = if json.is_empty() { b"{}" } else { json };
        // Only an object is accepted, as serde would take an array's items for the fields, in order. A NUL in
        // the second byte means UTF-16 with no byte order mark.
        if !json.trim_ascii_start().starts_with(b"{") || json.get(1) == Some(&0) {
            return Err(no_object());
        }
        heavy(json.len(), || field_sizes::check(json))?;
        let bad = |why: String| {
            CallError::BadRequest(format!("the body cannot be read: {}", text::head(&why, 600)))
        };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let parse = || RawJson::parse_sharing(&body, || serde_path_to_error::deserialize(&mut reader));
        let request = heavy(json.len(), parse).map_err(|error| bad(error.to_string()))?;
        reader.end().map_err(|error| bad(error.to_string()))?;
        Ok(request)
    }
}

/// Reads a body, and returns it with the permit for its memory. A client that is still sending would miss a
/// refusal, so an oversized body is read and dropped, up to `LARGEST_DROPPED`.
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
                share = SHARED_QUOTA.acquire_many(most as u32).await.ok();
            }
            if received >= LARGE_JSON && room.is_none() {
                room = LARGE_BODY_QUOTA
                    .acquire_many(if announced > 0 { announced } else { LARGEST_BODY } as u32)
                    .await
                    .ok();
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

/// Converts a JSON body to UTF-8, within the runtime's memory limit.
async fn in_utf8(body: Bytes, session: &Session) -> Result<Bytes, CallError> {
    let room = match body.as_ref() {
        // The usual body is UTF-8 with no byte order mark, which the JSON parser validates as it reads.
        [b'{', ..] => return Ok(body),
        // UTF-16 is copied, and can grow by half.
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => body.len() / 2 * 3,
        // Decoding invalid UTF-8 could triple its size, with a replacement character for each bad byte.
        other if str::from_utf8(other).is_err() => return Err(no_object()),
        _ => 0,
    };
    let _for_the_copy = session.writer().reserve(room).await;
    match heavy(body.len(), || text::decode(&body)).ok_or_else(no_object)? {
        Cow::Borrowed(json) => Ok(body.slice_ref(json.as_bytes())),
        Cow::Owned(json) if json.len() > LARGEST_BODY => Err(too_large()),
        Cow::Owned(json) => Ok(json.into()),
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
