//! Who a client is.

use std::collections::HashMap;

use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use skep_engine::SessionOptions;
use skep_metastore::Metastore;
pub use skep_metastore::scram;
pub use skep_model::ADMIN;
use skep_model::{Error, Result, bail, error};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use crate::{AuthMode, data_folder};
use scram::{Key, Verifier, hmac};

const ANONYMOUS: &str = "anonymous";

/// One who has logged in.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub admin: bool,
}

impl User {
    pub fn session_options(&self) -> SessionOptions {
        SessionOptions { user: self.name.clone(), ..SessionOptions::default() }
    }
}

pub struct Authenticator {
    pub mode: AuthMode,
    metastore: Metastore,
    /// Random, and never leaves this process.
    secret: Key,
    /// For each user, a keyed hash of the last password that matched, which is quick to check.
    accepted: Mutex<HashMap<String, Key>>,
    /// Wrong passwords, however many, keep at most one core busy.
    hashing: Semaphore,
}

impl Authenticator {
    pub fn new(mode: AuthMode, metastore: Metastore) -> Self {
        let (secret, hashing) = (rand::random(), Semaphore::new(1));
        Self { mode, metastore, secret, accepted: Mutex::default(), hashing }
    }

    /// Who `name` would be, and what their password must match. Proves nothing by itself.
    pub async fn look_up(&self, name: &str) -> Result<(User, Verifier)> {
        let name = if name.is_empty() { ANONYMOUS } else { name };
        skep_metastore::User::check_name(name).map_err(|e| error!(Authentication, "{e}"))?;
        let snapshot = self.metastore.snapshot().await?;
        let user = User { name: name.into(), admin: snapshot.rights(name).await?.is_admin() };
        let verifier = snapshot.user(name).await?.and_then(|stored| stored.verifier);
        let stand_in = || Verifier::unmatchable(hmac(&self.secret, name.as_bytes()));
        Ok((user, verifier.unwrap_or_else(stand_in)))
    }

    pub async fn log_in(&self, name: &str, password: &str) -> Result<User> {
        let (user, verifier) = self.look_up(name).await?;
        if self.mode == AuthMode::Trust {
            return Ok(user);
        }
        let quick = hmac(&self.secret, format!("{verifier}\0{password}").as_bytes());
        if self.accepted.lock().get(name).is_some_and(|known| known.ct_eq(&quick).into()) {
            return Ok(user);
        }
        let _turn = self.hashing.acquire().await;
        let password = password.to_owned();
        if !tokio::task::spawn_blocking(move || verifier.matches(&password)).await.unwrap_or(false)
        {
            return Err(refusal(&user));
        }
        self.accepted.lock().insert(name.into(), quick);
        Ok(user)
    }
}

/// Logs a failed login, and gives the same answer whether or not the user exists.
pub fn refusal(user: &User) -> Error {
    tracing::warn!(user = user.name, "password authentication failed");
    error!(Authentication, "password authentication failed for user \"{}\"", user.name)
}

/// Creates `admin` if the warehouse has none, or changes its password to the one that is given.
pub async fn ensure_admin(metastore: &Metastore, given: Option<&str>) -> Result<()> {
    let stored = metastore.snapshot().await?.user(ADMIN).await?;
    let verifier = stored.and_then(|stored| stored.verifier);
    let password = match (given, verifier) {
        (Some(""), _) => bail!(Invalid, "SKEP_ADMIN_PASSWORD is empty"),
        (None, Some(_)) => return Ok(()),
        (Some(given), Some(verifier)) if verifier.matches(given) => return Ok(()),
        (Some(given), _) => given.to_owned(),
        (None, None) => Alphanumeric.sample_string(&mut rand::rng(), 24),
    };
    // The file comes first: a crash must not leave a password that nobody knows.
    data_folder::save_admin_password(metastore.folder(), &password)?;
    let verifier = Some(Verifier::new(&password));
    let transaction = metastore.begin().await?;
    transaction
        .put_user(&skep_metastore::User { name: ADMIN.into(), verifier, groups: Vec::new() })
        .await?;
    transaction.commit().await?;
    let file = data_folder::admin_password_path(metastore.folder());
    tracing::info!("the password of user {ADMIN} is in {}", file.display());
    Ok(())
}
