//! Connectors: named logins to databases.

use serde::{Deserialize, Serialize};
use skep_extension::Connection;
use skep_metastore::{Rights, Snapshot};
use skep_model::{Principal, Properties, Result, error, secrets};

use super::{PASSWORD, USER, check_properties};
use crate::db::{Database, Login};
use crate::vault::Vault;

pub(super) const NAMESPACE: &str = "rdbms.connectors";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Connector {
    pub name: String,
    pub kind: Option<String>,
    pub comment: Option<String>,
    pub owner: Principal,
    /// These two are as they may be shown.
    pub url: String,
    pub properties: Properties,
    sealed: String,
}

impl Connector {
    pub fn new(name: &str, kind: Option<String>, comment: Option<String>, owner: &str) -> Self {
        let (url, properties, sealed) = Default::default();
        Self {
            name: name.into(),
            kind,
            comment,
            owner: Principal::user(owner),
            url,
            properties,
            sealed,
        }
    }

    pub async fn find(snapshot: &Snapshot, name: &str) -> Result<Self> {
        snapshot
            .record(NAMESPACE, name)
            .await?
            .ok_or_else(|| error!(NotFound, "Connector does not exist: {name}"))
    }

    pub fn is_for(&self, rights: &Rights) -> bool {
        rights.is_admin() || rights.is(&self.owner)
    }

    /// One that the user may use, change and drop.
    pub async fn own(snapshot: &Snapshot, name: &str, rights: &Rights) -> Result<Self> {
        let found =
            Some(Self::find(snapshot, name).await?).filter(|connector| connector.is_for(rights));
        found.ok_or_else(|| {
            rights.refusal(format_args!("using connector {name}"), "ownership of it")
        })
    }

    pub fn login(&self, connection: &dyn Connection) -> Result<Login> {
        Vault::of(connection)?.open(&self.sealed, &(NAMESPACE, &self.name))
    }

    /// Gives it a login, with the user and password among `properties` if they have any.
    pub async fn define(
        &mut self,
        mut login: Login,
        properties: &Properties,
        connection: &dyn Connection,
    ) -> Result<()> {
        check_properties(properties)?;
        login.user = properties.get(USER).cloned().or(login.user);
        login.password = properties.get(PASSWORD).cloned().or(login.password);
        self.url = Database::authorized(&login, connection).await?.shown;
        self.sealed = Vault::of(connection)?.seal(&login, &(NAMESPACE, &self.name))?;
        self.properties.extend(properties.clone());
        secrets::redact_properties(&mut self.properties);
        Ok(())
    }
}

/// What Sqoop's `--password-alias` stands for.
pub(crate) async fn password_of_connector(
    connection: &dyn Connection,
    alias: &str,
) -> Result<Option<String>> {
    let (snapshot, rights) = (connection.metastore().snapshot().await?, connection.rights().await?);
    let name = alias.to_lowercase();
    let found = Connector::own(&snapshot, &name, &rights).await.map_err(|error| {
        error
            .context("--password-alias")
            .with_hint(format!("an alias names a connector of yours: CREATE CONNECTOR `{name}`"))
    });
    Ok(found?.login(connection)?.password)
}
