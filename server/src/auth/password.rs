//! Logins by password: the user's own in the metastore, or else the directory's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use skep_metastore::scram::{Key, Verifier, hmac};
use skep_model::{ADMIN, Result, error};
use subtle::ConstantTimeEq;

use super::ldap::Directory;
use super::{Authenticator, User};
use crate::AuthMode;
use crate::net::Peer;

const ANONYMOUS: &str = "anonymous";
/// How long a password is taken on the word of an earlier check.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

/// A password that was right, in a form that is quick to check.
pub(super) struct Checked {
    digest: Key,
    time: Instant,
}

/// One who says that they are a user, and has yet to prove it.
pub struct Claim<'a> {
    user: User,
    pub proof: Proof<'a>,
}

pub enum Proof<'a> {
    /// Under `--auth trust`.
    Nothing,
    Own(Verifier),
    Directory(&'a Directory),
    /// The user has no password here. No password matches this stand-in, which takes as long to
    /// check as a real one, so that a failed login does not tell who exists.
    Missing(Verifier),
}

impl Authenticator {
    pub async fn claim(&self, peer: &Peer, name: &str) -> Result<Claim<'_>> {
        peer.check_encryption()?;
        let name = if name.is_empty() { ANONYMOUS } else { name };
        skep_metastore::User::check_name(name)
            .map_err(|cause| error!(Authentication, "{}", cause.message))?;
        let stored = self.stored(name).await?;
        let user = User::new(peer, name, stored.as_ref());
        let proof = match (stored.and_then(|stored| stored.verifier), &self.directory) {
            _ if self.mode == AuthMode::Trust => Proof::Nothing,
            (Some(verifier), _) => Proof::Own(verifier),
            (None, Some(directory)) => Proof::Directory(directory),
            (None, None) => {
                Proof::Missing(Verifier::unmatchable(hmac(&self.keys.stand_ins, name.as_bytes())))
            }
        };
        Ok(Claim { user, proof })
    }

    pub async fn log_in(&self, peer: &Arc<Peer>, name: &str, password: &str) -> Result<User> {
        let claim = self.claim(peer, name).await?;
        self.check_throttle(&claim.user)?;
        let user = match &claim.proof {
            Proof::Nothing => return self.admit(peer, claim.user, "trust"),
            _ if self.passes.admit(name, password) => Some(claim.user.clone()),
            _ if self.was_right(&claim.user, password) => Some(claim.user.clone()),
            Proof::Own(verifier) | Proof::Missing(verifier) => {
                self.check_own(&claim.user, verifier.clone(), password).await?
            }
            Proof::Directory(directory) => self.ask(directory, peer, &claim.user, password).await?,
        };
        self.judge(peer, &claim, user).await
    }

    /// Ends a login whose protocol has checked the password itself.
    pub async fn conclude(
        &self,
        peer: &Arc<Peer>,
        claim: &Claim<'_>,
        is_right: bool,
    ) -> Result<User> {
        self.judge(peer, claim, is_right.then(|| claim.user.clone())).await
    }

    async fn judge(&self, peer: &Arc<Peer>, claim: &Claim<'_>, user: Option<User>) -> Result<User> {
        let (name, address) = (&claim.user.name, peer.address.ip());
        let method = if matches!(claim.proof, Proof::Directory(_)) { "ldap" } else { "password" };
        let wait = self.throttle.lock().record(name, address, user.is_some(), Instant::now())?;
        let wrong = || error!(Authentication, "password authentication failed for user \"{name}\"");
        // Recorded before the wait, which a guesser need not sit through.
        let user = user.ok_or_else(|| self.refuse(peer, name, method, wrong()));
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        self.admit(peer, user?, method)
    }

    /// Spares the work of checking a guess that will get no answer.
    fn check_throttle(&self, user: &User) -> Result<()> {
        self.throttle.lock().wait(&user.name, user.client.ip(), Instant::now()).map(drop)
    }

    async fn check_own(
        &self,
        user: &User,
        verifier: Verifier,
        password: &str,
    ) -> Result<Option<User>> {
        let _turn = self.hashing.acquire().await;
        self.check_throttle(user)?;
        // A pool opens many connections at once, and one check does for all.
        if !self.was_right(user, password) {
            let guess = password.to_owned();
            if !tokio::task::spawn_blocking(move || verifier.matches(&guess)).await.unwrap_or(false)
            {
                return Ok(None);
            }
            self.note_right(user, password);
        }
        Ok(Some(user.clone()))
    }

    async fn ask(
        &self,
        directory: &Directory,
        peer: &Peer,
        claimed: &User,
        password: &str,
    ) -> Result<Option<User>> {
        let _turn = self.asking.acquire().await;
        self.check_throttle(claimed)?;
        let Some(person) = directory.log_in(&claimed.name, password).await? else {
            return Ok(None);
        };
        // The directory's spelling may be the name of a user who has a password of their own.
        let own = self.stored(&person.name).await?.and_then(|stored| stored.verifier);
        if own.is_some() || person.name == ADMIN {
            return Ok(None);
        }
        let stored = self.remember(&person.name, Some(person.groups)).await?;
        let user = User::new(peer, &person.name, Some(&stored));
        self.note_right(&user, password);
        Ok(Some(user))
    }

    fn digest(&self, user: &User, password: &str) -> Key {
        hmac(&self.keys.passwords, format!("{}\0{password}", user.stamp).as_bytes())
    }

    fn was_right(&self, user: &User, password: &str) -> bool {
        let digest = self.digest(user, password);
        self.checked.lock().get(&user.name).is_some_and(|checked| {
            checked.time.elapsed() < RECHECK_AFTER && checked.digest.ct_eq(&digest).into()
        })
    }

    fn note_right(&self, user: &User, password: &str) {
        let checked = Checked { digest: self.digest(user, password), time: Instant::now() };
        self.checked.lock().insert(user.name.clone(), checked);
    }
}
