//! Someone at a command line, in a folder of their own, whose environment names a warehouse.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{PASSWORD, Server, skep};

pub struct Caller {
    pub folder: TempDir,
    pub environment: Vec<(&'static str, PathBuf)>,
    _server: Option<Server>,
}

impl Caller {
    /// One whose commands run in their own process.
    pub fn alone() -> Self {
        let folder = TempDir::new().unwrap();
        let environment = vec![("SKEP_DATA", folder.path().join("data"))];
        Self { folder, environment, _server: None }
    }

    /// One for each way of running: in-process, through a folder's server, and at a URL.
    pub fn each() -> impl Iterator<Item = Self> {
        let served = [false, true].into_iter().map(|by_url| {
            let server = Server::start();
            let environment = match by_url {
                false => vec![("SKEP_DATA", server.data())],
                true => vec![("SKEP_URL", server.url().into()), ("SKEP_PASSWORD", PASSWORD.into())],
            };
            Self { environment, _server: Some(server), ..Self::alone() }
        });
        [Self::alone()].into_iter().chain(served)
    }

    pub fn skep(&self, name: &str, args: &[&str]) -> Command {
        let mut command = skep();
        command.arg(name).args(args).current_dir(&self.folder).envs(self.environment.clone());
        command
    }

    pub fn sql(&self, args: &[&str]) -> Command {
        self.skep("sql", args)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
}
