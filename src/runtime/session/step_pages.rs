//! Lists recorded steps in pages, so that a client can replay many steps with one call.

use sha2::{Digest, Sha256};

use super::Session;
use crate::{
    journal::{History, ValueId},
    protocol::{CallError, RawJson, StepPage, StepPageItem, StepsQuery},
    util::ambient::Id,
};

const MAX_ITEMS: usize = 1000;
const FULL_PAGE: usize = 1 << 20;
/// The largest result in a page. A larger one is worth a call of its own, and may need a read from the store.
const LARGEST_RESULT: usize = 256 << 10;

/// A digest of an input that a client can compute too: SHA-256, which every language has, of the exact text.
pub fn digest_as_sent(input: &str) -> Id {
    let mut id = Id::default();
    id.0.copy_from_slice(&crate::util::blocking::heavy(input.len(), || Sha256::digest(input))[..16]);
    id
}

/// The steps recorded after the step `after`. A page lists only steps that `begin` would replay for the same
/// input at any time, until their key is begun with another input.
fn page(history: &History, after: &str, except: Option<&str>) -> Vec<(ValueId, String, Id)> {
    let Some(after) = history.steps.get(after).map(|step| step.result) else { return Vec::new() };
    let mut found: Vec<_> = (history.steps.iter())
        .filter(|(_, step)| step.result > after && step.max_age_ms.is_none())
        .filter_map(|(key, step)| Some((step.result, key, step.sent?)))
        .filter(|(_, key, _)| history.effects.get(key).is_none() && !history.stale.contains(*key))
        .filter(|(_, key, _)| !history.failures.has_key(key) && Some(*key) != except)
        .collect();
    // Only the first are put in order, as a long run has many pages.
    if found.len() > MAX_ITEMS {
        found.select_nth_unstable_by_key(MAX_ITEMS, |(result, ..)| *result);
        found.truncate(MAX_ITEMS);
    }
    found.sort_unstable_by_key(|(result, ..)| *result);
    let mut size = 0;
    (found.into_iter())
        .filter(|(result, ..)| history.len_of(*result) <= LARGEST_RESULT)
        .take_while(|(result, ..)| {
            size += history.len_of(*result);
            size <= FULL_PAGE
        })
        .map(|(result, key, sent)| (result, key.to_owned(), sent))
        .collect()
}

/// The client's note on a recorded result.
pub fn note_on(history: &History, result: ValueId) -> Option<RawJson> {
    RawJson::parse(history.notes.get(&result)?)
}

impl Session {
    pub async fn list_steps(&self, query: StepsQuery) -> Result<StepPage, CallError> {
        let _call = self.enter_to_read().await?;
        let except = self.repeated_edits.awaited_step();
        let mut items = Vec::new();
        let listed = self.writer.look(|history| page(history, &query.after, except.as_deref()));
        self.writer.prefetch(&listed.iter().map(|(result, ..)| *result).collect::<Vec<_>>()).await?;
        for (result, key, sent) in listed {
            let note = self.writer.look(|history| note_on(history, result));
            // The result is copied, since the writer counts a value against its memory limit while it is
            // held.
            let result = RawJson::stored(self.writer.read(result).await?.to_vec());
            items.push(StepPageItem { key, sent, note, result });
        }
        Ok(StepPage { items })
    }
}
