//! A scratch file with a copy of every slot, so that a long run's results take no memory.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};

/// The file has no name, and goes with the process. It is never synced, so using it costs a copy
/// to or from the page cache.
#[derive(Clone)]
pub struct Spool(Arc<File>);

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        tempfile::tempfile_in(folder).map(|file| Self(Arc::new(file)))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(into, offset)
    }
}
