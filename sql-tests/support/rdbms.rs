//! A PostgreSQL or MariaDB server of a test's own, on a free port. It is driven through its own
//! command-line client, so what a test sees of it owes nothing to Skep's drivers.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::{signal, skip, stdout_of};

/// Neither server runs as root.
const NOBODY: u32 = 65_534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    Postgres,
    MariaDb,
}

/// Dropping it stops the server and removes its files.
pub struct Rdbms {
    pub vendor: Vendor,
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl Vendor {
    pub const BOTH: [Self; 2] = [Self::Postgres, Self::MariaDb];
}

/// Debian keeps the servers off the PATH.
fn program(name: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    folders.chain(["/usr/sbin".into()]).map(|folder| folder.join(name)).find(|path| path.exists())
}

impl Rdbms {
    pub const USER: &str = "loader";
    pub const PASSWORD: &str = "s3cr&t;pw";
    pub const DATABASE: &str = "shop";

    /// `None`, after saying that `test` was skipped, if the server is not installed.
    pub fn start(vendor: Vendor, test: &str) -> Option<Self> {
        Self::start_with(vendor, test, false)
    }

    /// With `tls`, it has a certificate for `localhost`, which is in [`Self::certificate`].
    pub fn start_with(vendor: Vendor, test: &str, tls: bool) -> Option<Self> {
        let names = if vendor == Vendor::Postgres {
            ["initdb", "postgres"]
        } else {
            ["mariadb-install-db", "mariadbd"]
        };
        let [Some(install), Some(server)] = names.map(program) else {
            skip(test, &format!("{} is not installed", names[1]));
            return None;
        };
        let folder = TempDir::with_prefix("skep-rdbms-").unwrap();
        let (home, is_root) = (folder.path().to_owned(), fs::metadata(&folder).unwrap().uid() == 0);
        let certified = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let (user, password, database) = (Self::USER, Self::PASSWORD, Self::DATABASE);
        let accounts = format!(
            "CREATE DATABASE IF NOT EXISTS {database} CHARACTER SET utf8mb4;\n\
             GRANT ALL ON *.* TO {user}@'127.0.0.1' IDENTIFIED BY '{password}' WITH GRANT OPTION;"
        );
        let files = [
            ("cert", certified.cert.pem()),
            ("key", certified.signing_key.serialize_pem()),
            ("password", password.into()),
            ("init", accounts),
        ];
        for (name, text) in &files {
            fs::write(home.join(name), text).unwrap();
            fs::set_permissions(home.join(name), fs::Permissions::from_mode(0o600)).unwrap();
        }
        for name in files.iter().map(|file| file.0).chain([""]).filter(|_| is_root) {
            chown(home.join(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |program: &PathBuf, arguments: &str| {
            let mut command = Command::new(program);
            command.args(
                arguments.split_whitespace().map(|word| word.replace('~', &home.to_string_lossy())),
            );
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&home).env("TZ", "UTC").stdin(Stdio::null());
            command
        };
        const MARIADB: &str = "--no-defaults --datadir=~/data --tmpdir=~ --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0 --skip-name-resolve";
        stdout_of(&mut command(
            &install,
            &match vendor {
                Vendor::Postgres => format!(
                    "-D data -U {user} --pwfile=password --auth=scram-sha-256 -E UTF8 --locale=C --no-sync"
                ),
                Vendor::MariaDb => format!("{MARIADB} --skip-test-db"),
            },
        ));
        let secure = match vendor {
            _ if !tls => "",
            Vendor::Postgres => "--ssl=on --ssl-cert-file=~/cert --ssl-key-file=~/key",
            Vendor::MariaDb => "--ssl-cert=~/cert --ssl-key=~/key",
        };
        let spawn = || {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let arguments = match vendor {
                Vendor::Postgres => format!("-D data -h 127.0.0.1 -p {port} -k ~ -F {secure}"),
                Vendor::MariaDb => format!(
                    "{MARIADB} --bind-address=127.0.0.1 --port={port} --socket=~/socket --init-file=~/init {secure}"
                ),
            };
            let log = fs::File::create(home.join("log")).unwrap();
            (port, command(&server, &arguments).stderr(log).spawn().unwrap())
        };
        let (port, process) = spawn();
        let mut this = Self { vendor, port, process, folder };
        // Another test may take the port before the server does.
        for _ in 0..5 {
            if this.await_start() {
                return Some(this);
            }
            (this.port, this.process) = spawn();
        }
        panic!("{vendor:?} does not start:\n{}", this.log());
    }

    fn await_start(&mut self) -> bool {
        let ready = if self.vendor == Vendor::Postgres {
            "ready to accept connections"
        } else {
            "ready for connections"
        };
        while !self.log().contains(ready) {
            if self.process.try_wait().unwrap().is_some() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        if self.vendor == Vendor::Postgres {
            stdout_of(self.client().args([
                "-d",
                "postgres",
                "-c",
                &format!("CREATE DATABASE {}", Self::DATABASE),
            ]));
        }
        true
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into()
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert")
    }

    pub fn url(&self) -> String {
        let scheme = if self.vendor == Vendor::Postgres { "postgresql" } else { "mysql" };
        format!("jdbc:{scheme}://127.0.0.1:{}/{}", self.port, Self::DATABASE)
    }

    /// Sqoop's flags for connecting to it.
    pub fn login(&self) -> [String; 6] {
        ["--connect", &self.url(), "--username", Self::USER, "--password", Self::PASSWORD]
            .map(String::from)
    }

    /// The server's own client, which runs its standard input and stops at the first error.
    pub fn client(&self) -> Command {
        let (port, mut command) = (
            self.port.to_string(),
            Command::new(if self.vendor == Vendor::Postgres { "psql" } else { "mariadb" }),
        );
        match self.vendor {
            Vendor::Postgres => command
                .args([
                    "-XqAt",
                    "-F\t",
                    "-Pnull=NULL",
                    "-vON_ERROR_STOP=1",
                    "-h127.0.0.1",
                    "-p",
                    &port,
                    "-U",
                    Self::USER,
                ])
                .envs([
                    ("PGPASSWORD", Self::PASSWORD),
                    ("PGDATABASE", Self::DATABASE),
                    ("PGCLIENTENCODING", "UTF8"),
                ]),
            Vendor::MariaDb => command
                .args([
                    "--no-defaults",
                    "-NBrn",
                    "--default-character-set=utf8mb4",
                    "-h127.0.0.1",
                    "-P",
                    &port,
                    "-u",
                    Self::USER,
                    Self::DATABASE,
                ])
                .env("MYSQL_PWD", Self::PASSWORD),
        };
        command
    }

    /// The rows of statements that must succeed: tabs between values, newlines between rows.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let mut script = tempfile::tempfile().unwrap();
        write!(script, "{sql};").unwrap();
        std::io::Seek::rewind(&mut script).unwrap();
        stdout_of(self.client().stdin(script)).trim_end_matches('\n').into()
    }
}

impl Drop for Rdbms {
    fn drop(&mut self) {
        // PostgreSQL has processes of its own to stop.
        if self.process.try_wait().unwrap().is_none() {
            signal(
                if self.vendor == Vendor::Postgres { "QUIT" } else { "KILL" },
                self.process.id(),
            );
        }
        _ = self.process.wait();
    }
}
