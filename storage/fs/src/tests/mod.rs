mod blocks;
mod commits;
mod model;
mod outside;
mod recovery;
mod volumes;

use std::io::Write;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use skep_model::Result;
use tempfile::TempDir;

use crate::{Config, FileStatus, FileSystem, Location, StagedFile, disk};

/// Not a multiple of the checksums' chunk, so that blocks end inside chunks.
const BLOCK_SIZE: u64 = 50_000;

/// A data folder, with room beside it for outside locations.
pub(crate) struct Warehouse {
    pub folder: TempDir,
    pub fs: FileSystem,
}

impl Warehouse {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let fs = open(folder.path()).await.unwrap();
        Self { folder, fs }
    }

    /// The same folder as another process has it: nothing in memory is shared.
    pub async fn other_process(&self) -> FileSystem {
        open(self.folder.path()).await.unwrap()
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn outside(&self, path: &str) -> Location {
        Location::outside(self.folder.path().to_str().unwrap()).join(path)
    }

    /// A directory of each kind.
    fn both(&self) -> [Location; 2] {
        [Location::in_namespace("/t"), self.outside("t")]
    }

    pub fn blocks(&self) -> Vec<PathBuf> {
        blocks_in(&self.data().join("volume"))
    }

    /// The name and text of each data file.
    pub async fn contents(&self, directory: &Location) -> Vec<String> {
        let mut found = Vec::new();
        let snapshot = self.fs.snapshot().await.unwrap();
        for file in snapshot.data_files(directory).await.unwrap() {
            let text = String::from_utf8(read(&self.fs, &file).await.unwrap()).unwrap();
            found.push(format!("{}={text}", file.location.relative_to(directory).unwrap()));
        }
        found
    }
}

fn blocks_in(volume: &Path) -> Vec<PathBuf> {
    let blocks =
        crate::block::shards().flat_map(|shard| disk::entries(&volume.join(shard)).unwrap());
    let mut blocks: Vec<_> = blocks.map(|(_, path)| path).collect();
    blocks.sort();
    blocks
}

async fn open(folder: &Path) -> Result<FileSystem> {
    FileSystem::open(Config { block_size: BLOCK_SIZE, ..Config::new(folder.join("data")) }).await
}

pub(crate) async fn stage(
    fs: &FileSystem,
    directory: &Location,
    name: &str,
    bytes: impl AsRef<[u8]>,
) -> StagedFile {
    let mut writer = fs.create(directory).unwrap();
    writer.write_all(bytes.as_ref()).unwrap();
    writer.finish(name).await.unwrap()
}

pub(crate) async fn insert(
    fs: &FileSystem,
    directory: &Location,
    name: &str,
    bytes: impl AsRef<[u8]>,
) -> FileStatus {
    commit(fs, directory, stage(fs, directory, name, bytes).await).await
}

async fn commit(fs: &FileSystem, directory: &Location, file: StagedFile) -> FileStatus {
    let mut transaction = fs.begin("ann").await.unwrap();
    let placed = transaction.add_files(directory, vec![file]).await.unwrap();
    transaction.commit().await.unwrap();
    fs.snapshot().await.unwrap().status(&placed[0]).await.unwrap().unwrap()
}

async fn overwrite(fs: &FileSystem, directory: &Location, text: &str) {
    let file = stage(fs, directory, "000000_0", text).await;
    let mut transaction = fs.begin("ann").await.unwrap();
    transaction.clear(directory, None).await.unwrap();
    transaction.add_files(directory, vec![file]).await.unwrap();
    transaction.commit().await.unwrap();
}

async fn read(fs: &FileSystem, file: &FileStatus) -> Result<Vec<u8>> {
    Ok(fs.read(file)?.try_collect::<Vec<_>>().await?.concat())
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    let rng_seed = RngSeed::Fixed(7);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}
