//! CREATE ROLE, SET ROLE, and granting and revoking roles.

use skep_metastore::{Member, Role, Transaction};
use skep_model::{PUBLIC, Principal, PrincipalKind, Result, bail, error};
use skep_syntax::ast::Transfer;

use super::check_exists;
use crate::context::Context;

pub(super) fn find<'a>(roles: &'a [Role], name: &str) -> Result<&'a Role> {
    let role = roles.iter().find(|role| role.name == name);
    role.ok_or_else(|| error!(NotFound, "Role {name} does not exist"))
}

pub(super) async fn create(
    transaction: &Transaction,
    name: &str,
    if_not_exists: bool,
) -> Result<()> {
    if ["all", "none", "default"].contains(&name) {
        bail!(Invalid, "The role name {name} is reserved");
    }
    match find(&transaction.roles().await?, name) {
        Ok(_) if if_not_exists => Ok(()),
        Ok(_) => bail!(AlreadyExists, "Role {name} already exists"),
        Err(_) => transaction.put_role(&Role { name: name.into(), members: Vec::new() }).await,
    }
}

pub(super) async fn set(context: &Context, chosen: Option<&[String]>) -> Result<()> {
    let snapshot = context.snapshot().await?;
    let rights = snapshot.rights(context.rights.user()).await?;
    let mut named = chosen.unwrap_or_default().iter().map(Principal::role);
    if let Some(role) = named.find(|role| !rights.is(role)) {
        return Err(rights.refusal("SET ROLE", format_args!("membership of {role}")));
    }
    context.session.state_mut().roles = chosen.map(<[String]>::to_vec);
    Ok(())
}

pub(super) async fn transfer(
    context: &Context,
    transaction: &Transaction,
    names: &[String],
    transfer: &Transfer,
) -> Result<()> {
    for name in names {
        context.note_object(Principal::role(name));
        if !context.rights.administers(name) {
            let needs = format!("an administrator, or ADMIN OPTION on role {name}");
            return Err(context.rights.refusal("changing its members", needs));
        }
        if name == PUBLIC {
            bail!(Invalid, "Everyone has the role {PUBLIC}");
        }
        check_exists(transaction, &transfer.principals).await?;
        let mut role = find(&transaction.roles().await?, name)?.clone();
        let of_role = transaction.rights_of(&Principal::role(name)).await?;
        for principal in &transfer.principals {
            let held = role.members.iter().position(|member| member.principal == *principal);
            match (transfer.is_grant, held) {
                (true, Some(at)) => role.members[at].admin_option |= transfer.option,
                (true, None) if principal.kind == PrincipalKind::Role && of_role.is(principal) => {
                    bail!(Invalid, "Role {name} has {principal} already, so this would be a cycle")
                }
                (true, None) => role.members.push(Member {
                    principal: principal.clone(),
                    admin_option: transfer.option,
                    grantor: context.query.user.clone(),
                    time: context.query.now.timestamp(),
                }),
                (false, Some(at)) if transfer.option => role.members[at].admin_option = false,
                (false, Some(at)) => _ = role.members.remove(at),
                (false, None) => bail!(NotFound, "Role {name} has not been granted to {principal}"),
            }
        }
        transaction.put_role(&role).await?;
    }
    Ok(())
}
