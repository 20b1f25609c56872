//! GRANT and REVOKE of privileges.

use std::sync::Arc;

use skep_metastore::{Rights, SERVER, SYSTEM_DATABASE, Snapshot, Transaction};
use skep_model::{Database, Grant, Principal, Privilege, Result, Table, bail, error};
use skep_syntax::ast::{Ident, NamedPrivilege, Securable, Transfer};

use super::check_exists;
use crate::context::Context;
use crate::{ddl, temporary};

/// Something that has grants.
pub(super) enum Object {
    Table(Arc<Table>),
    Database(Arc<Database>),
    /// A location, or the [`SERVER`].
    Other(String, Vec<Grant>),
}

impl Object {
    pub async fn find(context: &Context, snapshot: &Snapshot, named: &Securable) -> Result<Self> {
        let key = match named {
            Securable::Table(name) => return context.table(snapshot, name).await.map(Self::Table),
            Securable::Database(Ident { name, position }) => {
                let database = ddl::find_database(snapshot, name).await;
                return database.map(Self::Database).map_err(|error| error.at(*position));
            }
            Securable::Location(text) => context.locate(text)?.to_string(),
            Securable::Server => SERVER.into(),
        };
        let found = snapshot.other_grants().await?.into_iter().find(|(object, _)| *object == key);
        Ok(Self::Other(key, found.map(|(_, grants)| grants).unwrap_or_default()))
    }

    pub fn grants(&self) -> &[Grant] {
        match self {
            Self::Table(table) => &table.access.grants,
            Self::Database(database) => &database.access.grants,
            Self::Other(_, grants) => grants,
        }
    }

    /// Whether the user may see and revoke the grants that others have made.
    pub fn is_governed_by(&self, rights: &Rights) -> bool {
        match self {
            Self::Table(table) => rights.owns(table) || rights.owns_database(&table.name.database),
            Self::Database(database) => rights.owns_database(&database.name),
            Self::Other(..) => rights.is_admin(),
        }
    }

    fn privileges(&self) -> Vec<Privilege> {
        match self {
            Self::Table(_) => Privilege::OF_ROWS.into(),
            Self::Database(_) => [&Privilege::OF_ROWS[..], &[Privilege::Create]].concat(),
            Self::Other(key, _) if key == SERVER => Privilege::OF_SERVER.into(),
            Self::Other(..) => vec![Privilege::Select, Privilege::Insert, Privilege::Delete],
        }
    }

    fn may_grant(&self, rights: &Rights, privilege: Privilege, column: Option<&str>) -> bool {
        match self {
            Self::Table(table) => rights.holds(privilege, table, column, true),
            Self::Database(database) => rights.holds_on_database(&database.name, privilege, true),
            Self::Other(key, _) => rights.holds_on(key, privilege, true),
        }
    }

    /// Each privilege and column that `named` stands for here.
    fn expand(&self, named: &NamedPrivilege) -> Result<Vec<(Privilege, Option<String>)>> {
        let privileges = match named.privilege {
            Some(privilege) if self.privileges().contains(&privilege) => vec![privilege],
            Some(privilege) => bail!(Invalid, "{privilege} is not a privilege on {self}"),
            None => self.privileges(),
        };
        match (self, &named.columns[..], &privileges[..]) {
            (_, [], _) => Ok(privileges.into_iter().map(|privilege| (privilege, None)).collect()),
            (
                Self::Table(table),
                columns,
                &[privilege @ (Privilege::Select | Privilege::Update)],
            ) => {
                let of_column = |Ident { name, position }: &Ident| match table
                    .all_columns()
                    .any(|column| column.name == *name)
                {
                    true => Ok((privilege, Some(name.clone()))),
                    false => {
                        Err(error!(UnknownColumn, "{self} has no column {name}").at(*position))
                    }
                };
                columns.iter().map(of_column).collect()
            }
            _ => bail!(Unsupported, "Only SELECT and UPDATE on a table can be limited to columns"),
        }
    }

    async fn store(self, transaction: &Transaction, grants: Vec<Grant>) -> Result<()> {
        match self {
            Self::Table(table) => {
                let mut table = Arc::unwrap_or_clone(table);
                table.access.grants = grants;
                transaction.alter_table(&table.name, &table).await
            }
            Self::Database(database) => {
                let mut database = Arc::unwrap_or_clone(database);
                database.access.grants = grants;
                transaction.alter_database(&database).await
            }
            Self::Other(key, _) => transaction.put_other_grants(&key, &grants).await,
        }
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(table) => write!(f, "{}", table.name),
            Self::Database(database) => write!(f, "database {}", database.name),
            Self::Other(key, _) => f.write_str(key),
        }
    }
}

/// Refuses a table that can have neither grants nor policies.
pub(super) fn check_lasting(table: &Table) -> Result<()> {
    if temporary::is_hidden(&table.name.database) || table.name.database == SYSTEM_DATABASE {
        bail!(Invalid, "{} is a temporary or system table, which has no grants", table.name);
    }
    Ok(())
}

pub(super) async fn transfer(
    context: &Context,
    transaction: &Transaction,
    privileges: &[NamedPrivilege],
    object: &Securable,
    transfer: &Transfer,
) -> Result<()> {
    let (object, rights) = (Object::find(context, transaction, object).await?, &context.rights);
    context.note_object(&object);
    if let Object::Table(table) = &object {
        check_lasting(table)?;
    }
    check_exists(transaction, &transfer.principals).await?;
    let mut grants = object.grants().to_vec();
    for named in privileges {
        let expanded = object.expand(named)?;
        let lacks = |it: &&(_, Option<String>)| !object.may_grant(rights, it.0, it.1.as_deref());
        if let Some((privilege, _)) = expanded.iter().find(lacks) {
            let needs = format!("{privilege} WITH GRANT OPTION on {object}");
            return Err(rights.refusal(if transfer.is_grant { "GRANT" } else { "REVOKE" }, needs));
        }
        for principal in &transfer.principals {
            if transfer.is_grant {
                add(context, &mut grants, principal, &expanded, transfer.option);
                continue;
            }
            // Revoking from a table revokes from its columns too.
            let is_meant = |grant: &mut Grant| {
                let covers = |(privilege, column): &(_, Option<_>)| {
                    grant.privilege == *privilege && (column.is_none() || grant.column == *column)
                };
                grant.principal == *principal
                    && expanded.iter().any(covers)
                    && (object.is_governed_by(rights) || grant.grantor == rights.user())
            };
            let taken: Vec<_> = grants.extract_if(.., is_meant).collect();
            // dbt revokes all that SHOW GRANT lists of its own user, who is the owner.
            let is_own = matches!(&object, Object::Table(table) if table.owner() == *principal)
                && principal == rights.principal();
            if taken.is_empty() && !is_own {
                let what = named.privilege.map_or("privilege".into(), |it| it.to_string());
                return Err(error!(
                    NotFound,
                    "There is no {what} on {object} to revoke from {principal}"
                )
                .with_hint("SHOW GRANT lists them; it may come from a role or the database"));
            }
            let kept = taken.into_iter().filter(|_| transfer.option);
            grants.extend(kept.map(|grant| Grant { grantable: false, ..grant }));
        }
    }
    object.store(transaction, grants).await
}

fn add(
    context: &Context,
    grants: &mut Vec<Grant>,
    principal: &Principal,
    privileges: &[(Privilege, Option<String>)],
    grantable: bool,
) {
    for (privilege, column) in privileges.iter().cloned() {
        let (grantor, time) = (context.query.user.clone(), context.query.now.timestamp());
        let new =
            Grant { principal: principal.clone(), privilege, column, grantable, grantor, time };
        let is_same = |old: &&mut Grant| Grant { grantable, time, ..Grant::clone(old) } == new;
        match grants.iter_mut().find(is_same) {
            Some(old) => old.grantable |= grantable,
            None => grants.push(new),
        }
    }
}
