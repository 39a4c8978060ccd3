//! The keys with which a journal's content is encrypted.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use crate::util::text;

/// The entry of the Secret that names the key to write with.
const ACTIVE: &str = "active";
const NONCE_LEN: usize = 24;

/// Identifies a key. It is derived from the key, so that renaming an entry of the Secret loses nothing.
pub type KeyId = [u8; 8];

#[derive(Clone, PartialEq)]
pub struct Keyring {
    keys: BTreeMap<KeyId, [u8; 32]>,
    active: KeyId,
}

pub(crate) enum UnsealError {
    NoSuchKey(KeyId),
    Forged,
}

impl Keyring {
    /// Builds a keyring from a Secret's entries. The error says what is wrong with them, and quotes no key.
    pub fn from_entries(mut entries: BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let named = entries.remove(ACTIVE).map(|name| text::secret(&name).unwrap_or_default());
        let name = match (named, entries.first_key_value()) {
            (Some(name), _) => name,
            (None, Some((only, _))) if entries.len() == 1 => only.clone(),
            (None, Some(_)) => {
                return Err(format!(
                    "has several keys, and no entry {ACTIVE} that names the one to write with"
                ));
            }
            (None, None) => return Err("has no key".into()),
        };
        let (mut keys, mut active) = (BTreeMap::new(), None);
        for (entry, text) in &entries {
            let key = read_key(text).ok_or_else(|| {
                format!("has an entry {entry} that is not a key of 32 bytes, in base64 or hexadecimal")
            })?;
            let mut id = KeyId::default();
            id.copy_from_slice(&blake3::derive_key("agentrun.dev journal key id", &key)[..8]);
            keys.insert(id, key);
            active = active.or((*entry == name).then_some(id));
        }
        Ok(Self {
            keys,
            active: active
                .ok_or_else(|| format!("has no entry of the name that its entry {ACTIVE} gives"))?,
        })
    }

    /// Encrypts `content` into the key's id, a random nonce and the ciphertext. Uses the key `wanted` if the
    /// keyring has it, and otherwise the active key.
    pub(crate) fn seal(&self, wanted: Option<KeyId>, header: &[u8], content: &[u8]) -> Option<Vec<u8>> {
        let id = wanted.filter(|id| self.keys.contains_key(id)).unwrap_or(self.active);
        let nonce: [u8; NONCE_LEN] = rand::random();
        let cipher = XChaCha20Poly1305::new(self.keys.get(&id)?.into());
        let sealed = cipher.encrypt((&nonce).into(), Payload { msg: content, aad: header }).ok()?;
        Some([&id[..], &nonce, &sealed].concat())
    }

    pub(crate) fn unseal(&self, header: &[u8], sealed: &[u8]) -> Result<(KeyId, Vec<u8>), UnsealError> {
        let (id, rest) = sealed.split_first_chunk().ok_or(UnsealError::Forged)?;
        let (nonce, ciphertext) = rest.split_first_chunk::<NONCE_LEN>().ok_or(UnsealError::Forged)?;
        let cipher = XChaCha20Poly1305::new(self.keys.get(id).ok_or(UnsealError::NoSuchKey(*id))?.into());
        let content = cipher.decrypt(nonce.into(), Payload { msg: ciphertext, aad: header });
        Ok((*id, content.map_err(|_| UnsealError::Forged)?))
    }
}

/// Decodes a key from hexadecimal or base64. Raw bytes are refused, so that 32 typed
/// characters are not a key.
fn read_key(entry: &[u8]) -> Option<[u8; 32]> {
    // `xxd -p` breaks its line after 30 bytes.
    let text = text::secret(entry)?.replace(['\r', '\n'], "");
    hex::decode(&text).ok().or_else(|| BASE64_STANDARD.decode(text).ok())?.try_into().ok()
}
