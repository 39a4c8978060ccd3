//! Keyed values, for frameworks that have a checkpoint model of their own.

use std::{collections::VecDeque, ops::Bound};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    capped::{self, Counters, List},
    error::{CallError, check_name},
    limits::usage_entry,
    session::{Reply, Session},
};
use crate::{
    ambient::Id,
    blocking::{LARGE_JSON, heavy},
    buffer::Buffer,
    journal::{Entry, History, Record, Reservation, Usage, ValueId, Writer},
    json_text,
};

const MOST_CHANGES: usize = 1000;
const _: () = assert!(MOST_CHANGES < capped::KEPT);
const MOST_LISTED: usize = 1000;
/// A page with values ends once it has this many bytes of them.
const FULL_PAGE: usize = 16 << 20;
/// A batch's values beyond this many bytes go in blobs, however small each is.
const MOST_INLINE: usize = 4 << 20;
/// A page's values are put in base64 this many bytes at a time, as they are sent.
const ENCODED_AT_ONCE: usize = 3 << 16;
const RECENT_VALUES: usize = 16;
const RECENT_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch<'a> {
    #[serde(borrow, default)]
    puts: List<Put<'a>>,
    #[serde(default)]
    deletes: List<String>,
    usage: Option<Counters>,
    #[serde(borrow)]
    checkpoint: Option<Mark<'a>>,
}

/// A checkpoint in the batch's own commit, so that a framework's step takes one write.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mark<'a> {
    step: String,
    #[serde(borrow)]
    state: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Put<'a> {
    key: String,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(borrow)]
    base64: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    #[serde(default)]
    prefix: String,
    /// The last key of the page before.
    after: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    reverse: bool,
    #[serde(default)]
    values: bool,
}

/// A listing, whose values are encoded only as they are sent.
pub struct Page {
    pub len: usize,
    pub parts: Box<dyn Iterator<Item = Bytes> + Send>,
}

/// What a call changes, apart from the body that it came in.
#[derive(Default)]
pub struct Changes {
    pub puts: Vec<(String, Bytes)>,
    pub deletes: Vec<String>,
    pub usage: Usage,
    pub checkpoint: Option<(String, Bytes)>,
}

/// The values last written, with their lengths, which the next are likely to build on. The writer
/// is asked to keep them, and always the newest.
#[derive(Default)]
pub struct Recent(VecDeque<(ValueId, usize)>);

impl Recent {
    fn add(&mut self, writer: &Writer, id: ValueId, bytes: Bytes) {
        self.0.retain(|(other, _)| *other != id);
        self.0.push_front((id, bytes.len()));
        let mut total = 0;
        let fitting = self.0.iter().take_while(|(_, len)| {
            total += len;
            total <= RECENT_BYTES
        });
        let keep = fitting.count().clamp(1, RECENT_VALUES);
        self.0.drain(keep..).for_each(|(old, _)| writer.forget(old));
        writer.keep(id, bytes);
    }
}

/// A slice keeps the whole of its body in memory, so only such a part may be kept as one.
pub(super) fn is_most_of(body: &[u8], part: &[u8]) -> bool {
    body.len().saturating_sub(part.len()) < LARGE_JSON
}

fn detach(body: &Bytes, json: &RawValue) -> Bytes {
    let json = json.get().as_bytes();
    if is_most_of(body, json) {
        return body.slice_ref(json);
    }
    let mut copy = Buffer::with_capacity(json.len());
    copy.extend_from_slice(json);
    copy.freeze()
}

impl Put<'_> {
    fn unpack(self, body: &Bytes) -> Option<(String, Bytes)> {
        let bytes = match (self.value, self.base64) {
            (None, None) => Bytes::from_static(b"null"),
            (Some(value), None) => detach(body, value),
            (None, Some(text)) => {
                let mut bytes = Buffer::with_capacity(text.get().len() / 4 * 3);
                json_text::unquote_base64(text.get(), |part| bytes.extend_from_slice(part))?;
                bytes.freeze()
            }
            (Some(_), Some(_)) => return None,
        };
        Some((self.key, bytes))
    }
}

impl Page {
    /// Each item is its JSON up to the value, which may be absent.
    fn new(items: Vec<(String, Option<Bytes>)>, more: bool) -> Self {
        let mut sections = vec![(r#"{"items":["#.to_owned(), Bytes::new())];
        for (position, (start, value)) in items.into_iter().enumerate() {
            let comma = if position > 0 { "," } else { "" };
            let (opening, closing) = if value.is_some() { (r#","base64":""#, r#""}"#) } else { ("", "}") };
            sections.push((format!("{comma}{start}{opening}"), value.unwrap_or_default()));
            sections.push((closing.into(), Bytes::new()));
        }
        sections.push((format!(r#"],"more":{more}}}"#), Bytes::new()));
        let len = sections.iter().map(|(text, value)| text.len() + value.len().div_ceil(3) * 4).sum();
        let mut sections = VecDeque::from(sections);
        let parts = std::iter::from_fn(move || {
            let mut part = String::new();
            while let Some((text, value)) = sections.front_mut().filter(|_| part.len() < ENCODED_AT_ONCE) {
                part += &std::mem::take(text);
                BASE64_STANDARD.encode_string(value.split_to(value.len().min(ENCODED_AT_ONCE)), &mut part);
                if value.is_empty() {
                    sections.pop_front();
                }
            }
            (!part.is_empty()).then(|| part.into())
        });
        Self { len, parts: Box::new(parts) }
    }
}

/// The value that a new one under `key` most likely resembles: the key's own, or else that of the
/// neighbour with the most of the key in common, which is where a framework has its last version.
fn likely_base(history: &History, key: &str) -> Option<ValueId> {
    let before = history.keyed.range(Bound::Unbounded, Bound::Included(key)).next_back();
    let after = history.keyed.range(Bound::Excluded(key), Bound::Unbounded).next();
    let likeness =
        |other: &str| (other == key, other.bytes().zip(key.bytes()).take_while(|(a, b)| a == b).count());
    before.into_iter().chain(after).max_by_key(|(other, id)| (likeness(other), **id)).map(|(_, id)| *id)
}

/// The first text after all that start with `prefix`, if there is one.
fn end_of(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let last = end.pop()?;
    end.push((last..=char::MAX).nth(1)?);
    Some(end)
}

impl Session {
    pub async fn get_value(&self, key: &str) -> Result<Bytes, CallError> {
        let id = self.writer.look(|history| history.keyed.get(key).copied());
        let id = id.ok_or_else(|| {
            CallError::NotFound(format!("there is no value {:?}", crate::text::head(key, 512)))
        })?;
        // From the store and not from memory, so that a lost blob shows now.
        Ok(self.writer.read_all(&[id]).await?.pop().unwrap_or_default())
    }

    pub async fn list_values(&self, listing: Listing) -> Result<Page, CallError> {
        let limit = listing.limit.unwrap_or(MOST_LISTED);
        if !(1..=MOST_LISTED).contains(&limit) {
            return Err(CallError::BadRequest(format!("limit must be from 1 to {MOST_LISTED}")));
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
            ordered.take(limit + 1).map(|(key, id)| (key.to_owned(), *id, history.len_of(*id))).collect()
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
        let items = listed
            .iter()
            .map(|(key, _, len)| (format!(r#"{{"key":{},"size":{len}"#, json!(key)), values.next()));
        Ok(Page::new(items.collect(), listed.len() < found.len()))
    }

    /// The reservation stands for the copies, and is to be dropped together with the body.
    pub async fn unpack(&self, batch: Batch<'_>, body: &Bytes) -> Result<(Changes, Reservation), CallError> {
        let reserved = self.writer.reserve(if body.len() < LARGE_JSON { 0 } else { body.len() }).await;
        let puts = heavy(body.len(), || batch.puts.0.into_iter().map(|put| put.unpack(body)).collect());
        let changes = Changes {
            puts: Option::ok_or_else(puts, || {
                CallError::BadRequest("each of puts takes either a value or valid base64".into())
            })?,
            deletes: batch.deletes.0,
            usage: batch.usage.unwrap_or_default().0,
            checkpoint: batch.checkpoint.map(|mark| (mark.step, detach(body, mark.state))),
        };
        Ok((changes, reserved))
    }

    /// All or nothing. A key that is both put and deleted is deleted.
    pub async fn change_values(&self, changes: Changes, call: Option<Id>) -> Result<Reply, CallError> {
        let Changes { puts, deletes, usage, checkpoint } = changes;
        if puts.len() + deletes.len() > MOST_CHANGES {
            return Err(CallError::TooLarge(format!(
                "the batch has too many changes; the limit is {MOST_CHANGES}"
            )));
        }
        puts.iter().map(|(key, _)| key).chain(&deletes).try_for_each(|key| check_name("key", key))?;
        checkpoint.iter().try_for_each(|(step, _)| check_name("checkpoint.step", step))?;
        let mut entries: Vec<Entry> =
            self.writer.look(|history| usage_entry(history, usage))?.into_iter().collect();
        let reports_usage = !entries.is_empty();

        // Batches take turns, so that nothing prunes a base between its choice and the commit.
        let mut recent = self.recent.lock().await;
        let mut inline = 0;
        for (key, bytes) in &puts {
            let staged = match self.writer.look(|history| likely_base(history, key)) {
                _ if inline > MOST_INLINE => self.writer.stage_apart(bytes.clone()).await?,
                None => self.writer.stage(bytes.clone(), None).await?,
                Some(base) => {
                    let old = self.writer.read(base).await?;
                    // The same bytes again are no progress, and so cannot keep a run from its budgets.
                    let is_own = self.writer.look(|history| history.keyed.get(key) == Some(&base));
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
        let (saved, wrote) = match checkpoint {
            Some((step, state)) => {
                let (number, wrote) = self.save(step, (state, true), entries, call).await?;
                (json!({"number": number}), wrote)
            }
            None => {
                entries.extend(call.filter(|_| !entries.is_empty()).map(|call| Record::Call(call).into()));
                let plan = move |history: &History| match call
                    .is_some_and(|call| history.calls.contains_key(&call))
                {
                    true => (vec![], false),
                    false => (entries.clone(), true),
                };
                (json!({}), self.record("values".into(), plan).await?)
            }
        };
        if wrote {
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
        self.saved_reply(saved, reports_usage).await
    }
}
