//! A store in a local directory. An object is written and synced under a temporary name and then
//! given its key in one step, so a crash leaves either all of it or nothing.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Creation, ErrorKind, MAX_OBJECT, Result, Store, StoreError};

const TEMPORARY: &str = ".partial-";

pub struct DirectoryStore {
    root: PathBuf,
}

impl DirectoryStore {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Runs `work` on the path of `key`, on a blocking thread. A key that leaves the root is refused.
    async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        if key.starts_with('/') || key.split('/').any(|part| part == "..") {
            return Err(StoreError::new(ErrorKind::AccessDenied, format!("the key {key} leaves the store")));
        }
        let path = self.root.join(key);
        let name = path.display().to_string();
        let result = tokio::task::spawn_blocking(move || work(&path)).await;
        result.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(|error| {
            let kind = match error.kind() {
                io::ErrorKind::PermissionDenied => ErrorKind::AccessDenied,
                _ => ErrorKind::Unavailable,
            };
            StoreError::new(kind, format!("{name}: {error}"))
        })
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Like `create_dir_all`, but each new folder outlasts a power cut.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(parent(folder))?;
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => Err(error),
        _ => File::open(parent(folder))?.sync_all(),
    }
}

fn write(path: &Path, object: &[u8], replace: bool) -> io::Result<Creation> {
    let folder = parent(path);
    make_folder(folder)?;
    let mut file = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(folder)?;
    file.write_all(object)?;
    file.as_file().sync_data()?;
    let creation = match if replace { file.persist(path) } else { file.persist_noclobber(path) } {
        Ok(_) => Creation::Created,
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Creation::Exists,
        Err(failure) => return Err(failure.error),
    };
    File::open(folder)?.sync_all()?;
    Ok(creation)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[async_trait]
impl Store for DirectoryStore {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.at(key, |path| {
            let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
            let mut object = Vec::new();
            file.take(MAX_OBJECT as u64).read_to_end(&mut object)?;
            Ok(Some(object.into()))
        })
        .await
    }

    async fn create(&self, key: &str, object: Bytes) -> Result<Creation> {
        self.at(key, move |path| write(path, &object, false)).await
    }

    async fn put(&self, key: &str, object: Bytes) -> Result<()> {
        self.at(key, move |path| write(path, &object, true).map(drop)).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.at(key, |path| unless_missing(fs::remove_file(path)).map(drop)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.at(folder, |path| {
            let mut names = Vec::new();
            for entry in unless_missing(fs::read_dir(path))?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if !name.starts_with(TEMPORARY) {
                    names.push(if entry.file_type()?.is_dir() { name + "/" } else { name });
                }
            }
            Ok(names)
        })
        .await
    }
}
