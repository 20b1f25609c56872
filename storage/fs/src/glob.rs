//! Hadoop's file name patterns.

use async_trait::async_trait;
use globset::GlobBuilder;
use skep_model::{Result, error};

use crate::{FileStatus, Location};

/// Files and directories that can be looked up.
#[async_trait]
pub trait Tree: Send + Sync {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>>;

    /// The files and directories in a directory, by name. Anything else holds none.
    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>>;
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

/// What matches a pattern, in order. Only the directories that the pattern leads to are listed.
pub async fn expand(tree: &dyn Tree, pattern: &Location) -> Result<Vec<FileStatus>> {
    let mut candidates = vec![pattern.root()];
    let mut matches = None;
    for part in pattern.path().split('/') {
        if !is_pattern(part) {
            candidates.iter_mut().for_each(|location| *location = location.join(part));
            matches = None;
            continue;
        }
        let glob = GlobBuilder::new(part).empty_alternates(true).build();
        let glob =
            glob.map_err(|e| error!(Invalid, "Illegal file pattern: {part}: {}", e.kind()))?;
        let glob = glob.compile_matcher();
        let mut found = Vec::new();
        for directory in &candidates {
            found.extend(tree.list(directory).await?);
        }
        found.retain(|child| glob.is_match(child.location.name()));
        candidates = found.iter().map(|child| child.location.clone()).collect();
        matches = Some(found);
    }
    if let Some(matches) = matches {
        return Ok(matches);
    }
    let mut found = Vec::new();
    for candidate in &candidates {
        found.extend(tree.status(candidate).await?);
    }
    Ok(found)
}
