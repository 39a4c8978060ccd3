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
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub outputs: Option<&'a RawValue>,
    pub message: Option<String>,
}

impl Fields<'_> {
    /// What a `begin` or a wait is for, with the step's input or the approval's subject.
    pub fn kind_and_input(&self) -> (Kind, Option<&RawValue>) {
        match self.kind.as_deref() {
            Some("approval") => (Kind::Approval, self.subject),
            Some("signal") => (Kind::Signal, None),
            Some(_) => (Kind::Sleep, None),
            None if self.effect.is_some() => (Kind::Effect, self.input),
            None if self.max_age.is_some() => (Kind::Observation, self.input),
            None => (Kind::Step, self.input),
        }
    }
}
