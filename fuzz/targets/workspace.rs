//! Fuzz targets: the link's frames, and a restore from a journal that may be foreign.

use std::{
    fs,
    io::Write,
    net::Shutdown,
    os::unix::{ffi::OsStrExt, net::UnixStream},
};

use crate::workspace::{
    Exclusions, Workspace,
    link::{self, Frame},
    manifest::{Changes, Manifest, Node, from_text, to_text},
    restore::restore,
};

pub fn link(bytes: &[u8]) -> Option<()> {
    let (mut rest, mut sent) = (bytes, Vec::new());
    while let Ok((frame, content)) = link::receive(&mut rest) {
        link::send(&mut sent, frame, &[&content]).unwrap();
    }
    assert!(bytes.starts_with(&sent));
    (sent == bytes).then_some(())
}

/// Whether a path would stay within the test's own folder even if nothing checked it.
fn is_harmless(name: &str) -> bool {
    let name = from_text(name);
    !name.as_bytes().starts_with(b"/") && name.as_bytes().windows(2).filter(|pair| pair == b"..").count() <= 1
}

/// The input has one save's changes on each line. No input may make a restore write outside the workspace.
pub fn workspace(bytes: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let around = folder.path().join("around");
    let (root, outside) = (around.join("root"), around.join("outside"));
    let mut manifest = Manifest::default();
    for changes in serde_json::Deserializer::from_slice(bytes).into_iter::<Changes>() {
        let mut changes =
            changes.ok().filter(|changes| changes.entries.keys().all(|name| is_harmless(name)))?;
        for node in changes.entries.values_mut().flatten() {
            match node {
                Node::Link { target } => *target = to_text(outside.as_os_str()),
                // Keep the owner's permissions, or the temporary folder could not be removed.
                Node::Folder { mode } => *mode |= 0o700,
                Node::File { .. } => {}
            }
        }
        let released = manifest.released_by(&changes);
        let used = |manifest: &Manifest| -> Vec<_> {
            manifest.nodes.values().flat_map(Node::chunks).copied().collect()
        };
        let placed: Vec<_> = used(&manifest)
            .into_iter()
            .filter_map(|chunk| Some((chunk, manifest.location(&chunk)?)))
            .collect();
        manifest.apply(changes);
        let still_used = used(&manifest);
        assert!(placed.iter().all(|(chunk, location)| !(released.contains(&location.0)
            && still_used.contains(chunk)
            && manifest.location(chunk).is_some())));
    }

    let (mut link, mut runtime) = UnixStream::pair().unwrap();
    let mut bundles = Vec::new();
    (0..8).for_each(|_| link::send(&mut bundles, Frame::Bundle, &[&[7; 64]]).unwrap());
    runtime.write_all(&bundles).and_then(|()| runtime.shutdown(Shutdown::Write)).unwrap();
    fs::create_dir_all(&root).and_then(|()| fs::create_dir(&outside)).unwrap();
    let exclusions = Exclusions::new(&[]).unwrap();
    let workspace = Workspace { root: root.clone(), exclusions, seed: None, restored: Default::default() };
    let restored = restore(&workspace, &manifest, &mut link);
    let count = |folder| fs::read_dir(folder).unwrap().count();
    assert_eq!((count(&around), count(&outside)), (2, 0), "the restore has left the workspace");
    restored.ok()?;
    for (name, node) in &manifest.nodes {
        let path = root.join(from_text(name));
        let found = fs::symlink_metadata(&path).unwrap();
        match node {
            Node::Folder { .. } => assert!(found.is_dir()),
            Node::Link { .. } => assert!(found.is_symlink()),
            Node::File { chunks, .. } => {
                let len: usize = chunks.iter().map(|chunk| manifest.location(chunk).unwrap().2).sum();
                assert!(found.is_file() && found.len() == len as u64);
            }
        }
    }
    Some(())
}
