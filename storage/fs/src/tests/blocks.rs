use std::fs;

use object_store::ObjectStoreExt;
use proptest::collection::vec;
use skep_model::{Error, ErrorKind};

use super::*;
use crate::object_location;

pub(super) fn noise(len: usize) -> Vec<u8> {
    (0..len as u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 23) as u8).collect()
}

#[test]
fn any_range_reads_back_however_it_was_written() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let warehouse = runtime.block_on(Warehouse::new());
    let (fs, store) = (&warehouse.fs, warehouse.fs.object_store());
    let sizes = vec![0, 1, 999, 16_383, 16_384, 49_999, 50_000, 300_000];
    let cases = (vec(proptest::sample::select(sizes), 0..5), vec(0.0..=1.0f64, 6), 0..2usize);
    let check = |(writes, points, kind): (Vec<usize>, Vec<f64>, usize)| {
        runtime.block_on(async {
            let (directory, bytes) = (&warehouse.both()[kind], noise(writes.iter().sum()));
            let mut writer = fs.create(directory).unwrap();
            for len in writes {
                writer.write_all(&bytes[writer.size() as usize..][..len]).unwrap();
            }
            let file = commit(fs, directory, writer.finish("a %41#?é.gz").await.unwrap()).await;
            assert!(read(fs, &file).await.unwrap() == bytes);

            let object = file.object_meta().location;
            assert_eq!(object.extension(), Some("gz"));
            assert_eq!(object_location(&object), Some(file.location));
            let points: Vec<_> = points.iter().map(|p| (p * bytes.len() as f64) as u64).collect();
            let ranges: Vec<_> =
                points.windows(2).map(|p| p[0].min(p[1])..p[0].max(p[1])).collect();
            let found = store.get_ranges(&object, &ranges).await.unwrap();
            assert_eq!(found.len(), ranges.len());
            for (range, found) in ranges.into_iter().zip(found) {
                assert!(found == bytes[range.start as usize..range.end as usize]);
                assert!(
                    range.is_empty() || store.get_range(&object, range).await.unwrap() == found
                );
            }
        });
        Ok(())
    };
    seeded(48).run(&cases, check).unwrap();
}

#[tokio::test]
async fn a_long_file_streams_whole() {
    let folder = TempDir::new().unwrap();
    let fs = FileSystem::open(Config::new(folder.path())).await.unwrap();
    let bytes = noise((5 << 20) + 3);
    let file = insert(&fs, &Location::in_namespace("/t"), "a", &bytes).await;
    assert!(read(&fs, &file).await.unwrap() == bytes);
    let tail = fs.object_store().get_range(&file.object_meta().location, 7..u64::MAX).await;
    assert!(tail.unwrap() == bytes[7..]);
}

#[tokio::test]
async fn damage_to_a_block_names_its_file() {
    let warehouse = Warehouse::new().await;
    let file = insert(&warehouse.fs, &Location::in_namespace("/t"), "a", noise(120_000)).await;
    let (store, object) = (warehouse.fs.object_store(), file.object_meta().location);
    let blocks = warehouse.blocks();
    let sound = fs::read(&blocks[1]).unwrap();
    let flipped = |at: usize| {
        let mut bytes = sound.clone();
        bytes[at] ^= 1;
        Some(bytes)
    };
    let (truncated, misplaced) = (Some(sound[1..].to_vec()), fs::read(&blocks[0]).ok());
    for damaged in [flipped(0), flipped(49_999), flipped(50_001), truncated, misplaced, None] {
        match damaged {
            Some(bytes) => fs::write(&blocks[1], bytes).unwrap(),
            None => fs::remove_file(&blocks[1]).unwrap(),
        }
        let error = Error::from(
            store
                .get_range(&object, 50_010..99_000)
                .await
                .and(store.get_range(&object, 99_990..100_010).await)
                .unwrap_err(),
        );
        assert_eq!(error.kind, ErrorKind::Corrupt);
        assert!(error.message.starts_with("hdfs:///t/a: "), "{error}");
        assert!(store.get_range(&object, 100_000..120_000).await.is_ok());
    }
}

#[tokio::test]
async fn readers_of_any_process_keep_their_files() {
    let warehouse = Warehouse::new().await;
    let (table, other) = (Location::in_namespace("/t"), warehouse.other_process().await);
    overwrite(&other, &table, "first").await;
    overwrite(&other, &table, "second").await;
    let snapshot = warehouse.fs.snapshot().await.unwrap();
    let (files, lease) = (snapshot.data_files(&table).await.unwrap(), snapshot.lease());
    drop(snapshot);

    overwrite(&other, &table, "third").await;
    other.collect().await.unwrap();
    assert_eq!(warehouse.blocks().len(), 2);
    assert_eq!(read(&warehouse.fs, &files[0]).await.unwrap(), b"second");

    drop(lease);
    other.collect().await.unwrap();
    assert_eq!(warehouse.blocks().len(), 1);
    assert_eq!(warehouse.contents(&table).await, ["000000_0=third"]);
    assert_eq!(other.snapshot().await.unwrap().released_segments().await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_race_overwrites_and_collection() {
    let warehouse = Warehouse::new().await;
    let table = Location::in_namespace("/t");
    overwrite(&warehouse.fs, &table, "rows").await;
    let (other, directory) = (warehouse.other_process().await, table.clone());
    let writer = tokio::spawn(async move {
        for _ in 0..50 {
            overwrite(&other, &directory, "rows").await;
            other.collect().await.unwrap();
        }
    });
    while !writer.is_finished() {
        assert_eq!(warehouse.contents(&table).await, ["000000_0=rows"]);
    }
    writer.await.unwrap();
}

#[tokio::test]
async fn only_a_dead_writers_uncommitted_files_are_collected() {
    let warehouse = Warehouse::new().await;
    let [table, outside] = warehouse.both();
    let (live, dying) = (&warehouse.fs, warehouse.other_process().await);
    let pending = stage(live, &table, "live", "1").await;
    let mut lost = [stage(&dying, &table, "x", "2").await, stage(&dying, &outside, "x", "3").await];
    insert(&dying, &table, "committed", "4").await;
    for file in &mut lost {
        file.draft.keep = true;
        file.draft.lease.abandon();
    }
    drop(lost);
    let beside_data = || disk::entries(warehouse.folder.path()).unwrap().len() - 1;
    assert_eq!((warehouse.blocks().len(), beside_data()), (3, 1));

    warehouse.other_process().await.collect().await.unwrap();
    assert_eq!((warehouse.blocks().len(), beside_data()), (2, 0));
    commit(live, &table, pending).await;
    assert_eq!(warehouse.contents(&table).await, ["committed=4", "live=1"]);
}

#[tokio::test]
async fn a_volume_and_a_metastore_start_only_together() {
    let (ours, theirs) = (Warehouse::new().await, Warehouse::new().await);
    insert(&ours.fs, &Location::in_namespace("/t"), "a", "1").await;
    ours.fs.close().await;
    let refusal = async || open(ours.folder.path()).await.unwrap_err().message;
    let (volume, aside) = (ours.data().join("volume"), ours.folder.path().join("aside"));

    fs::rename(&volume, &aside).unwrap();
    assert!(refusal().await.contains("is missing"));
    fs::rename(theirs.data().join("volume"), &volume).unwrap();
    assert!(refusal().await.contains(theirs.fs.metastore().warehouse_id()));

    fs::remove_dir_all(ours.data()).unwrap();
    fs::create_dir(ours.data()).unwrap();
    fs::rename(&aside, &volume).unwrap();
    assert!(refusal().await.contains("has lost its metastore"));
    assert_eq!(ours.blocks().len(), 1);
}
