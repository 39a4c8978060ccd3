//! The token that stands for a step between its `begin` and its end.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    begin::{Purpose, StepCall},
    failures::{FailureHandling, ReplayObstacle},
};
use crate::{
    journal::{Attempt, Caller, History},
    protocol::{CallError, check_name},
    util::ambient::Id,
};

/// Describes a step that is under way. Beginning a plain step writes nothing to the journal, so the token
/// holds all of its state, and stays valid when the runtime restarts.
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
    /// Set if this try runs in place of replaying the recorded failure `id`, with the reason.
    pub repeats: Option<ReplayObstacle>,
}

impl Try {
    pub fn new(history: &History, call: &StepCall, (handling, position): (FailureHandling, u32)) -> Self {
        let taken: HashSet<u32> = history
            .failures
            .of(&call.key, call.input, call.caller)
            .filter(|it| it.run != call.run)
            .map(|it| it.round)
            .collect();
        let round = (0..u32::MAX).find(|round| !taken.contains(round)).unwrap_or_default();
        let (id, repeats) = match handling {
            FailureHandling::Repeat(id, obstacle) => (id, Some(obstacle)),
            _ => (Id::digest(&[&call.call_id().0, &round.to_be_bytes()]), None),
        };
        Self { id, caller: call.caller, round, position, repeats }
    }
}

/// Turns tokens into text and back, with a checksum that catches one which was mangled or kept from another
/// attempt. The checksum is no secret.
pub struct TokenCodec {
    pub journal: Id,
    pub attempt: Attempt,
}

impl TokenCodec {
    pub fn checksum(&self, body: &str) -> String {
        Id::digest(&[&self.journal.0, &self.attempt.0.to_be_bytes(), body.as_bytes()]).short(4)
    }

    pub fn encode(&self, token: &Token) -> String {
        let body = BASE64.encode(json!(token).to_string());
        format!("{}.{body}", self.checksum(&body))
    }

    pub fn decode(&self, text: &str) -> Result<Token, CallError> {
        let body = text.split_once('.').filter(|(checksum, body)| self.checksum(body) == *checksum);
        let token = body.and_then(|(_, body)| serde_json::from_slice(&BASE64.decode(body).ok()?).ok());
        token.filter(|token: &Token| check_name("key", &token.key).is_ok()).ok_or_else(|| {
            CallError::BadRequest("token is not one that /v1/steps/begin gave in this attempt".into())
        })
    }
}
