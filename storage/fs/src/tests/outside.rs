use std::fs;
use std::os::unix::fs::symlink;

use skep_model::ErrorKind;

use super::*;

#[tokio::test]
async fn other_programs_changes_are_seen_and_never_mixed_in() {
    let warehouse = Warehouse::new().await;
    let table = warehouse.outside("t");
    let listed = insert(&warehouse.fs, &table, "a", "1").await;
    fs::write(listed.location.path(), "22").unwrap();
    fs::write(table.join("b").path(), "3").unwrap();
    assert_eq!(warehouse.contents(&table).await, ["a=22", "b=3"]);
    assert_eq!(read(&warehouse.fs, &listed).await.unwrap_err().kind, ErrorKind::Conflict);
}

#[tokio::test]
async fn the_data_folder_is_out_of_reach() {
    let warehouse = Warehouse::new().await;
    let (fs, at) = (&warehouse.fs, |path| warehouse.outside(path));
    let beside = insert(fs, &at("t"), "a", "1").await;
    assert_eq!(warehouse.contents(&at("")).await, ["t/a=1"]);
    symlink(warehouse.data(), at("link").path()).unwrap();
    symlink("../data/metastore.db", at("t/b").path()).unwrap();

    let snapshot = fs.snapshot().await.unwrap();
    let mut refusals = vec![snapshot.data_files(&at("t")).await.map(drop)];
    for inside in ["data", "data/volume", "t/../data/new/er", "link/volume", "link/new"].map(at) {
        refusals.push(snapshot.data_files(&inside).await.map(drop));
        refusals.push(fs.create(&inside).map(drop));
        let mut transaction = fs.begin("ann").await.unwrap();
        refusals.push(transaction.mkdir(&inside).await);
        refusals.push(transaction.delete(&inside).await.map(drop));
        refusals.push(transaction.rename(&beside.location, &inside).await);
    }
    let mut transaction = fs.begin("ann").await.unwrap();
    refusals.push(transaction.clear(&at(""), None).await);
    refusals.push(transaction.clear(&at("link"), None).await);
    refusals.push(transaction.delete(&at("")).await.map(drop));
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().kind, ErrorKind::Permission);
    }
}

#[tokio::test]
async fn links_are_followed_to_read_and_not_to_remove() {
    let warehouse = Warehouse::new().await;
    let [table, shared] = ["t", "shared"].map(|name| warehouse.outside(name));
    insert(&warehouse.fs, &table, "a", "1").await;
    insert(&warehouse.fs, &shared, "b", "2").await;
    symlink(shared.path(), table.join("link").path()).unwrap();
    assert_eq!(warehouse.contents(&table).await, ["a=1", "link/b=2"]);

    symlink(".", table.join("loop").path()).unwrap();
    let error = warehouse.fs.snapshot().await.unwrap().data_files(&table).await.unwrap_err();
    assert!(error.message.contains("loop links to a directory that holds it"), "{error}");

    overwrite(&warehouse.fs, &table, "3").await;
    assert_eq!(warehouse.contents(&table).await, ["000000_0=3"]);
    assert_eq!(warehouse.contents(&shared).await, ["b=2"]);
}

#[tokio::test]
async fn a_name_that_the_disk_refuses_fails_before_the_commit() {
    let warehouse = Warehouse::new().await;
    let long = warehouse.outside("t").join(&"p".repeat(256));
    let error = warehouse.fs.begin("ann").await.unwrap().mkdir(&long).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Limit);
}

#[tokio::test]
async fn a_staged_file_that_moves_with_its_directory_fails_the_write() {
    let warehouse = Warehouse::new().await;
    let (fs, [table, moved]) = (&warehouse.fs, ["t", "u"].map(|name| warehouse.outside(name)));
    insert(fs, &table, "a", "1").await;
    let file = stage(fs, &table, "b", "2").await;
    let mut transaction = fs.begin("ann").await.unwrap();
    transaction.rename(&table, &moved).await.unwrap();
    let added = transaction.add_files(&table, vec![file]).await;
    assert_eq!(added.unwrap_err().kind, ErrorKind::Conflict);
}
