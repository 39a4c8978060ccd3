//! Finds what has changed, and sends the content that is new.

use std::{
    collections::HashMap,
    fs::{self, DirEntry, File, Metadata},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use fastcdc::v2020::StreamCDC;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rustix::fs::{Mode, OFlags};

use super::{
    Workspace, at,
    link::{self, Frame},
    manifest::{Changes, Manifest, Node, Place, to_text},
};
use crate::ambient::{Ambient, Id, System};

/// One blob.
const BUNDLE_LEN: usize = 4 << 20;
/// A file may change again without a new time stamp within a tick of the file system's clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Exclusions(GlobSet);

impl Exclusions {
    /// As in .gitignore: a pattern without a slash matches a name at any depth, and one with a
    /// slash matches a path from the root.
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_end_matches('/');
            let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
            let glob = if pattern.contains('/') { anchored.to_owned() } else { format!("**/{pattern}") };
            set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
        }
        set.build().map(Self)
    }

    pub fn cover(&self, path: &Path) -> bool {
        // At the root of a volume, this belongs to the file system.
        self.0.is_match(path) || path == Path::new("lost+found")
    }
}

/// Changes whenever a file's content does. The change time cannot be set back, as the others can.
type Stamp = (u64, u64, i64, i64);

/// Remembers each file's content by its stamp, so that a scan reads only what has been touched.
#[derive(Default)]
pub struct Scanner {
    known: HashMap<String, (Stamp, Vec<Id>)>,
}

struct Scan<'a, W> {
    manifest: &'a Manifest,
    link: &'a mut W,
    changes: Changes,
    bundle: (Id, Vec<u8>),
}

impl Scanner {
    pub fn scan(
        &mut self,
        workspace: &Workspace,
        manifest: &Manifest,
        link: &mut impl Write,
    ) -> io::Result<Changes> {
        let mut scan =
            Scan { manifest, link, changes: Changes::default(), bundle: (System.random_id(), Vec::new()) };
        let mut present = std::collections::HashSet::with_capacity(manifest.nodes.len());
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let whole = workspace.root.join(&folder);
            for entry in unless_gone(fs::read_dir(&whole)).map_err(at(&folder))?.into_iter().flatten() {
                let entry = entry.map_err(at(&folder))?;
                let path = folder.join(entry.file_name());
                if workspace.exclusions.cover(&path) {
                    continue;
                }
                let name = to_text(path.as_os_str());
                let Some(node) =
                    unless_gone(self.read(&mut scan, &entry, &name)).map_err(at(&path))?.flatten()
                else {
                    continue;
                };
                if matches!(node, Node::Folder { .. }) {
                    folders.push(path);
                }
                if manifest.nodes.get(&name) != Some(&node) {
                    scan.changes.entries.insert(name.clone(), Some(node));
                }
                present.insert(name);
            }
        }
        scan.flush()?;
        self.known.retain(|name, _| present.contains(name));
        let deleted = manifest.nodes.keys().filter(|name| !present.contains(*name));
        scan.changes.entries.extend(deleted.map(|name| (name.clone(), None)));
        Ok(scan.changes)
    }

    /// `None` for sockets, pipes and devices, which mean nothing in another pod.
    fn read(
        &mut self,
        scan: &mut Scan<impl Write>,
        entry: &DirEntry,
        name: &str,
    ) -> io::Result<Option<Node>> {
        let metadata = entry.metadata()?;
        let mode = metadata.mode() & 0o7777;
        if metadata.is_dir() {
            return Ok(Some(Node::Folder { mode }));
        } else if metadata.is_symlink() {
            return Ok(Some(Node::Link { target: to_text(fs::read_link(entry.path())?.as_os_str()) }));
        } else if !metadata.is_file() {
            return Ok(None);
        }
        let stamp = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        let stored = |chunks: &[Id]| chunks.iter().all(|chunk| scan.manifest.place(chunk).is_some());
        let chunks = match self.known.get(name).filter(|(known, chunks)| *known == stamp && stored(chunks)) {
            Some((_, chunks)) => chunks.clone(),
            None => {
                let settled = has_settled(&metadata);
                let chunks = scan.add_file(&entry.path(), metadata.len())?;
                self.known.extend(settled.then(|| (name.to_owned(), (stamp, chunks.clone()))));
                chunks
            }
        };
        Ok(Some(Node::File { mode, modified: (metadata.mtime(), metadata.mtime_nsec()), chunks }))
    }
}

fn has_settled(metadata: &Metadata) -> bool {
    // A file system that keeps no fractions may tick only every two seconds.
    let tick = if metadata.ctime_nsec() == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
    let changed =
        Duration::new(metadata.ctime().try_into().unwrap_or_default(), metadata.ctime_nsec() as u32);
    SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now > changed + tick)
}

/// A step that is still under way may delete a file at any moment.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl<W: Write> Scan<'_, W> {
    /// Cuts a file where its content says, so that an insertion changes one chunk and not all after it.
    fn add_file(&mut self, path: &Path, len: u64) -> io::Result<Vec<Id>> {
        // It may have become a link or a pipe since it was looked at.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = io::Read::take(File::from(rustix::fs::open(path, flags, Mode::empty())?), len);
        // Larger files get larger chunks, which keeps their lists short.
        let average = match len >> 20 {
            0..16 => 16 << 10,
            16..256 => 64 << 10,
            _ => 512 << 10,
        };
        StreamCDC::new(file, average / 4, average, average * 4)
            .map(|chunk| self.add_chunk(&chunk?.data))
            .collect()
    }

    fn add_chunk(&mut self, bytes: &[u8]) -> io::Result<Id> {
        let digest = Id::digest(&[bytes]);
        if self.manifest.place(&digest).is_none() && !self.changes.chunks.contains_key(&digest) {
            if self.bundle.1.len() + bytes.len() > BUNDLE_LEN {
                self.flush()?;
            }
            let (id, bundle) = &mut self.bundle;
            self.changes.chunks.insert(digest, Place(*id, bundle.len(), bytes.len()));
            bundle.extend_from_slice(bytes);
        }
        Ok(digest)
    }

    fn flush(&mut self) -> io::Result<()> {
        let (id, bundle) = &mut self.bundle;
        if !bundle.is_empty() {
            link::send(self.link, Frame::Bundle, &[&id.0, bundle])?;
            *id = System.random_id();
            bundle.clear();
        }
        Ok(())
    }
}
