//! Cuts files into chunks, and sends those that the workspace lacks in bundles.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use fastcdc::v2020::StreamCDC;

use super::{
    link::{self, Frame},
    manifest::{Changes, ChunkLocation, Manifest, Node},
};
use crate::util::ambient::{Ambient, Id, System};

/// The largest bundle, which is the size of one blob.
const BUNDLE_LEN: usize = 4 << 20;

pub struct Bundler<'a> {
    manifest: &'a Manifest,
    link: &'a mut dyn Write,
    new: HashMap<Id, ChunkLocation>,
    bundle: (Id, Vec<u8>),
    /// How long sending has taken, which includes any outage of the store.
    pub sending: Duration,
}

impl<'a> Bundler<'a> {
    pub fn new(manifest: &'a Manifest, link: &'a mut dyn Write) -> Self {
        let bundle = (System.random_id(), Vec::new());
        Self { manifest, link, new: HashMap::new(), bundle, sending: Duration::ZERO }
    }

    pub fn location(&self, chunk: &Id) -> Option<ChunkLocation> {
        self.manifest.location(chunk).or_else(|| self.new.get(chunk).copied())
    }

    /// Splits a file by content-defined chunking, so that an insertion changes one chunk and not all later
    /// ones.
    pub fn add_file(&mut self, file: impl Read, len: u64) -> io::Result<Vec<Id>> {
        // Larger files get larger chunks, which keeps their lists short.
        let average = match len >> 20 {
            0..16 => 16 << 10,
            16..256 => 64 << 10,
            _ => 512 << 10,
        };
        StreamCDC::new(file.take(len), average / 4, average, average * 4)
            .map(|chunk| self.add_chunk(&chunk?.data))
            .collect()
    }

    /// Whether the file begins with these chunks.
    pub fn matches(&self, mut file: impl Read, chunks: &[Id]) -> io::Result<bool> {
        let mut bytes = Vec::new();
        for chunk in chunks {
            bytes.resize(self.location(chunk).map_or(0, |ChunkLocation(.., len)| len), 0);
            match file.read_exact(&mut bytes) {
                Ok(()) if Id::digest(&[&bytes]) == *chunk => {}
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn add_chunk(&mut self, bytes: &[u8]) -> io::Result<Id> {
        let digest = Id::digest(&[bytes]);
        if self.location(&digest).is_none() {
            if self.bundle.1.len() + bytes.len() > BUNDLE_LEN {
                self.flush()?;
            }
            let (id, bundle) = &mut self.bundle;
            self.new.insert(digest, ChunkLocation(*id, bundle.len(), bytes.len()));
            bundle.extend_from_slice(bytes);
        }
        Ok(digest)
    }

    fn flush(&mut self) -> io::Result<()> {
        let (id, bundle) = &mut self.bundle;
        if !bundle.is_empty() {
            let began = Instant::now();
            link::send(&mut self.link, Frame::Bundle, &[&id.0, bundle])?;
            self.sending += began.elapsed();
            *id = System.random_id();
            bundle.clear();
        }
        Ok(())
    }

    /// Adds to `changes` the new chunks that it uses. Returns the bundles that hold no such chunk, which
    /// happens when a file changes again after it was sent.
    pub fn finish(mut self, changes: &mut Changes) -> io::Result<Vec<Id>> {
        self.flush()?;
        let used = changes.entries.values().flatten().flat_map(Node::chunks);
        changes.chunks = used.filter_map(|chunk| Some((*chunk, *self.new.get(chunk)?))).collect();
        let bundles = |chunks: &HashMap<Id, ChunkLocation>| {
            chunks.values().map(|location| location.0).collect::<HashSet<_>>()
        };
        Ok(bundles(&self.new).difference(&bundles(&changes.chunks)).copied().collect())
    }
}
