//! Picks the words by which a prompt is known to be made from an earlier answer, result or call.

use serde_json::Value;

use crate::{
    gateway::wire::{Answer, json},
    util::text,
};

const LONGEST_QUOTE: usize = 40;
/// A shorter result, such as "ok", may be in any prompt.
const SHORTEST_RESULT: usize = 6;

/// The longest run of plain words at the start of a text. Any way of quoting leaves those as they are.
fn quote_of(said: &str) -> Option<String> {
    let start = text::head(said, 10 * LONGEST_QUOTE);
    let runs = start.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ');
    let words = runs.map(str::trim).max_by_key(|it| it.len())?;
    Some(words[..words.len().min(LONGEST_QUOTE)].to_owned())
}

pub fn quote_of_answer(answer: &Answer) -> Option<String> {
    let said = answer.echo().into_iter().filter_map(|item| serde_json::from_str::<Value>(&item).ok());
    quote_of(&said.map(|item| json::text_of(&item["content"]).into_owned()).collect::<String>())
}

pub fn quote_of_result(content: &Value) -> Option<String> {
    quote_of(&json::text_of(content)).filter(|quote| quote.len() >= SHORTEST_RESULT)
}

/// A call's arguments as they are written, and the strings in them, longest first.
pub fn texts_in(arguments: &str) -> Vec<String> {
    let (mut texts, mut left) = (Vec::new(), Vec::from_iter(serde_json::from_str(arguments).ok()));
    while let Some(value) = left.pop() {
        match value {
            Value::String(text) if !text.trim().is_empty() => texts.push(text.trim().to_owned()),
            Value::Array(items) => left.extend(items),
            Value::Object(fields) => left.extend(fields.into_values()),
            _ => {}
        }
    }
    texts.extend((arguments.trim().len() > "{}".len()).then(|| arguments.to_owned()));
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    texts
}
