use skep_model::ErrorKind;

use super::*;
use crate::file_system::PARALLEL_SYNCS;

#[tokio::test]
async fn a_commit_waits_until_its_files_are_synced() {
    let warehouse = Warehouse::new().await;
    let fs = &warehouse.fs;
    for table in warehouse.both() {
        let disk_is_busy = fs.0.syncs.acquire_many(PARALLEL_SYNCS as u32).await.unwrap();
        let file = stage(fs, &table, "a", "1").await;
        let mut transaction = fs.begin("ann").await.unwrap();
        transaction.add_files(&table, vec![file]).await.unwrap();
        let commit = tokio::spawn(transaction.commit());
        for _ in 0..50 {
            assert!(warehouse.contents(&table).await.is_empty() && !commit.is_finished());
        }
        drop(disk_is_busy);
        commit.await.unwrap().unwrap();
        assert_eq!(warehouse.contents(&table).await, ["a=1"]);
    }
}

#[tokio::test]
async fn a_failed_sync_fails_the_commit() {
    let warehouse = Warehouse::new().await;
    let (fs, table) = (&warehouse.fs, Location::in_namespace("/t"));
    let disk_is_busy = fs.0.syncs.acquire_many(PARALLEL_SYNCS as u32).await.unwrap();
    let file = stage(fs, &table, "a", "1").await;
    std::fs::remove_file(&warehouse.blocks()[0]).unwrap();
    drop(disk_is_busy);
    let mut transaction = fs.begin("ann").await.unwrap();
    transaction.add_files(&table, vec![file]).await.unwrap();
    assert_eq!(transaction.commit().await.unwrap_err().kind, ErrorKind::Io);
    assert_eq!(fs.snapshot().await.unwrap().status(&table).await.unwrap(), None);
}

#[tokio::test]
async fn an_abandoned_write_leaves_nothing() {
    let warehouse = Warehouse::new().await;
    let fs = &warehouse.fs;
    for table in warehouse.both() {
        overwrite(fs, &table, "old").await;
        fs.create(&table).unwrap().write_all(&[0; 400_000]).unwrap();
        let file = stage(fs, &table, "000000_0", "new").await;
        let mut transaction = fs.begin("ann").await.unwrap();
        transaction.clear(&table, None).await.unwrap();
        transaction.add_files(&table.join("p=1"), vec![file]).await.unwrap();
        transaction.put_record("test", "done", &true).await.unwrap();
        drop(transaction);
        assert_eq!(warehouse.contents(&table).await, ["000000_0=old"]);
        assert_eq!(
            fs.snapshot().await.unwrap().record::<bool>("test", "done").await.unwrap(),
            None
        );
    }
    assert_eq!(warehouse.blocks().len(), 1);
    assert_eq!(disk::entries(&warehouse.folder.path().join("t")).unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn simultaneous_inserts_all_land_under_hives_names() {
    let folder = TempDir::new().unwrap();
    let outside = Location::outside(folder.path().join("t").to_str().unwrap());
    let tables = [Location::in_namespace("/t"), outside];
    let tasks = [(); 8].map(|()| {
        let (folder, tables) = (folder.path().to_owned(), tables.clone());
        tokio::spawn(async move {
            let fs = open(&folder).await.unwrap();
            for table in &tables {
                insert(&fs, table, "000000_0.gz", "x").await;
            }
            fs.close().await;
        })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    let warehouse = Warehouse { fs: open(folder.path()).await.unwrap(), folder };
    let copies = (1..8).map(|n| format!("000000_0_copy_{n}.gz=x"));
    let expected: Vec<_> = ["000000_0.gz=x".to_owned()].into_iter().chain(copies).collect();
    for table in &tables {
        assert_eq!(warehouse.contents(table).await, expected);
    }
}

#[tokio::test]
async fn an_overwrite_conflicts_with_changes_since_its_snapshot() {
    let warehouse = Warehouse::new().await;
    let fs = &warehouse.fs;
    for table in warehouse.both() {
        let [changed, emptied, spared] = ["p=1", "p=2", "p=11"].map(|name| table.join(name));
        for partition in [&changed, &emptied, &spared] {
            insert(fs, partition, "a", "1").await;
        }
        let since = fs.snapshot().await.unwrap().lease();
        insert(fs, &changed, "a", "2").await;
        let mut transaction = fs.begin("ann").await.unwrap();
        transaction.delete(&emptied.join("a")).await.unwrap();
        transaction.commit().await.unwrap();

        for directory in [&changed, &emptied, &table] {
            let cleared = fs.begin("ann").await.unwrap().clear(directory, Some(&since)).await;
            assert_eq!(cleared.unwrap_err().kind, ErrorKind::Conflict, "{directory}");
        }
        // Its own changes are no conflict.
        let files = [stage(fs, &table, "b", "3").await, stage(fs, &table, "a", "4").await];
        let mut transaction = fs.begin("ann").await.unwrap();
        for file in files {
            transaction.clear(&spared, Some(&since)).await.unwrap();
            transaction.add_files(&spared, vec![file]).await.unwrap();
        }
        transaction.commit().await.unwrap();
        assert_eq!(warehouse.contents(&table).await, ["p=1/a=1", "p=1/a_copy_1=2", "p=11/a=4"]);
    }
}

#[tokio::test]
async fn hidden_names_are_neither_read_nor_overwritten() {
    let warehouse = Warehouse::new().await;
    let fs = &warehouse.fs;
    for table in warehouse.both().map(|parent| parent.join("_t")) {
        let marker = insert(fs, &table, "_SUCCESS", "").await;
        insert(fs, &table.join(".tmp"), "a", "1").await;
        let data = insert(fs, &table.join("HIVE_UNION_SUBDIR_1"), "a", "2").await;
        assert_eq!(warehouse.contents(&table).await, ["HIVE_UNION_SUBDIR_1/a=2"]);
        assert_eq!(warehouse.contents(&data.location).await, ["=2"]);
        overwrite(fs, &table, "3").await;
        assert_eq!(warehouse.contents(&table).await, ["000000_0=3"]);
        assert!(fs.snapshot().await.unwrap().status(&marker.location).await.unwrap().is_some());
    }
}

#[tokio::test]
async fn files_cross_between_the_kinds_of_location() {
    let warehouse = Warehouse::new().await;
    let (fs, [inside, outside]) = (&warehouse.fs, warehouse.both());
    commit(fs, &inside, stage(fs, &outside, "a", "1").await).await;
    commit(fs, &outside, stage(fs, &inside, "a", "2").await).await;
    for (from, to) in
        [(&inside, &outside), (&outside, &outside.join("../u")), (&outside.join("../u"), &inside)]
    {
        let mut transaction = fs.begin("ann").await.unwrap();
        let files = transaction.view().glob(&from.join("{a,b}*")).await.unwrap();
        transaction.move_into(&files, to).await.unwrap();
        transaction.commit().await.unwrap();
        assert!(warehouse.contents(from).await.is_empty());
        assert_eq!(warehouse.contents(to).await, ["a=2", "a_copy_1=1"]);
    }
    fs.collect().await.unwrap();
    assert_eq!(warehouse.blocks().len(), 2);
}

#[tokio::test]
async fn many_directories_are_listed_together() {
    let warehouse = Warehouse::new().await;
    let (fs, [table, outside]) = (&warehouse.fs, warehouse.both());
    let mut directories: Vec<_> = (0..1200).map(|n| table.join(&format!("p={n}"))).collect();
    directories[7] = outside;
    let mut files = Vec::new();
    for (n, directory) in directories.iter().enumerate().step_by(7) {
        files.push((directory, stage(fs, directory, "a", vec![0; n]).await));
    }
    let mut transaction = fs.begin("ann").await.unwrap();
    for (directory, file) in files {
        transaction.add_files(directory, vec![file]).await.unwrap();
    }
    transaction.commit().await.unwrap();

    let snapshot = fs.snapshot().await.unwrap();
    let expected: Vec<_> = (0..1200).map(|n| Vec::from_iter((n % 7 == 0).then_some(n))).collect();
    for _cached in [false, true] {
        let listed = snapshot.data_files_of(&directories).await.unwrap();
        let sizes = listed.iter().map(|files| files.iter().map(|f| f.size).collect::<Vec<_>>());
        assert_eq!(sizes.collect::<Vec<_>>(), expected);
    }
}
