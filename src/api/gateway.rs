//! `spec.gateway` of an `AgentRun`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LocalRef;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    /// ModelProviders in this namespace. The agent's SDKs are pointed at the first of each API.
    #[schemars(length(min = 1, max = 8))]
    pub providers: Vec<LocalRef>,
    /// True resumes an agent that has no recovery of its own: it starts from the top and gets the
    /// recorded answers, without the tool calls that have finished.
    #[serde(default)]
    pub resume: bool,
    /// How many answers the whole run may get from models. Embeddings do not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub max_turns: Option<u32>,
    /// What each tool does. The first match decides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub tools: Vec<ToolRule>,
    /// True keeps prompts, answers and tool arguments out of the status, and hides the transcript until
    /// it is asked for with --show-sensitive.
    #[serde(default)]
    pub sensitive: bool,

    /// True publishes the text of each answer as progress events, while it streams.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish_tokens: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolRule {
    /// A tool's name, in which * stands for any text and ? for one character.
    #[serde(rename = "match")]
    #[schemars(length(min = 1, max = 256), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[-A-Za-z0-9_.:/*?]+$')",
        "message": "must be a tool's name, with * or ? as wildcards",
    }]))]
    pub pattern: String,
    /// repeatable: it only reads, or changes only the workspace. once: it acts on the world, and keeps
    /// nothing in the agent's memory. stateful: it changes only the agent's memory.
    pub kind: ToolKind,
    /// True withholds each call until a person has approved its arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<bool>,
    /// Escalate, the default, stops the run after a rejection. Tell gives the agent a plain-text answer
    /// in place of the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_reject: Option<OnReject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ToolKind {
    Repeatable,
    Once,
    Stateful,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnReject {
    Escalate,
    Tell,
}

impl ToolRule {
    pub fn needs_approval(&self) -> bool {
        self.approval == Some(true)
    }

    /// Whether the rule means something only for a run that the gateway or `resumeCommand` resumes.
    pub fn needs_resuming(&self) -> bool {
        self.kind == ToolKind::Once || self.needs_approval()
    }
}
