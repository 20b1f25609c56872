//! Who gets in, on each port and by each method.

mod directory;
mod http;
mod kerberos;
mod passwords;
mod site;
mod tls;

use std::process::Command;

use crate::support::{Server, skep, stdout_of};

const WHO_AM_I: &str = "SELECT current_user() AS me";

/// Runs statements as `admin`, whether or not the server has TLS.
fn administer(server: &Server, sql: &str) -> String {
    stdout_of(skep().args(["sql", "-e", sql, "--data"]).arg(server.data()))
}

/// All that a command prints. Beeline's exit code does not tell whether it connected.
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

#[track_caller]
fn assert_prints(command: &mut Command, expected: &str) {
    let printed = printed(command);
    assert!(printed.contains(expected), "{command:?} did not print {expected:?}:\n{printed:.3000}");
}
