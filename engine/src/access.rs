//! Who may reach the server's own files and programs.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use skep_fs::Location;
use skep_model::{Reach, Result, error};

use crate::context::Context;

/// The files of whoever runs `skep sql`, which is what LOCAL means for that command.
#[async_trait]
pub trait CallerFiles: Send + Sync {
    /// An absolute path on this machine, outside the data folder, that holds the caller's file or
    /// folder. `path` may be relative, and both it and the result may be globs.
    async fn fetch(&self, path: &str) -> Result<PathBuf>;

    /// Replaces what the caller's folder `path` holds with the files in `staged`.
    async fn deliver(&self, staged: &Path, path: &str) -> Result<()>;
}

impl Context {
    /// Reads a path or URI that the user wrote. Check their right to it before it is touched.
    pub fn locate(&self, text: &str) -> Result<Location> {
        self.fs().locate(text, &self.query.user)
    }

    /// Whether LOCAL means the caller's own files, as it does for `skep sql` alone.
    pub fn has_caller_files(&self) -> bool {
        self.session.options().files.is_some()
    }

    /// What a LOCAL path means, to read from.
    pub async fn locate_local(&self, text: &str) -> Result<Location> {
        match &self.session.options().files {
            Some(files) => outside(&files.fetch(local_path(text)?).await?),
            None => self.locate_on_server(text),
        }
    }

    /// What a LOCAL path means for a client that has no files of its own to offer.
    pub fn locate_on_server(&self, text: &str) -> Result<Location> {
        self.rights.require(Reach::Files, "a LOCAL path on the server")?;
        outside(&std::path::absolute(local_path(text)?)?)
    }
}

/// A LOCAL path without its `file:` scheme.
pub(crate) fn local_path(text: &str) -> Result<&str> {
    let path = text.strip_prefix("file://").or_else(|| text.strip_prefix("file:")).unwrap_or(text);
    match path.split_once("://") {
        _ if path.is_empty() => Err(error!(Invalid, "A path cannot be empty")),
        Some((scheme, _)) if !scheme.contains('/') => {
            Err(error!(Invalid, "A LOCAL path cannot have the scheme {scheme}: {text}"))
        }
        _ => Ok(path),
    }
}

fn outside(path: &Path) -> Result<Location> {
    let text = path.to_str().ok_or_else(|| error!(Invalid, "{} is not UTF-8", path.display()))?;
    Ok(Location::outside(text))
}
