//! The paths that are neither saved nor restored.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

pub struct Exclusions(GlobSet);

impl Exclusions {
    /// Compiles patterns as .gitignore reads them: one without a slash matches a name at any depth, and one
    /// with a slash matches a path from the root.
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

    /// Whether a path, relative to the workspace's root, is excluded.
    pub fn cover(&self, path: &Path) -> bool {
        // At the root of a volume, `lost+found` belongs to the file system.
        self.0.is_match(path) || path == Path::new("lost+found")
    }
}
