//! `skep sqoop` and remote tables, against real PostgreSQL, MariaDB and SQLite.

mod command;
mod export;
mod import;
mod incremental;
mod remote;
mod types;

use std::process::Command;

use crate::support::{Caller, Rdbms, Vendor, stderr_of_failure, stdout_of};

/// A database, and a warehouse that commands open in their own process.
struct Estate {
    db: Rdbms,
    caller: Caller,
}

/// Splits at blanks, except between `«` and `»`.
fn words(line: &str) -> Vec<&str> {
    let pieces = line.split(['«', '»']).enumerate();
    pieces
        .flat_map(
            |(at, piece)| {
                if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() }
            },
        )
        .collect()
}

fn sorted(lines: &str) -> String {
    let mut lines: Vec<_> = lines.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}

/// The standard error of a command that must succeed.
#[track_caller]
fn log_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}\n{log}");
    log
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}

impl Estate {
    fn start(vendor: Vendor) -> Option<Self> {
        let db = Rdbms::start(vendor, std::thread::current().name().unwrap_or("sqoop"))?;
        Some(Self { db, caller: Caller::alone() })
    }

    fn each() -> impl Iterator<Item = Self> {
        Vendor::BOTH.into_iter().filter_map(Self::start)
    }

    /// `skep sqoop`, with the flags that log in where the line has `DB`.
    fn command(&self, line: &str) -> Command {
        let login = self.db.login();
        let expand = |word| {
            if word == "DB" { login.iter().map(String::as_str).collect() } else { vec![word] }
        };
        self.caller.skep("sqoop", &words(line).into_iter().flat_map(expand).collect::<Vec<_>>())
    }

    /// Gives its log.
    #[track_caller]
    fn sqoop(&self, line: &str) -> String {
        log_of(&mut self.command(line))
    }

    #[track_caller]
    fn fails(&self, line: &str, saying: &[&str]) {
        assert_has(&stderr_of_failure(&mut self.command(line)), saying);
    }

    #[track_caller]
    fn hive(&self, sql: &str) -> String {
        stdout_of(&mut self.caller.sql(&["-e", sql])).trim_end_matches('\n').into()
    }

    #[track_caller]
    fn dfs(&self, line: &str) -> String {
        stdout_of(&mut self.caller.skep("dfs", &words(line)))
    }

    fn exists(&self, path: &str) -> bool {
        self.caller.skep("dfs", &["-test", "-e", path]).status().unwrap().success()
    }

    /// The lines of a directory's files, in order.
    fn lines(&self, directory: &str) -> String {
        sorted(&self.dfs(&format!("-cat {directory}/part-*")))
    }

    /// Makes a file in the warehouse.
    fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        self.caller.write("upload", contents);
        self.dfs(&format!("-mkdir -p {}/", path.rsplit_once('/').unwrap().0));
        self.dfs(&format!("-put -f upload {path}"));
    }

    /// A table of the numbers `seq` from 1 to `count`.
    fn numbers(&self, count: usize) -> String {
        match self.db.vendor {
            Vendor::Postgres => format!("generate_series(1, {count}) seq"),
            Vendor::MariaDb => format!("seq_1_to_{count}"),
        }
    }
}
