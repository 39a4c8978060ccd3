//! The token that stands for a step between its `begin` and its end.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    begin::{Ask, Purpose},
    error::{CallError, check_name},
    failures::{Doubt, Precedent},
    session::Session,
};
use crate::{
    ambient::Id,
    journal::{Caller, History},
};

/// A step under way. Beginning a plain one writes nothing, so its token holds all there is to know,
/// and stays good when the runtime restarts.
#[derive(Serialize, Deserialize)]
pub struct Token {
    pub key: String,
    pub input: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<Id>,
    pub run: Id,
    pub purpose: Purpose,
    #[serde(default)]
    pub this_try: Try,
}

/// Where one try of a step stands among the run's failures. See [`crate::journal::FailedCall`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Try {
    pub id: Id,
    pub caller: Caller,
    pub round: u32,
    pub position: u32,
    /// Set if it runs in place of the recorded failure with this `id`.
    pub repeats: Option<Doubt>,
}

impl Try {
    pub fn new(history: &History, ask: &Ask, (precedent, position): (Precedent, u32)) -> Self {
        let taken: HashSet<u32> = history
            .failures
            .of(&ask.key, ask.input, ask.caller)
            .filter(|it| it.run != ask.run)
            .map(|it| it.round)
            .collect();
        let round = (0..u32::MAX).find(|round| !taken.contains(round)).unwrap_or_default();
        let (id, repeats) = match precedent {
            Precedent::Repeat(id, doubt) => (id, Some(doubt)),
            _ => (Id::digest(&[&ask.call_id().0, &round.to_be_bytes()]), None),
        };
        Self { id, caller: ask.caller, round, position, repeats }
    }
}

impl Session {
    /// Catches a token that was mangled, or kept from another attempt. It is no secret.
    pub(super) fn check_of(&self, body: &str) -> String {
        Id::digest(&[
            &self.assignment.journal.id.0,
            &self.assignment.attempt.0.to_be_bytes(),
            body.as_bytes(),
        ])
        .short(4)
    }

    pub(super) fn seal(&self, token: &Token) -> String {
        let body = BASE64.encode(json!(token).to_string());
        format!("{}.{body}", self.check_of(&body))
    }

    pub(super) fn unseal(&self, text: &str) -> Result<Token, CallError> {
        let body = text.split_once('.').filter(|(check, body)| self.check_of(body) == *check);
        let token = body.and_then(|(_, body)| serde_json::from_slice(&BASE64.decode(body).ok()?).ok());
        token.filter(|token: &Token| check_name("key", &token.key).is_ok()).ok_or_else(|| {
            CallError::BadRequest("token is not one that /v1/steps/begin gave in this attempt".into())
        })
    }
}
