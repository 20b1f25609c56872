//! Logins for the programs of workflow actions, so that their `hive` and `hdfs` act as the job's user.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use skep_metastore::scram::{Key, hmac};
use skep_model::{Properties, Result};
use skep_workflow::{Launcher, Pass};

/// The user of each password that is good now. Only digests are kept, so a lookup's time tells nothing.
#[derive(Clone, Default)]
pub struct Passes(Arc<Mutex<HashMap<Key, String>>>);

fn digest(password: &str) -> Key {
    hmac(&Key::default(), password.as_bytes())
}

impl Passes {
    pub(crate) fn admit(&self, user: &str, password: &str) -> bool {
        self.0.lock().get(&digest(password)).is_some_and(|holder| holder == user)
    }
}

pub(crate) struct Issuer {
    pub passes: Passes,
    /// Commands find the server's address, and its certificate, through this folder.
    pub data: PathBuf,
}

struct Issued {
    passes: Passes,
    digest: Key,
    environment: Properties,
}

impl Launcher for Issuer {
    fn admit(&self, user: &str, bin: &Path) -> Result<Box<dyn Pass>> {
        crate::cli::make_links(bin)?;
        let password = Alphanumeric.sample_string(&mut rand::rng(), 32);
        let digest = digest(&password);
        self.passes.0.lock().insert(digest, user.into());
        let environment = [
            ("SKEP_DATA", self.data.display().to_string()),
            ("SKEP_USER", user.into()),
            ("SKEP_PASSWORD", password),
        ];
        let environment = environment.map(|(name, value)| (name.into(), value)).into();
        Ok(Box::new(Issued { passes: self.passes.clone(), digest, environment }))
    }
}

impl Pass for Issued {
    fn environment(&self) -> Properties {
        self.environment.clone()
    }
}

impl Drop for Issued {
    fn drop(&mut self) {
        self.passes.0.lock().remove(&self.digest);
    }
}
