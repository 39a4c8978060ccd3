//! A scratch copy of a file that keeps changing. Updating the copy is far quicker than chunking and sending
//! the file again, and never waits for the store.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::PathBuf,
};

const BLOCK: u64 = 128 << 10;

/// The scratch copy of one file. It is reopened for each use, since thousands of files may be changing.
pub struct Mirror {
    path: PathBuf,
    pub len: u64,
}

pub enum Comparison {
    Same,
    Updated,
    /// The file is now shorter than the copy.
    Shrunk,
}

impl Mirror {
    pub fn new(path: PathBuf) -> Self {
        Self { path, len: 0 }
    }

    pub fn open(&self) -> io::Result<File> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&self.path);
        file.map_err(super::path_error::at(&self.path))
    }

    /// Truncates the copy to `len`, or extends it from `source`.
    pub fn resize(&mut self, mut source: &File, len: u64) -> io::Result<()> {
        let (mut copy, kept) = (self.open()?, self.len.min(len));
        copy.set_len(kept)?;
        copy.seek(SeekFrom::Start(kept))?;
        source.seek(SeekFrom::Start(kept))?;
        self.len = kept + io::copy(&mut source.take(len - kept), &mut copy)?;
        Ok(())
    }

    /// Compares the copy with the start of `source`, and copies the blocks that differ.
    pub fn update(&self, source: &File) -> io::Result<Comparison> {
        let (copy, mut comparison) = (self.open()?, Comparison::Same);
        let mut buffer = vec![0; 2 * BLOCK.min(self.len) as usize];
        for offset in (0..self.len).step_by(BLOCK as usize) {
            let len = BLOCK.min(self.len - offset) as usize;
            let (new, old) = buffer[..2 * len].split_at_mut(len);
            copy.read_exact_at(old, offset)?;
            match source.read_exact_at(new, offset) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(Comparison::Shrunk),
                read => read?,
            }
            if new != old {
                copy.write_all_at(new, offset)?;
                comparison = Comparison::Updated;
            }
        }
        Ok(comparison)
    }
}
