//! Keyed values, for frameworks that have a checkpoint model of their own.

use std::ops::Bound;

use bytes::Bytes;

use super::Session;
use crate::{
    journal::{Entry, History, OUTPUTS_KEY, Record, Usage, ValueId},
    protocol::{
        Base64, CallError, MAX_ITEMS_KEPT, RawJson, ValueBatch, ValueBatchReply, ValueItem, ValuePage,
        ValuePut, ValuesQuery, check_name,
    },
    runtime::recent_values::RECENT_VALUES,
    util::{
        ambient::Id,
        blocking::{LARGE_JSON, heavy},
        buffer::Buffer,
        json_string,
    },
};

const MAX_CHANGES: usize = 1000;
const _: () = assert!(MAX_CHANGES < MAX_ITEMS_KEPT);
const MAX_LISTED: usize = 1000;
/// A page with values ends once it has this many bytes of them.
const FULL_PAGE: usize = 16 << 20;
/// The most bytes of one batch's values that go in the slot. Further values go in blobs, however small.
const MAX_INLINE: usize = 4 << 20;

/// One atomic change of keyed values. A key that is both put and deleted is deleted.
#[derive(Default)]
pub struct ValueChanges {
    pub puts: Vec<(String, Bytes)>,
    pub deletes: Vec<String>,
    pub usage: Usage,
    pub checkpoint: Option<(String, Bytes)>,
}

/// The bytes that a put stores. `None` if it has both forms, or base64 that is not valid.
fn decode_put(put: ValuePut) -> Option<(String, Bytes)> {
    let bytes = match (put.value, put.base64) {
        (value, None) => value.unwrap_or_default().into_detached_bytes(),
        (None, Some(string)) => {
            let mut bytes = Buffer::with_capacity(string.size() / 4 * 3);
            json_string::unquote_base64(string.text(), |part| bytes.extend_from_slice(part))?;
            bytes.freeze()
        }
        (Some(_), Some(_)) => return None,
    };
    Some((put.key, bytes))
}

/// The best base for a delta of a new value under `key`: the key's current value, or else that of the
/// neighbouring key with the longest common prefix, which is where a framework keeps its previous version.
fn likely_base(history: &History, key: &str) -> Option<ValueId> {
    let before = history.keyed.range(Bound::Unbounded, Bound::Included(key)).next_back();
    let after = history.keyed.range(Bound::Excluded(key), Bound::Unbounded).next();
    let likeness =
        |other: &str| (other == key, other.bytes().zip(key.bytes()).take_while(|(a, b)| a == b).count());
    before.into_iter().chain(after).max_by_key(|(other, id)| (likeness(other), **id)).map(|(_, id)| *id)
}

/// The smallest string that sorts after every string with this prefix, if there is one.
fn end_of(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let last = end.pop()?;
    end.push((last..=char::MAX).nth(1)?);
    Some(end)
}

impl Session {
    pub async fn get_value(&self, key: &str) -> Result<Bytes, CallError> {
        let _call = self.enter_to_read().await?;
        let id = self.writer.look(|history| history.keyed.get(key).copied());
        let id = id.ok_or_else(|| {
            CallError::NotFound(format!("there is no value {:?}", crate::util::text::head(key, 512)))
        })?;
        // The value is read from the store and not from memory, so that a lost blob is detected now.
        Ok(self.writer.read_all(&[id]).await?.pop().unwrap_or_default())
    }

    pub async fn value_page(&self, listing: ValuesQuery) -> Result<ValuePage, CallError> {
        let _call = self.enter_to_read().await?;
        let limit = listing.limit.unwrap_or(MAX_LISTED);
        if !(1..=MAX_LISTED).contains(&limit) {
            return Err(CallError::BadRequest(format!("limit must be from 1 to {MAX_LISTED}")));
        }
        let end = end_of(&listing.prefix);
        let (mut from, mut to) =
            (Bound::Included(&*listing.prefix), end.as_deref().map_or(Bound::Unbounded, Bound::Excluded));
        if let Some(after) = listing.after.as_deref() {
            let within = after.starts_with(&listing.prefix);
            match (listing.reverse, within) {
                (false, true) => from = Bound::Excluded(after),
                (true, true) => to = Bound::Excluded(after),
                // The page would begin beyond the far end of the prefix.
                (reverse, false) if reverse == (after < &*listing.prefix) => {
                    to = Bound::Excluded(&*listing.prefix)
                }
                _ => {}
            }
        }
        let found: Vec<_> = self.writer.look(|history| {
            let mut range = history.keyed.range(from, to);
            let ordered =
                std::iter::from_fn(|| if listing.reverse { range.next_back() } else { range.next() });
            ordered
                .filter(|(key, _)| *key != OUTPUTS_KEY)
                .take(limit + 1)
                .map(|(key, id)| (key.to_owned(), *id, history.len_of(*id)))
                .collect()
        });
        let mut size = 0;
        let listed = found.iter().take(limit).take_while(|(.., len)| {
            let has_room = size < FULL_PAGE;
            size += if listing.values { *len } else { 0 };
            has_room
        });
        let listed: Vec<_> = listed.collect();
        let wanted: Vec<_> = listed.iter().filter(|_| listing.values).map(|(_, id, _)| *id).collect();
        let mut values = self.writer.read_all(&wanted).await?.into_iter();
        let items = listed.iter().map(|(key, _, size)| ValueItem {
            key: key.clone(),
            size: *size,
            base64: values.next().map(Base64),
        });
        Ok(ValuePage { items: items.collect(), more: listed.len() < found.len() })
    }

    /// Decodes the values in a batch, and writes them with [`Session::write_values`].
    pub async fn write_batch(
        &self,
        batch: ValueBatch,
        call: Option<Id>,
    ) -> Result<ValueBatchReply, CallError> {
        let ValueBatch { puts, deletes, usage, checkpoint } = batch;
        let values = puts.iter().flat_map(|put| put.value.iter().chain(&put.base64));
        let values = values.chain(checkpoint.iter().map(|checkpoint| &checkpoint.state));
        let body_len = values.map(RawJson::buffer_len).max().unwrap_or_default();
        // Until every value has been copied out of a large body, the body and the copies are both in memory.
        let reserved = self.writer.reserve(if body_len < LARGE_JSON { 0 } else { body_len }).await;
        let puts: Option<_> = heavy(body_len, || puts.into_iter().map(decode_put).collect());
        let puts = puts.ok_or_else(|| {
            CallError::BadRequest("each of puts takes either a value or valid base64".into())
        })?;
        let checkpoint = checkpoint.map(|it| (it.step, it.state.into_detached_bytes()));
        drop(reserved);
        self.write_values(ValueChanges { puts, deletes, usage, checkpoint }, call).await
    }

    /// Commits `changes` atomically. `call` is the call's id, if the agent may resend it.
    pub async fn write_values(
        &self,
        changes: ValueChanges,
        call: Option<Id>,
    ) -> Result<ValueBatchReply, CallError> {
        let _call = self.enter_plain_work().await?;
        let ValueChanges { puts, deletes, usage, checkpoint } = changes;
        if puts.len() + deletes.len() > MAX_CHANGES {
            return Err(CallError::TooLarge(format!(
                "the batch has too many changes; the limit is {MAX_CHANGES}"
            )));
        }
        puts.iter().map(|(key, _)| key).chain(&deletes).try_for_each(|key| check_name("key", key))?;
        checkpoint.iter().try_for_each(|(step, _)| check_name("checkpoint.step", step))?;
        let mut entries: Vec<Entry> = self.reported_usage(usage)?.into_iter().collect();
        let reports_usage = !entries.is_empty();

        // Batches are written one at a time, so that no delta's base is pruned before the delta is committed.
        let mut recent = self.recent.lock().await;
        let base_of = |key: &str| self.writer.look(|history| likely_base(history, key));
        if self.writer.is_lagging()
            && puts.iter().any(|(key, _)| base_of(key).is_some_and(|base| self.may_be_pruned(base)))
        {
            self.flush().await?;
        }
        // While writes lag, a value that equals the committed one may still be a change.
        let (mut inline, is_up_to_date) = (0, !self.writer.is_lagging());
        for (key, bytes) in &puts {
            let staged = match base_of(key).filter(|base| is_up_to_date || !self.may_be_pruned(*base)) {
                _ if inline > MAX_INLINE => self.writer.stage_apart(bytes.clone()).await?,
                None => self.writer.stage(bytes.clone(), None).await?,
                Some(base) => {
                    let old = self.writer.read(base).await?;
                    // An unchanged value is skipped. Otherwise it would count as progress, and let a run
                    // evade its budgets.
                    let is_own =
                        is_up_to_date && self.writer.look(|history| history.keyed.get(key) == Some(&base));
                    if is_own && old == *bytes && puts.iter().filter(|(other, _)| other == key).count() == 1 {
                        continue;
                    }
                    self.writer.stage(bytes.clone(), Some((base, old))).await?
                }
            };
            inline += staged.size();
            entries.push(staged.entry(|value| Record::Put { key: key.clone(), value }));
        }
        entries.extend(deletes.into_iter().map(|key| Record::Delete { key }.into()));
        let (number, wrote) = match checkpoint {
            Some((step, state)) => {
                let (number, wrote) = self.save(step, (state, true), entries, call).await?;
                (Some(number), wrote)
            }
            None => {
                entries.extend(call.filter(|_| !entries.is_empty()).map(|call| Record::Call(call).into()));
                let plan = move |history: &History| match call
                    .is_some_and(|call| history.calls.contains_key(&call))
                {
                    true => (vec![], false),
                    false => (entries.clone(), true),
                };
                (None, self.record(("values".into(), self.lag_name(call)), plan).await?)
            }
        };
        if wrote && !self.writer.is_lagging() {
            let mut seen = std::collections::HashSet::new();
            let last: Vec<_> =
                puts.iter().rev().filter(|(key, _)| seen.insert(key)).take(RECENT_VALUES).collect();
            for (key, bytes) in last {
                self.writer
                    .look(|history| history.keyed.get(key).copied())
                    .into_iter()
                    .for_each(|id| recent.add(&self.writer, id, bytes.clone()));
            }
        }
        drop(recent);
        Ok(ValueBatchReply { number, action: self.stop_after_save(reports_usage).await? })
    }
}
