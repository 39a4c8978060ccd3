//! What a saved workspace holds. `Changes` is part of the stored format.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use serde::{Deserialize, Serialize};

use crate::util::ambient::Id;

/// Encodes a file name for JSON. A name may be any bytes, so each byte becomes the character with that
/// number.
pub fn to_text(name: &OsStr) -> String {
    name.as_bytes().iter().copied().map(char::from).collect()
}

pub fn from_text(text: &str) -> OsString {
    OsString::from_vec(text.chars().map(|character| character as u8).collect())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Node {
    Folder {
        mode: u32,
    },
    /// `modified` is seconds and nanoseconds since 1970. `chunks` are digests.
    File {
        mode: u32,
        modified: (i64, i64),
        chunks: Vec<Id>,
        /// For a hard link, the first path of the same file.
        #[serde(default, rename = "sameAs", skip_serializing_if = "Option::is_none")]
        same_as: Option<String>,
    },
    Link {
        target: String,
    },
}

impl Node {
    pub fn chunks(&self) -> &[Id] {
        match self {
            Self::File { chunks, .. } => chunks,
            _ => &[],
        }
    }
}

/// Where a chunk is: its bundle, its offset there, and its length.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChunkLocation(pub Id, pub usize, pub usize);

/// What one save changed in the manifest.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    /// The changed nodes, by path from the workspace's root. `None` is a deletion.
    pub entries: BTreeMap<String, Option<Node>>,
    /// The chunks that the workspace did not have before.
    pub chunks: HashMap<Id, ChunkLocation>,
}

/// The saved workspace, built by applying each save's [`Changes`] in order.
#[derive(Default)]
pub struct Manifest {
    /// The nodes by path, in which order a folder comes before its contents.
    pub nodes: BTreeMap<String, Node>,
    /// Each chunk's location and reference count.
    chunks: HashMap<Id, (ChunkLocation, isize)>,
    /// How many referenced chunks each bundle holds.
    bundles: HashMap<Id, usize>,
}

impl Manifest {
    pub fn location(&self, chunk: &Id) -> Option<ChunkLocation> {
        self.chunks.get(chunk).map(|(location, _)| *location)
    }

    /// The path that `node` is a hard link to. `None` if the two now differ, as they may after a save by a
    /// release that did not record hard links.
    pub fn original_of<'a>(&self, node: &'a Node) -> Option<&'a str> {
        let Node::File { same_as: Some(first), chunks, .. } = node else { return None };
        let Node::File { same_as: None, chunks: held, .. } = self.nodes.get(first)? else { return None };
        (held == chunks).then_some(first)
    }

    /// The files that `changes` deletes or gives another content, for a person to read.
    pub fn altered_by(&self, changes: &Changes) -> Vec<String> {
        let is_altered = |(path, node): &(&String, &Option<Node>)| match (self.nodes.get(*path), node) {
            (Some(Node::File { chunks, .. }), node) => {
                node.as_ref().is_none_or(|node| node.chunks() != chunks)
            }
            _ => false,
        };
        changes
            .entries
            .iter()
            .filter(is_altered)
            .map(|(path, _)| from_text(path).display().to_string())
            .collect()
    }

    /// How `changes` changes the reference count of each chunk.
    fn uses(&self, changes: &Changes) -> HashMap<Id, isize> {
        let mut uses = HashMap::new();
        for (path, node) in &changes.entries {
            for (node, change) in [(self.nodes.get(path), -1), (node.as_ref(), 1)] {
                node.iter()
                    .flat_map(|node| node.chunks())
                    .for_each(|chunk| *uses.entry(*chunk).or_default() += change);
            }
        }
        uses
    }

    /// The bundles that no file needs after `changes`.
    pub fn released_by(&self, changes: &Changes) -> Vec<Id> {
        let mut lost: BTreeMap<Id, usize> = BTreeMap::new();
        for (chunk, change) in self.uses(changes) {
            if let Some((ChunkLocation(bundle, ..), _)) =
                self.chunks.get(&chunk).filter(|(_, uses)| uses + change == 0)
            {
                *lost.entry(*bundle).or_default() += 1;
            }
        }
        lost.into_iter()
            .filter(|(bundle, lost)| self.bundles.get(bundle) == Some(lost))
            .map(|(bundle, _)| bundle)
            .collect()
    }

    /// `changes`, together with all that they leave as it is. Applied to an empty manifest or to this one, the
    /// result is the same.
    pub fn whole_after(&self, changes: &Changes) -> Changes {
        let mut entries: BTreeMap<_, _> =
            self.nodes.iter().map(|(path, node)| (path.clone(), Some(node.clone()))).collect();
        entries.extend(changes.entries.clone());
        let located =
            |chunk: &Id| Some((*chunk, self.location(chunk).or(changes.chunks.get(chunk).copied())?));
        let chunks = entries.values().flatten().flat_map(Node::chunks).filter_map(located).collect();
        Changes { entries, chunks }
    }

    pub fn apply(&mut self, changes: Changes) {
        for (chunk, change) in self.uses(&changes) {
            let known = self.chunks.remove(&chunk);
            let Some((location, uses)) = known.or_else(|| Some((*changes.chunks.get(&chunk)?, 0))) else {
                continue;
            };
            let held = self.bundles.entry(location.0).or_default();
            *held -= usize::from(known.is_some());
            if uses + change > 0 {
                *held += 1;
                self.chunks.insert(chunk, (location, uses + change));
            }
        }
        for (path, node) in changes.entries {
            match node {
                Some(node) => self.nodes.insert(path, node),
                None => self.nodes.remove(&path),
            };
        }
    }
}
