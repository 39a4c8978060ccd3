//! The records of calls to models, which the gateway writes. Part of the stored format, from format 2.

use serde::{Deserialize, Serialize};

use super::{FailureClass, Stored, Usage};
use crate::util::ambient::Id;

/// Names one request to a model, with its tries and its answer. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TurnId(pub u64);

/// Which of the providers' APIs a request is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ModelApi {
    Chat,
    Responses,
    Embeddings,
    Messages,
}

/// A request as the provider gets it, with any skipped turns put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    pub turn: TurnId,
    pub provider: String,
    pub api: ModelApi,
    pub model: String,
    pub body: Stored,
    /// A digest of the messages, other than system messages.
    pub history: Id,
    /// A digest of the system prompt and the tools.
    pub setup: Id,
    /// A digest of all else that bears on the answer, such as the model.
    pub options: Id,
    /// The turn whose answer this request goes on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<TurnId>,
    /// The request is its parent's, plus the answer and the results of its calls, and nothing else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
    /// The tool calls whose results this request is the first to hold, each as a turn and a position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<(TurnId, usize)>,
    /// The turn whose request has all the messages before `news`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extends: Option<TurnId>,
    /// The start and end in `body` of the messages that no earlier request has.
    pub news: (usize, usize),
    /// The same for each part of the system prompt, unless an earlier request had the same setup.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub system: Vec<(usize, usize)>,
    /// The workspace, if there is one, was saved with this request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saved: bool,
    /// The digests leave out OpenAI's cache marks. All requests of a journal agree on this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmarked: bool,
}

/// A whole answer. `body` is its JSON as the API gives it without streaming.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelAnswer {
    pub turn: TurnId,
    pub body: Stored,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCallMark>,
    /// The ids under which the provider may have stored the answer and its parts, the answer's own first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    pub usage: Usage,
    /// The provider gave no usage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// A tool call in an answer, without its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCallMark {
    pub id: String,
    pub name: String,
    /// A digest of the name and the arguments.
    pub signature: Id,
}

/// A try that has brought no whole answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelFailure {
    pub turn: TurnId,
    /// The HTTP status that the agent got.
    pub status: u16,
    #[serde(flatten)]
    pub cause: ProviderFailure,
    /// An estimate of what the try has cost.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// The agent hung up, and the try goes on. A later record of the turn replaces this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
}

/// What went wrong at a provider. With a class, it decides how an attempt ends whose agent exits next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderFailure {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<FailureClass>,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl ModelRequest {
    /// A digest by which the same request is known again.
    pub fn identity(&self) -> Id {
        Id::digest(&[&self.history.0, &self.setup.0, &self.options.0])
    }
}
