//! Detects what a run has done to the files that a rehearsal watches. This module only reads.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fs::{self, File, Metadata},
    io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{Mode, OFlags};

use crate::{
    user_input::manifest::read_within,
    util::ambient::Id,
    workspace::{Exclusions, NO_SEED},
};

/// The most entries that are listed in each watched folder, breadth first.
pub const MAX_ENTRIES: usize = 200_000;
/// The size limit for comparing a file's content. Of a larger file, only the size is compared.
const LARGEST_READ: usize = 64 << 20;
/// Ignored paths, which tools write even when they are only asked to read.
pub const CACHES: [&str; 5] = ["__pycache__", "node_modules", "**/.git/index", "**/.git/FETCH_HEAD", "*-shm"];
/// Marker files. A folder that has one is a cache, a virtual environment or local mode's own, and is skipped.
const SKIP_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", NO_SEED];

/// A watched file or folder.
pub struct Root {
    pub path: PathBuf,
    /// The prefix of the names of this root's files in a report.
    pub label: PathBuf,
    pub ignored: Exclusions,
}

struct Entry {
    path: PathBuf,
    len: u64,
    /// The inode and the change time, which differ after any write.
    stamp: (u64, i64, i64),
}

/// What a run has done to one file.
#[derive(Clone, PartialEq)]
pub enum Change {
    Removed,
    Written {
        is_new: bool,
        /// A digest of the file's content, or `None` if the file is too large or unreadable.
        content: Option<Id>,
        /// How much the file has grown, which is the same in each run for a file that runs append to.
        lines: usize,
        bytes: u64,
    },
}

/// The changes of one run, by file name.
pub type Changes = BTreeMap<String, Change>;

/// The watched roots, and a listing of their files from when a run began.
pub struct Watch {
    roots: Vec<Root>,
    before: BTreeMap<String, Entry>,
    /// The roots that have too many entries to be seen whole.
    pub cut_short: Vec<PathBuf>,
}

impl Watch {
    pub fn begin(roots: Vec<Root>) -> Self {
        let (before, cut_short) = list(&roots);
        Self { roots, before, cut_short }
    }

    /// The changes since [`Self::begin`]. A repeated line that has one of the `idempotency_keys` counts once,
    /// as it would for a provider.
    pub async fn changes(self: Arc<Self>, idempotency_keys: Vec<String>) -> Changes {
        tokio::task::spawn_blocking(move || self.compare(&idempotency_keys)).await.unwrap_or_default()
    }

    fn compare(&self, keys: &[String]) -> Changes {
        let (now, _) = list(&self.roots);
        let is_gone = |(name, old): &(&String, &Entry)| !now.contains_key(*name) && !old.path.exists();
        let removed = self.before.iter().filter(is_gone).map(|(name, _)| (name.clone(), Change::Removed));
        let written = now.iter().filter_map(|(name, entry)| {
            let old = self.before.get(name);
            let is_changed = old.is_none_or(|old| (old.stamp, old.len) != (entry.stamp, entry.len));
            is_changed.then(|| (name.clone(), change_of(entry, old, keys)))
        });
        removed.chain(written).collect()
    }
}

fn change_of(entry: &Entry, old: Option<&Entry>, keys: &[String]) -> Change {
    let (is_new, old_len) = (old.is_none(), old.map_or(0, |old| old.len));
    let Some(content) = read(&entry.path) else {
        return Change::Written { is_new, content: None, lines: 0, bytes: entry.len.saturating_sub(old_len) };
    };
    let (kept, gained) = content.split_at(content.len().min(old_len as usize));
    let has_key = |line: &[u8]| keys.iter().any(|key| String::from_utf8_lossy(line).contains(key));
    let (mut keyed, mut digest, mut lines, mut bytes) = (HashSet::new(), blake3::Hasher::new(), 0, 0);
    digest.update(kept);
    for line in gained.split_inclusive(|byte| *byte == b'\n') {
        if !has_key(line) || keyed.insert(line) {
            digest.update(line);
            (lines, bytes) = (lines + 1, bytes + line.len() as u64);
        }
    }
    Change::Written { is_new, content: Some(Id::digest(&[digest.finalize().as_bytes()])), lines, bytes }
}

/// The content of a file, or the target of a symbolic link.
fn read(path: &Path) -> Option<Vec<u8>> {
    if let Ok(target) = fs::read_link(path) {
        return Some(target.as_os_str().as_bytes().to_vec());
    }
    // Open without blocking, since the file may have become a pipe after it was listed.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    read_within(File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?), LARGEST_READ).ok()
}

/// The files that this process's own output goes to, by device and inode.
fn own_output() -> Vec<(u64, u64)> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let files = streams.into_iter().filter_map(|stream| File::from(stream.ok()?).metadata().ok());
    files.map(|file| (file.dev(), file.ino())).collect()
}

/// Lists the files under `roots`, and the roots that have too many entries. Stays on each root's file system,
/// follows no link below a root, and leaves out what cannot be read.
fn list(roots: &[Root]) -> (BTreeMap<String, Entry>, Vec<PathBuf>) {
    let (mut entries, mut cut_short, own) = (BTreeMap::new(), Vec::new(), own_output());
    let mut add = |name: PathBuf, path: PathBuf, file: &Metadata| {
        if (file.is_file() || file.is_symlink()) && !own.contains(&(file.dev(), file.ino())) {
            let entry = Entry { path, len: file.len(), stamp: (file.ino(), file.ctime(), file.ctime_nsec()) };
            entries.insert(name.to_string_lossy().into_owned(), entry);
        }
    };
    for root in roots {
        let Ok(top) = root.path.metadata() else { continue };
        add(root.label.clone(), root.path.canonicalize().unwrap_or_else(|_| root.path.clone()), &top);
        let (mut folders, mut seen) = (VecDeque::from([PathBuf::new()]), 0);
        while let Some(folder) = folders.pop_front() {
            if seen >= MAX_ENTRIES {
                cut_short.push(root.path.clone());
                break;
            }
            for entry in fs::read_dir(root.path.join(&folder)).into_iter().flatten().flatten() {
                let (relative, path) = (folder.join(entry.file_name()), entry.path());
                seen += 1;
                match entry.metadata() {
                    Ok(_) if root.ignored.cover(&relative) => {}
                    Ok(file) if !file.is_dir() => add(root.label.join(relative), path, &file),
                    Ok(file)
                        if file.dev() == top.dev()
                            && !SKIP_MARKERS.iter().any(|it| path.join(it).exists()) =>
                    {
                        folders.push_back(relative);
                    }
                    _ => {}
                }
            }
        }
    }
    (entries, cut_short)
}
