//! What a rehearsal reads of the agent protocol.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::trace::Kind;

/// The fields of any call or reply that the recorder reads. The runtime validates the rest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fields<'a> {
    pub key: Option<String>,
    kind: Option<String>,
    number: Option<u64>,
    pub effect: Option<String>,
    pub timeout: Option<Value>,
    max_age: Option<Value>,
    pub sensitive: Option<bool>,
    pub token: Option<String>,
    pub outcome: Option<String>,
    pub action: Option<String>,
    pub idempotency_key: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(borrow)]
    subject: Option<&'a RawValue>,
    #[serde(borrow)]
    reply: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub outputs: Option<&'a RawValue>,
    pub message: Option<String>,
}

impl<'a> Fields<'a> {
    /// Reads a call to `path`. A message's key gets its number, as in `chat/3`.
    pub fn of_call(path: &str, json: &'a str) -> Self {
        let mut call: Self = serde_json::from_str(json).unwrap_or_default();
        call.kind = (path == "/v1/children").then(|| "child".into()).or(call.kind);
        call.key = call.key.map(|key| call.number.map_or(key.clone(), |number| format!("{key}/{number}")));
        call
    }

    /// What a `begin` or a wait is for, with the step's input or the approval's subject.
    pub fn kind_and_input(&self) -> (Kind, Option<&RawValue>) {
        match self.kind.as_deref() {
            Some("approval") => (Kind::Approval, self.subject),
            Some("signal") => (Kind::Signal, None),
            Some("message") => (Kind::Message, self.reply),
            Some("children") => (Kind::Join, None),
            Some("child") => (Kind::Child, self.input),
            Some(_) => (Kind::Sleep, None),
            None if self.effect.is_some() => (Kind::Effect, self.input),
            None if self.max_age.is_some() => (Kind::Observation, self.input),
            None => (Kind::Step, self.input),
        }
    }
}
