use std::fs;

use super::blocks::noise;
use super::*;
use crate::{BackupOptions, Scrub};

async fn text_of(fs: &FileSystem) -> Vec<u8> {
    let table = Location::in_namespace("/t");
    let files = fs.snapshot().await.unwrap().data_files(&table).await.unwrap();
    read(fs, &files[0]).await.unwrap()
}

async fn restore(warehouse: &Warehouse, to: &str, name: Option<&str>) -> Result<FileSystem> {
    let data = warehouse.folder.path().join(to);
    FileSystem::restore(&data, &warehouse.outside("backups"), name, &[]).await?;
    FileSystem::open(Config::new(data)).await
}

#[tokio::test]
async fn a_checkpoint_keeps_its_blocks_and_newer_ones_are_set_aside() {
    let warehouse = Warehouse::new().await;
    let (fs, table) = (&warehouse.fs, Location::in_namespace("/t"));
    overwrite(fs, &table, "too old").await;
    fs.checkpoint().await.unwrap();
    overwrite(fs, &table, "kept").await;
    fs.checkpoint().await.unwrap();
    overwrite(fs, &table, "between").await;
    overwrite(fs, &table, "newest").await;
    fs.close().await;
    assert_eq!(warehouse.blocks().len(), 2);

    assert!(FileSystem::recover(&warehouse.data(), None).await.is_err());
    fs::remove_file(warehouse.data().join("metastore.db")).unwrap();
    let (_, report) = FileSystem::recover(&warehouse.data(), None).await.unwrap();
    assert!(report.health.is_healthy());
    assert_eq!(text_of(&warehouse.other_process().await).await, b"kept");
    let aside = disk::entries(&warehouse.data().join("volume/set-aside")).unwrap();
    assert!(aside.len() == 1 && fs::read(&aside[0].1).unwrap().starts_with(b"newest"));
}

#[tokio::test]
async fn one_sound_checkpoint_brings_back_a_lost_data_folder() {
    let warehouse = Warehouse::with_three_volumes().await;
    overwrite(&warehouse.fs, &Location::in_namespace("/t"), "rows").await;
    let name = warehouse.fs.checkpoint().await.unwrap();
    warehouse.fs.close().await;
    fs::remove_dir_all(warehouse.data()).unwrap();
    let image = warehouse.folder.path().join(format!("b/metastore/{name}.0"));
    fs::write(&image, noise(image.metadata().unwrap().len() as usize)).unwrap();

    let recover = async |volume| {
        FileSystem::recover(&warehouse.data(), Some(&warehouse.outside(volume))).await
    };
    assert!(recover("b").await.unwrap_err().message.contains("is damaged"));
    assert_eq!(recover("c").await.unwrap().1.weak, ["/t/000000_0"]);
    let fs = warehouse.other_process().await;
    assert_eq!(text_of(&fs).await, b"rows");
    assert!(fs.add_volume(&warehouse.outside("data/volume")).await.unwrap().is_healthy());
}

#[tokio::test]
async fn backups_are_incremental_and_each_restores() {
    let warehouse = Warehouse::new().await;
    let (fs, table) = (&warehouse.fs, Location::in_namespace("/t"));
    let place = warehouse.outside("backups");
    insert(fs, &Location::in_namespace("/still"), "a", noise(120_000)).await;
    overwrite(fs, &table, "first").await;
    fs::create_dir(warehouse.data().join("keys")).unwrap();
    fs::write(warehouse.data().join("keys/signing"), "key").unwrap();
    let first = fs.backup(&place, BackupOptions::default()).await.unwrap();
    overwrite(fs, &table, "second").await;
    let second = fs.backup(&place, BackupOptions::default()).await.unwrap();
    assert_eq!([first.copied_blocks, second.copied_blocks, second.blocks], [4, 1, 4]);

    assert_eq!(
        text_of(&restore(&warehouse, "old", Some(&first.name)).await.unwrap()).await,
        b"first"
    );
    let restored = restore(&warehouse, "new", None).await.unwrap();
    assert_eq!(text_of(&restored).await, b"second");
    assert_eq!(fs::read(warehouse.folder.path().join("new/keys/signing")).unwrap(), b"key");
    let report = restored.fsck("/", Scrub { verify: true, ..Scrub::default() }).await.unwrap();
    assert!(report.health.is_healthy() && report.health.blocks == 4);
    let refusal = restored.backup(&place, BackupOptions::default()).await.unwrap_err();
    assert!(refusal.message.contains("has warehouse id"), "{refusal}");
    assert!(restore(&warehouse, "new", None).await.is_err());

    fs.backup(&place, BackupOptions { keep: 2.try_into().ok(), verify: false }).await.unwrap();
    assert_eq!(blocks_in(Path::new(place.path())).len(), 4);
    let refusal = restore(&warehouse, "gone", Some(&first.name)).await.unwrap_err();
    assert!(refusal.message.contains(&second.name), "{refusal}");
    // The key was copied once, by the backup that is gone.
    restore(&warehouse, "last", None).await.unwrap();
    assert_eq!(fs::read(warehouse.folder.path().join("last/keys/signing")).unwrap(), b"key");
    assert_eq!(disk::entries(place.join("metastore").path().as_ref()).unwrap().len(), 7);
}

#[tokio::test]
async fn a_damaged_backup_never_opens_and_can_be_mended() {
    let warehouse = Warehouse::new().await;
    let place = warehouse.outside("backups");
    overwrite(&warehouse.fs, &Location::in_namespace("/t"), "rows").await;
    warehouse.fs.backup(&place, BackupOptions::default()).await.unwrap();
    fs::write(&blocks_in(Path::new(place.path()))[0], "rubbish!").unwrap();
    assert!(restore(&warehouse, "a", None).await.unwrap_err().message.contains("checksum"));
    assert!(FileSystem::open(Config::new(warehouse.folder.path().join("a"))).await.is_err());

    warehouse.fs.backup(&place, BackupOptions { keep: None, verify: true }).await.unwrap();
    assert_eq!(text_of(&restore(&warehouse, "b", None).await.unwrap()).await, b"rows");
}
