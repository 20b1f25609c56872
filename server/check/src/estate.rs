//! The files under the folder, and which of them a path in HDFS means.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use parking_lot::Mutex;
use skep_model::{Error, Result, error};
use skep_oozie::xml::MAX_FILE_BYTES;
use skep_oozie::{Checked, Fault, Files, Place};
use walkdir::{DirEntry, WalkDir};

pub struct Estate {
    /// By their paths from the folder, which reports show.
    paths: BTreeMap<String, PathBuf>,
    by_name: BTreeMap<String, Vec<String>>,
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// How many leading items two sequences share.
fn shared<'a>(a: impl Iterator<Item = &'a str>, b: impl Iterator<Item = &'a str>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

impl Estate {
    /// Hidden files and symbolic links are left out.
    pub fn list(root: &Path) -> Result<Self> {
        let (mut paths, mut by_name) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let is_visible = |entry: &DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        };
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|cause| error!(Io, "{cause}"))?;
            if entry.file_type().is_file() {
                let shown = entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0);
                let shown = shown.unwrap_or(root).to_string_lossy().into_owned();
                by_name.entry(name_of(&shown).into()).or_default().push(shown.clone());
                paths.insert(shown, entry.into_path());
            }
        }
        Ok(Self { paths, by_name })
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.paths.keys().map(String::as_str)
    }

    pub fn bytes(&self, file: &str) -> Checked<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&self.paths[file])
            .and_then(|open| open.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        match read.map_err(Error::from) {
            Ok(length) if length > MAX_FILE_BYTES => {
                Err(error!(Limit, "the file is over {MAX_FILE_BYTES} bytes"))
            }
            read => read.map(|_| bytes),
        }
        .map_err(|error| Place::file(file).fault(error))
    }

    /// The file whose path ends most like `path`, and of those the nearest to `near`. If only the
    /// name is alike, it must be in the folder of `near`.
    pub fn find(&self, path: &str, near: &str) -> Option<&str> {
        let beside = skep_oozie::resolve_path(near, name_of(path));
        let likeness = |file: &&String| {
            shared(file.rsplit('/'), path.rsplit('/').filter(|part| !part.is_empty()))
        };
        let candidates = self
            .by_name
            .get(name_of(path))?
            .iter()
            .filter(|file| likeness(file) > 1 || **file == beside);
        candidates
            .max_by_key(|file| (likeness(file), shared(file.split('/'), near.split('/'))))
            .map(String::as_str)
    }
}

/// The estate as one job would find it in HDFS.
pub struct Deployed<'a> {
    pub estate: &'a Estate,
    /// The job's properties file.
    pub near: &'a str,
    /// The file that each path was taken to mean.
    pub found: Mutex<BTreeMap<String, &'a str>>,
}

impl Deployed<'_> {
    pub fn in_estate(&self, Fault { place, error }: Fault) -> Fault {
        let file = self.found.lock().get(&*place.file).copied();
        file.map_or(place.clone(), |file| Place::file(file).at(place.line)).fault(error)
    }
}

#[async_trait]
impl Files for Deployed<'_> {
    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.estate.find(path, self.near) else { return Ok(None) };
        self.found.lock().insert(path.into(), file);
        Ok(Some(self.estate.bytes(file)?))
    }

    async fn exists(&self, uri: &str) -> Result<bool> {
        Ok(self.estate.find(uri, self.near).is_some())
    }
}
