//! The wall clock and randomness, injected so that tests can replace them. Monotonic time is
//! tokio's, which tests can pause.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The source of wall-clock time and random ids.
pub trait Ambient: Send + Sync {
    fn now(&self) -> Timestamp;
    fn random_id(&self) -> Id;
}

/// The real clock and random number generator.
pub struct System;

impl Ambient for System {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random_id(&self) -> Id {
        Id(rand::random())
    }
}

/// A 128-bit identifier: random, or a digest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(#[serde(with = "hex")] pub [u8; 16]);

impl Id {
    /// Hashes the parts, each with its length, so that different splits of the same bytes differ.
    pub fn digest(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_be_bytes()).update(part);
        }
        let mut id = Self::default();
        hasher.finalize_xof().fill(&mut id.0);
        id
    }

    /// The first 48 bits, as a number that any reader of JSON keeps exactly.
    pub fn number(&self) -> u64 {
        self.0[..6].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    /// The first `bytes` bytes, in hexadecimal.
    pub fn short(&self, bytes: usize) -> String {
        hex::encode(&self.0[..bytes.min(16)])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Id {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
