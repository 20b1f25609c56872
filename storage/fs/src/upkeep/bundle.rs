//! A bundle is an image of the metastore, and other local files, kept on a volume. Checkpoints
//! and backups are made of them.
//!
//! Its files are `metastore/NAME.0`, `NAME.1` and so on. `NAME.json` describes them and is written
//! last, so a bundle exists once it is whole. Names are times, and sort as such. A file that has
//! not changed is shared with an earlier bundle.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crc32fast::Hasher;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_model::{Result, bail, error};

use crate::ByteStream;
use crate::disk::{AtPath, if_found};
use crate::outside::local;
use crate::stores::once;
use crate::volume::{Volume, VolumeRecord};

const FOLDER: &str = "metastore";
const MANIFEST: &str = ".json";
/// The number of a bundle's file that is the image.
pub(super) const IMAGE: usize = 0;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bundle {
    pub name: String,
    pub warehouse: String,
    pub generation: i64,
    pub volumes: Vec<VolumeRecord>,
    pub files: Vec<BundledFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct BundledFile {
    /// From the data folder.
    pub path: String,
    /// Its name on the volume.
    stored: String,
    modified: SystemTime,
    mode: u32,
    size: u64,
    checksum: u32,
}

/// The same bytes, and a way to their checksum once they have passed.
fn summing(bytes: ByteStream) -> (ByteStream, impl FnOnce() -> u32) {
    let sum = Arc::new(Mutex::new(Hasher::new()));
    let update = sum.clone();
    let bytes = bytes.inspect_ok(move |piece| update.lock().update(piece));
    (bytes.boxed(), move || sum.lock().clone().finalize())
}

impl Bundle {
    pub fn new(warehouse: &str, generation: i64, volumes: Vec<VolumeRecord>) -> Self {
        let name = chrono::Utc::now().format("%Y%m%dT%H%M%S%3fZ").to_string();
        Self { name, warehouse: warehouse.into(), generation, volumes, files: Vec::new() }
    }

    /// Stores it with these files, each given by its path in the bundle and its path now.
    pub async fn store(
        mut self,
        volume: &Volume,
        files: &[(String, PathBuf)],
        earlier: Option<Self>,
    ) -> Result<()> {
        volume.check().await?;
        let folder = volume.root.join(FOLDER);
        let earlier = earlier.into_iter().flat_map(|bundle| bundle.files);
        let mut earlier: HashMap<_, _> = earlier.map(|it| (it.path.clone(), it)).collect();
        for (number, (path, source)) in files.iter().enumerate() {
            let file = match if_found(source.metadata()).at(source)? {
                Some(file) => file,
                None if number == IMAGE => bail!(Io, "{} is gone", source.display()),
                // An old log, which was removed meanwhile.
                None => continue,
            };
            let (size, modified) = (file.len(), file.modified()?);
            let mode = file.permissions().mode() & 0o777;
            let is_same = |old: &BundledFile| (old.size, old.modified) == (size, modified);
            if let Some(old) = earlier.remove(path).filter(is_same) {
                self.files.push(BundledFile { mode, ..old });
                continue;
            }
            let (path, stored) = (path.clone(), format!("{}.{number}", self.name));
            let (bytes, checksum) = summing(volume.stores.stream(&local(source), size));
            volume.stores.put(&folder.join(&stored), bytes).await?;
            let checksum = checksum();
            self.files.push(BundledFile { path, stored, modified, mode, size, checksum });
        }
        let text = serde_json::to_vec_pretty(&self).map_err(|e| error!(Internal, "{e}"))?;
        volume.stores.put(&folder.join(&format!("{}{MANIFEST}", self.name)), once(text)).await
    }

    /// The names on the volume of all that it needs.
    pub fn stored_names(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| file.stored.clone());
        files.chain([format!("{}{MANIFEST}", self.name)])
    }

    pub async fn read(volume: &Volume, name: &str) -> Result<Self> {
        let file = volume.root.join(FOLDER).join(&format!("{name}{MANIFEST}"));
        let text = volume.stores.get(&file).await?.unwrap_or_default();
        serde_json::from_slice(&text).map_err(|cause| error!(Corrupt, "{file}: {cause}"))
    }

    /// Copies one of its files to this machine, and verifies it.
    pub async fn fetch(&self, volume: &Volume, number: usize, target: &Path) -> Result<()> {
        let file = self.files.get(number);
        let file = file.ok_or_else(|| error!(Corrupt, "{} lists too few files", self.name))?;
        let stored = volume.root.join(FOLDER).join(&file.stored);
        let (bytes, checksum) = summing(volume.stores.stream(&stored, file.size));
        volume.stores.put(&local(target), bytes).await?;
        if checksum() != file.checksum {
            fs::remove_file(target).at(target)?;
            bail!(Corrupt, "{stored}, the copy of {}, is damaged", file.path);
        }
        fs::set_permissions(target, fs::Permissions::from_mode(file.mode)).at(target)
    }
}

impl Volume {
    /// The names of its whole bundles, oldest first.
    pub(super) async fn bundles(&self) -> Result<Vec<String>> {
        let objects = self.stores.list(&self.root.join(FOLDER)).await?;
        Ok(objects.iter().filter_map(|it| Some(it.name.strip_suffix(MANIFEST)?.into())).collect())
    }

    /// Removes the unwanted files of bundles, whole or not, given their names.
    pub async fn remove_bundles(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut names = Vec::from_iter(self.list(FOLDER).await?.into_keys());
        names.retain(|name| is_unwanted(name));
        let paths = names.iter().map(|name| format!("{FOLDER}/{name}"));
        let (manifests, rest) = paths.partition(|path| path.ends_with(MANIFEST));
        self.remove(manifests).await?;
        self.remove(rest).await
    }
}
