//! `sql-tests/hadoop/script.txt` has each command's output.

use std::collections::BTreeMap;
use std::fs;

use futures::{StreamExt, TryStreamExt, stream};
use proptest::collection::vec;
use proptest::prelude::*;
use skep_metastore::{Spans, now};

use super::*;
use crate::Location;
use crate::tests::{Warehouse, seeded};

const DAY: i64 = 24 * 3600 * 1000;

fn at(path: &str) -> Location {
    Location::in_namespace(path)
}

async fn dfs(warehouse: &Warehouse, user: &str, line: &str) -> Result<String> {
    let folder = warehouse.folder.path().to_str().unwrap();
    let args: Vec<_> = line.split(' ').map(|arg| arg.replace('~', folder)).collect();
    let files = Direct::new(warehouse.fs.clone(), user);
    Ok(run_statement(&files, |_, bytes| bytes, &args).await?.join("\n"))
}

async fn put(files: &Direct, path: &str, existing: Existing, bytes: Vec<u8>) -> Result<()> {
    let bytes = stream::iter([Ok(bytes.into())]).boxed();
    files.write_with(&at(path), WriteOptions { existing, ..<_>::default() }, bytes).await
}

async fn get(files: &Direct, path: &str, range: std::ops::Range<u64>) -> Vec<u8> {
    let bytes = files.read_range(&at(path), range).await.unwrap();
    bytes.try_collect::<Vec<_>>().await.unwrap().concat()
}

#[tokio::test]
async fn a_statement_needs_a_right_to_local_files_and_spares_the_data_folder() {
    let warehouse = Warehouse::new().await;
    fs::write(warehouse.folder.path().join("a"), "1\n2\n").unwrap();
    dfs(&warehouse, "admin", "-put ~/a /a").await.unwrap();
    assert_eq!(dfs(&warehouse, "ann", "-cat /a").await.unwrap(), "1\n2");
    for line in ["-put ~/data/metastore.db /m", "-get -f /a ~/data/metastore.db"] {
        let error = dfs(&warehouse, "admin", line).await.unwrap_err();
        assert!(error.message.contains("inside Skep's data folder"), "{error}");
    }
    for line in ["-put ~/a", "-get /a ~/b", "-ls file://~", "-du -s file://~", "-getmerge /a ~/b"] {
        let error = dfs(&warehouse, "ann", line).await.unwrap_err();
        assert!(error.message.contains("FILES on the server"), "{error}");
    }
}

#[tokio::test]
async fn a_home_is_private_whoever_makes_it() {
    let warehouse = Warehouse::new().await;
    dfs(&warehouse, "ann", "-mkdir -p in/new").await.unwrap();
    dfs(&warehouse, "admin", "-mkdir -p /user/bob/gift").await.unwrap();
    let homes = dfs(&warehouse, "eve", "-stat %u:%a /user/ann /user/bob").await;
    assert_eq!(homes.unwrap(), "ann:700\nbob:700");
    for line in ["-ls /user/ann/in", "-mkdir /user/cat", "-cp /user/*/in .", "-count /user"] {
        let error = dfs(&warehouse, "eve", line).await.unwrap_err();
        assert!(error.message.contains("Permission denied"), "{line}: {error}");
    }
}

#[tokio::test]
async fn a_tree_is_not_deleted_around_what_protects_its_parts() {
    let warehouse = Warehouse::new().await;
    for (user, line) in [
        ("ann", "-mkdir -p /tmp/d/open /tmp/d/shared"),
        ("ann", "-chmod 777 /tmp/d /tmp/d/open"),
        ("ann", "-chmod 1777 /tmp/d/shared"),
        ("ann", "-touchz /tmp/d/shared/f /tmp/d/open/f"),
        ("bob", "-rm -r /tmp/d/open"),
    ] {
        dfs(&warehouse, user, line).await.unwrap();
    }
    let error = dfs(&warehouse, "bob", "-rm -r /tmp/d/shared").await.unwrap_err();
    assert!(error.message.contains("sticky bit"), "{error}");
}

#[tokio::test]
async fn the_trash_keeps_a_file_for_one_to_two_intervals() {
    let warehouse = Warehouse::new().await;
    let ann = async |line: &str| dfs(&warehouse, "ann", line).await.unwrap();
    // The same name twice, then as a directory.
    for line in ["-touchz a", "-rm a", "-touchz a", "-rm a", "-mkdir a", "-touchz a/b", "-rm a/b"] {
        ann(line).await;
    }
    let files = async || ann("-count .Trash").await.split_whitespace().nth(1).unwrap().to_owned();
    let start = now();
    for (later, kept, in_current) in [
        (DAY / 2, "3", true),
        (DAY, "3", false),
        (2 * DAY - 5000, "3", false),
        (2 * DAY, "0", false),
    ] {
        warehouse.fs.empty_trash(start + later).await.unwrap();
        let found = ann("-find .Trash -name Current").await;
        assert_eq!((files().await.as_str(), !found.is_empty()), (kept, in_current));
    }
    assert!(dfs(&warehouse, "ann", "-setTrashInterval 0").await.is_err());
    dfs(&warehouse, "admin", "-setTrashInterval 0").await.unwrap();
    assert_eq!(ann("-rm -r a").await, "Deleted a");
}

#[tokio::test]
async fn a_much_appended_file_has_few_spans() {
    let warehouse = Warehouse::new().await;
    let files = Direct::new(warehouse.fs.clone(), "admin");
    for n in 0..150 {
        put(&files, "/log", Existing::Append, vec![n; 3]).await.unwrap();
    }
    assert_eq!(get(&files, "/log", 0..999).await, Vec::from_iter((0..150).flat_map(|n| [n; 3])));
    let entry = warehouse.fs.snapshot().await.unwrap().entry("/log").await.unwrap().unwrap();
    assert!(entry.file.unwrap().spans.parse::<Spans>().unwrap().0.len() <= 40);
}

#[derive(Clone, Debug)]
enum Step {
    Write(&'static str, Existing, usize),
    Truncate(&'static str, usize),
    Concat(&'static str, &'static str),
    Rename(&'static str, &'static str),
    Discard(&'static str),
    Snapshot,
}

/// Files are in and out of a directory with a quota and snapshots.
#[test]
fn edits_keep_bytes_quotas_and_blocks_right() {
    const QUOTA: usize = 250_000;
    let path = || prop::sample::select(vec!["/q/a", "/q/b", "/q/d/a", "/a"]);
    let size = || prop::sample::select(vec![0, 1, 20_000, 50_000, 120_001]);
    let existing = prop::sample::select(vec![Existing::Append, Existing::Replace]);
    let step = prop_oneof![
        5 => (path(), existing, size()).prop_map(|(path, how, size)| Step::Write(path, how, size)),
        2 => (path(), size()).prop_map(|(path, size)| Step::Truncate(path, size)),
        2 => (path(), path()).prop_map(|(to, from)| Step::Concat(to, from)),
        2 => (path(), path()).prop_map(|(from, to)| Step::Rename(from, to)),
        1 => path().prop_map(Step::Discard),
        1 => Just(Step::Snapshot),
    ];
    let used = |model: &BTreeMap<String, Vec<u8>>| {
        let counted = model.iter().filter(|it| it.0.starts_with("/q") && !it.0.contains(".snap"));
        counted.map(|(_, bytes)| bytes.len()).sum::<usize>()
    };
    let run = async |steps: Vec<Step>| {
        let warehouse = Warehouse::new().await;
        let admin = async |line: &str| dfs(&warehouse, "admin", line).await.map(drop);
        let files = Direct::new(warehouse.fs.clone(), "admin");
        for line in ["-mkdir -p /q/d", &format!("-setSpaceQuota {QUOTA} /q"), "-allowSnapshot /q"] {
            admin(line).await.unwrap();
        }
        let mut model = BTreeMap::<String, Vec<u8>>::new();
        for (n, step) in steps.iter().enumerate() {
            let mut next = model.clone();
            let (is_valid, result) = match *step {
                Step::Write(path, how, size) => {
                    let bytes: Vec<_> = (0..size).map(|i| (i % 251 + n) as u8).collect();
                    let old = next.remove(path).filter(|_| how == Existing::Append);
                    next.insert(path.into(), [old.unwrap_or_default(), bytes.clone()].concat());
                    (true, put(&files, path, how, bytes).await)
                }
                Step::Truncate(path, size) => {
                    let file = next.get_mut(path).filter(|bytes| bytes.len() >= size);
                    let is_valid = file.map(|bytes| bytes.truncate(size)).is_some();
                    (is_valid, admin(&format!("-truncate {size} {path}")).await)
                }
                Step::Concat(to, from) => {
                    let joined = next.remove(from).zip(next.get_mut(to)).map(|(a, b)| b.extend(a));
                    let result = files.change(&at(to), Change::Concat(vec![at(from)])).await;
                    (joined.is_some(), result.map(drop))
                }
                Step::Rename(from, to) => {
                    let moved = next.remove(from).map(|bytes| next.insert(to.into(), bytes));
                    let is_valid = moved.is_some() && !model.contains_key(to);
                    (is_valid, files.rename(&at(from), &at(to)).await)
                }
                Step::Discard(path) => {
                    (next.remove(path).is_some(), admin(&format!("-rm {path}")).await)
                }
                Step::Snapshot => {
                    for (path, bytes) in model.iter().filter(|it| !it.0.contains(".snap")) {
                        let copy =
                            path.strip_prefix("/q").map(|it| format!("/q/.snapshot/{n}{it}"));
                        next.extend(copy.map(|copy| (copy, bytes.clone())));
                    }
                    (true, admin(&format!("-createSnapshot /q {n}")).await)
                }
            };
            assert_eq!(result.is_ok(), is_valid && used(&next) <= QUOTA, "{step:?}: {result:?}");
            model = if result.is_ok() { next } else { model };
            let left = warehouse.fs.snapshot().await.unwrap().space_left("/q/a").await.unwrap();
            assert_eq!(left, Some((QUOTA - used(&model)) as u64));
        }
        admin("-expunge -immediate").await.unwrap();
        warehouse.fs.collect().await.unwrap();
        for (path, bytes) in &model {
            let middle = bytes.len() / 3..bytes.len() / 2;
            assert!(get(&files, path, 0..u64::MAX).await == *bytes, "{path}");
            assert!(
                get(&files, path, middle.start as u64..middle.end as u64).await == bytes[middle]
            );
        }
        for snapshot in files.list(&at("/q/.snapshot")).await.unwrap() {
            admin(&format!("-deleteSnapshot /q {}", snapshot.location.name())).await.unwrap();
        }
        admin("-rm -r -f -skipTrash /q /a").await.unwrap();
        warehouse.fs.collect().await.unwrap();
        assert_eq!(warehouse.blocks().len(), 0);
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let check = |steps| {
        runtime.block_on(run(steps));
        Ok(())
    };
    seeded(12).run(&vec(step, 10..40), check).unwrap();
}
