//! Random transactions, checked against a map from paths to contents.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::Transaction;
use crate::location::copy_name;

#[derive(Clone, Debug)]
enum Change {
    Mkdir(String),
    Add(String),
    Clear(String),
    Delete(String),
    Rename(String, String),
}

/// `None` is a directory.
#[derive(Clone, Debug, Default, PartialEq)]
struct Model(BTreeMap<String, Option<String>>);

impl Model {
    fn mkdir(&mut self, path: &str) -> bool {
        let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        ends.into_iter().all(|end| self.0.entry(path[..end].to_owned()).or_default().is_none())
    }

    fn take(&mut self, path: &str) -> Vec<(String, Option<String>)> {
        let beneath = format!("{path}/");
        self.0.extract_if(.., |other, _| other == path || other.starts_with(&beneath)).collect()
    }

    /// Tells whether the change is allowed.
    fn apply(&mut self, change: &Change, text: &str) -> bool {
        match change {
            Change::Mkdir(path) => self.mkdir(path),
            Change::Add(path) => {
                let mut names = (0..).map(|n| format!("{path}/{}", copy_name("a", n)));
                let free = names.find(|name| !self.0.contains_key(name)).unwrap();
                self.0.insert(free, Some(text.into()));
                self.mkdir(path)
            }
            Change::Clear(path) => {
                self.mkdir(path) && !self.take(path).is_empty() && self.mkdir(path)
            }
            Change::Delete(path) => {
                self.take(path);
                true
            }
            Change::Rename(from, to) => {
                let free = !self.0.contains_key(to) && !to.starts_with(&format!("{from}/"));
                let moved = self.take(from);
                let allowed = free && !moved.is_empty() && self.mkdir(to);
                self.0.extend(
                    moved.into_iter().map(|(path, text)| (path.replacen(from, to, 1), text)),
                );
                allowed
            }
        }
    }
}

async fn apply(
    fs: &FileSystem,
    transaction: &mut Transaction,
    root: &Location,
    change: &Change,
    text: &str,
) -> Result<()> {
    match change {
        Change::Mkdir(path) => transaction.mkdir(&root.join(path)).await,
        Change::Add(path) => {
            let file = stage(fs, root, "a", text).await;
            transaction.add_files(&root.join(path), vec![file]).await.map(drop)
        }
        Change::Clear(path) => transaction.clear(&root.join(path), None).await,
        Change::Delete(path) => transaction.delete(&root.join(path)).await.map(drop),
        Change::Rename(from, to) => transaction.rename(&root.join(from), &root.join(to)).await,
    }
}

async fn observe(fs: &FileSystem, root: &Location) -> Model {
    let mut found = Model::default();
    let snapshot = fs.snapshot().await.unwrap();
    for entry in snapshot.list_recursive(root).await.unwrap() {
        let siblings = snapshot.list(&entry.location.parent().unwrap()).await.unwrap();
        assert!(siblings.iter().any(|sibling| sibling.location == entry.location));
        let text = read(fs, &entry).await.ok().map(|bytes| String::from_utf8(bytes).unwrap());
        found.0.insert(entry.location.relative_to(root).unwrap().into(), text);
    }
    found
}

fn check(kind: usize) {
    // Names that sort on either side of `/`, and one of more bytes than characters.
    let names = prop::sample::select(vec!["a", "a", "a.", "a0", "é"]);
    let path = || vec(names.clone(), 1..3).prop_map(|names| names.join("/"));
    let change = prop_oneof![
        1 => path().prop_map(Change::Mkdir),
        4 => path().prop_map(Change::Add),
        1 => path().prop_map(Change::Clear),
        1 => path().prop_map(Change::Delete),
        3 => (path(), path()).prop_map(|(from, to)| Change::Rename(from, to)),
    ];
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let run = |transactions: Vec<Vec<Change>>| {
        runtime.block_on(async {
            let warehouse = Warehouse::new().await;
            let (fs, root) = (&warehouse.fs, &warehouse.both()[kind]);
            let mut committed = Model::default();
            'transactions: for (n, changes) in transactions.iter().enumerate() {
                let mut model = committed.clone();
                let mut transaction = fs.begin("ann").await.unwrap();
                for (m, change) in changes.iter().enumerate() {
                    let text = format!("{n}.{m}");
                    let result = apply(fs, &mut transaction, root, change, &text).await;
                    // Outside, what a transaction has renamed or written cannot move again.
                    let is_refused =
                        |e: &skep_model::Error| e.kind == skep_model::ErrorKind::Unsupported;
                    if root.is_outside() && m > 0 && result.as_ref().is_err_and(is_refused) {
                        continue 'transactions;
                    }
                    assert_eq!(
                        result.is_ok(),
                        model.apply(change, &text),
                        "{change:?}: {result:?}"
                    );
                    if result.is_err() {
                        continue 'transactions;
                    }
                }
                transaction.commit().await.unwrap();
                committed = model;
                assert_eq!(observe(fs, root).await, committed);
            }
            fs.collect().await.unwrap();
            assert_eq!(observe(fs, root).await, committed);
            let files = committed.0.values().flatten().count();
            assert_eq!(warehouse.blocks().len(), if root.is_outside() { 0 } else { files });
        });
        Ok(())
    };
    seeded(24).run(&vec(vec(change, 1..4), 1..24), run).unwrap();
}

#[test]
fn the_namespace_follows_the_model() {
    check(0);
}

#[test]
fn outside_locations_follow_the_model() {
    check(1);
}
