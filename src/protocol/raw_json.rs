//! An agent's own data inside a request or a reply, which can be hundreds of megabytes.
//!
//! With plain serde these types work like any other, and copy their bytes. [`RawJson::parse_sharing`] and
//! [`EncodedJson`] avoid the copy, which for a state of 256 MiB would double the runtime's memory.

use std::{cell::RefCell, collections::VecDeque, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

use crate::util::{blocking::LARGE_JSON, buffer::Buffer};

/// Small pieces of a reply are joined, and base64 is encoded, about this many bytes at a time.
const CHUNK: usize = 3 << 16;
/// Stands for an agent's data in serialized JSON, which never has this byte of its own.
const PLACEHOLDER: u8 = 0;

thread_local! {
    /// The request body that is being parsed, if its values may be slices of it.
    static SHARED_BODY: RefCell<Option<Bytes>> = const { RefCell::new(None) };
    /// The data left out of the reply that is being serialized, if it is for an [`EncodedJson`].
    static LEFT_OUT: RefCell<Option<Vec<Piece>>> = const { RefCell::new(None) };
}

/// Any JSON value, kept byte for byte.
#[derive(Clone, Debug)]
pub struct RawJson {
    bytes: Bytes,
    /// The size of the buffer that `bytes` is a slice of, and so keeps in memory.
    buffer_len: usize,
}

impl RawJson {
    /// For bytes that were valid JSON when they were stored.
    pub fn stored(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { buffer_len: bytes.len(), bytes }
    }

    /// `None` unless `text` is JSON.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Runs `parse` on `body`, and makes each `RawJson` in the result a slice of it.
    pub fn parse_sharing<T>(body: &Bytes, parse: impl FnOnce() -> T) -> T {
        SHARED_BODY.set(Some(body.clone()));
        let parsed = parse();
        SHARED_BODY.set(None);
        parsed
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap_or_default()
    }

    /// The length of the text, in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// How many bytes this value keeps in memory.
    pub fn buffer_len(&self) -> usize {
        self.buffer_len
    }

    /// Whether holding on to this value would keep much more than itself in memory.
    pub fn pins_a_larger_buffer(&self) -> bool {
        self.buffer_len.saturating_sub(self.bytes.len()) >= LARGE_JSON
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// The bytes, copied if that lets a much larger buffer be freed.
    pub fn into_detached_bytes(self) -> Bytes {
        if !self.pins_a_larger_buffer() {
            return self.bytes;
        }
        let mut copy = Buffer::with_capacity(self.bytes.len());
        copy.extend_from_slice(&self.bytes);
        copy.freeze()
    }
}

/// `null`.
impl Default for RawJson {
    fn default() -> Self {
        Self::stored("null")
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(body) = SHARED_BODY.with_borrow(Clone::clone) else {
            return Ok(Self::stored(Box::<RawValue>::deserialize(deserializer)?.get().to_owned()));
        };
        let json = <&RawValue>::deserialize(deserializer)?.get().as_bytes();
        Ok(Self { bytes: body.slice_ref(json), buffer_len: body.len() })
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if leave_out(Piece::Verbatim(self.bytes.clone())) {
            return serializer.serialize_bytes(&[]);
        }
        serde_json::from_slice::<&RawValue>(&self.bytes).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl JsonSchema for RawJson {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// Bytes in standard base64, with padding.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(extend("contentEncoding" = "base64"))]
pub struct Base64(#[schemars(with = "String")] pub Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if leave_out(Piece::Base64(self.0.clone())) {
            return serializer.serialize_bytes(&[]);
        }
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

enum Piece {
    Verbatim(Bytes),
    Base64(Bytes),
}

/// Hands `piece` to the [`EncodedJson`] that is being made. False if there is none.
fn leave_out(piece: Piece) -> bool {
    LEFT_OUT.with_borrow_mut(|pieces| pieces.as_mut().map(|pieces| pieces.push(piece)).is_some())
}

/// Compact JSON, with a placeholder for each piece that was left out.
struct Placeholders;

impl serde_json::ser::Formatter for Placeholders {
    fn write_byte_array<W: ?Sized + io::Write>(&mut self, writer: &mut W, _: &[u8]) -> io::Result<()> {
        writer.write_all(&[PLACEHOLDER])
    }
}

/// A reply as JSON, in chunks. Large values are not copied, and base64 is encoded only as it is sent.
pub struct EncodedJson {
    /// The length of all the chunks together.
    pub len: usize,
    pieces: VecDeque<Piece>,
}

impl EncodedJson {
    pub fn new(reply: &impl Serialize) -> serde_json::Result<Self> {
        let mut outline = Vec::new();
        LEFT_OUT.set(Some(Vec::new()));
        let written =
            reply.serialize(&mut serde_json::Serializer::with_formatter(&mut outline, Placeholders));
        let mut left_out = LEFT_OUT.take().unwrap_or_default().into_iter();
        written?;

        let (outline, mut pieces) = (Bytes::from(outline), VecDeque::new());
        let quote = || Piece::Verbatim(Bytes::from_static(b"\""));
        for text in outline.split(|byte| *byte == PLACEHOLDER) {
            pieces.push_back(Piece::Verbatim(outline.slice_ref(text)));
            match left_out.next() {
                Some(base64 @ Piece::Base64(_)) => pieces.extend([quote(), base64, quote()]),
                other => pieces.extend(other),
            }
        }
        let len = pieces.iter().map(|piece| match piece {
            Piece::Verbatim(bytes) => bytes.len(),
            Piece::Base64(bytes) => bytes.len().div_ceil(3) * 4,
        });
        Ok(Self { len: len.sum(), pieces })
    }
}

impl Iterator for EncodedJson {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK {
            match self.pieces.pop_front() {
                None => break,
                Some(Piece::Verbatim(small)) if small.len() < CHUNK => chunk.extend_from_slice(&small),
                Some(Piece::Verbatim(large)) if chunk.is_empty() => return Some(large),
                Some(large @ Piece::Verbatim(_)) => {
                    self.pieces.push_front(large);
                    break;
                }
                Some(Piece::Base64(mut rest)) => {
                    let start = rest.split_to(rest.len().min(CHUNK));
                    chunk.extend_from_slice(BASE64_STANDARD.encode(start).as_bytes());
                    if !rest.is_empty() {
                        self.pieces.push_front(Piece::Base64(rest));
                    }
                }
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_in_chunks_is_what_plain_serde_writes_and_copies_no_large_value() {
        let large = RawJson::stored(format!("[ {}1e400 ]", "0,".repeat(CHUNK)));
        let bytes = |len| Base64(vec![251; len].into());
        let reply = ("a\0b", RawJson::default(), &large, [0, 1, CHUNK, CHUNK + 1].map(bytes), &large);
        let encoded = EncodedJson::new(&reply).unwrap();
        let (len, chunks) = (encoded.len, encoded.collect::<Vec<_>>());

        assert!(chunks.concat() == serde_json::to_vec(&reply).unwrap());
        assert_eq!(len, chunks.concat().len());
        assert_eq!(chunks.iter().filter(|chunk| chunk.as_ptr() == large.bytes.as_ptr()).count(), 2);
    }

    #[test]
    fn a_value_is_a_slice_of_its_body_until_it_is_detached() {
        let body = Bytes::from(format!(r#"[{{"a" : 1.0}}, "{}"]"#, "x".repeat(LARGE_JSON)));
        let [small, large]: [RawJson; 2] =
            RawJson::parse_sharing(&body, || serde_json::from_slice(&body)).unwrap();
        assert_eq!(small.text(), r#"{"a" : 1.0}"#);

        let is_in_body = |bytes: Bytes| body.as_ptr_range().contains(&bytes.as_ptr());
        assert!(is_in_body(small.clone().into_bytes()) && is_in_body(large.into_detached_bytes()));
        assert!(!is_in_body(small.into_detached_bytes()));
    }
}
