//! A layered warehouse of seven scripts, whose expected output came from Hive 2.3.

use std::fs;
use std::path::Path;

use crate::support::{Caller, shared_folder, stdout_of};

#[test]
fn each_script_prints_what_hive_did() {
    let Some(shared) = shared_folder("retail") else { return };
    run_scenario(&shared, &Caller::alone());
}

pub fn run_scenario(shared: &Path, caller: &Caller) {
    let folder = shared.join("scenarios/retail").canonicalize().unwrap();
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut scripts: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    scripts.retain(|name| name.ends_with(".hql"));
    scripts.sort();
    assert!(!scripts.is_empty());

    for script in scripts {
        let mut command = caller.sql(&["--hiveconf", "skep.hive.version=2"]);
        command.arg("--hivevar").arg(format!("data={}", folder.join("data").display()));
        let printed = stdout_of(command.arg("-f").arg(folder.join(&script)));
        let expected = folder.join(format!("expected/{}.tsv", &script[..2]));
        assert_eq!(printed, fs::read_to_string(expected).unwrap(), "{script}");
    }
}
