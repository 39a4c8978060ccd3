//! A request to a model, split into the parts by which it is known again.

use std::{collections::HashMap, ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Map, Value, value::RawValue};

use super::{
    dialect::{Dialect, Role},
    json::{self, Fields, list, meaning, text},
    select::dialect_of,
};
use crate::{journal::ModelApi, util::ambient::Id};

const MAX_ITEMS: usize = 100_000;
const LONGEST_MODEL: usize = 512;
/// The fields of a request that are its setup, together with its system messages.
const SETUP: [&str; 3] = ["system", "instructions", "tools"];
/// The fields that say how an answer is sent or billed, and not what it is.
const INCIDENTAL: [&str; 9] = [
    "stream",
    "stream_options",
    "metadata",
    "client_metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "service_tier",
];

/// One message of a request, reduced to what matching needs.
pub struct Item {
    pub role: Role,
    /// A digest of what it says, apart from results. `None` if that is nothing.
    said: Option<Id>,
    /// Each result's call id, and a digest of its content.
    pub results: Vec<(String, Id)>,
    /// The ids of what it takes from the provider's storage.
    pub stored_ids: Vec<String>,
    /// The whole message, if it offers tools to the model.
    offer: Option<Value>,
}

/// The items that have been read, by a digest of their text. Each request repeats all the earlier ones.
#[derive(Default)]
pub struct ItemCache {
    known: Mutex<HashMap<Id, Arc<Item>>>,
    /// Whether OpenAI's cache marks count in the digests, as they do in a journal whose requests say so.
    pub counts_breakpoints: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    /// One message of the user.
    Prompt,
    /// An answer that no results follow.
    Answer,
    /// An answer's calls with their results. Clients echo an answer in their own ways, so only the results count.
    Exchange,
    /// The same, with something else in the message of the results.
    ExchangeAndMore,
}

/// One move of a conversation. System messages belong to none.
#[derive(Clone, Debug)]
pub struct Unit {
    pub kind: UnitKind,
    pub items: Range<usize>,
    /// A digest of the conversation up to and including this unit.
    pub history: Id,
}

pub struct Request {
    pub api: ModelApi,
    pub body: Bytes,
    /// Every field but the conversation.
    pub settings: Value,
    /// Each item, and where it is in the body.
    pub items: Vec<(Range<usize>, Arc<Item>)>,
    pub units: Vec<Unit>,
    /// Where in the body the parts of the system prompt are.
    pub system: Vec<Range<usize>>,
    pub setup: Id,
    pub options: Id,
}

/// The ids of stored files and containers in a part of a request. A tool's schema and arguments are its own.
pub fn stored_ids_in(value: &Value, found: &mut Vec<String>) {
    list(value).iter().for_each(|item| stored_ids_in(item, found));
    for (name, inner) in value.as_object().into_iter().flatten() {
        match &**name {
            "parameters" | "input_schema" | "schema" | "json_schema" | "metadata" | "input_examples" => {}
            "input" if !value["type"].is_null() => {}
            "file_id"
            | "file_ids"
            | "vector_store_ids"
            | "container"
            | "container_id"
            | "conversation"
            | "previous_response_id"
            | "prompt" => {
                let ids = list(inner).iter().chain([inner, &inner["id"]]).filter_map(Value::as_str);
                found.extend(ids.filter(|id| !id.is_empty() && *id != "auto").map(String::from));
                stored_ids_in(inner, found);
            }
            _ => stored_ids_in(inner, found),
        }
    }
}

impl Item {
    fn read(dialect: &dyn Dialect, item: &Value) -> Self {
        let role = dialect.role(item);
        let results: Vec<_> =
            dialect.results(item).into_iter().map(|(id, it)| (id.to_owned(), meaning(it))).collect();
        let is_reference =
            item["type"] == "item_reference" || (item["type"].is_null() && item["role"].is_null());
        let said = match role {
            _ if item.is_string() => Some(meaning(item)),
            _ if !results.is_empty() => dialect.beside_results(item).as_ref().map(meaning),
            Role::Assistant if is_reference => Some(meaning(&item["id"])),
            Role::Assistant => {
                let said = json::text_of(&item["content"]);
                (!said.is_empty() && item["type"] != "reasoning").then(|| Id::digest(&[said.as_bytes()]))
            }
            _ if item["content"].is_null() || !item["name"].is_null() => Some(meaning(item)),
            _ => Some(meaning(&item["content"])),
        };
        let mut stored_ids = Vec::new();
        stored_ids_in(item, &mut stored_ids);
        let needs_storage =
            is_reference || (item["type"] == "reasoning" && item["encrypted_content"].is_null());
        stored_ids.extend(item["id"].as_str().filter(|_| needs_storage).map(String::from));
        Self { role, said, results, stored_ids, offer: item["tools"].is_array().then(|| item.clone()) }
    }
}

impl ItemCache {
    pub fn new(counts_breakpoints: bool) -> Self {
        Self { counts_breakpoints, ..Self::default() }
    }

    fn read(&self, api: ModelApi, json: &str) -> serde_json::Result<Arc<Item>> {
        let key = Id::digest(&[&[api as u8], json.as_bytes()]);
        if let Some(known) = self.known.lock().get(&key) {
            return Ok(known.clone());
        }
        let is_marked = !self.counts_breakpoints && json.contains(json::BREAKPOINT);
        let json = if is_marked { json::without_cache_marks(json) } else { json.into() };
        let item = Arc::new(Item::read(dialect_of(api), &serde_json::from_str(&json)?));
        let mut known = self.known.lock();
        if known.len() >= MAX_ITEMS {
            known.clear();
        }
        known.insert(key, item.clone());
        Ok(item)
    }
}

impl Request {
    /// The error says what is wrong with `body`.
    pub fn parse(provider: &str, api: ModelApi, body: Bytes, cache: &ItemCache) -> Result<Self, String> {
        let unreadable =
            |error: serde_json::Error| format!("the request cannot be read as a JSON object: {error}");
        let mut fields: Fields = serde_json::from_slice(&body).map_err(unreadable)?;
        let place = |part: &RawValue| {
            let start = part.get().as_ptr() as usize - body.as_ptr() as usize;
            start..start + part.get().len()
        };
        let written = match dialect_of(api).list_field().and_then(|name| fields.remove(name)) {
            Some(list) if list.get().starts_with('[') => {
                serde_json::from_str(list.get()).map_err(unreadable)?
            }
            other => other.into_iter().filter(|it| it.get() != "null").collect::<Vec<&RawValue>>(),
        };
        if written.len() > MAX_ITEMS {
            return Err(format!("the request has too many messages; the limit is {MAX_ITEMS}"));
        }
        let items = written.into_iter().map(|item| Ok((place(item), cache.read(api, item.get())?)));
        let items: Vec<_> = items.collect::<Result<_, _>>().map_err(unreadable)?;
        let settings =
            fields.iter().map(|(name, value)| Ok((name.clone(), serde_json::from_str(value.get())?)));
        let settings: Map<_, _> = settings.collect::<Result<_, _>>().map_err(unreadable)?;
        if settings.get("model").is_some_and(|model| text(model).len() > LONGEST_MODEL) {
            return Err(format!("the model's name is over the limit of {LONGEST_MODEL} bytes"));
        }

        let (mut setup, mut options) = (Vec::new(), [provider.as_bytes(), &[0, api as u8]].concat());
        let is_cache_mark = |name: &str| {
            name == "cache_control" || (name == "prompt_cache_options" && !cache.counts_breakpoints)
        };
        for name in fields.keys().filter(|name| !INCIDENTAL.contains(&name.as_str()) && !is_cache_mark(name))
        {
            let Some(value) = settings.get(name).filter(|value| !value.is_null()) else { continue };
            let part = if SETUP.contains(&name.as_str()) { &mut setup } else { &mut options };
            part.extend(Id::digest(&[name.as_bytes(), &meaning(value).0]).0);
        }
        let system_items = items.iter().filter(|(_, item)| item.role == Role::System);
        setup.extend(system_items.clone().flat_map(|(_, item)| item.said.unwrap_or_default().0));
        let system_fields = SETUP[..2].iter().filter_map(|name| fields.get(*name)).map(|it| place(it));
        let system = system_fields.chain(system_items.map(|(place, _)| place.clone())).collect();
        let (setup, options) = (Id::digest(&[&setup]), Id::digest(&[&options]));
        let mut request =
            Self { api, settings: settings.into(), items, units: Vec::new(), system, setup, options, body };
        request.units = request.split();
        Ok(request)
    }

    fn split(&self) -> Vec<Unit> {
        let (mut units, mut history, mut at) = (Vec::new(), self.history_at(0), 0);
        let item = |at: usize| self.items.get(at).map(|(_, item)| item);
        let end_of = |from: usize, holds: &dyn Fn(&Item) -> bool| {
            (from..).find(|at| !item(*at).is_some_and(|it| holds(it)))
        };
        while let Some(first) = item(at) {
            if first.role == Role::System {
                at += 1;
                continue;
            }
            let answered = end_of(at, &|item| item.role == Role::Assistant).unwrap_or(at);
            let end = end_of(answered, &|item| !item.results.is_empty()).unwrap_or(answered);
            let counted = if end > answered { answered..end } else { at..answered.max(at + 1) };
            let parts = &self.items[counted.clone()];
            let said: Vec<u8> =
                parts.iter().filter_map(|(_, item)| item.said).flat_map(|said| said.0).collect();
            let kind = match (end > answered, first.role) {
                (true, _) if said.is_empty() => UnitKind::Exchange,
                (true, _) => UnitKind::ExchangeAndMore,
                (false, Role::Assistant) => UnitKind::Answer,
                (false, _) => UnitKind::Prompt,
            };
            // Tools that run in parallel finish in any order.
            let results = parts.iter().flat_map(|(_, item)| &item.results);
            let mut results: Vec<_> =
                results.map(|(id, content)| Id::digest(&[id.as_bytes(), &content.0]).0).collect();
            results.sort_unstable();
            history = Id::digest(&[&history.0, &[kind as u8], &said, results.as_flattened()]);
            units.push(Unit { kind, items: at..counted.end, history });
            at = counted.end;
        }
        units
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        dialect_of(self.api)
    }

    /// The parts of the request that have `tools`. Codex offers its own in a message.
    pub fn offers(&self) -> impl Iterator<Item = &Value> {
        std::iter::once(&self.settings).chain(self.items.iter().filter_map(|(_, item)| item.offer.as_ref()))
    }

    pub fn model(&self) -> &str {
        text(&self.settings["model"])
    }

    pub fn streams(&self) -> bool {
        self.settings["stream"] == true && self.api != ModelApi::Embeddings
    }

    /// Whether a stream should end with its usage.
    pub fn wants_usage(&self) -> bool {
        self.api != ModelApi::Chat || self.settings["stream_options"]["include_usage"] == true
    }

    /// Whether the request goes on from a response that the provider has stored, and so has only what is new.
    pub fn is_linked(&self) -> bool {
        !text(&self.settings["previous_response_id"]).is_empty()
    }

    /// What stands for the conversation up to a stored response.
    pub fn link_to(response_id: &str) -> Id {
        Id::digest(&[response_id.as_bytes()])
    }

    /// A digest of the conversation's first `units`.
    pub fn history_at(&self, units: usize) -> Id {
        match units.checked_sub(1).and_then(|last| self.units.get(last)) {
            Some(unit) => unit.history,
            None => Self::link_to(text(&self.settings["previous_response_id"])),
        }
    }

    pub fn history(&self) -> Id {
        self.history_at(self.units.len())
    }

    /// As [`crate::journal::ModelRequest::identity`].
    pub fn identity(&self) -> Id {
        Id::digest(&[&self.history().0, &self.setup.0, &self.options.0])
    }

    /// How many items the first `units` take, with the system messages before them.
    pub fn items_in(&self, units: usize) -> usize {
        match units.checked_sub(1).and_then(|last| self.units.get(last)) {
            Some(unit) => unit.items.end,
            None => self.units.first().map_or(self.items.len(), |first| first.items.start),
        }
    }

    /// Whether the conversation has had no answer yet.
    pub fn is_opening(&self) -> bool {
        !self.is_linked() && self.units.iter().all(|unit| unit.kind == UnitKind::Prompt)
    }

    /// The JSON of the items at these positions.
    pub fn written(&self, items: Range<usize>) -> impl Iterator<Item = &str> {
        self.items[items]
            .iter()
            .map(|(place, _)| str::from_utf8(&self.body[place.clone()]).unwrap_or_default())
    }

    /// The results in these items: each one's item, and its call's id.
    pub fn results_in(&self, items: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, &str)> + Clone {
        items.flat_map(|at| self.items[at].1.results.iter().map(move |(id, _)| (at, id.as_str())))
    }

    /// The content of the result with this call id in one item.
    pub fn result_at(&self, item: usize, id: &str) -> Value {
        let item: Value =
            self.written(item..item + 1).find_map(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let mut results = self.dialect().results(&item).into_iter();
        results.find(|(own, _)| *own == id).map(|(_, content)| content.clone()).unwrap_or_default()
    }

    /// The content of the latest result with this call id.
    pub fn result(&self, id: &str) -> Value {
        let found = self.results_in(0..self.items.len()).rfind(|(_, own)| *own == id);
        found.map(|(item, _)| self.result_at(item, id)).unwrap_or_default()
    }

    /// The same request with another conversation.
    pub fn with_items<T: AsRef<str>>(&self, items: impl IntoIterator<Item = T>) -> Option<Bytes> {
        // Only a lone prompt may be a bare string.
        let list = json::join(items.into_iter().map(|item| match item.as_ref() {
            prompt if prompt.starts_with('"') => format!(r#"{{"role":"user","content":{prompt}}}"#),
            other => other.to_owned(),
        }));
        let changes = [(self.dialect().list_field()?, Some(&*list))];
        json::edit(str::from_utf8(&self.body).ok()?, &changes).map(Bytes::from)
    }

    /// The body to send to the provider, for an agent that has asked for a stream or not. It is always written
    /// anew, so that a field which is there twice means the same to the provider as to the gateway.
    pub fn outgoing(&self, streams: bool) -> Option<String> {
        let options =
            json::with(&self.settings["stream_options"], [("include_usage", true.into())]).to_string();
        let changes = match streams {
            true if self.api == ModelApi::Chat => {
                vec![("stream", Some("true")), ("stream_options", Some(&*options))]
            }
            true => vec![("stream", Some("true"))],
            false if self.streams() => vec![("stream", None), ("stream_options", None)],
            false => Vec::new(),
        };
        json::edit(str::from_utf8(&self.body).ok()?, &changes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn openais_cache_marks_count_only_in_a_journal_that_has_recorded_them() {
        let identity = |is_marked: bool, counts_breakpoints| {
            let mut block = json!({"type": "input_text", "text": "hi"});
            let mut body = json!({"model": "m"});
            if is_marked {
                block[json::BREAKPOINT] = json!({"mode": "explicit"});
                body["prompt_cache_options"] = json!({"ttl": "30m"});
            }
            let result = json!({"type": "function_call_output", "call_id": "a", "output": [block]});
            body["input"] = json!([{"role": "user", "content": [block]}, result]);
            let cache = ItemCache::new(counts_breakpoints);
            Request::parse("main", ModelApi::Responses, body.to_string().into(), &cache).unwrap().identity()
        };
        assert_eq!(identity(true, false), identity(false, false));
        assert_eq!(identity(false, true), identity(false, false));
        assert_ne!(identity(true, true), identity(false, true));
    }
}
