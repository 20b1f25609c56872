//! Kerberos: which principals are which users.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use skep_model::{ADMIN, Result, bail, error};

use super::gss::{Accepted, Acceptor};
use super::{Authenticator, User};
use crate::net::Peer;

const KERBEROS: &str = "kerberos";

/// The `[kerberos]` table of the configuration file.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KerberosConfig {
    pub keytab: PathBuf,
    /// Those whose users may log in, besides the server's own.
    #[serde(default)]
    pub realms: Vec<String>,
    /// The least that a HiveServer2 client may choose.
    #[serde(default)]
    pub qop: Protection,
}

/// SASL's qualities of protection, each with its bit in RFC 4752.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Deserialize)]
pub enum Protection {
    #[default]
    #[serde(rename = "auth")]
    None = 1,
    #[serde(rename = "auth-int")]
    Signed = 2,
    #[serde(rename = "auth-conf")]
    Encrypted = 4,
}

pub struct Kerberos {
    pub config: KerberosConfig,
    acceptor: Acceptor,
}

impl Kerberos {
    pub fn new(config: KerberosConfig) -> Result<Self> {
        Ok(Self { acceptor: Acceptor::new(&config.keytab)?, config })
    }
}

/// As by Hadoop's DEFAULT rule, `ann@REALM` and `ann/host@REALM` are both `ann`.
fn user_name<'a>(principal: &'a str, server: &str, realms: &[String]) -> Result<&'a str> {
    let (name, realm) = principal.rsplit_once('@').unwrap_or((principal, ""));
    let is_own = server.rsplit_once('@').is_some_and(|(_, own)| own == realm);
    if !is_own && !realms.iter().any(|listed| listed == realm) {
        bail!(Authentication, "{principal} is of a realm that is not in kerberos.realms");
    }
    let name = name.split('/').next().unwrap_or_default();
    // A backslash escapes a separator. A realm's `admin` is not the warehouse's.
    if principal.contains('\\') || name == ADMIN || skep_metastore::User::check_name(name).is_err()
    {
        bail!(Authentication, "The principal {principal} cannot be a user here");
    }
    Ok(name)
}

impl Authenticator {
    /// `claimed` is the name that the protocol has already given, if any.
    pub async fn log_in_by_ticket(
        &self,
        peer: &Arc<Peer>,
        token: Vec<u8>,
        claimed: Option<&str>,
    ) -> Result<(User, Accepted)> {
        let accepted = self.accept_ticket(peer, token).await?;
        Ok((self.log_in_as_principal(peer, &accepted, claimed).await?, accepted))
    }

    pub async fn accept_ticket(&self, peer: &Peer, token: Vec<u8>) -> Result<Accepted> {
        peer.check_encryption()?;
        let kerberos = self.kerberos().ok_or_else(|| {
            error!(Authentication, "This server has no Kerberos keytab: log in with a password")
        })?;
        let acceptor = kerberos.acceptor.clone();
        let accepted = tokio::task::spawn_blocking(move || acceptor.accept(&token)).await;
        let accepted = accepted.map_err(|cause| error!(Internal, "{cause}"))?;
        accepted.or_else(|error| {
            // A ticket cannot be guessed, but strangers must not be able to fill the audit log.
            self.throttle.lock().record("", peer.address.ip(), false, Instant::now())?;
            Err(self.refuse(peer, "", KERBEROS, error))
        })
    }

    pub async fn log_in_as_principal(
        &self,
        peer: &Arc<Peer>,
        Accepted { client, server, .. }: &Accepted,
        claimed: Option<&str>,
    ) -> Result<User> {
        let realms = self.kerberos().map_or(&[][..], |kerberos| &kerberos.config.realms);
        let name = user_name(client, server, realms).and_then(|name| match claimed {
            Some(claimed) if claimed != name && claimed != client => {
                bail!(Authentication, "The ticket is for {client}, not for {claimed:.256}")
            }
            _ => Ok(name),
        });
        let name = name.map_err(|error| self.refuse(peer, client, KERBEROS, error))?;
        let groups = match &self.directory {
            Some(directory) => directory.groups(name).await?,
            None => None,
        };
        let stored = self.remember(name, groups).await?;
        self.admit(peer, User::new(peer, name, Some(&stored)), KERBEROS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn principals_of_trusted_realms_become_users() {
        let name = |principal| user_name(principal, "hive/host@OWN", &["FRIEND".into()]).ok();
        for principal in ["ann@OWN", "ann/host@OWN", "ann@FRIEND"] {
            assert_eq!(name(principal), Some("ann"));
        }
        for principal in
            ["ann@OTHER", "ann@own", "ann", "admin@OWN", "admin/admin@OWN", r"ann@X\@OWN", "/a@OWN"]
        {
            assert_eq!(name(principal), None, "{principal}");
        }
    }
}
