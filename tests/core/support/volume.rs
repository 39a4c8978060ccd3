//! A pod's workspace, served on a thread.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{
        ffi::OsStringExt,
        fs::{MetadataExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use agentrun::workspace::{Exclusions, Snapshots, Workspace};
use tempfile::TempDir;

use super::agent::Agent;

pub struct Volume(TempDir);

#[derive(Debug, PartialEq)]
pub struct Node {
    pub mode: u32,
    modified: Option<(i64, i64)>,
    content: blake3::Hash,
}

impl Volume {
    pub fn new() -> Self {
        let volume = Self(tempfile::tempdir().unwrap());
        fs::create_dir(volume.path("")).unwrap();
        volume
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("root").join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Returns once the files are restored, with a handle by which the link can be cut.
    pub async fn attach(&self, agent: &Agent, exclude: &[&str]) -> UnixStream {
        self.attach_with(agent, exclude, Snapshots::default()).await
    }

    pub async fn attach_with(&self, agent: &Agent, exclude: &[&str], snapshots: Snapshots) -> UnixStream {
        let patterns: Vec<String> = exclude.iter().map(|pattern| pattern.to_string()).collect();
        let workspace = Workspace {
            root: self.path(""),
            exclusions: Exclusions::new(&patterns).unwrap(),
            seed: None,
            restored: self.0.path().join("restored"),
        };
        let (ours, theirs) = UnixStream::pair().unwrap();
        let handle = ours.try_clone().unwrap();
        std::thread::spawn(move || workspace.serve_with(theirs, &snapshots));
        ours.set_nonblocking(true).unwrap();
        agent.session.attach_workspace(tokio::net::UnixStream::from_std(ours).unwrap()).await.unwrap();
        handle
    }

    pub fn tree(&self) -> BTreeMap<PathBuf, Node> {
        let (mut tree, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.path(&folder)).unwrap().map(Result::unwrap) {
                let (name, metadata) = (folder.join(entry.file_name()), entry.metadata().unwrap());
                let content = if metadata.is_dir() {
                    folders.push(name.clone());
                    Vec::new()
                } else if metadata.is_symlink() {
                    fs::read_link(entry.path()).unwrap().into_os_string().into_vec()
                } else {
                    fs::read(entry.path()).unwrap()
                };
                let modified = metadata.is_file().then(|| (metadata.mtime(), metadata.mtime_nsec()));
                tree.insert(name, Node { mode: metadata.mode(), modified, content: blake3::hash(&content) });
            }
        }
        tree
    }

    pub fn names(&self) -> Vec<String> {
        self.tree().keys().map(|name| name.display().to_string()).collect()
    }
}
