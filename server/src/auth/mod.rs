//! Who a client is.
//!
//! Every login, on any port and by any method, ends in [`Authenticator::admit`] or
//! [`Authenticator::refuse`], which write the audit log.

mod cookie;
mod delegation;
pub mod gss;
mod kerberos;
mod ldap;
mod password;
mod throttle;

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use skep_engine::{AuditEvent, Engine, SessionOptions};
use skep_metastore::scram::{Key, Verifier};
use skep_metastore::{Metastore, User as StoredUser};
use skep_model::{ADMIN, Error, Result, bail};
use tokio::sync::Semaphore;

use crate::net::Peer;
use crate::{AuthMode, Config, data_folder};
pub use cookie::{COOKIE_LIFETIME, Scheme};
use kerberos::Kerberos;
pub use kerberos::{KerberosConfig, Protection};
use ldap::Directory;
pub use ldap::LdapConfig;
use password::Checked;
pub use password::Proof;
use throttle::Throttle;

const DROPPED_USER_CHECK: Duration = Duration::from_secs(1);
const DIRECTORY_CONNECTIONS: usize = 4;

/// One who has logged in.
#[derive(Clone)]
pub struct User {
    pub name: String,
    pub client: SocketAddr,
    protocol: &'static str,
    /// Changes when the user's password does, and when the user is dropped.
    stamp: String,
}

impl User {
    fn new(peer: &Peer, name: &str, stored: Option<&StoredUser>) -> Self {
        let stamp = Self::stamp(stored);
        Self { name: name.into(), client: peer.address, protocol: peer.port.protocol, stamp }
    }

    fn stamp(stored: Option<&StoredUser>) -> String {
        match stored.map(|stored| &stored.verifier) {
            Some(Some(verifier)) => verifier.to_string(),
            Some(None) => "no password".into(),
            None => "no user".into(),
        }
    }

    pub fn session_options(&self) -> SessionOptions {
        let (user, protocol, client) = (self.name.clone(), self.protocol, Some(self.client));
        SessionOptions { user, protocol, client, ..SessionOptions::default() }
    }
}

/// Random, and never leave this process.
struct Keys {
    stand_ins: Key,
    passwords: Key,
    cookies: Key,
}

pub struct Authenticator {
    pub mode: AuthMode,
    engine: Engine,
    directory: Option<Directory>,
    kerberos: Option<Kerberos>,
    passes: crate::Passes,
    keys: Keys,
    throttle: Mutex<Throttle>,
    /// Each user's last password that was right.
    checked: Mutex<HashMap<String, Checked>>,
    /// Wrong passwords, however many, keep at most one core busy.
    hashing: Semaphore,
    asking: Semaphore,
    connections: Mutex<Vec<(String, Weak<Peer>)>>,
}

impl Authenticator {
    pub fn new(config: &Config, engine: Engine) -> Result<Self> {
        if config.auth == AuthMode::Trust && (config.ldap.is_some() || config.kerberos.is_some()) {
            bail!(Invalid, "--auth trust checks nobody, so it cannot go with [ldap] or [kerberos]");
        }
        let [stand_ins, passwords, cookies] = rand::random();
        Ok(Self {
            mode: config.auth,
            engine,
            directory: config.ldap.clone().map(Directory::new).transpose()?,
            kerberos: config.kerberos.clone().map(Kerberos::new).transpose()?,
            passes: config.passes.clone(),
            keys: Keys { stand_ins, passwords, cookies },
            throttle: Mutex::default(),
            checked: Mutex::default(),
            hashing: Semaphore::new(1),
            asking: Semaphore::new(DIRECTORY_CONNECTIONS),
            connections: Mutex::default(),
        })
    }

    pub fn kerberos(&self) -> Option<&Kerberos> {
        self.kerberos.as_ref()
    }

    /// Hive's proxy user, and Hadoop's `doAs`.
    pub async fn act_as(&self, user: &User, name: &str) -> Result<User> {
        if name == user.name {
            return Ok(user.clone());
        }
        StoredUser::check_name(name)?;
        let rights = self.engine.metastore().snapshot().await?.rights(&user.name).await?;
        let verdict = match self.mode {
            AuthMode::Trust => Ok(()),
            AuthMode::Password => rights.require_admin(format_args!("acting as {name}")),
        };
        self.audit(&user.name, user.client, "PROXY", name.into(), verdict.is_ok());
        verdict.map(|()| User { name: name.into(), ..user.clone() })
    }

    /// Ends, for ever, the connections of users who have been dropped.
    pub async fn disconnect_dropped_users(&self) {
        loop {
            tokio::time::sleep(DROPPED_USER_CHECK).await;
            // Taken before the users are read, so that it has none who came after that.
            let mut open = std::mem::take(&mut *self.connections.lock());
            open.retain(|(_, peer)| peer.strong_count() > 0);
            let users = async { self.engine.metastore().snapshot().await?.users().await };
            if !open.is_empty()
                && let Ok(users) = users.await
            {
                let names: HashSet<_> = users.into_iter().map(|user| user.name).collect();
                let dropped = open.extract_if(.., |(name, _)| !names.contains(name));
                dropped.filter_map(|(_, peer)| peer.upgrade()).for_each(|peer| peer.disconnect());
            }
            self.connections.lock().append(&mut open);
        }
    }

    async fn stored(&self, name: &str) -> Result<Option<StoredUser>> {
        self.engine.metastore().snapshot().await?.user(name).await
    }

    /// Keeps a record of one whom a directory or a realm vouches for, with their groups if known.
    async fn remember(&self, name: &str, groups: Option<Vec<String>>) -> Result<StoredUser> {
        let is_current = |user: &StoredUser| groups.as_ref().is_none_or(|new| *new == user.groups);
        if let Some(user) = self.stored(name).await?.filter(is_current) {
            return Ok(user);
        }
        let transaction = self.engine.metastore().begin().await?;
        let new = StoredUser { name: name.into(), verifier: None, groups: Vec::new() };
        let mut user = transaction.user(name).await?.unwrap_or(new);
        user.groups = groups.unwrap_or(user.groups);
        transaction.put_user(&user).await?;
        transaction.commit().await?;
        Ok(user)
    }

    fn admit(&self, peer: &Arc<Peer>, user: User, method: &str) -> Result<User> {
        let admitted = peer.admit(&user.name);
        // On HTTP each request logs in, and a connection's first speaks for the rest.
        if admitted.map_err(|error| self.refuse(peer, &user.name, method, error))? {
            self.audit_login(peer, &user.name, method, true);
            if self.mode != AuthMode::Trust {
                self.connections.lock().push((user.name.clone(), Arc::downgrade(peer)));
            }
        }
        Ok(user)
    }

    fn refuse(&self, peer: &Peer, name: &str, method: &str, error: Error) -> Error {
        tracing::warn!(user = name, method, cause = error.message, "refused a login");
        self.audit_login(peer, name, method, false);
        error
    }

    fn audit_login(&self, peer: &Peer, name: &str, method: &str, allowed: bool) {
        let object = format!("{} by {method}", peer.port.protocol);
        self.audit(name, peer.address, "LOGIN", object, allowed);
    }

    fn audit(&self, user: &str, client: SocketAddr, action: &str, object: String, allowed: bool) {
        let (user, client, action) = (user.into(), Some(client), action.into());
        self.engine.audit(AuditEvent { user, client, action, object, allowed });
    }
}

/// Creates `admin` if the warehouse has none, or changes its password to the one that is given.
pub async fn ensure_admin(metastore: &Metastore, given: Option<&str>) -> Result<()> {
    let stored = metastore.snapshot().await?.user(ADMIN).await?;
    let verifier = stored.and_then(|stored| stored.verifier);
    let file = data_folder::admin_password_path(metastore.folder());
    let password = match (given, verifier) {
        (Some(""), _) => bail!(Invalid, "SKEP_ADMIN_PASSWORD is empty"),
        (None, Some(_)) => return Ok(()),
        (Some(given), Some(verifier)) if verifier.matches(given) && file.exists() => return Ok(()),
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
    tracing::info!("the password of user {ADMIN} is in {}", file.display());
    Ok(())
}
