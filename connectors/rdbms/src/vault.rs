//! Encrypting the passwords that are stored, with a key that is in the data folder and not in the
//! metastore. A sealed value also names its purpose, so it opens for no other.

use std::io::{ErrorKind, Write};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_extension::Connection;
use skep_model::{Result, error};

const KEY_FILE: &str = "secret.key";
const NONCE_BYTES: usize = 12;

pub(crate) struct Vault(Aes256Gcm);

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| error!(Internal, "{cause}"))
}

impl Vault {
    /// Makes the key if there is none.
    pub fn of(connection: &dyn Connection) -> Result<Self> {
        let folder = connection.metastore().folder();
        let path = folder.join(KEY_FILE);
        if !path.exists() {
            // Only its owner can read a temporary file.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&rand::random::<[u8; 32]>())?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(&path) {
                Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                    return Err(failure.error.into());
                }
                _ => std::fs::File::open(folder)?.sync_all()?,
            }
        }
        let cipher = Aes256Gcm::new_from_slice(&std::fs::read(&path)?);
        cipher.map(Self).map_err(|_| error!(Corrupt, "{} is not a key", path.display()))
    }

    pub fn seal(&self, value: &impl Serialize, purpose: &impl Serialize) -> Result<String> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let sealed =
            self.0.encrypt(&nonce.into(), Payload { msg: &json(value)?, aad: &json(purpose)? });
        Ok(hex::encode(
            [&nonce[..], &sealed.map_err(|_| error!(Internal, "encryption failed"))?].concat(),
        ))
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &str, purpose: &impl Serialize) -> Result<T> {
        let aad = &json(purpose)?;
        let open = || {
            let bytes = hex::decode(sealed).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            serde_json::from_slice(&self.0.decrypt(&(*nonce).into(), Payload { msg, aad }).ok()?)
                .ok()
        };
        open().ok_or_else(|| {
            error!(
                Permission,
                "The stored login was made for something else, or with another {KEY_FILE}"
            )
            .with_hint("define it again, with its password")
        })
    }
}
