//! OpenAI's embeddings, which have no conversation and no stream.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::dialect::{Dialect, Tokens};

pub struct Embeddings;

/// An answer without its vectors, which would take many times their size in memory.
#[derive(Deserialize)]
struct Outline {
    #[serde(rename = "data")]
    _vectors: Vec<IgnoredAny>,
    #[serde(default)]
    usage: Value,
}

impl Dialect for Embeddings {
    fn path(&self) -> &'static str {
        "/embeddings"
    }

    fn list_field(&self) -> Option<&'static str> {
        None
    }

    fn load(&self, json: &str) -> Option<Value> {
        Some(json!({"usage": serde_json::from_str::<Outline>(json).ok()?.usage}))
    }

    fn tokens(&self, answer: &Value) -> Option<Tokens> {
        let usage = &answer["usage"];
        Some(Tokens {
            input: usage["prompt_tokens"].as_u64().or(usage["total_tokens"].as_u64())?,
            ..Tokens::default()
        })
    }
}
