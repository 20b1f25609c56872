//! The files through which a server tells commands on its machine where it is, and how to log in.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_model::{Error, Result};

const ADDRESSES: &str = "server.json";
const ADMIN_PASSWORD: &str = "admin-password";

/// Where a server listens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Addresses {
    pub hs2: SocketAddr,
    pub pg: SocketAddr,
    pub http: SocketAddr,
}

/// What a server tells the commands on its machine.
#[derive(Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub addresses: Addresses,
    /// With TLS, the server's certificate: DER, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<String>,
}

/// Keeps a server's addresses on record until it is dropped.
///
/// The record is locked for as long, so one that a killed server left behind is not believed:
/// by then its ports may be another program's, which must not be sent a password.
pub struct Announcement {
    path: PathBuf,
    _locked: File,
}

impl Addresses {
    /// The server that has this data folder open, if there is one.
    pub fn of_server_on(folder: &Path) -> Result<Option<Self>> {
        Ok(Record::read(folder)?.map(|record| record.addresses))
    }
}

impl Record {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(ADDRESSES);
        let read = || {
            let file = File::open(&path)?;
            match file.try_lock_shared() {
                Ok(()) => Ok(None),
                Err(TryLockError::WouldBlock) => Ok(serde_json::from_reader(file)?),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        match read() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map_err(about(&path)),
        }
    }

    pub fn announce(&self, folder: &Path) -> Result<Announcement> {
        let path = folder.join(ADDRESSES);
        let text = serde_json::to_string_pretty(self).expect("addresses are plain text");
        Ok(Announcement { _locked: replace(&path, &text).map_err(about(&path))?, path })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub fn admin_password_path(folder: &Path) -> PathBuf {
    folder.join(ADMIN_PASSWORD)
}

/// The password that the server on this data folder gave to `admin`.
pub fn admin_password(folder: &Path) -> Result<String> {
    let path = admin_password_path(folder);
    let text = fs::read_to_string(&path).map_err(about(&path))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}

pub fn save_admin_password(folder: &Path, password: &str) -> Result<()> {
    let path = admin_password_path(folder);
    let save = || {
        replace(&path, password)?.sync_all()?;
        File::open(folder)?.sync_all()
    };
    save().map_err(about(&path))
}

/// Puts a whole file in place at once, locked, and readable by its owner alone.
fn replace(path: &Path, line: &str) -> io::Result<File> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(format!("{line}\n").as_bytes())?;
    file.as_file().lock()?;
    Ok(file.persist(path)?)
}

/// Names the file that an I/O error is about.
pub fn about(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).context(path.display())
}
