//! Making a warehouse from a backup, and giving one that has lost its metastore its checkpoint.
//!
//! The metastore is put in place last, so a restore that is cut short leaves nothing that opens.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::slice::from_ref;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use skep_metastore::{Metastore, now};
use skep_model::{Result, bail, error};

use super::backup::{BACKUP, PARALLEL_BLOCKS, SEGMENTS, segments_of};
use super::bundle::{Bundle, IMAGE};
use super::checkpoint::Kept;
use super::{Report, Scrub};
use crate::block::Block;
use crate::disk::{self, AtPath, if_found};
use crate::outside::local;
use crate::settings::{SETTINGS_FILE, Settings};
use crate::stores::Stores;
use crate::volume::{Volume, Volumes, ids_at, ranked, stored_bytes};
use crate::{Config, FileSystem, Location};

/// The volumes of a data folder that has no metastore, for a warehouse of this id.
async fn prepare(data: &Path, warehouse: &str) -> Result<Volumes> {
    if Metastore::exists(data) {
        return Err(error!(AlreadyExists, "{} already has a metastore", data.display())
            .with_hint("name a new folder, or if metastore.db is damaged, move it away"));
    }
    let stores = Stores::new(Settings::read(data)?);
    stores.mkdir(&local(&std::path::absolute(data)?)).await?;
    Volumes::new(&data.canonicalize().at(data)?, warehouse, stores)
}

async fn adopt(volumes: &Volumes, image: &Path, new_id: Option<&str>) -> Result<FileSystem> {
    Metastore::adopt_image(image, &volumes.data, new_id).await?;
    FileSystem::open(Config::new(&volumes.data)).await
}

impl FileSystem {
    /// Makes a new warehouse, with an id of its own, from the newest backup at `root` or from the
    /// one that is named. Its blocks go to `places`, or else into the data folder. Tells which
    /// backup it was.
    pub async fn restore(
        data: &Path,
        root: &Location,
        name: Option<&str>,
        places: &[Location],
    ) -> Result<String> {
        let volumes = prepare(data, &uuid::Uuid::new_v4().to_string()).await?;
        let is_allowed = |name: &str| [SETTINGS_FILE, "lost+found"].contains(&name);
        if let Some((other, _)) = disk::entries(data)?.iter().find(|(name, _)| !is_allowed(name)) {
            bail!(AlreadyExists, "{} is not empty: it holds {other}", data.display());
        }
        let source = volumes.describe(BACKUP.into(), root)?;
        let bundle = choose_backup(&source, name).await?;

        let mut records = Vec::new();
        for place in places {
            let volume = volumes.describe(uuid::Uuid::new_v4().simple().to_string(), place)?;
            volume.format_empty().await?;
            records.push(volume.record.clone());
        }
        match places {
            [] => volumes.known()[0].format().await?,
            _ => volumes.save(&records)?,
        }
        let filled = fill(&volumes, &source, &bundle).await;
        let image =
            filled.map_err(|e| e.with_hint("empty the new folder and volumes to try again"))?;
        adopt(&volumes, &image, Some(&volumes.warehouse)).await?.close().await;
        Ok(bundle.name)
    }

    /// Gives a data folder the newest checkpoint on its volumes as its metastore, and sets newer
    /// blocks aside. If the whole folder is lost, `volume` says where to look. Tells the
    /// checkpoint's name.
    pub async fn recover(data: &Path, volume: Option<&Location>) -> Result<(String, Report)> {
        let volumes = prepare(data, "").await?;
        let lock = File::create(volumes.data.join("server.lock")).at(data)?;
        if lock.try_lock().is_err() {
            bail!(Conflict, "a server is running on {}: stop it first", data.display());
        }
        let mut sources = volumes.known().to_vec();
        if let Some(root) = volume {
            if ids_at(&volumes.stores, root).await?.is_some_and(|[_, id]| id == BACKUP) {
                bail!(Invalid, "{root} holds backups, which are restored without --checkpoint");
            }
            sources = vec![volumes.describe(String::new(), root)?];
        }
        let image = volumes.spool()?.join("recovered.db");
        let bundle = fetch_newest(&sources, &image).await?;
        if volume.is_some() {
            volumes.save(&bundle.volumes)?;
        }
        // A dead writer's files that were committed after the checkpoint would pass for garbage.
        let leases = volumes.data.join("leases");
        if_found(fs::remove_dir_all(&leases)).at(&leases)?;
        disk::remove(&volumes.data.join("generation"))?;
        Kept { generations: vec![bundle.generation], time: now() }.save(&volumes.data)?;

        let fs = adopt(&volumes, &image, None).await?;
        let report = fs.fsck("/", Scrub { find_unknown: true, ..Scrub::REPAIR }).await;
        fs.close().await;
        Ok((bundle.name, report?))
    }
}

async fn choose_backup(source: &Volume, name: Option<&str>) -> Result<Bundle> {
    if ids_at(&source.stores, &source.root).await?.is_none_or(|[_, id]| id != BACKUP) {
        bail!(NotFound, "{source} holds no backups");
    }
    let names = source.bundles().await?;
    match names.iter().rfind(|found| name.is_none_or(|name| name == *found)) {
        Some(name) => Bundle::read(source, name).await,
        None => bail!(NotFound, "{source} has no such backup; it has [{}]", names.join(", ")),
    }
}

/// Copies a backup's blocks and files, and tells where its image now is.
async fn fill(volumes: &Volumes, source: &Arc<Volume>, bundle: &Bundle) -> Result<PathBuf> {
    let (spool, targets) = (volumes.spool()?, &volumes.active()?);
    let segments = segments_of(bundle, source, &spool).await?;
    let blocks = segments.iter().flat_map(|(it, copies)| Block::all(it).map(move |b| (b, *copies)));
    let copy = |(block, copies): (Block, u16)| async move {
        for target in ranked(targets, &block).into_iter().take(copies.into()) {
            target.put(&block, stored_bytes(from_ref(source), &block)).await?;
        }
        Result::<()>::Ok(())
    };
    stream::iter(blocks).map(copy).buffer_unordered(PARALLEL_BLOCKS).try_collect::<()>().await?;

    let data = local(&volumes.data);
    for (number, file) in bundle.files.iter().enumerate().skip(SEGMENTS + 1) {
        let target = data.join(&file.path);
        if !data.contains(&target) {
            bail!(Corrupt, "the backup names {}, which is not in a data folder", file.path);
        }
        // Settings that were put there for the restore stay.
        if !Path::new(target.path()).exists() {
            bundle.fetch(source, number, target.path().as_ref()).await?;
        }
    }
    let image = spool.join("restored.db");
    bundle.fetch(source, IMAGE, &image).await.map(|()| image)
}

/// Fetches the image of the newest checkpoint that has a sound copy.
async fn fetch_newest(volumes: &[Arc<Volume>], image: &Path) -> Result<Bundle> {
    let (mut found, mut failure) = (Vec::new(), error!(NotFound, "no volume has a checkpoint"));
    for volume in volumes {
        match volume.bundles().await {
            Ok(names) => found.extend(names.into_iter().map(|name| (name, volume))),
            Err(error) => failure = error,
        }
    }
    found.sort_by(|a, b| b.0.cmp(&a.0));
    for (name, volume) in found {
        let fetch = async {
            let bundle = Bundle::read(volume, &name).await?;
            bundle.fetch(volume, IMAGE, image).await.map(|()| bundle)
        };
        match fetch.await {
            Ok(bundle) => return Ok(bundle),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
