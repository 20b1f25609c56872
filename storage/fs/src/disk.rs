//! Small steps on the machine's own disks.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_model::{Error, Result, error};

pub(crate) trait AtPath<T> {
    /// Names the path in the error.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|e| Error::from(e).context(path.display()))
    }
}

/// Turns "there is no such file" into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(e) if matches!(e.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a file's bytes, or a folder's names, survive a power cut.
pub(crate) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    if_found(fs::remove_file(path)).map(drop).at(path)
}

/// Removes those of the files that exist, for good.
pub(crate) fn remove_synced(paths: &[PathBuf]) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in paths {
        if if_found(fs::remove_file(path)).at(path)?.is_some() {
            folders.extend(path.parent());
        }
    }
    folders.into_iter().try_for_each(sync)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |text: Vec<u8>| serde_json::from_slice(&text);
    let value = if_found(fs::read(path)).at(path)?.map(parse).transpose();
    value.map_err(|cause| error!(Corrupt, "{}: {cause}", path.display()))
}

/// Replaces a file at once, by way of `NAME.new`. It must have one writer at a time.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec(value).map_err(|e| error!(Internal, "{e}"))?;
    let draft = path.with_added_extension("new");
    write_synced(&draft, &text)?;
    fs::rename(&draft, path).at(path)?;
    sync(path.parent().unwrap_or(path))
}

/// Waits to be the one holder of a lock file, in any process.
pub(crate) async fn lock(path: PathBuf) -> Result<File> {
    blocking(move || File::create(&path).and_then(|file| file.lock().map(|()| file)).at(&path))
        .await
}

pub(crate) fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = File::create(path).at(path)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).at(path)
}

/// The names and paths in a folder. One that is missing has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = if_found(fs::read_dir(folder)).at(folder)?.into_iter().flatten();
    entries
        .map(|entry| entry.map(|e| (e.file_name().to_string_lossy().into_owned(), e.path())))
        .collect::<io::Result<_>>()
        .at(folder)
}

/// Runs work that waits for a disk or a lock off the threads that run tasks.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}

pub(crate) async fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(|e| error!(Internal, "a file system task failed: {e}"))?
}
