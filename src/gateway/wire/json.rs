//! Reads and edits JSON of any shape without a panic, and digests it by meaning.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Map, Value, value::RawValue};

use crate::util::ambient::Id;

/// The highest position that a stream may give a choice, a block or an item.
const HIGHEST_INDEX: u64 = 4095;
/// The mark with which a request asks for prompt caching. Clients move it from one request to the next.
const CACHE_MARK: &str = "cache_control";
/// OpenAI's mark of the same kind.
pub const BREAKPOINT: &str = "prompt_cache_breakpoint";

/// An object's fields, each as it was written. Of two with one name, the last counts.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The field `name`, which is added if it is missing. Anything but an object is replaced by one.
pub fn field<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Map::new().into();
    }
    &mut value[name]
}

/// The items of a list. Anything else is replaced by an empty one.
pub fn items(value: &mut Value) -> &mut Vec<Value> {
    match value {
        Value::Array(items) => items,
        other => {
            *other = Value::Array(Vec::new());
            items(other)
        }
    }
}

/// The item at `index`, with the list padded up to it. `None` if the index is over the limit.
pub fn item_at<'a>(value: &'a mut Value, index: &Value) -> Option<&'a mut Value> {
    let (items, index) = (items(value), Some(count(index)).filter(|index| *index <= HIGHEST_INDEX)? as usize);
    if items.len() <= index {
        items.resize(index + 1, Value::Null);
    }
    items.get_mut(index)
}

pub fn append(value: &mut Value, more: &str) {
    match value {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Copies the fields of `from` that are not null.
pub fn update(value: &mut Value, from: &Value) {
    for (name, new) in from.as_object().into_iter().flatten().filter(|(_, new)| !new.is_null()) {
        *field(value, name) = new.clone();
    }
}

/// A copy of an object, with these fields set.
pub fn with<const N: usize>(value: &Value, fields: [(&str, Value); N]) -> Value {
    let mut copy = value.clone();
    for (name, new) in fields {
        *field(&mut copy, name) = new;
    }
    copy
}

/// The text of a message's content, which is a string or a list of blocks.
pub fn text_of(content: &Value) -> Cow<'_, str> {
    match content {
        Value::String(text) => text.into(),
        blocks => list(blocks).iter().map(|block| text(&block["text"])).collect::<String>().into(),
    }
}

/// The object `json` with some fields set to other JSON, or removed. The others stay as they were written.
pub fn edit(json: &str, changes: &[(&str, Option<&str>)]) -> Option<String> {
    let mut fields: Fields = serde_json::from_str(json).ok()?;
    for (name, new) in changes {
        match new {
            Some(new) => fields.insert((*name).to_owned(), serde_json::from_str(new).ok()?),
            None => fields.remove(*name),
        };
    }
    serde_json::to_string(&fields).ok()
}

/// Joins pieces of JSON into a list.
pub fn join<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut list = String::from("[");
    for item in items {
        list.push_str(if list.len() > 1 { "," } else { "" });
        list.push_str(item.as_ref());
    }
    list + "]"
}

/// A message or a block without the cache marks on it and on its content. A request may have only a few.
pub fn without_cache_marks(json: &str) -> Cow<'_, str> {
    let stripped = || {
        let fields: Fields = serde_json::from_str(json).ok()?;
        let lists = ["content", "output"].into_iter().filter_map(|name| {
            let blocks: Vec<&RawValue> = serde_json::from_str(fields.get(name)?.get()).ok()?;
            Some((name, join(blocks.iter().map(|block| without_cache_marks(block.get())))))
        });
        let lists: Vec<_> = lists.collect();
        let kept = lists.iter().map(|(name, blocks)| (*name, Some(blocks.as_str())));
        edit(json, &kept.chain([(CACHE_MARK, None), (BREAKPOINT, None)]).collect::<Vec<_>>())
    };
    let is_marked = json.contains(CACHE_MARK) || json.contains(BREAKPOINT);
    is_marked.then(stripped).flatten().map_or(json.into(), Cow::Owned)
}

/// A digest that leaves out what clients vary with no change of meaning: the order of fields, null fields,
/// cache marks, the spelling of a number, and whether a lone text is a string or a block.
///
/// These digests are stored, so a change here would make every recorded request a new one.
pub fn meaning(value: &Value) -> Id {
    let mut hasher = blake3::Hasher::new();
    feed(&mut hasher, value);
    let mut id = Id::default();
    hasher.finalize_xof().fill(&mut id.0);
    id
}

fn feed(hasher: &mut blake3::Hasher, value: &Value) {
    let mut put = |tag: u8, bytes: &[u8]| {
        hasher.update(&[tag]).update(&(bytes.len() as u64).to_be_bytes()).update(bytes);
    };
    let counts = |(name, field): &(&String, &Value)| !field.is_null() && *name != CACHE_MARK;
    match value {
        Value::String(text) => put(b's', text.as_bytes()),
        Value::Number(number) if number.is_f64() => {
            put(b'n', number.as_f64().unwrap_or_default().to_string().as_bytes())
        }
        Value::Number(number) => put(b'n', number.to_string().as_bytes()),
        Value::Null | Value::Bool(_) => put(b'l', value.to_string().as_bytes()),
        Value::Array(items) => match &items[..] {
            [Value::Object(block)]
                if block.iter().filter(counts).count() == 2
                    && matches!(text(&items[0]["type"]), "text" | "input_text")
                    && let Some(text) = items[0]["text"].as_str() =>
            {
                put(b's', text.as_bytes());
            }
            items => {
                put(b'[', &(items.len() as u64).to_be_bytes());
                items.iter().for_each(|item| feed(hasher, item));
            }
        },
        Value::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.iter().filter(counts).collect();
            put(b'{', &(sorted.len() as u64).to_be_bytes());
            for (name, field) in sorted {
                hasher.update(&(name.len() as u64).to_be_bytes()).update(name.as_bytes());
                feed(hasher, field);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cache_marks_and_spelling_have_no_meaning() {
        let marked = json!([{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]);
        assert_eq!(
            meaning(&json!({"content": marked, "n": 1.0, "x": null})),
            meaning(&json!({"n": 1, "content": "hi"}))
        );
        assert_ne!(meaning(&json!({"content": "hi"})), meaning(&json!({"content": ["hi"]})));
    }

    #[test]
    fn a_tools_input_keeps_its_order_and_its_own_cache_control() {
        let input = r#"{"z":1,"cache_control":123456789012345678901234567890}"#;
        let message = format!(r#"{{"content":[{{"cache_control":{{}},"input":{input}}}]}}"#);
        assert_eq!(without_cache_marks(&message), format!(r#"{{"content":[{{"input":{input}}}]}}"#));
    }
}
