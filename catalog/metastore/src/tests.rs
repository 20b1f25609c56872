use std::os::unix::fs::PermissionsExt;

use skep_model::{Column, Database, ErrorKind, HiveType, Partition, Table, TableName};
use tempfile::TempDir;

use crate::{Metastore, PartitionValues, User};

async fn open() -> (TempDir, Metastore) {
    let folder = TempDir::new().unwrap();
    let store = Metastore::open(folder.path()).await.unwrap();
    (folder, store)
}

fn table(name: &str) -> Table {
    Table {
        name: TableName::new("default", name),
        columns: vec![Column::new("a", HiveType::Int)],
        partition_columns: ["p", "q"].map(|name| Column::new(name, HiveType::String)).into(),
        location: Some(format!("hdfs:///{name}")),
        owner: "ann".into(),
        ..Table::default()
    }
}

fn values(values: &[Option<&str>]) -> PartitionValues {
    values.iter().map(|value| value.map(String::from)).collect()
}

fn partition(values: PartitionValues) -> Partition {
    let Table { format, columns, .. } = table("t");
    Partition { location: format!("hdfs:///t/{values:?}"), values, format, columns, created: 2 }
}

async fn create(store: &Metastore, table: &Table) {
    let transaction = store.begin().await.unwrap();
    transaction.create_table(table).await.unwrap();
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn only_commits_outlive_the_process() {
    let (folder, store) = open().await;
    let user = User {
        name: "ann".into(),
        verifier: Some(crate::Verifier::new("v")),
        groups: vec!["g".into()],
    };
    let transaction = store.begin().await.unwrap();
    transaction.create_table(&table("kept")).await.unwrap();
    transaction.put_user(&user).await.unwrap();
    transaction.put_record("macros", "m", &[1, 2]).await.unwrap();
    transaction.commit().await.unwrap();
    store.begin().await.unwrap().create_table(&table("lost")).await.unwrap();
    store.close().await;

    let reopened = Metastore::open(folder.path()).await.unwrap();
    assert_eq!(reopened.warehouse_id(), store.warehouse_id());
    let snapshot = reopened.snapshot().await.unwrap();
    assert_eq!(snapshot.tables("default").await.unwrap(), [table("kept").into()]);
    assert_eq!(snapshot.user("ann").await.unwrap(), Some(user));
    assert_eq!(snapshot.records("macros").await.unwrap(), [("m".to_owned(), [1, 2])]);
    assert_eq!(snapshot.record::<()>("other", "m").await.unwrap(), None);
}

#[tokio::test]
async fn the_cache_follows_other_processes_and_snapshots_do_not() {
    let (folder, store) = open().await;
    let (t, u) = (table("t"), table("u"));
    create(&store, &t).await;
    let before = store.snapshot().await.unwrap();
    assert!(before.table(&t.name).await.unwrap().is_some());

    let other = Metastore::open(folder.path()).await.unwrap();
    let transaction = other.begin().await.unwrap();
    transaction.alter_table(&t.name, &u).await.unwrap();
    transaction.commit().await.unwrap();

    assert_eq!(before.table_names("default").await.unwrap(), ["t"]);
    let id = before.table_id(&t.name).await.unwrap();
    let after = store.snapshot().await.unwrap();
    assert_eq!(after.table(&t.name).await.unwrap(), None);
    assert_eq!(after.table_id(&u.name).await.unwrap(), id);
    assert_eq!(before.table(&u.name).await.unwrap(), None);
}

#[tokio::test]
async fn mistakes_have_their_own_kinds() {
    let (_folder, store) = open().await;
    let t = table("t");
    create(&store, &t).await;
    let tx = store.begin().await.unwrap();
    let elsewhere = Table { name: TableName::new("nowhere", "t"), ..t.clone() };
    let default = Database::clone(&tx.database("default").await.unwrap().unwrap());
    for (result, kind) in [
        (tx.create_table(&t).await, ErrorKind::AlreadyExists),
        (tx.create_table(&elsewhere).await, ErrorKind::UnknownDatabase),
        (tx.alter_table(&t.name, &elsewhere).await, ErrorKind::UnknownDatabase),
        (tx.drop_table(&elsewhere.name).await, ErrorKind::UnknownTable),
        (tx.create_database(&default).await, ErrorKind::AlreadyExists),
        (tx.drop_database("default").await, ErrorKind::Invalid),
        (tx.drop_database("nowhere").await, ErrorKind::UnknownDatabase),
    ] {
        assert_eq!(result.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn partitions_are_found_by_whole_values() {
    let (_folder, store) = open().await;
    let t = table("t");
    create(&store, &t).await;
    let first =
        [Some("a"), Some("a\",\"b"), Some("ab"), Some(""), Some("null"), Some("é\0,"), None];
    let all: Vec<_> = first
        .iter()
        .flat_map(|p| [Some("~z"), None].map(|q| partition(values(&[*p, q]))))
        .collect();
    let tx = store.begin().await.unwrap();
    tx.put_partitions(&t.name, &all).await.unwrap();
    for (p, expected) in first.iter().zip(all.chunks(2)) {
        assert_eq!(tx.partitions(&t.name, &values(&[*p])).await.unwrap(), expected);
    }

    let altered = Partition { columns: Vec::new(), ..all[0].clone() };
    tx.put_partitions(&t.name, std::slice::from_ref(&altered)).await.unwrap();
    let wanted = [all[5].values.clone(), values(&[Some("no"), None]), all[0].values.clone()];
    assert_eq!(tx.partitions_by_values(&t.name, &wanted).await.unwrap(), [all[5].clone(), altered]);
    assert_eq!(tx.drop_partitions(&t.name, &values(&[Some("a")])).await.unwrap(), 2);
    assert_eq!(tx.drop_partitions(&t.name, &values(&[None, None])).await.unwrap(), 1);
    assert_eq!(tx.partition_values(&t.name).await.unwrap().len(), all.len() - 3);

    let id = tx.table_id(&t.name).await.unwrap();
    tx.drop_table(&t.name).await.unwrap();
    tx.create_table(&t).await.unwrap();
    assert_ne!(tx.table_id(&t.name).await.unwrap(), id);
    assert_eq!(tx.partitions(&t.name, &[]).await.unwrap(), []);
}

#[tokio::test]
async fn partition_values_are_loaded_again_only_when_they_change() {
    let (folder, store) = open().await;
    let other = Metastore::open(folder.path()).await.unwrap();
    let t = table("t");
    create(&store, &t).await;
    let [a, b] = [Some("a\nb"), None].map(|p| partition(values(&[p, Some("q")])));
    let listed = async || store.snapshot().await.unwrap().partition_values(&t.name).await.unwrap();
    let put = async |partitions: &[Partition]| {
        let transaction = other.begin().await.unwrap();
        transaction.put_partitions(&t.name, partitions).await.unwrap();
        transaction.commit().await.unwrap();
        listed().await
    };
    assert!(listed().await.is_empty());
    let first = put(std::slice::from_ref(&a)).await;
    assert!(std::sync::Arc::ptr_eq(&first, &put(std::slice::from_ref(&a)).await));
    assert_eq!(*put(&[a.clone(), b.clone()]).await, [a.values.clone(), b.values.clone()]);

    let transaction = other.begin().await.unwrap();
    transaction.drop_partitions(&t.name, &a.values).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(*listed().await, [b.values]);
}

#[tokio::test]
async fn an_older_format_is_upgraded() {
    let (folder, store) = open().await;
    create(&store, &table("t")).await;
    let transaction = store.begin().await.unwrap();
    for sql in [
        "DROP INDEX tables_by_location",
        "DROP INDEX partitions_by_location",
        "ALTER TABLE tables DROP location",
        "ALTER TABLE users DROP directory_groups",
        "ALTER TABLE users ADD admin BOOLEAN",
        "ALTER TABLE tables DROP partitions_changed",
        "UPDATE warehouse SET format = 1",
    ] {
        transaction.execute(sqlx::query(sql)).await.unwrap();
    }
    transaction.commit().await.unwrap();
    let snapshot = Metastore::open(folder.path()).await.unwrap().snapshot().await.unwrap();
    assert!(snapshot.partition_values(&table("t").name).await.unwrap().is_empty());
    assert!(snapshot.users().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_hundred_thousand_partitions() {
    let (_folder, store) = open().await;
    let t = table("t");
    create(&store, &t).await;
    let key = |n: u32| vec![Some((n / 10).to_string()), Some((n % 10).to_string())];
    let all: Vec<_> = (0..100_000).map(key).map(partition).collect();
    let transaction = store.begin().await.unwrap();
    transaction.put_partitions(&t.name, &all).await.unwrap();
    transaction.commit().await.unwrap();

    let snapshot = store.snapshot().await.unwrap();
    assert_eq!(snapshot.partitions(&t.name, &key(5000)[..1]).await.unwrap(), all[5000..5010]);
    let wanted: Vec<_> = (700..1900).map(key).collect();
    assert_eq!(snapshot.partitions_by_values(&t.name, &wanted).await.unwrap(), all[700..1900]);
}

#[tokio::test(flavor = "multi_thread")]
async fn simultaneous_first_users_share_one_warehouse_and_lose_no_write() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("new/data");
    let count = |data: std::path::PathBuf| async move {
        let store = Metastore::open(&data).await.unwrap();
        for _ in 0..5 {
            let transaction = store.begin().await.unwrap();
            let count: u32 = transaction.record("test", "count").await.unwrap().unwrap_or(0);
            transaction.put_record("test", "count", &(count + 1)).await.unwrap();
            transaction.commit().await.unwrap();
        }
        store.close().await;
    };
    for task in [(); 8].map(|()| tokio::spawn(count(data.clone()))) {
        task.await.unwrap();
    }
    let snapshot = Metastore::open(&data).await.unwrap().snapshot().await.unwrap();
    assert_eq!(snapshot.record("test", "count").await.unwrap(), Some(40));
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn commits_are_synced_to_a_write_ahead_log() {
    let (_folder, store) = open().await;
    let transaction = store.begin().await.unwrap();
    let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
    let modes: Option<(String, i64)> = transaction.row(sqlx::query_as(sql)).await.unwrap();
    assert_eq!(modes, Some(("wal".into(), 2)));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (folder, store) = open().await;
    let transaction = store.begin().await.unwrap();
    transaction.execute(sqlx::query("UPDATE warehouse SET format = 99")).await.unwrap();
    transaction.commit().await.unwrap();
    let error = Metastore::open(folder.path()).await.err().unwrap();
    assert!(error.message.contains("has format 99, which is newer"), "{error}");
}

#[tokio::test]
async fn a_damaged_metastore_is_named() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("metastore.db"), [b'x'; 8192]).unwrap();
    let error = Metastore::open(folder.path()).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::Corrupt, "{error}");
    assert!(error.message.contains(folder.path().to_str().unwrap()), "{error}");
}

#[tokio::test]
async fn one_server_at_a_time() {
    let (_folder, store) = open().await;
    let first = store.lock_server().unwrap();
    assert!(store.lock_server().unwrap_err().message.contains("another server"));
    drop(first);
    store.lock_server().unwrap();
}
