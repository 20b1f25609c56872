//! Generated expressions give real Hive's answers. See `differential/compare.py`.

use std::process::Command;

use crate::support::{shared_folder, skep, stdout_of, tests_folder};

const EXPRESSIONS: usize = 500;

#[test]
fn expressions_agree_with_hive() {
    let Some(shared) = shared_folder("expressions_agree_with_hive") else { return };
    let report = stdout_of(
        Command::new("python3")
            .arg("-B")
            .arg(tests_folder().join("differential/compare.py"))
            .arg("--reference")
            .arg(shared.join("tools/reference"))
            .arg("--skep")
            .arg(skep().get_program())
            .arg(format!("--count={EXPRESSIONS}")),
    );
    assert!(report.starts_with(&format!("{EXPRESSIONS} expressions agree")), "{report}");
}
