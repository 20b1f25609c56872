use std::fs;

use proptest::collection::vec;
use skep_model::ErrorKind;

use super::blocks::noise;
use super::*;
use crate::{Attributes, Health, Layout, Scrub};

const CHECK: Scrub = Scrub { verify: true, repair: false, find_unknown: false };
const REPAIR: Scrub = Scrub { verify: true, repair: true, find_unknown: false };
const VOLUMES: [&str; 3] = ["data/volume", "b", "c"];

impl Warehouse {
    pub(super) async fn with_three_volumes() -> Self {
        let warehouse = Self::new().await;
        for name in &VOLUMES[1..] {
            warehouse.fs.add_volume(&warehouse.outside(name)).await.unwrap();
        }
        warehouse
    }

    fn copies(&self) -> Vec<PathBuf> {
        VOLUMES.iter().flat_map(|name| blocks_in(&self.folder.path().join(name))).collect()
    }

    fn lose(&self, volume: &str) {
        fs::rename(self.folder.path().join(volume), self.folder.path().join("lost")).unwrap();
    }

    async fn put(&self, name: &str, bytes: &[u8], replication: u16) -> FileStatus {
        let directory = Location::in_namespace("/t");
        let layout = Layout { replication: Some(replication), ..Layout::default() };
        let mut writer = self.fs.create_with(&directory, layout).unwrap();
        writer.write_all(bytes).unwrap();
        commit(&self.fs, &directory, writer.finish(name).await.unwrap()).await
    }

    async fn health(&self, options: Scrub) -> Health {
        self.fs.fsck("/", options).await.unwrap().health
    }
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = at % bytes.len();
    bytes[at] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

#[test]
fn any_damage_to_one_volume_is_read_past_and_mended() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let warehouse = runtime.block_on(Warehouse::with_three_volumes());
    let bytes = noise(430_000);
    let file = runtime.block_on(warehouse.put("a", &bytes, 2));
    let check = |(volume, harms): (usize, Vec<(usize, u8, usize)>)| {
        for (block, harm, at) in harms {
            let blocks = blocks_in(&warehouse.folder.path().join(VOLUMES[volume]));
            match blocks.get(block % blocks.len().max(1)) {
                Some(block) if harm == 0 => fs::remove_file(block).unwrap(),
                Some(block) if harm == 1 => fs::write(block, "cut").unwrap(),
                Some(block) => flip(block, at),
                None => {}
            }
        }
        runtime.block_on(async {
            assert!(read(&warehouse.fs, &file).await.unwrap() == bytes);
            assert!(warehouse.health(REPAIR).await.is_healthy());
            assert!(warehouse.health(CHECK).await.is_healthy());
        });
        assert_eq!(warehouse.copies().len(), 18);
        Ok(())
    };
    seeded(6).run(&(0..3usize, vec((0..9usize, 0..4u8, 0..60_000usize), 1..6)), check).unwrap();
}

#[tokio::test]
async fn copies_that_are_damaged_in_different_places_make_a_whole() {
    let warehouse = Warehouse::with_three_volumes().await;
    let bytes = noise(50_000);
    let file = warehouse.put("a", &bytes, 2).await;
    let copies = warehouse.copies();
    for (copy, at) in [(0, 1), (1, 20_000), (0, 40_000)] {
        flip(&copies[copy], at);
    }
    assert_eq!(warehouse.fs.fsck("/t", CHECK).await.unwrap().weak, ["/t/a"]);
    assert!(read(&warehouse.fs, &file).await.unwrap() == bytes);
    warehouse.fs.repair_requested().await.unwrap();
    assert!(warehouse.health(CHECK).await.is_healthy());

    copies.iter().for_each(|copy| flip(copy, 7));
    let error = read(&warehouse.fs, &file).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Corrupt);
    assert!(error.message.starts_with("hdfs:///t/a: no good copy of block"), "{error}");
    assert_eq!(warehouse.fs.fsck("/", REPAIR).await.unwrap().lost, ["/t/a"]);
    assert_eq!(warehouse.copies(), copies);
}

#[tokio::test]
async fn a_write_goes_round_a_volume_that_is_lost_in_the_middle() {
    let warehouse = Warehouse::with_three_volumes().await;
    let (table, bytes) = (Location::in_namespace("/t"), noise(900_000));
    let layout = Layout { replication: Some(2), block_size: Some(1 << 20) };
    let mut writers: Vec<_> =
        (0..8).map(|_| warehouse.fs.create_with(&table, layout).unwrap()).collect();
    writers.iter_mut().for_each(|writer| writer.write_all(&bytes[..400_000]).unwrap());
    warehouse.lose("b");
    for mut writer in writers {
        writer.write_all(&bytes[400_000..]).unwrap();
        let file = commit(&warehouse.fs, &table, writer.finish("a").await.unwrap()).await;
        assert!(read(&warehouse.fs, &file).await.unwrap() == bytes);
    }
    assert!(!warehouse.folder.path().join("b").exists());
    let other = warehouse.other_process().await;
    assert!(other.fsck("/", CHECK).await.unwrap().health.is_healthy());
}

#[tokio::test]
async fn setrep_adds_copies_and_keeps_a_sound_one() {
    let warehouse = Warehouse::with_three_volumes().await;
    let bytes = noise(120_000);
    let file = warehouse.put("a", &bytes, 1).await;
    let set = async |replication| {
        let mut transaction = warehouse.fs.begin("ann").await.unwrap();
        let new = Attributes { replication: Some(replication), ..Attributes::default() };
        transaction.set_attributes(&file.location, new).await.unwrap();
        transaction.commit().await.unwrap();
        warehouse.fs.repair_requested().await.unwrap();
        warehouse.copies()
    };
    let copies = set(5).await;
    assert_eq!(copies.len(), 9);
    copies[..6].iter().for_each(|copy| flip(copy, 0));
    assert_eq!(set(1).await.len(), 3);
    assert!(read(&warehouse.fs, &file).await.unwrap() == bytes);
}

#[tokio::test]
async fn a_drain_waits_for_writers_and_serves_readers() {
    let warehouse = Warehouse::new().await;
    let (fs, table) = (&warehouse.fs, Location::in_namespace("/t"));
    let dropped = insert(fs, &table, "a", "read by a query").await;
    let _lease = fs.snapshot().await.unwrap().lease();
    overwrite(fs, &table, "1").await;
    let late = stage(fs, &table, "late", "2").await;

    let (operator, first) = (warehouse.other_process().await, warehouse.outside(VOLUMES[0]));
    assert!(operator.drain_volume(&first).await.unwrap_err().message.contains("the last volume"));
    operator.add_volume(&warehouse.outside("b")).await.unwrap();
    let write = async {
        while !operator.volumes().await.unwrap().iter().any(|volume| volume.draining) {
            tokio::task::yield_now().await;
        }
        commit(fs, &table, late).await
    };
    tokio::join!(operator.drain_volume(&first), write).0.unwrap();

    assert_eq!(warehouse.blocks(), [] as [PathBuf; 0]);
    assert_eq!(warehouse.contents(&table).await, ["000000_0=1", "late=2"]);
    assert_eq!(read(fs, &dropped).await.unwrap(), b"read by a query");
    assert_eq!(fs.volumes().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_lost_volume_is_drained_only_once_no_file_needs_it() {
    let warehouse = Warehouse::with_three_volumes().await;
    warehouse.put("twice", &noise(500_000), 2).await;
    let once = warehouse.put("once", &noise(3_000_000), 1).await;
    warehouse.lose("b");
    let (fs, lost) = (&warehouse.fs, warehouse.outside("b"));
    assert!(fs.drain_volume(&lost).await.is_err());
    assert_eq!(fs.fsck("/", CHECK).await.unwrap().lost, ["/t/once"]);

    let mut transaction = fs.begin("ann").await.unwrap();
    transaction.delete(&once.location).await.unwrap();
    transaction.commit().await.unwrap();
    fs.drain_volume(&lost).await.unwrap();
    fs.collect().await.unwrap();
    assert_eq!(warehouse.copies().len(), 20);
}

#[tokio::test]
async fn only_an_empty_place_apart_from_the_others_becomes_a_volume() {
    let (warehouse, other) = (Warehouse::with_three_volumes().await, Warehouse::new().await);
    insert(&warehouse.fs, &warehouse.outside("used"), "a", "1").await;
    std::os::unix::fs::symlink("b", warehouse.folder.path().join("alias")).unwrap();
    for (place, cause) in [
        (warehouse.outside("used"), "is not empty"),
        (warehouse.outside("b/00/x"), "overlaps"),
        (warehouse.outside(""), "overlaps"),
        (warehouse.outside("alias"), "is the volume"),
        (other.outside(VOLUMES[0]), "has warehouse id"),
    ] {
        let error = warehouse.fs.add_volume(&place).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    let snapshot = warehouse.fs.snapshot().await.unwrap();
    let refusal = snapshot.list(&warehouse.outside("alias/metastore")).await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Permission);
}
