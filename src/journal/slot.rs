//! One commit: its records as JSON, then the inline bytes of their values.

use bytes::{Buf, BufMut, Bytes};

use super::{
    Annotation, Damage, Ledger, Record, SlotNumber,
    body::Body,
    error::PRUNED,
    format::{self, HEADER_LEN, Header, Kind},
};

/// A slot takes no further commit once it holds about this many bytes.
pub const FULL_SLOT: usize = 2 << 20;

/// A record to write, with the inline bytes of its value if it has one.
#[derive(Clone, Debug)]
pub struct Entry {
    pub record: Record,
    pub inline: Bytes,
}

impl Entry {
    /// An estimate of how many bytes the entry adds to a slot.
    pub(super) fn size(&self) -> usize {
        let text = match &self.record {
            Record::Asked { subject, details, .. } => subject.iter().chain(details).map(String::len).sum(),
            Record::StepFailed { call: Some(call), .. } => call.error.as_ref().map_or(0, String::len),
            Record::Verdict(super::Verdict::Fail { retry, compensated, .. }) => {
                35 * (retry.len() + compensated.len())
            }
            Record::Spawned(spawn) => spawn.input.len(),
            Record::Taken { reply, .. } => reply.as_ref().map_or(0, String::len),
            Record::Annotation(annotation) => annotation.size(),
            Record::Intent(intent) => intent.uses.iter().map(String::len).sum(),
            record => record.value().map_or(0, super::Stored::size),
        };
        self.inline.len() + 2 * text + 1024
    }
}

impl From<Record> for Entry {
    fn from(record: Record) -> Self {
        Self { record, inline: Bytes::new() }
    }
}

impl From<Annotation> for Entry {
    fn from(annotation: Annotation) -> Self {
        Record::Annotation(Box::new(annotation)).into()
    }
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub header: Header,
    pub body: Body,
    /// The length of the body's JSON, that JSON, and the inline bytes.
    pub content: Bytes,
    /// Where in the content the inline bytes begin.
    pub inline_at: usize,
}

/// A slot in a pack is its header, the length of its content, and that content.
pub const FRAME_PREFIX_LEN: usize = HEADER_LEN + 4;

impl Slot {
    pub fn new(header: Header, body: Body, inline: &[Bytes]) -> std::io::Result<Self> {
        let (header, json) = (Header { version: body.version(), ..header }, body.encode()?);
        let mut content = Vec::with_capacity(4 + json.len() + inline.iter().map(Bytes::len).sum::<usize>());
        content.put_u32(json.len() as u32);
        content.extend(json);
        let inline_at = content.len();
        inline.iter().for_each(|bytes| content.put_slice(bytes));
        Ok(Self { header, body, content: content.into(), inline_at })
    }

    pub fn number(&self) -> SlotNumber {
        SlotNumber(self.header.number)
    }

    pub fn decode(
        key: &str,
        number: SlotNumber,
        object: &[u8],
        keyring: Option<&super::Keyring>,
    ) -> Result<Self, Damage> {
        let (header, content) = format::decode(key, object, keyring)?;
        Self::parse(key, number, header, content)
    }

    fn parse(key: &str, number: SlotNumber, header: Header, content: Bytes) -> Result<Self, Damage> {
        if header.kind == Kind::Stub && !content.is_empty() {
            return Err(Damage::missing(format!("{PRUNED}, as {key} marks")));
        } else if header.kind == Kind::Stub {
            return Err(Damage::missing(format!("the journal was deleted: {key} is a tombstone")));
        }
        if header.kind != Kind::Slot || header.number != number.0 {
            return Err(Damage::corrupt(key, format_args!("does not hold slot {number}")));
        }
        let json = take_sized(&mut content.clone()).ok_or_else(|| Damage::corrupt(key, "is cut short"))?;
        let body = Body::decode(key, header.version, &json)?;
        if let Some(Ledger { first, .. }) = &body.ledger
            && !(1..=number.0).contains(&first.0)
        {
            return Err(Damage::corrupt(key, format_args!("says that its journal begins at slot {first}")));
        }
        Ok(Self { header, body, content, inline_at: 4 + json.len() })
    }

    pub fn frame(&self) -> Vec<u8> {
        let mut frame = Vec::new();
        self.put_frame(&mut frame);
        frame
    }

    pub fn put_frame(&self, frames: &mut Vec<u8>) {
        frames.reserve(FRAME_PREFIX_LEN + self.content.len());
        self.header.put(frames);
        frames.put_u32(self.content.len() as u32);
        frames.put_slice(&self.content);
    }

    /// Takes the slot `number` off the front of a pack's content.
    pub fn take_frame(key: &str, number: SlotNumber, frames: &mut Bytes) -> Result<Self, Damage> {
        let header = Header::read(key, frames)?;
        frames.advance(HEADER_LEN);
        let content = take_sized(frames).ok_or_else(|| Damage::corrupt(key, "is cut short"))?;
        Self::parse(key, number, header, content)
    }
}

/// The newest format among the slots in a pack's content, which is the format of the pack.
pub fn newest_version(mut frames: Bytes) -> u16 {
    let versions = std::iter::from_fn(|| {
        let header = Header::read("", &frames).ok()?;
        frames.advance(HEADER_LEN);
        take_sized(&mut frames).map(|_| header.version)
    });
    versions.max().unwrap_or(format::FIRST_VERSION)
}

/// Takes a length-prefixed byte string off the front of `bytes`.
fn take_sized(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32().ok()? as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
