//! What the tests share: a server to start, a client for each port, and the `skep` command.

mod caller;
mod embedded;
mod hs2;
mod java;
mod pg;
mod rdbms;
mod server;
mod stores;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fmt, fs};

pub use caller::Caller;
pub use embedded::{Embedded, numbers, serve};
pub use hs2::{Hs2, settings};
pub use java::HiveClients;
pub use pg::Pg;
pub use rdbms::{Rdbms, Vendor};
pub use server::{PASSWORD, Server, signal};
pub use stores::{ACCESS_KEY, Hdfs, S3, SECRET_KEY};

/// A statement's rows as Hive prints them, with NULL as `NULL`.
pub type Rows = Vec<Vec<String>>;

/// An error that the server sent.
#[derive(Debug)]
pub struct SqlError {
    pub sqlstate: String,
    pub message: String,
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}

/// A session on either port.
#[async_trait::async_trait]
pub trait Client: Send {
    async fn run(&mut self, sql: &str) -> Result<Rows, SqlError>;

    /// The rows of a statement that must succeed: tabs between values, newlines between rows.
    async fn text(&mut self, sql: &str) -> String {
        let rows = self.run(sql).await.unwrap_or_else(|error| panic!("{sql:.200}: {error}"));
        rows.iter().map(|row| row.join("\t")).collect::<Vec<_>>().join("\n")
    }

    /// The error of a statement that must fail.
    async fn error(&mut self, sql: &str) -> SqlError {
        self.run(sql).await.err().unwrap_or_else(|| panic!("{sql:.200}: succeeded"))
    }
}

/// The `skep` command, with none of the caller's settings or credentials, in UTC.
pub fn skep() -> Command {
    let binary = env::var_os("SKEP_BINARY").unwrap_or(env!("CARGO_BIN_EXE_skep").into());
    let mut command = Command::new(binary);
    let is_read = |name: &str| ["SKEP_", "AWS_", "HADOOP_"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars().filter(|(name, _)| is_read(name)) {
        command.env_remove(name);
    }
    command.env("TZ", "UTC");
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the command starts");
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// The standard error of a command that must fail.
#[track_caller]
pub fn stderr_of_failure(command: &mut Command) -> String {
    let output = command.output().expect("the command starts");
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8_lossy(&output.stderr).into()
}

/// Opens a connection for each request, since a server may hang up after it refuses one.
pub fn http_client() -> reqwest::Client {
    skep::install_tls_provider();
    let builder = reqwest::Client::builder().tls_certs_only([]);
    builder.no_proxy().pool_max_idle_per_host(0).build().unwrap()
}

/// The folder `sql-tests`.
pub fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("sql-tests")
}

/// Installs Python packages in a virtualenv of their own, once, and gives its `bin` folder.
pub fn virtualenv(name: &str, requirements: &Path) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let installed = folder.join("requirements.txt");
    if fs::read(&installed).ok() != Some(fs::read(requirements).unwrap()) {
        stdout_of(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        stdout_of(Command::new(folder.join("bin/pip")).args(["install", "-qr"]).arg(requirements));
        fs::copy(requirements, installed).unwrap();
    }
    folder.join("bin")
}

/// The blocks of a local volume.
pub fn blocks_in(volume: &Path) -> Vec<PathBuf> {
    let shards =
        (0..=u8::MAX).filter_map(|shard| volume.join(format!("{shard:02x}")).read_dir().ok());
    shards.flatten().map(|block| block.unwrap().path()).collect()
}

/// Says that a test was skipped, past the capture of its output.
pub fn skip(test: &str, reason: &str) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
}

/// A Python that has these modules, as `sql-tests/run` provides.
pub fn python_with(test: &str, modules: &str) -> Option<Command> {
    let python = || Command::new(env::var_os("SKEP_PYTHON").unwrap_or("python3".into()));
    let check = python().args(["-c", &format!("import {modules}")]).output();
    if !check.is_ok_and(|output| output.status.success()) {
        assert!(env::var_os("SKEP_PYTHON").is_none(), "SKEP_PYTHON lacks {modules}");
        skip(test, &format!("Python lacks {modules}: use sql-tests/run"));
        return None;
    }
    Some(python())
}

/// The material that is kept outside the repository: `$SKEP_SHARED`, or `../shared`.
pub fn shared_folder(test: &str) -> Option<PathBuf> {
    let beside = || tests_folder().join("../../shared");
    let folder = env::var_os("SKEP_SHARED").map_or_else(beside, PathBuf::from);
    if !folder.join("tools").is_dir() {
        skip(test, "there is no ../shared folder, and no SKEP_SHARED");
        return None;
    }
    Some(folder)
}

/// A table `n` of the numbers `i` from 0 to 9,999.
pub const CREATE_NUMBERS: &str =
    "CREATE TABLE n AS SELECT i FROM (SELECT posexplode(split(space(9999), ' ')) AS (i, blank)) t";

/// Runs until it is cancelled. Needs [`CREATE_NUMBERS`].
pub const ENDLESS_QUERY: &str =
    "SELECT max(hash(a.i, b.i, c.i)) FROM n a CROSS JOIN n b CROSS JOIN n c";
