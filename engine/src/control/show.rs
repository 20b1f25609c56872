//! SHOW ROLES, SHOW GRANT and the like, in Hive's layout.

use skep_metastore::Snapshot;
use skep_model::{Grant, PUBLIC, Principal, Privilege, Result};
use skep_syntax::ast::{Securable, ShowControl};

use super::grants::Object;
use super::roles;
use crate::context::Context;
use crate::temporary;

type Row = Vec<String>;

pub(crate) fn column_names(show: &ShowControl) -> &'static str {
    match show {
        ShowControl::Roles | ShowControl::CurrentRoles => "role",
        ShowControl::RoleGrant(_) => "role grant_option grant_time grantor",
        ShowControl::Principals(_) => {
            "principal_name principal_type grant_option grantor grantor_type grant_time"
        }
        ShowControl::Grant { .. } => {
            "database table partition column principal_name principal_type privilege grant_option \
             grant_time grantor"
        }
        ShowControl::Policies(_) => "name kind column applies_to exempts expression author",
    }
}

fn row(cells: &[&dyn ToString]) -> Row {
    cells.iter().map(|cell| cell.to_string()).collect()
}

pub(crate) async fn show(
    context: &Context,
    snapshot: &Snapshot,
    show: &ShowControl,
) -> Result<Vec<Row>> {
    let (rights, roles) = (&context.rights, snapshot.roles().await?);
    let about = |principal: &Principal| match rights.is(principal) {
        true => Ok(()),
        false => rights.require_admin(format_args!("showing what {principal} holds")),
    };
    Ok(match show {
        ShowControl::Roles => {
            rights.require_admin("SHOW ROLES")?;
            roles.into_iter().map(|role| vec![role.name]).collect()
        }
        ShowControl::CurrentRoles => rights.roles().map(|role| row(&[&role])).collect(),
        ShowControl::RoleGrant(principal) => {
            about(principal)?;
            let mut rows = vec![row(&[&PUBLIC, &false, &0, &""])];
            for role in &roles {
                for it in role.members.iter().filter(|member| member.principal == *principal) {
                    rows.push(row(&[&role.name, &it.admin_option, &(it.time * 1000), &it.grantor]));
                }
            }
            rows.sort();
            rows
        }
        ShowControl::Principals(name) => {
            if !rights.administers(name) {
                rights.require_admin("SHOW PRINCIPALS")?;
            }
            let members = roles::find(&roles, name)?.members.iter().map(|it| {
                let Principal { name, kind } = &it.principal;
                row(&[name, kind, &it.admin_option, &it.grantor, &"USER", &(it.time * 1000)])
            });
            members.collect()
        }
        ShowControl::Grant { principal, object } => {
            principal.iter().filter(|_| object.is_none()).try_for_each(about)?;
            let mut rows = Vec::new();
            for object in objects(context, snapshot, object.as_ref()).await? {
                let is_shown = |grant: &&Grant| {
                    principal.as_ref().is_none_or(|wanted| *wanted == grant.principal)
                        && (object.is_governed_by(rights)
                            || rights.is(&grant.principal)
                            || grant.grantor == rights.user())
                };
                let all = [&of_owner(&object), object.grants()].concat();
                rows.extend(all.iter().filter(is_shown).map(|grant| grant_row(&object, grant)));
            }
            rows.sort();
            rows
        }
        ShowControl::Policies(name) => {
            let list =
                |all: &[Principal]| Vec::from_iter(all.iter().map(Principal::to_string)).join(", ");
            let table = context.own_table(snapshot, name).await?;
            let policies = table.access.policies.iter().map(|it| {
                let column = it.column.as_deref().unwrap_or_default();
                row(&[
                    &it.name,
                    &it.kind(),
                    &column,
                    &list(&it.to),
                    &list(&it.except),
                    &it.text,
                    &it.author,
                ])
            });
            policies.collect()
        }
    })
}

/// The one that is named, or else all.
async fn objects(
    context: &Context,
    snapshot: &Snapshot,
    named: Option<&Securable>,
) -> Result<Vec<Object>> {
    if let Some(named) = named {
        return Ok(vec![Object::find(context, snapshot, named).await?]);
    }
    let others = snapshot.other_grants().await?.into_iter();
    let mut objects: Vec<_> = others.map(|(key, grants)| Object::Other(key, grants)).collect();
    for database in snapshot.databases().await? {
        if !temporary::is_hidden(&database.name) {
            objects.extend(snapshot.tables(&database.name).await?.into_iter().map(Object::Table));
            objects.push(Object::Database(database));
        }
    }
    Ok(objects)
}

/// Hive lists what a table's owner may do as grants.
fn of_owner(object: &Object) -> Vec<Grant> {
    let Object::Table(table) = object else { return Vec::new() };
    let grant = |privilege| Grant {
        principal: table.owner(),
        privilege,
        column: None,
        grantable: true,
        grantor: table.owner.clone(),
        time: table.created,
    };
    Privilege::OF_ROWS.map(grant).into()
}

fn grant_row(object: &Object, grant: &Grant) -> Row {
    let (database, table) = match object {
        Object::Table(table) => (table.name.database.as_str(), table.name.name.as_str()),
        Object::Database(database) => (database.name.as_str(), ""),
        Object::Other(key, _) => ("", key.as_str()),
    };
    let Grant { principal: Principal { name, kind }, privilege, grantable, grantor, time, column } =
        grant;
    let column = column.as_deref().unwrap_or_default();
    row(&[
        &database,
        &table,
        &"",
        &column,
        name,
        kind,
        privilege,
        grantable,
        &(time * 1000),
        grantor,
    ])
}
