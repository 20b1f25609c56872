//! Hive's own clients, on the JVM that the shared folder's `reference` tool installs.

use std::path::PathBuf;
use std::process::Command;

use super::{shared_folder, stdout_of};

pub struct HiveClients {
    reference: PathBuf,
    pub classpath: String,
}

impl HiveClients {
    /// `None`, with a note that the test was skipped, if there is no shared folder.
    pub fn find(test: &str) -> Option<Self> {
        let reference = shared_folder(test)?.join("tools/reference");
        let classpath = stdout_of(Command::new(&reference).arg("classpath")).trim().into();
        Some(Self { reference, classpath })
    }

    /// `java`, `javac` or `keytool`.
    pub fn tool(&self, name: &str) -> Command {
        let jars = PathBuf::from(&self.classpath);
        Command::new(jars.ancestors().nth(3).unwrap().join("jdk/bin").join(name))
    }

    /// Beeline, which prints rows as CSV.
    pub fn beeline(&self, url: &str) -> Command {
        let mut command = Command::new(&self.reference);
        command.args(["beeline", "-u", url, "--outputformat=csv2", "--silent=true"]);
        command
    }
}
