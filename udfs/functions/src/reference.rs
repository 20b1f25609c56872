//! Checks the table of functions, and the reference in `docs/functions.md` that is made from it.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::registry::groups;
use crate::{all, lookup};

const HEADING: &str = "## Reference\n";
const UPDATE: &str = "SKEP_UPDATE_DOCS";

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn reference() -> String {
    let (mut page, mut last_heading) = (String::new(), "");
    for (heading, functions) in groups() {
        if heading != std::mem::replace(&mut last_heading, heading) {
            _ = write!(page, "\n### {heading}\n\n| Function | Result |\n| --- | --- |\n");
        }
        for function in functions {
            let aliases: String =
                function.aliases.iter().map(|alias| format!(", `{alias}`")).collect();
            let cells = [format!("`{}`{aliases}", function.usage), function.description.into()];
            let [usage, description] = cells.map(|cell| cell.replace('|', "\\|"));
            _ = writeln!(page, "| {usage} | {description} |");
        }
    }
    page
}

#[test]
fn the_reference_is_current() {
    let path = checkout().join("docs/functions.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (manual, written) = page.split_once(HEADING).unwrap();
    if std::env::var_os(UPDATE).is_some() {
        return std::fs::write(path, [manual, HEADING, &reference()].concat()).unwrap();
    }
    assert!(written == reference(), "docs/functions.md is stale: run this test with {UPDATE}=1");
}

#[test]
fn no_two_functions_share_a_name() {
    let mut seen = HashSet::new();
    for name in all().flat_map(|function| function.names()) {
        assert!(seen.insert(name) && name == name.to_lowercase(), "{name}");
    }
}

#[test]
fn all_of_hives_functions_are_there() {
    let shared =
        std::env::var_os("SKEP_SHARED").map_or(checkout().join("../shared"), PathBuf::from);
    let Ok(list) = std::fs::read_to_string(shared.join("hive-functions.txt")) else {
        return eprintln!("skipped: there is no {}", shared.display());
    };
    // `grouping` depends on the query around it, so the analyzer binds it.
    let names = list.lines().filter(|line| !line.starts_with('#') && *line != "grouping");
    assert_eq!(names.filter(|name| lookup(name).is_none()).collect::<Vec<_>>(), [""; 0]);
}
