//! Keeps an index of the workspace's files, and checks it against the folder one item at a time.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    rc::Rc,
    time::SystemTime,
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::{
    Workspace,
    bundler::Bundler,
    manifest::{Changes, Manifest, Node, from_text, to_text},
    mirror::{Comparison, Mirror},
    path_error::at,
    stamp::{Stamp, Writeback},
};
use crate::util::ambient::Id;

/// A path from the workspace's root, as a manifest writes it. The root's own is empty.
pub type Name = Rc<str>;

/// The unit that a scan checks. A file that only grows changes its metadata but not its content, since the
/// content is taken to end at the length in the indexed metadata.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Metadata(Name),
    Content(Name),
}

#[derive(Default)]
enum Content {
    #[default]
    Unread,
    /// The path is gone, or is a socket, a pipe or a device, which would mean nothing in another pod.
    Nothing,
    Link(String),
    Folder(Vec<Name>),
    Chunks(Vec<Id>),
    Mirrored(Mirror),
}

#[derive(Default)]
struct Entry {
    stamp: Stamp,
    content: Content,
    /// The content cannot change unless the stamp does.
    trusted: bool,
}

/// The last known metadata and content of each path. It outlives a save, so that the next reads only what
/// changed.
pub struct FileIndex {
    entries: HashMap<Name, Entry>,
    writeback: Writeback,
}

impl FileIndex {
    pub fn new(writeback: Writeback) -> Self {
        Self { entries: HashMap::from([(Name::default(), Entry::default())]), writeback }
    }

    /// For each file that has hard links, the name that sorts first.
    fn first_names(&self) -> HashMap<(u64, u64), Name> {
        let mut first_names = HashMap::new();
        for (name, entry) in &self.entries {
            if let Some(inode) = entry.stamp.shared_inode {
                let first = first_names.entry(inode).or_insert_with(|| name.clone());
                *first = name.min(first).clone();
            }
        }
        first_names
    }
}

/// One save's update of the index.
pub struct Scan<'a> {
    workspace: &'a Workspace,
    index: &'a mut FileIndex,
    pub bundler: Bundler<'a>,
    /// Set while the agent is paused, when nothing may wait for the store or the disk.
    pub agent_paused: bool,
    /// The files that this save has sent. One that changes again is mirrored.
    sent: HashSet<Name>,
    scratch: &'a Path,
    mirrors: usize,
    /// Paths that were found in folder listings, and have not been checked yet.
    found: Vec<Name>,
}

impl<'a> Scan<'a> {
    pub fn new(
        workspace: &'a Workspace,
        index: &'a mut FileIndex,
        bundler: Bundler<'a>,
        scratch: &'a Path,
    ) -> Self {
        index.writeback.begin_save();
        // Reset the mirrors and unknown chunks that a failed or uncommitted save has left in the index.
        for entry in index.entries.values_mut() {
            match &entry.content {
                Content::Chunks(chunks) if chunks.iter().any(|chunk| bundler.location(chunk).is_none()) => {}
                Content::Mirrored(_) => {}
                _ => continue,
            }
            *entry = Entry::default();
        }
        let (sent, found) = Default::default();
        Self { workspace, index, bundler, agent_paused: false, sent, scratch, mirrors: 0, found }
    }

    /// Every item that could differ from the index. Contents come last, since a metadata check may replace
    /// them.
    pub fn items(&self) -> Vec<Item> {
        let entries = &self.index.entries;
        let untrusted = entries.iter().filter(|(_, entry)| !entry.trusted).map(|(name, _)| name.clone());
        entries.keys().cloned().map(Item::Metadata).chain(untrusted.map(Item::Content)).collect()
    }

    /// Updates `items` in the index. Returns those that had changed, and the new paths found in their
    /// folders.
    pub fn check(&mut self, items: impl Iterator<Item = Item>) -> io::Result<Vec<Item>> {
        let mut changed = Vec::new();
        for item in items {
            let mut next = Some(item);
            while let Some(item) = next {
                let (Item::Metadata(name) | Item::Content(name)) = &item;
                let has_changed = match &item {
                    Item::Metadata(name) => self.check_metadata(name),
                    Item::Content(name) => self.check_content(name),
                };
                if has_changed.map_err(|error| at(Path::new(&from_text(name)))(error))? {
                    changed.push(item);
                }
                next = self.found.pop().map(Item::Metadata);
            }
        }
        Ok(changed)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.root.join(from_text(name))
    }

    fn check_metadata(&mut self, name: &Name) -> io::Result<bool> {
        // A path that is no longer in the index was removed by the check of its parent folder.
        let Some(entry) = self.index.entries.get(name) else { return Ok(false) };
        let path = self.path(name);
        let metadata = unless_gone(fs::symlink_metadata(&path))?;
        let stamp = metadata.as_ref().map(Stamp::of).unwrap_or_default();
        match (&entry.content, metadata) {
            (Content::Unread, metadata) => self.read(name, &path, stamp, metadata).map(|()| true),
            _ if entry.stamp == stamp => Ok(false),
            (Content::Nothing, Some(it)) if !(it.is_file() || it.is_dir() || it.is_symlink()) => Ok(false),
            (_, metadata) => self.read(name, &path, stamp, metadata).map(|()| true),
        }
    }

    fn read(
        &mut self,
        name: &Name,
        path: &Path,
        stamp: Stamp,
        found: Option<fs::Metadata>,
    ) -> io::Result<()> {
        let entry = match found {
            Some(found) if found.is_file() => return self.read_file(name),
            Some(found) if found.is_dir() => {
                let trusted = stamp.has_settled_by(SystemTime::now());
                Entry { stamp, trusted, content: Content::Folder(self.list(name)?) }
            }
            Some(found) if found.is_symlink() => match fs::read_link(path) {
                Ok(target) => {
                    Entry { stamp, trusted: true, content: Content::Link(to_text(target.as_os_str())) }
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => Entry::default(),
                Err(error) => unless_gone(Err(error))?.unwrap_or_default(),
            },
            _ => Entry { stamp, trusted: true, content: Content::Nothing },
        };
        self.set(name, entry);
        Ok(())
    }

    fn list(&self, name: &str) -> io::Result<Vec<Name>> {
        let (folder, mut names) = (PathBuf::from(from_text(name)), Vec::new());
        for entry in unless_gone(fs::read_dir(self.path(name)))?.into_iter().flatten() {
            let Some(entry) = unless_gone(entry)? else { break };
            let path = folder.join(entry.file_name());
            if !self.workspace.exclusions.cover(&path) {
                names.push(Name::from(to_text(path.as_os_str())));
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// Replaces an entry, and adds and removes those under it.
    fn set(&mut self, name: &Name, entry: Entry) {
        let entries = &mut self.index.entries;
        let held = if let Content::Folder(names) = &entry.content { names.clone() } else { Vec::new() };
        let mut gone = Vec::new();
        if let Some(Entry { content: Content::Folder(names), .. }) = entries.insert(name.clone(), entry) {
            gone.extend(names.into_iter().filter(|name| held.binary_search(name).is_err()));
        }
        while let Some(name) = gone.pop() {
            if let Some(Entry { content: Content::Folder(names), .. }) = entries.remove(&name) {
                gone.extend(names);
            }
        }
        for name in held.into_iter().rev() {
            entries.entry(name).or_insert_with_key(|name| {
                self.found.push(name.clone());
                Entry::default()
            });
        }
    }

    /// Opens a regular file. `None` if the path is no longer one.
    fn open(&self, name: &str) -> io::Result<Option<(File, Stamp)>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(self.path(name), flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => return Ok(None),
            opened => File::from(opened?),
        };
        let metadata = file.metadata()?;
        Ok(metadata.is_file().then(|| (file, Stamp::of(&metadata))))
    }

    fn read_file(&mut self, name: &Name) -> io::Result<()> {
        let Some((file, stamp)) = self.open(name)? else {
            self.set(name, Entry { content: Content::Nothing, ..Entry::default() });
            return Ok(());
        };
        if let Some(Entry { content: Content::Mirrored(mirror), stamp: known, .. }) =
            self.index.entries.get_mut(name)
        {
            if known.inode != stamp.inode {
                mirror.len = 0;
            }
            *known = stamp;
            return mirror.resize(&file, stamp.len);
        }
        let entry = if self.sent.insert(name.clone()) && !self.agent_paused {
            let trusted = self.index.writeback.can_trust(&file, &stamp, true);
            Entry { stamp, trusted, content: Content::Chunks(self.bundler.add_file(file, stamp.len)?) }
        } else {
            fs::create_dir_all(self.scratch).map_err(at(self.scratch))?;
            self.mirrors += 1;
            let mut mirror = Mirror::new(self.scratch.join(self.mirrors.to_string()));
            mirror.resize(&file, stamp.len)?;
            Entry { stamp, trusted: false, content: Content::Mirrored(mirror) }
        };
        self.set(name, entry);
        Ok(())
    }

    fn check_content(&mut self, name: &Name) -> io::Result<bool> {
        let Some(entry) = self.index.entries.get(name).filter(|entry| !entry.trusted) else {
            return Ok(false);
        };
        // `Some` if the content is unchanged, with whether its stamp can be trusted from now on.
        let same = match &entry.content {
            Content::Folder(names) => {
                let trusted = entry.stamp.has_settled_by(SystemTime::now());
                (self.list(name)? == *names).then_some(trusted)
            }
            Content::Chunks(chunks) => match self.open(name)? {
                Some((file, stamp)) => {
                    let writeback = &mut self.index.writeback;
                    let trusted =
                        stamp == entry.stamp && writeback.can_trust(&file, &stamp, !self.agent_paused);
                    self.bundler.matches(file, chunks)?.then_some(trusted)
                }
                None => None,
            },
            Content::Mirrored(mirror) => {
                match self.open(name)?.map(|(file, _)| mirror.update(&file)).transpose()? {
                    Some(Comparison::Same) => Some(false),
                    Some(Comparison::Updated) => return Ok(true),
                    Some(Comparison::Shrunk) | None => None,
                }
            }
            Content::Unread | Content::Nothing | Content::Link(_) => return self.check_metadata(name),
        };
        if let Some((trusted, entry)) = same.zip(self.index.entries.get_mut(name)) {
            entry.trusted = trusted;
            return Ok(false);
        }
        let path = self.path(name);
        let metadata = unless_gone(fs::symlink_metadata(&path))?;
        self.read(name, &path, metadata.as_ref().map(Stamp::of).unwrap_or_default(), metadata).map(|()| true)
    }

    /// Sends the mirrored files. Returns how the index differs from `manifest`, and the sent bundles that are
    /// unused.
    pub fn finish(mut self, manifest: &Manifest) -> io::Result<(Changes, Vec<Id>)> {
        let (mut changes, first_names) = (Changes::default(), self.index.first_names());
        for (name, entry) in self.index.entries.iter_mut().filter(|(name, _)| !name.is_empty()) {
            if let Content::Mirrored(mirror) = &entry.content {
                entry.content = Content::Chunks(self.bundler.add_file(mirror.open()?, mirror.len)?);
            }
            let first_name = entry.stamp.shared_inode.and_then(|inode| first_names.get(&inode));
            let node = entry.node(first_name.filter(|first| *first != name));
            if manifest.nodes.get(&**name) != node.as_ref() {
                changes.entries.insert(name.to_string(), node);
            }
        }
        let deleted = manifest.nodes.keys().filter(|name| !self.index.entries.contains_key(name.as_str()));
        changes.entries.extend(deleted.map(|name| (name.clone(), None)));
        let unused = self.bundler.finish(&mut changes)?;
        Ok((changes, unused))
    }
}

impl Entry {
    fn node(&self, same_as: Option<&Name>) -> Option<Node> {
        let (mode, modified) = (self.stamp.mode & 0o7777, self.stamp.modified);
        match &self.content {
            Content::Folder(_) => Some(Node::Folder { mode }),
            Content::Link(target) => Some(Node::Link { target: target.clone() }),
            Content::Chunks(chunks) => Some(Node::File {
                mode,
                modified,
                chunks: chunks.clone(),
                same_as: same_as.map(Name::to_string),
            }),
            Content::Unread | Content::Nothing | Content::Mirrored(_) => None,
        }
    }
}

/// Turns "not found" into `None`, since a step that is still under way may delete a file at any moment.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
