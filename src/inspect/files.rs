//! A run's workspace as it was saved: listing it, reading a file, comparing two points and copying out.

use std::{collections::BTreeSet, ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path, str::FromStr};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

use super::{errors::NotFound, reader::Reader, state::unified_diff};
use crate::{
    util::{ambient::Id, text},
    workspace::{
        manifest::{ChunkLocation, Manifest, Node, from_text, to_text},
        restore::write_files,
    },
};

/// A larger file is not compared line by line.
const LARGEST_COMPARED: usize = 4 << 20;
const PARALLEL_READS: usize = 4;

/// A point in a run's life.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    Checkpoint(u64),
    /// The last save, from which the run would resume or with which it has finished.
    Latest,
}

impl FromStr for Point {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "latest" => Ok(Self::Latest),
            number => number
                .parse()
                .map(Self::Checkpoint)
                .map_err(|_| "it must be a checkpoint's number, or latest"),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint(number) => write!(f, "checkpoint {number}"),
            Self::Latest => f.write_str("the latest save"),
        }
    }
}

/// The workspace at one point. A path here is in the manifest's form, as [`Files::path`] gives it.
pub struct Files<'a> {
    reader: &'a Reader,
    point: Point,
    manifest: Manifest,
}

#[derive(Serialize)]
pub struct File {
    pub path: String,
    /// The path's bytes in hexadecimal, which name even a file whose path is not text.
    pub id: String,
    /// `file`, `folder` or `link`.
    pub kind: &'static str,
    pub size: usize,
    pub mode: Option<u32>,
    pub modified: Option<Timestamp>,
    pub target: Option<String>,
    /// In a comparison: `added`, `removed` or `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<&'static str>,
}

/// A path on one line.
fn shown(path: &str) -> String {
    text::printable(&from_text(path).to_string_lossy()).replace('\n', "\\n").replace('\t', "\\t")
}

fn is_under(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether two nodes differ in more than their times.
fn differ(old: &Node, new: &Node) -> bool {
    match (old, new) {
        (Node::File { mode, chunks, .. }, Node::File { mode: new_mode, chunks: new_chunks, .. }) => {
            (mode, chunks) != (new_mode, new_chunks)
        }
        _ => old != new,
    }
}

impl Reader {
    pub async fn files(&self, point: Point, reveal: bool) -> anyhow::Result<Files<'_>> {
        self.ensure_shown("workspace", reveal)?;
        let saves = match point {
            Point::Latest => self.history.saves_to_apply().iter().map(|save| save.changes).collect(),
            Point::Checkpoint(0) => self.timeline.saves.up_to(0),
            Point::Checkpoint(number) => {
                self.checkpoint(number).map(|_| self.timeline.saves.up_to(number))?
            }
        };
        let mut manifest = Manifest::default();
        let mut reads =
            stream::iter(saves).map(|save| self.journal.read(&self.history, save)).buffered(PARALLEL_READS);
        while let Some(changes) = reads.next().await {
            manifest
                .apply(serde_json::from_slice(&changes?).context("a save of the workspace cannot be read")?);
        }
        Ok(Files { reader: self, point, manifest })
    }
}

impl Files<'_> {
    /// The manifest's form of a path that a person gives, from the workspace's root. The root's is empty.
    pub fn path(given: &[u8]) -> String {
        let text = to_text(OsStr::from_bytes(given));
        text.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
    }

    fn missing(&self, path: &str) -> NotFound {
        NotFound(format!(
            "the workspace has no {:?} at {}; a path starts at the workspace's root",
            shown(path),
            self.point
        ))
    }

    fn node(&self, path: &str) -> Result<&Node, NotFound> {
        self.manifest.nodes.get(path).ok_or_else(|| self.missing(path))
    }

    fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a String, &'a Node)> {
        self.manifest.nodes.iter().filter(move |(path, _)| is_under(path, folder))
    }

    fn size(&self, node: &Node) -> usize {
        let locations = node.chunks().iter().filter_map(|chunk| self.manifest.location(chunk));
        locations.fold(0, |size, location| size.saturating_add(location.2))
    }

    fn describe(&self, path: &str, node: &Node) -> File {
        let (kind, mode, modified, target) = match node {
            Node::Folder { mode } => ("folder", Some(*mode), None, None),
            Node::File { mode, modified, .. } => {
                ("file", Some(*mode), Timestamp::from_second(modified.0).ok(), None)
            }
            Node::Link { target } => ("link", None, None, Some(shown(target))),
        };
        let id = hex::encode(from_text(path).as_bytes());
        File { path: shown(path), id, kind, size: self.size(node), mode, modified, target, change: None }
    }

    /// All that is at or under `path`, with each folder before its contents.
    pub fn list(&self, path: &str) -> Result<Vec<File>, NotFound> {
        if !path.is_empty() {
            self.node(path)?;
        }
        Ok(self.under(path).map(|(path, node)| self.describe(path, node)).collect())
    }

    /// What differs from `old` at or under `path`. Each change comes with its path in the manifest's form.
    pub fn changes_since(&self, old: &Files, path: &str) -> Result<Vec<(String, File)>, NotFound> {
        let paths: BTreeSet<_> = self.under(path).chain(old.under(path)).map(|(path, _)| path).collect();
        if paths.is_empty() && !path.is_empty() {
            return Err(self.missing(path));
        }
        let changes = paths.into_iter().filter_map(|path| {
            let (change, file) = match (old.manifest.nodes.get(path), self.manifest.nodes.get(path)) {
                (None, Some(node)) => ("added", self.describe(path, node)),
                (Some(node), None) => ("removed", old.describe(path, node)),
                (Some(was), Some(node)) if differ(was, node) => ("changed", self.describe(path, node)),
                _ => return None,
            };
            Some((path.clone(), File { change: Some(change), ..file }))
        });
        Ok(changes.collect())
    }

    async fn bundle(&self, id: Id) -> anyhow::Result<Bytes> {
        let Reader { journal, history, .. } = self.reader;
        Ok(journal
            .read(history, *history.bundles.get(&id).context("part of the saved workspace is missing")?)
            .await?)
    }

    /// The first `limit` bytes of a file, and whether it has more.
    pub async fn read(&self, path: &str, limit: usize) -> anyhow::Result<(Vec<u8>, bool)> {
        let node = self.node(path)?;
        ensure!(
            matches!(node, Node::File { .. }),
            NotFound(format!("{:?} is a folder or a link", shown(path)))
        );
        let (mut content, mut last) = (Vec::new(), None::<(Id, Bytes)>);
        for chunk in node.chunks() {
            if content.len() >= limit {
                break;
            }
            let incomplete = || format!("part of the saved file {:?} is missing", shown(path));
            let ChunkLocation(id, from, len) = self.manifest.location(chunk).with_context(incomplete)?;
            let (_, bundle) = match last.take().filter(|(last, _)| *last == id) {
                Some(same) => last.insert(same),
                None => last.insert((id, self.bundle(id).await?)),
            };
            content.extend_from_slice(
                bundle.get(from..).and_then(|rest| rest.get(..len)).with_context(incomplete)?,
            );
        }
        content.truncate(limit);
        Ok((content, self.size(node) > limit))
    }

    /// What `path` holds, as lines to compare. `None` if that is too large, or no text.
    async fn text_of(&self, path: &str) -> anyhow::Result<Option<String>> {
        Ok(match self.manifest.nodes.get(path) {
            Some(Node::File { .. }) => {
                let (content, has_more) = self.read(path, LARGEST_COMPARED).await?;
                // A carriage return must neither end a line nor be dropped, or a change of it could not be seen.
                text::decode(&content).filter(|_| !has_more).map(|text| text.replace('\r', "\u{240d}"))
            }
            Some(Node::Link { target }) => Some(format!("a link to {}\n", shown(target))),
            _ => Some(String::new()),
        })
    }

    /// A unified diff of one path since `old`, or a line that says why there is none.
    pub async fn diff_since(&self, old: &Files<'_>, path: &str) -> anyhow::Result<String> {
        let name = shown(path);
        let Some((was, is)) = old.text_of(path).await?.zip(self.text_of(path).await?) else {
            return Ok(format!(
                "{name} is not compared: it is no text, or over {} MiB\n",
                LARGEST_COMPARED >> 20
            ));
        };
        let names = (format!("{name} ({})", old.point), format!("{name} ({})", self.point));
        let mode = |files: &Files| files.describe(path, files.manifest.nodes.get(path)?).mode;
        let modes = mode(old).zip(mode(self)).filter(|(was, is)| was != is);
        let modes =
            modes.map(|(was, is)| format!("old mode {was:04o}\nnew mode {is:04o}\n")).unwrap_or_default();
        Ok(modes + &text::printable(&unified_diff((&was, &is), (&names.0, &names.1))))
    }

    /// Copies a file or a folder to `target`, or into it if that is a folder. Nothing is overwritten. The
    /// whole workspace goes into a folder that is new or empty.
    pub fn copy(mut self, path: &str, target: &Path) -> anyhow::Result<()> {
        let (root, name) = if path.is_empty() {
            let is_free = std::fs::read_dir(target).ok().is_none_or(|mut entries| entries.next().is_none());
            ensure!(is_free, "{} is not empty", target.display());
            (target.to_owned(), String::new())
        } else {
            self.node(path)?;
            let own_name = from_text(path.rsplit('/').next().unwrap_or(path));
            let is_folder = target.is_dir() || target.as_os_str().as_bytes().ends_with(b"/");
            let target = if is_folder { target.join(own_name) } else { target.to_owned() };
            ensure!(target.symlink_metadata().is_err(), "{} exists already", target.display());
            let name =
                target.file_name().with_context(|| format!("{} is no file's name", target.display()))?;
            (target.parent().unwrap_or(&target).to_owned(), to_text(name))
        };
        let chosen =
            self.under(path).map(|(own, node)| (format!("{name}{}", &own[path.len()..]), as_copy(node)));
        self.manifest.nodes = chosen.collect();
        std::fs::create_dir_all(&root).with_context(|| format!("cannot make {}", root.display()))?;
        let runtime = tokio::runtime::Handle::current();
        let files = &self;
        let fetch = |bundles: Vec<Id>| {
            let mut reads = stream::iter(bundles).map(|id| files.bundle(id)).buffered(PARALLEL_READS);
            let reads = std::iter::from_fn(move || runtime.block_on(reads.next()));
            Ok(reads.map(|read| read.map_err(|error| std::io::Error::other(format!("{error:#}")))))
        };
        Ok(tokio::task::block_in_place(|| write_files(&root, &self.manifest, fetch))?)
    }
}

/// A node for a person's machine: with no set-user-id bit, and no hard link to what may not be copied.
fn as_copy(node: &Node) -> Node {
    match node.clone() {
        Node::File { mode, modified, chunks, .. } => {
            Node::File { mode: mode & 0o777, modified, chunks, same_as: None }
        }
        Node::Folder { mode } => Node::Folder { mode: mode & 0o777 },
        link => link,
    }
}
