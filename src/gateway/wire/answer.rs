//! A whole answer, and how one is put together from a stream.

use bytes::Bytes;
use serde_json::Value;

use super::{
    dialect::{Dialect, Flow, Tokens, ToolCall},
    json::list,
    lines::{Line, write_item},
    select::dialect_of,
};
use crate::journal::ModelApi;

/// The most tool calls in one answer.
const MAX_CALLS: usize = 1024;
/// The limit on a tool's name and on any id, in bytes. They are stored outside the answer's value.
pub const LONGEST_NAME: usize = 1024;

#[derive(Clone)]
pub struct Answer {
    pub api: ModelApi,
    /// The JSON that the API gives without streaming.
    pub body: Bytes,
    pub calls: Vec<ToolCall>,
    parsed: Value,
}

impl Answer {
    /// `None` if `body` is no whole answer of this API, or is over a limit.
    pub fn parse(api: ModelApi, body: Bytes) -> Option<Self> {
        let parsed = dialect_of(api).load(str::from_utf8(&body).ok()?)?;
        let answer = Self { api, calls: dialect_of(api).calls(&parsed), body, parsed };
        let ids = answer.stored_ids();
        let names = answer.calls.iter().flat_map(|call| [&call.id, &call.name]).chain(&ids);
        let longest = names.map(String::len).max().unwrap_or(0);
        let fits = answer.calls.len() <= MAX_CALLS && ids.len() <= 2 * MAX_CALLS && longest <= LONGEST_NAME;
        fits.then_some(answer)
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        dialect_of(self.api)
    }

    pub fn parsed(&self) -> &Value {
        &self.parsed
    }

    pub fn tokens(&self) -> Option<Tokens> {
        self.dialect().tokens(&self.parsed)
    }

    pub fn stored_ids(&self) -> Vec<String> {
        self.dialect().stored_ids(&self.parsed)
    }

    pub fn echo(&self) -> Vec<String> {
        self.dialect().echo(&self.parsed)
    }

    /// A field of the answer that all APIs have, such as `id` or `model`.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.parsed[name].as_str()
    }

    /// Why the model has stopped, in its API's own words, for each choice.
    pub fn finish_reasons(&self) -> Vec<&str> {
        let of_choices = list(&self.parsed["choices"]).iter().map(|choice| &choice["finish_reason"]);
        let own = [&self.parsed["stop_reason"], &self.parsed["status"]];
        of_choices.chain(own).filter_map(Value::as_str).collect()
    }

    pub fn lines(&self) -> Vec<Line> {
        let (mut lines, items) = (Vec::new(), self.echo());
        let items = items.iter().filter_map(|item| serde_json::from_str(item).ok());
        items.for_each(|item| write_item(&mut lines, "assistant", &item));
        lines
    }

    pub fn stream(&self, with_usage: bool) -> String {
        self.dialect().stream(&self.parsed, with_usage)
    }

    pub fn without_calls(&self, is_removed: &dyn Fn(usize) -> bool) -> Self {
        self.edited(|parsed| self.dialect().remove_calls(parsed, is_removed))
    }

    pub fn replaced_with_text(&self, text: &str) -> Self {
        self.edited(|parsed| self.dialect().replace_with_text(parsed, text))
    }

    fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let (mut parsed, dialect) = (self.parsed.clone(), self.dialect());
        edit(&mut parsed);
        Self { api: self.api, body: dialect.dump(&parsed).into(), calls: dialect.calls(&parsed), parsed }
    }
}

/// An answer that is still streaming.
pub struct Assembly {
    api: ModelApi,
    so_far: Value,
    has_ended: bool,
    /// How many bytes of text the model has generated.
    pub generated: usize,
}

fn text_len(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_len).sum(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "type").map(|(_, it)| text_len(it)).sum()
        }
        _ => 0,
    }
}

impl Assembly {
    pub fn new(api: ModelApi) -> Self {
        Self { api, so_far: Value::Null, has_ended: false, generated: 0 }
    }

    /// Adds the data of one event.
    pub fn absorb(&mut self, data: &[u8]) -> Flow {
        let event = match (data.trim_ascii(), serde_json::from_slice::<Value>(data)) {
            (b"", _) => return Flow::Pass,
            (b"[DONE]", _) => "[DONE]".into(),
            (_, Ok(event)) => event,
            (_, Err(_)) => return Flow::Error,
        };
        let deltas = list(&event["choices"]).iter().chain([&event]).map(|holder| &holder["delta"]);
        self.generated += deltas.map(text_len).sum::<usize>();
        let flow = dialect_of(self.api).absorb(&mut self.so_far, &event);
        self.has_ended |= flow == Flow::End;
        flow
    }

    /// What the stream has said of its usage so far.
    pub fn tokens(&self) -> Option<Tokens> {
        dialect_of(self.api).tokens(&self.so_far)
    }

    /// The answer, or `None` if the stream was cut short.
    pub fn finish(&mut self) -> Option<Answer> {
        let dialect = dialect_of(self.api);
        let is_whole = dialect.finish(&mut self.so_far, self.has_ended);
        Answer::parse(self.api, is_whole.then(|| dialect.dump(&self.so_far))?.into())
    }
}
