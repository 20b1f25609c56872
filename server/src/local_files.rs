//! The files of the machine that this process runs on.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::Stream;
use skep_engine::CallerFiles;
use skep_fs::{Location, dfs};
use skep_model::{Result, bail, error};
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;

use crate::data_folder::about;

/// LOCAL paths, where the caller of `skep sql` is.
pub struct LocalFiles {
    /// Must never be overwritten.
    data_folder: Option<PathBuf>,
}

impl LocalFiles {
    pub fn new(data_folder: Option<&Path>) -> Self {
        Self { data_folder: data_folder.and_then(|folder| folder.canonicalize().ok()) }
    }
}

#[async_trait]
impl CallerFiles for LocalFiles {
    async fn fetch(&self, path: &str) -> Result<PathBuf> {
        Ok(std::path::absolute(path)?)
    }

    async fn deliver(&self, staged: &Path, path: &str) -> Result<()> {
        let about = about(path.as_ref());
        fs::create_dir_all(path).map_err(&about)?;
        let target = fs::canonicalize(path).map_err(&about)?;
        let overlaps = |data: &PathBuf| data.starts_with(&target) || target.starts_with(data);
        if self.data_folder.as_ref().is_some_and(overlaps) {
            bail!(Permission, "{path} cannot be overwritten: it holds, or is in, the data folder");
        }
        replace_contents(&target, staged, &files_under(staged)?).map_err(about)
    }
}

/// Nothing old is removed until all that is new has been copied.
fn replace_contents(target: &Path, staged: &Path, names: &[String]) -> io::Result<()> {
    let old = fs::read_dir(target)?.collect::<io::Result<Vec<_>>>()?;
    let draft = tempfile::TempDir::with_prefix_in(".skep-", target)?;
    for name in names {
        let copy = draft.path().join(name);
        fs::create_dir_all(copy.with_file_name(""))?;
        fs::copy(staged.join(name), copy)?;
    }
    for entry in old {
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    for entry in fs::read_dir(draft.path())?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), target.join(entry.file_name()))?;
    }
    Ok(())
}

/// The files and folders that a path or a Hadoop glob names; at least one.
pub async fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let absolute = Location::outside(&std::path::absolute(pattern)?.to_string_lossy());
    let found = dfs::expand(&dfs::LocalFiles, &absolute).await?;
    if found.is_empty() {
        bail!(NotFound, "No files matching path {pattern}");
    }
    Ok(found.iter().map(|status| status.location.path().into()).collect())
}

/// The paths of all the files below a folder, from that folder.
pub fn files_under(folder: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(about(folder))? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| error!(Invalid, "the name {path:?} is not UTF-8"))?;
        if fs::metadata(&path).map_err(about(&path))?.is_dir() {
            files.extend(files_under(&path)?.iter().map(|inner| format!("{name}/{inner}")));
        } else {
            files.push(name.into());
        }
    }
    Ok(files)
}

/// Joins a name that came over the network to a folder, which it must not lead out of.
pub fn inside(folder: &Path, name: &str) -> Result<PathBuf> {
    let mut parts = Path::new(name).components();
    if name.is_empty() || !parts.all(|part| matches!(part, Component::Normal(_))) {
        bail!(Invalid, "{name:?} is not a relative path without . or ..");
    }
    Ok(folder.join(name))
}

pub async fn save(
    path: &Path,
    executable: bool,
    bytes: impl Stream<Item = io::Result<Bytes>> + Unpin,
) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    let mode = if executable { 0o777 } else { 0o666 };
    let mut file =
        tokio::fs::File::options().write(true).create_new(true).mode(mode).open(path).await?;
    tokio::io::copy_buf(&mut StreamReader::new(bytes), &mut file).await?;
    Ok(file.flush().await?)
}

/// Reads a script or a configuration file.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(fs::read(path).map_err(about(path))?).map_err(|e| e.context(path.display()))
}

/// Text as an editor saved it, less its byte order mark and carriage returns.
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        bail!(Data, "the text is UTF-16: save it as UTF-8");
    }
    let text = str::from_utf8(&bytes).map_err(|cause| {
        let line = bytes[..cause.valid_up_to()].split(|byte| *byte == b'\n').count();
        error!(Data, "line {line} is not UTF-8: save the text as UTF-8, or convert it with iconv")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        assert_eq!(inside("/f".as_ref(), "0/a b").unwrap(), Path::new("/f/0/a b"));
        for name in ["", ".", "..", "/a", "a/../../b"] {
            assert!(inside("/f".as_ref(), name).is_err(), "{name}");
        }
    }
}
