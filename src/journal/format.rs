//! The envelope of every stored object: a header, compressed content, and a checksum of both.
//!
//! The magic, the version and the checksum keep their places in every version, so that any
//! release can tell a newer object from a damaged one.

use bytes::{Buf, BufMut, Bytes};

use super::{
    Damage, compression,
    keyring::{KeyId, Keyring, UnsealError},
};
use crate::{store::MAX_OBJECT, util::ambient::Id};

/// The newest format that this release reads. Each object is stamped with the oldest that can read it.
pub const VERSION: u16 = 2;
/// The format that every release reads.
pub const FIRST_VERSION: u16 = 1;

const MAGIC: &[u8; 4] = b"AGRJ";
pub const HEADER_LEN: usize = 72;
const CHECKSUM_LEN: usize = 16;
/// The offset of the header byte that is 1 if the content is encrypted.
const ENCRYPTED_AT: usize = 7;

/// The most content in one object. It leaves room for content that does not compress.
pub const MAX_CONTENT: usize = MAX_OBJECT - (1 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Slot = 1,
    Blob = 2,
    Pack = 3,
    /// An empty placeholder that keeps a slot of a deleted journal occupied.
    Stub = 4,
    Takeover = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The oldest format that can read the object.
    pub version: u16,
    pub kind: Kind,
    pub journal: Id,
    /// A slot's number, a pack's first slot, or a takeover marker's attempt.
    pub number: u64,
    pub write: Id,
    /// In a slot: the write id of the slot before it.
    pub previous: Id,
    /// In a slot: the last earlier slot that carries the ledger, or 0.
    pub ledger: u64,
    /// The key that the object was read with, or is to be written with. It is stored after the header.
    pub key: Option<KeyId>,
}

impl Header {
    pub fn new(kind: Kind, journal: Id, number: u64, write: Id) -> Self {
        Self {
            version: FIRST_VERSION,
            kind,
            journal,
            number,
            write,
            previous: Id::default(),
            ledger: 0,
            key: None,
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        out.put_slice(MAGIC);
        out.put_u16(self.version);
        out.put_u8(self.kind as u8);
        out.put_u8(0);
        out.put_slice(&self.journal.0);
        out.put_u64(self.number);
        out.put_slice(&self.write.0);
        out.put_slice(&self.previous.0);
        out.put_u64(self.ledger);
    }

    pub fn read(key: &str, bytes: &[u8]) -> Result<Self, Damage> {
        let Some(mut rest) = bytes.get(..HEADER_LEN).and_then(|header| header.strip_prefix(MAGIC)) else {
            return Err(Damage::corrupt(key, "is not part of a journal"));
        };
        let version = rest.get_u16();
        if version > VERSION {
            return Err(Damage::incompatible(
                key,
                format_args!("has format version {version}, and this release reads up to {VERSION}"),
            ));
        }
        let code = rest.get_u8();
        let kinds = [Kind::Slot, Kind::Blob, Kind::Pack, Kind::Stub, Kind::Takeover];
        let (Some(kind), 0 | 1) = (kinds.into_iter().find(|kind| *kind as u8 == code), rest.get_u8()) else {
            return Err(Damage::corrupt(key, "is of no known kind"));
        };
        let id = |rest: &mut &[u8]| Id(rest.get_u128().to_be_bytes());
        Ok(Self {
            version,
            kind,
            journal: id(&mut rest),
            number: rest.get_u64(),
            write: id(&mut rest),
            previous: id(&mut rest),
            ledger: rest.get_u64(),
            key: None,
        })
    }
}

pub(crate) fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    let mut sum = [0; CHECKSUM_LEN];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut sum);
    sum
}

pub fn encode(header: &Header, content: &[u8], keyring: Option<&Keyring>) -> std::io::Result<Bytes> {
    if content.len() > MAX_CONTENT {
        return Err(std::io::Error::other(format!("{} bytes are too many for one object", content.len())));
    }
    let compressed = compression::compress(content)?;
    let mut object = Vec::with_capacity(HEADER_LEN + compressed.len() + CHECKSUM_LEN);
    header.put(&mut object);
    match keyring {
        None => object.extend(compressed),
        Some(keyring) => {
            object[ENCRYPTED_AT] = 1;
            let sealed = keyring.seal(header.key, &object, &compressed);
            object.extend(sealed.ok_or_else(|| std::io::Error::other("cannot encrypt"))?);
        }
    }
    object.extend(checksum(&object));
    Ok(object.into())
}

/// Checks an object's checksum, and returns its header and its content, still
/// compressed and perhaps encrypted.
pub fn verify<'a>(key: &str, object: &'a [u8]) -> Result<(Header, &'a [u8]), Damage> {
    let Some((covered, sum)) = object.split_last_chunk().filter(|(covered, _)| covered.len() >= HEADER_LEN)
    else {
        return Err(Damage::corrupt(key, format_args!("is cut short, at {} bytes", object.len())));
    };
    if checksum(covered) != *sum {
        return Err(Damage::corrupt(key, "fails its checksum: it was changed or cut short"));
    }
    Ok((Header::read(key, covered)?, &covered[HEADER_LEN..]))
}

pub fn decode(key: &str, object: &[u8], keyring: Option<&Keyring>) -> Result<(Header, Bytes), Damage> {
    let (mut header, stored) = verify(key, object)?;
    let unsealed;
    let compressed = match (object[ENCRYPTED_AT] == 1, keyring) {
        (false, None) => stored,
        (false, Some(_)) if header.kind == Kind::Stub => stored,
        // Anyone who can write to the bucket could have forged an unencrypted object.
        (false, Some(_)) => {
            return Err(Damage::incompatible(key, "is not encrypted, and the store has spec.encryption"));
        }
        (true, None) => {
            return Err(Damage::incompatible(
                key,
                "is encrypted, and the store has no key in spec.encryption",
            ));
        }
        (true, Some(keyring)) => {
            let (id, content) = keyring.unseal(&object[..HEADER_LEN], stored).map_err(|why| match why {
                UnsealError::NoSuchKey(id) => Damage::incompatible(
                    key,
                    format_args!(
                        "is encrypted with a key (id {}) that the store's Secret does not hold",
                        hex::encode(id)
                    ),
                ),
                UnsealError::Forged => {
                    Damage::corrupt(key, "fails authentication: it was changed by someone without the key")
                }
            })?;
            (header.key, unsealed) = (Some(id), content);
            &unsealed
        }
    };
    let length = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
    if length > Some(MAX_CONTENT as u64) {
        return Err(Damage::corrupt(
            key,
            format_args!("holds more than the limit of {} MiB", MAX_CONTENT >> 20),
        ));
    }
    let content = length
        .and_then(|length| compression::decompress(compressed, length as usize).ok())
        .ok_or_else(|| Damage::corrupt(key, "does not decompress"))?;
    Ok((header, content.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::DamageKind;

    fn sample() -> (Header, Vec<u8>) {
        let header = Header {
            previous: Id([3; 16]),
            ledger: 4,
            ..Header::new(Kind::Slot, Id([1; 16]), 7, Id([2; 16]))
        };
        (header, encode(&header, b"some content", None).unwrap().to_vec())
    }

    #[test]
    fn an_object_reads_back() {
        let (header, object) = sample();
        assert_eq!(decode("k", &object, None), Ok((header, Bytes::from_static(b"some content"))));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_corruption() {
        let (_, object) = sample();
        for bit in 0..object.len() * 8 {
            let mut flipped = object.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode("k", &flipped, None).unwrap_err().kind, DamageKind::Corrupt);
            assert_eq!(decode("k", &object[..bit / 8], None).unwrap_err().kind, DamageKind::Corrupt);
        }
    }

    #[test]
    fn a_newer_version_is_incompatible_and_not_corrupt() {
        let (_, mut object) = sample();
        object.truncate(object.len() - CHECKSUM_LEN);
        object[4..6].copy_from_slice(&(VERSION + 1).to_be_bytes());
        object.extend(checksum(&object));
        assert_eq!(decode("k", &object, None).unwrap_err().kind, DamageKind::Incompatible);
    }
}
