//! Plans are tried on a local folder, which tells files apart by their size alone.

use std::collections::BTreeMap;

use proptest::collection::vec;
use skep_model::ErrorKind;

use super::*;
use crate::outside::local;
use crate::settings::Settings;
use crate::stores::{once, wait};
use crate::tests::seeded;

/// Each file's text, by its directory and name.
type Model = BTreeMap<(u8, u8), String>;

fn found(stores: &Stores, root: &Location) -> Model {
    let places = (0..3).flat_map(|directory| (0..2).map(move |name| (directory, name)));
    let text = |(directory, name)| {
        let bytes = wait(stores.get(&root.join(&format!("{directory}/{name}")))).unwrap()?;
        Some(((directory, name), String::from_utf8(bytes.into()).unwrap()))
    };
    places.filter_map(text).collect()
}

#[test]
fn a_journal_may_be_taken_again_from_any_point() {
    let stores = &Stores::new(Settings::default());
    let check = |(changes, crash): (Vec<(u8, u8, u8)>, usize)| {
        let folder = tempfile::tempdir().unwrap();
        let (root, mut plan) = (local(folder.path()), RemotePlan::default());
        for path in ["0/0", "0/1", "1/0"] {
            wait(stores.write(&root.join(path), once(path))).unwrap();
        }
        let mut model = found(stores, &root);
        for (number, (change, a, b)) in changes.into_iter().enumerate() {
            let (directory, name) = (root.join(&a.to_string()), b % 2);
            let planned = match change {
                0 => plan.clear(stores, &directory),
                1 => plan.delete(stores, &directory).map(drop),
                2 => plan.rename(stores, &directory, &root.join(&b.to_string())),
                _ => {
                    let staged = root.join(&format!("{STAGING_PREFIX}{number}"));
                    wait(stores.write(&staged, once(format!("#{number}#")))).unwrap();
                    plan.mkdir(stores, &directory).unwrap();
                    plan.add(stores, &staged, &directory.join(&name.to_string()))
                }
            };
            match planned.map_err(|error| error.kind) {
                Err(ErrorKind::Unsupported) => return Ok(()),
                Err(ErrorKind::NotFound | ErrorKind::AlreadyExists) => {}
                Err(other) => panic!("{other:?}"),
                Ok(()) if change > 2 => _ = model.insert((a, name), format!("#{number}#")),
                Ok(()) => {
                    let taken = Vec::from_iter(model.extract_if(.., |key, _| key.0 == a));
                    let moved = taken.into_iter().filter(|_| change == 2);
                    model.extend(moved.map(|((_, name), text)| ((b, name), text)));
                }
            }
        }
        let steps = plan.steps();
        for taken in [&steps[..crash.min(steps.len())], &steps, &steps] {
            wait(take_all(stores, taken)).unwrap();
        }
        assert_eq!(found(stores, &root), model);
        Ok(())
    };
    seeded(128).run(&(vec((0..5u8, 0..3u8, 0..3u8), 1..5), 0..8usize), check).unwrap();
}
