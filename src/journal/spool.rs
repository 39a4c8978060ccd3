//! A scratch file with a copy of every slot, so that a long run's results take no memory.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};

use chacha20::{
    XChaCha20,
    cipher::{KeyIvInit, StreamCipher, StreamCipherSeek},
};

/// An unlinked temporary file, which disappears with the process. It is never synced, so using it costs only
/// a copy to or from the page cache.
#[derive(Clone, Default)]
pub struct Spool {
    /// Absent only while a snapshot is being read.
    file: Option<Arc<File>>,
    key: Option<[u8; 32]>,
}

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        tempfile::tempfile_in(folder).map(|file| Self { file: Some(Arc::new(file)), key: None })
    }

    /// Turns on encryption, with a random key that stays in this process's memory. The spool must be empty.
    pub fn encrypt(&mut self) {
        self.key = Some(rand::random());
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_deref().ok_or_else(|| io::Error::other("there is no scratch file"))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let Some(key) = self.key else { return self.file()?.write_all_at(bytes, offset) };
        let mut encrypted = bytes.to_vec();
        apply_keystream(key, offset, &mut encrypted)?;
        self.file()?.write_all_at(&encrypted, offset)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.file()?.read_exact_at(into, offset)?;
        self.key.map_or(Ok(()), |key| apply_keystream(key, offset, into))
    }
}

/// Encrypts or decrypts in place. Each key serves one file, so the nonce can be fixed.
fn apply_keystream(key: [u8; 32], offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut cipher = XChaCha20::new(&key.into(), &[0; 24].into());
    (cipher.try_seek(offset).and_then(|()| cipher.try_apply_keystream(bytes)))
        .map_err(|_| io::Error::other("it is over the limit of 256 GiB for an encrypted journal"))
}
