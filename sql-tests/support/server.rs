//! A `skep serve` process on free ports, with a warehouse of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use skep::Addresses;
use tempfile::TempDir;

use super::{Client, Hs2, Pg, skep};

/// The password of `admin`.
pub const PASSWORD: &str = "p@ss:wörd";

/// Dropping it kills the process and removes the warehouse.
pub struct Server {
    pub addresses: Addresses,
    process: Child,
    command: Command,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    /// `adjust` may add flags and environment variables.
    pub fn start_with(adjust: impl FnOnce(&mut Command)) -> Self {
        let folder = TempDir::with_prefix("skep-test-").unwrap();
        let log = fs::File::create(folder.path().join("server.log")).unwrap();
        let mut command = skep();
        command
            .args(["serve", "--data", "data", "--hs2-port=0", "--pg-port=0", "--http-port=0"])
            .current_dir(&folder)
            .env("SKEP_ADMIN_PASSWORD", PASSWORD)
            .stdin(Stdio::null())
            .stderr(log);
        adjust(&mut command);
        let (process, addresses) = spawn(&mut command, &folder);
        Self { addresses, process, command, folder }
    }

    /// The data folder.
    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// A path beside the data folder, for a test's own files. The server runs in their folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.addresses.http)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// A HiveServer2 session of `admin`.
    pub async fn hs2(&self) -> Hs2 {
        Hs2::connect(self.addresses.hs2, "admin", PASSWORD).await.unwrap()
    }

    pub async fn hs2_over_http(&self) -> Hs2 {
        Hs2::over_http(self.addresses.http, "admin", PASSWORD).await.unwrap()
    }

    /// A pgwire session of `admin`, which starts with PostgreSQL's quoting.
    pub async fn pg(&self) -> Pg {
        Pg::connect(self.addresses.pg, "admin", PASSWORD).await.unwrap()
    }

    pub async fn both_ports(&self) -> [Box<dyn Client>; 2] {
        [Box::new(self.hs2().await), Box::new(self.pg().await)]
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Sends SIGTERM, and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        signal("TERM", self.id());
        self.process.wait().unwrap()
    }

    /// Kills the server if it still runs, and starts it on the same warehouse and new ports.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.addresses) = spawn(&mut self.command, &self.folder);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", log(&self.folder));
        }
    }
}

/// Sends a signal to a child process.
pub fn signal(name: &str, process: u32) {
    super::stdout_of(Command::new("sh").arg("-c").arg(format!("kill -{name} {process}")));
}

fn log(folder: &TempDir) -> String {
    fs::read_to_string(folder.path().join("server.log")).unwrap_or_default()
}

fn spawn(command: &mut Command, folder: &TempDir) -> (Child, Addresses) {
    let mut process = command.spawn().unwrap();
    while process.try_wait().unwrap().is_none() {
        if let Some(addresses) = Addresses::of_server_on(&folder.path().join("data")).unwrap() {
            return (process, addresses);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("the server ended with {}:\n{}", process.wait().unwrap(), log(folder));
}
