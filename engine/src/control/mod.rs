//! Statements about who may do what. Each is one transaction, and all go into the audit log.

mod grants;
mod policies;
mod roles;
mod show;
mod users;

use skep_metastore::{Snapshot, Transaction};
use skep_model::{Principal, PrincipalKind, Result, bail};
use skep_syntax::ast::{Control, Transfer};

use crate::context::Context;
use crate::queues;
pub(crate) use show::{column_names, show};

pub(crate) fn command(control: &Control) -> &'static str {
    match control {
        Control::CreateUser { .. } => "CREATE USER",
        Control::AlterUser { .. } => "ALTER USER",
        Control::CreateRole { .. } => "CREATE ROLE",
        Control::Drop { principal, .. } if principal.kind == PrincipalKind::User => "DROP USER",
        Control::Drop { .. } => "DROP ROLE",
        Control::SetRoles(_) => "SET",
        Control::Roles(_, Transfer { is_grant: true, .. })
        | Control::Privileges(.., Transfer { is_grant: true, .. }) => "GRANT",
        Control::Roles(..) | Control::Privileges(..) => "REVOKE",
        Control::CreatePolicy(create) if create.column.is_some() => "CREATE COLUMN MASK",
        Control::CreatePolicy(_) => "CREATE ROW FILTER",
        Control::DropPolicy { is_mask: true, .. } => "DROP COLUMN MASK",
        Control::DropPolicy { .. } => "DROP ROW FILTER",
        Control::CreateQueue { .. } => "CREATE QUEUE",
        Control::AlterQueue { .. } => "ALTER QUEUE",
        Control::DropQueue { .. } => "DROP QUEUE",
        Control::Kill(_) => "KILL QUERY",
    }
}

pub(crate) async fn run(context: &Context, control: &Control) -> Result<()> {
    match control {
        Control::SetRoles(chosen) => return roles::set(context, chosen.as_deref()).await,
        Control::Kill(names) => return kill(context, names),
        Control::CreatePolicy(create) => policies::check(context, create).await?,
        _ => {}
    }
    let transaction = context.begin().await?;
    change(context, &transaction, control).await?;
    context.commit(transaction).await?;
    let engine = context.engine();
    match control {
        Control::Drop { principal, .. } if principal.kind == PrincipalKind::User => {
            users::end_sessions(context, &principal.name);
        }
        _ => _ = engine.queues().refresh(&engine.metastore().snapshot().await?).await?,
    }
    Ok(())
}

async fn change(context: &Context, transaction: &Transaction, control: &Control) -> Result<()> {
    let as_admin = |object: &dyn std::fmt::Display| {
        context.note_object(object);
        context.rights.require_admin(command(control))
    };
    match control {
        Control::CreateUser { name, password, if_not_exists } => {
            as_admin(&Principal::user(name))?;
            users::create(transaction, name, password.as_ref(), *if_not_exists).await
        }
        Control::AlterUser { name, password } => {
            users::set_password(context, transaction, name, password.as_ref()).await
        }
        Control::CreateRole { name, if_not_exists } => {
            as_admin(&Principal::role(name))?;
            roles::create(transaction, name, *if_not_exists).await
        }
        Control::Drop { principal, if_exists } => {
            as_admin(principal)?;
            users::drop(transaction, principal, *if_exists).await
        }
        Control::Roles(names, transfer) => {
            roles::transfer(context, transaction, names, transfer).await
        }
        Control::Privileges(privileges, object, transfer) => {
            grants::transfer(context, transaction, privileges, object, transfer).await
        }
        Control::CreatePolicy(create) => policies::create(context, transaction, create).await,
        Control::DropPolicy { name, table, is_mask, if_exists } => {
            policies::drop(context, transaction, name, table, *is_mask, *if_exists).await
        }
        Control::CreateQueue { name, options, if_not_exists } => {
            as_admin(&format!("queue {name}"))?;
            check_exists(transaction, options.users.as_deref().unwrap_or_default()).await?;
            queues::create(transaction, name, options, *if_not_exists).await
        }
        Control::AlterQueue { name, options } => {
            as_admin(&format!("queue {name}"))?;
            check_exists(transaction, options.users.as_deref().unwrap_or_default()).await?;
            queues::alter(transaction, name, options).await
        }
        Control::DropQueue { name, if_exists } => {
            as_admin(&format!("queue {name}"))?;
            queues::drop(transaction, name, *if_exists).await
        }
        Control::SetRoles(_) | Control::Kill(_) => bail!(Internal, "it changes no record"),
    }
}

fn kill(context: &Context, names: &[String]) -> Result<()> {
    let mut doomed = Vec::new();
    for name in names {
        context.note_object(name);
        doomed.extend(context.engine().activity().find(&context.rights, name)?);
    }
    // It may have the same tag.
    context.monitor.begin_commit();
    let own = context.monitor.id();
    doomed.iter().filter(|it| it.id() != own).for_each(|it| it.kill(context.rights.user()));
    Ok(())
}

/// A role must exist. A user or a group may be one that only a directory knows.
pub(crate) async fn check_exists(snapshot: &Snapshot, principals: &[Principal]) -> Result<()> {
    let roles = snapshot.roles().await?;
    let named = principals.iter().filter(|principal| principal.kind == PrincipalKind::Role);
    named.into_iter().try_for_each(|role| roles::find(&roles, &role.name).map(drop))
}
