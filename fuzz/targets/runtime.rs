//! Fuzz targets: the protocol through its router, its tokens, and the digest of JSON.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, http::Request};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde_json::{Value, json, value::RawValue};
use tower_service::Service;

use super::support::{Repeatable, block_on};
use crate::{
    journal::{Head, Journal, Pod, Record, SlotNumber},
    runtime::{Session, canonical::digest, router},
    store::MemoryStore,
    util::{ambient::Id, pretty_json, text},
};

pub fn canonical(bytes: &[u8]) -> Option<()> {
    let of = |json: &str| digest("input", serde_json::from_str::<&RawValue>(json).ok()?.get(), 16).ok();
    let json = str::from_utf8(bytes).ok()?;
    let id = of(json)?;
    assert_ne!(of(&format!("[{json}]")), Some(id));
    // JSON that does not decode is digested as it is written, so it cannot be respelled.
    let value: Value = serde_json::from_str(json).ok()?;
    assert_eq!(of(&text::printable_json(&pretty_json::indent(json))), Some(id));
    // Numbers are digested as written too, and a `Value` may write them differently.
    if !json.contains(['.', '-', 'e', 'E']) && !value.to_string().contains(['.', 'e']) {
        assert_eq!(of(&value.to_string()), Some(id));
    }
    Some(())
}

async fn open(journal: &Journal) -> Arc<Session> {
    let known = json!({"id": Id::default(), "slot": 1});
    let budget = json!({"usage": {"tokens": 100}});
    let assignment = json!({"runId": "b", "owner": "c", "attempt": 1, "journal": known, "budget": budget, "children": {"max": 4}});
    let assignment = serde_json::from_value(assignment).unwrap();
    Session::open(journal.clone(), assignment, Pod::default(), &std::env::temp_dir()).await.unwrap().into()
}

async fn begin() -> (Journal, Arc<Session>) {
    let journal =
        Journal::new(Arc::new(MemoryStore::default()), Arc::new(Repeatable::default()), "", "a", "b");
    let claim = Record::Claim { owner: "c".into(), ending: None };
    journal.append(&Head::empty(Id::default(), SlotNumber(0)), claim).await.unwrap();
    let session = open(&journal).await;
    (journal, session)
}

/// The reply of a call that succeeds. A refusal must be well formed, and must have recorded nothing.
async fn call(session: &Arc<Session>, method: &str, path: &str, body: Vec<u8>) -> Option<Bytes> {
    let request = Request::builder().method(method).uri(path).body(Body::from(body)).ok()?;
    let is_value = request.uri().path().starts_with("/v1/values/");
    let head = || session.writer().look(|history| history.head.clone());
    let before = head();
    // A call may wait out an effect's timeout, which never passes on the fuzzer's frozen clock.
    let reply = tokio::time::timeout(Duration::from_secs(6), router(session.clone()).call(request)).await;
    let (parts, body) = reply.ok()?.unwrap().into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    if method == "HEAD" {
        return None;
    } else if parts.status == 200 {
        assert!(is_value || serde_json::from_slice::<&RawValue>(&body).unwrap().get().starts_with('{'));
        return Some(body);
    }
    let error = &serde_json::from_slice::<Value>(&body).unwrap()["error"];
    let codes = ["badRequest", "notFound", "methodNotAllowed", "stopped", "tooLarge"];
    assert!(codes.contains(&error["code"].as_str().unwrap()), "{error}");
    assert!(parts.status.is_client_error() && !error["message"].as_str().unwrap().is_empty());
    // Even a refused call records that it was sensitive.
    let noted = head().progress.sensitive != before.progress.sensitive;
    assert_eq!(head().slot.0, before.slot.0 + u64::from(noted), "{error}");
    None
}

/// Asserts that a restart of the runtime keeps the checkpoint, the values and the ledger.
async fn assert_durable(journal: &Journal, session: Arc<Session>) {
    let look = async |session: &Arc<Session>| {
        let state = session.last_checkpoint().await.unwrap().map(|(_, state)| state);
        let values = call(session, "GET", "/v1/values?values=true", vec![]).await.unwrap();
        (state, values, session.writer().look(|history| (history.head.slot, history.head.ledger.clone())))
    };
    assert_eq!(look(&session).await, look(&open(journal).await).await);
}

/// The input has a call on each line: its method, its path and its body. A `$` in a body is the last token.
pub fn protocol(bytes: &[u8]) -> Option<()> {
    block_on(async {
        let (journal, session) = begin().await;
        let (mut token, mut all_accepted) = (String::new(), true);
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).take(12) {
            let mut parts = line.splitn(3, |byte| *byte == b' ');
            let (method, path) = (str::from_utf8(parts.next()?).ok()?, str::from_utf8(parts.next()?).ok()?);
            let pieces: Vec<_> = parts.next().unwrap_or_default().split(|byte| *byte == b'$').collect();
            let reply = call(&session, method, path, pieces.join(token.as_bytes())).await;
            all_accepted &= reply.is_some();
            let reply: Value = serde_json::from_slice(&reply.unwrap_or_default()).unwrap_or_default();
            token = reply["token"].as_str().map_or(token, str::to_owned);
        }
        assert_durable(&journal, session).await;
        all_accepted.then_some(())
    })
}

/// The input is a token's body. The checksum is no secret, so any body must be safe with a valid checksum
/// too.
pub fn token(bytes: &[u8]) -> Option<()> {
    block_on(async {
        let (journal, session) = begin().await;
        let send = async |path: &str, token: &str| {
            call(&session, "POST", path, json!({"token": token}).to_string().into()).await
        };
        let body = BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let token = format!("{}.{body}", session.tokens.checksum(&body));
        assert_eq!(send("/v1/steps/complete", &format!("{token}A")).await, None);
        let (failed, completed) =
            (send("/v1/steps/fail", &token).await, send("/v1/steps/complete", &token).await);
        assert_eq!(failed.is_some(), completed.is_some());
        completed?;
        assert_durable(&journal, session.clone()).await;
        Some(())
    })
}
