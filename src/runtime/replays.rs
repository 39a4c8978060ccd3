//! Recorded steps in pages, so that a client can replay many for one call.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use sha2::{Digest, Sha256};

use super::{
    error::CallError,
    session::{Reply, Session},
};
use crate::{
    ambient::Id,
    journal::{History, ValueId},
};

const MOST_ITEMS: usize = 1000;
const FULL_PAGE: usize = 1 << 20;
/// A larger result is worth a call of its own, and may need the store.
const LARGEST_RESULT: usize = 256 << 10;
/// The JSON of an item, apart from its key and its result.
const AROUND_ITEM: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Following {
    after: String,
}

/// The digest of an input that a client can work out too: of its very text, with a hash that every language has.
pub fn digest_as_sent(input: &str) -> Id {
    let mut id = Id::default();
    id.0.copy_from_slice(&crate::blocking::heavy(input.len(), || Sha256::digest(input))[..16]);
    id
}

/// A result's note as a field of a reply, with its comma.
pub fn note_field(note: Option<&String>) -> String {
    let note = note.filter(|note| serde_json::from_str::<&RawValue>(note).is_ok());
    note.map(|note| format!(r#""note":{note},"#)).unwrap_or_default()
}

/// Only steps that `begin` would replay for the same input, at any time until their key is begun with another.
fn page(history: &History, after: &str, except: Option<&str>) -> Vec<(ValueId, String, Id)> {
    let Some(after) = history.steps.get(after).map(|step| step.result) else { return Vec::new() };
    let mut found: Vec<_> = (history.steps.iter())
        .filter(|(_, step)| step.result > after && step.max_age_ms.is_none())
        .filter_map(|(key, step)| Some((step.result, key, step.sent?)))
        .collect();
    found.sort_unstable_by_key(|(result, ..)| *result);
    let mut size = 0;
    (found.into_iter())
        .filter(|(_, key, _)| history.effects.get(key).is_none() && !history.stale.contains(*key))
        .filter(|(_, key, _)| !history.failures.has_key(key) && Some(*key) != except)
        .filter(|(result, ..)| history.len_of(*result) <= LARGEST_RESULT)
        .take(MOST_ITEMS)
        .take_while(|(result, ..)| {
            size += history.len_of(*result);
            size <= FULL_PAGE
        })
        .map(|(result, key, sent)| (result, key.to_owned(), sent))
        .collect()
}

impl Session {
    pub async fn steps_after(&self, Following { after }: Following) -> Result<Reply, CallError> {
        let except = self.redone.awaited_step();
        let (page, size) = self.writer.look(|history| {
            let page = page(history, &after, except.as_deref());
            let sizes = page.iter().map(|(result, key, _)| history.len_of(*result) + key.len() + AROUND_ITEM);
            let size: usize = sizes.sum();
            (page, size)
        });
        let mut json = Vec::with_capacity(size + AROUND_ITEM);
        json.extend(br#"{"items":["#);
        for (position, (result, key, sent)) in page.into_iter().enumerate() {
            let comma = if position > 0 { "," } else { "" };
            let note = self.writer.look(|history| note_field(history.notes.get(&result)));
            json.extend(
                format!(r#"{comma}{{"key":{},"sent":"{sent}",{note}"result":"#, json!(key)).as_bytes(),
            );
            json.extend_from_slice(&self.writer.read(result).await?);
            json.push(b'}');
        }
        json.extend(b"]}");
        Ok(vec![Bytes::from(json)])
    }
}
