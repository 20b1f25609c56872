//! Checking passwords against an LDAP directory, and reading its groups.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ldap3::{
    Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, dn_escape, ldap_escape,
};
use serde::Deserialize;
use skep_model::{Result, bail, error};
use url::Url;

use crate::local_files::read_text;
use crate::net::tls;

const TIMEOUT: Duration = Duration::from_secs(10);
const INVALID_CREDENTIALS: u32 = 49;
const MEMBERSHIP: &str = "(|(member={dn})(uniqueMember={dn})(memberUid={user}))";

/// The `[ldap]` table of the configuration file.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LdapConfig {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub allow_plaintext: bool,
    /// Who searches. With `{user}` in it, that is whoever logs in.
    pub bind_dn: Option<String>,
    pub bind_password_file: Option<PathBuf>,
    pub base_dn: String,
    pub user_attribute: Option<String>,
    pub user_filter: Option<String>,
    pub group_base_dn: Option<String>,
    pub group_filter: Option<String>,
}

/// A user as the directory has them.
pub struct Person {
    /// In the directory's own spelling, so that `Ann` and `ann` are one user.
    pub name: String,
    pub groups: Vec<String>,
}

enum Searcher {
    Anonymous,
    Account {
        dn: String,
        password: String,
    },
    /// Holds `{user}`.
    User(String),
}

pub struct Directory {
    config: LdapConfig,
    url: Url,
    searcher: Searcher,
    tls: Option<Arc<rustls::ClientConfig>>,
    starts_tls: bool,
}

impl Directory {
    pub fn new(config: LdapConfig) -> Result<Self> {
        let url = (Url::parse(&config.url).ok())
            .filter(|url| matches!(url.scheme(), "ldap" | "ldaps") && url.has_host())
            .filter(|url| url.password().is_none())
            .ok_or_else(|| error!(Invalid, "ldap.url is not ldap://HOST[:PORT] or ldaps://..."))?;
        let searcher = match (config.bind_dn.clone(), &config.bind_password_file) {
            (None, None) => Searcher::Anonymous,
            (Some(dn), None) if dn.contains("{user}") => Searcher::User(dn),
            (Some(dn), Some(file)) if !dn.contains("{user}") => {
                let password = read_text(file)?.trim_end_matches(['\r', '\n']).into();
                Searcher::Account { dn, password }
            }
            _ => {
                bail!(Invalid, "ldap.bind-dn takes either a bind-password-file, or {{user}} in it")
            }
        };
        for filter in [&config.user_filter, &config.group_filter].into_iter().flatten() {
            if !filter.starts_with('(') || ldap3::parse_filter(filter).is_err() {
                bail!(Invalid, "{filter} is not an LDAP filter, such as (objectClass=person)");
            }
        }
        let trusted = config.ca_file.as_deref().map(tls::read_certificates).transpose()?;
        let tls = trusted.map(tls::trusting).transpose()?.map(Arc::new);
        let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let starts_tls = !config.allow_plaintext && (!is_local || tls.is_some());
        Ok(Self { config, url, searcher, tls, starts_tls })
    }

    /// `None` if there is no such user, or the password is wrong.
    pub async fn log_in(&self, name: &str, password: &str) -> Result<Option<Person>> {
        // Directories take an empty password as an anonymous login, which succeeds.
        if password.is_empty() {
            return Ok(None);
        }
        self.ask(name, Some(password)).await
    }

    /// For one who has proved who they are in another way.
    pub async fn groups(&self, name: &str) -> Result<Option<Vec<String>>> {
        if matches!(self.searcher, Searcher::User(_)) {
            return Ok(None);
        }
        Ok(Some(self.ask(name, None).await?.map(|person| person.groups).unwrap_or_default()))
    }

    async fn ask(&self, name: &str, password: Option<&str>) -> Result<Option<Person>> {
        let answer = tokio::time::timeout(TIMEOUT, self.converse(name, password)).await;
        answer.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|cause| {
            tracing::warn!(url = %self.url, %cause, "the LDAP directory failed");
            error!(Io, "The LDAP directory cannot be asked: the server's log says why")
        })
    }

    async fn converse(
        &self,
        name: &str,
        password: Option<&str>,
    ) -> Result<Option<Person>, LdapError> {
        let mut settings = LdapConnSettings::new().set_starttls(self.starts_tls);
        if let Some(tls) = &self.tls {
            settings = settings.set_config(tls.clone());
        }
        let (connection, mut ldap) =
            LdapConnAsync::from_url_with_settings(settings, &self.url).await?;
        let _driver = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection.drive()));

        self.bind_account(&mut ldap).await?;
        if let (Searcher::User(pattern), Some(password)) = (&self.searcher, password)
            && !bind(&mut ldap, &pattern.replace("{user}", &dn_escape(name)), password).await?
        {
            return Ok(None);
        }
        let Some((dn, name)) = self.find(&mut ldap, name).await? else { return Ok(None) };
        if let Some(password) = password {
            if !bind(&mut ldap, &dn, password).await? {
                return Ok(None);
            }
            self.bind_account(&mut ldap).await?;
        }
        Ok(Some(Person { groups: self.groups_of(&mut ldap, &dn, &name).await?, name }))
    }

    async fn bind_account(&self, ldap: &mut Ldap) -> Result<(), LdapError> {
        if let Searcher::Account { dn, password } = &self.searcher {
            ldap.simple_bind(dn, password).await?.success()?;
        }
        Ok(())
    }

    /// The distinguished name and the name of the one entry that has this name.
    async fn find(
        &self,
        ldap: &mut Ldap,
        name: &str,
    ) -> Result<Option<(String, String)>, LdapError> {
        let attribute = self.config.user_attribute.as_deref().unwrap_or("uid");
        let condition = self.config.user_filter.as_deref().unwrap_or_default();
        let filter = format!("(&({attribute}={}){condition})", ldap_escape(name));
        let found = search(ldap, &self.config.base_dn, &filter, attribute).await?;
        let Ok([entry]) = <[_; 1]>::try_from(found) else { return Ok(None) };
        let mut spellings = entry.attrs.into_values().flatten();
        let own = spellings.find(|spelling| spelling.to_lowercase() == name.to_lowercase());
        Ok(own.map(|own| (entry.dn, own)))
    }

    async fn groups_of(
        &self,
        ldap: &mut Ldap,
        dn: &str,
        name: &str,
    ) -> Result<Vec<String>, LdapError> {
        let base = self.config.group_base_dn.as_ref().unwrap_or(&self.config.base_dn);
        let pattern = self.config.group_filter.as_deref().unwrap_or(MEMBERSHIP);
        // In one pass, since either value may itself hold the other's mark.
        let parts = pattern.split("{dn}").map(|part| part.replace("{user}", &ldap_escape(name)));
        let filter = parts.collect::<Vec<_>>().join(&ldap_escape(dn));
        let entries = search(ldap, base, &filter, "cn").await?.into_iter();
        let mut groups: Vec<_> = entries.flat_map(|e| e.attrs.into_values().flatten()).collect();
        groups.sort();
        groups.dedup();
        Ok(groups)
    }
}

/// Tells whether the password is right.
async fn bind(ldap: &mut Ldap, dn: &str, password: &str) -> Result<bool, LdapError> {
    match ldap.simple_bind(dn, password).await? {
        refusal if refusal.rc == INVALID_CREDENTIALS => Ok(false),
        answer => answer.success().map(|_| true),
    }
}

async fn search(
    ldap: &mut Ldap,
    base: &str,
    filter: &str,
    attribute: &str,
) -> Result<Vec<SearchEntry>, LdapError> {
    let (entries, _) = ldap.search(base, Scope::Subtree, filter, [attribute]).await?.success()?;
    Ok(entries.into_iter().map(SearchEntry::construct).collect())
}
