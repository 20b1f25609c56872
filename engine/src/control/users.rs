//! CREATE and ALTER USER, and what dropping a user or a role takes with it.

use std::sync::Arc;

use skep_metastore::{Transaction, User, Verifier};
use skep_model::{ADMIN, Access, PUBLIC, Principal, PrincipalKind, Result, Table, bail, error};
use skep_syntax::ast::Password;

use crate::context::Context;
use crate::{queues, temporary};

/// psql's `\password` sends a verifier in place of the password.
fn verifier(password: Option<&Password>) -> Result<Option<Verifier>> {
    match password {
        Some(Password(text)) if text.is_empty() => bail!(Invalid, "A password cannot be empty"),
        Some(Password(text)) => Ok(Verifier::parse(text).or_else(|| Some(Verifier::new(text)))),
        None => Ok(None),
    }
}

pub(super) async fn create(
    transaction: &Transaction,
    name: &str,
    password: Option<&Password>,
    if_not_exists: bool,
) -> Result<()> {
    User::check_name(name)?;
    match name == ADMIN || transaction.user(name).await?.is_some() {
        true if if_not_exists => Ok(()),
        true => bail!(AlreadyExists, "User {name} already exists"),
        false => {
            let user =
                User { name: name.into(), verifier: verifier(password)?, groups: Vec::new() };
            transaction.put_user(&user).await
        }
    }
}

pub(super) async fn set_password(
    context: &Context,
    transaction: &Transaction,
    name: &str,
    password: Option<&Password>,
) -> Result<()> {
    context.note_object(Principal::user(name));
    let user = transaction.user(name).await?;
    // With a password of their own, a directory's user would outlast their entry there.
    let has_one = user.as_ref().is_some_and(|user| user.verifier.is_some());
    if name != context.rights.user() || !has_one {
        context.rights.require_admin("ALTER USER")?;
    }
    if name == ADMIN {
        return Err(error!(Invalid, "The password of {ADMIN} is also kept in the data folder")
            .with_hint("start the server with SKEP_ADMIN_PASSWORD to change both"));
    }
    let user = user.ok_or_else(|| error!(NotFound, "User {name} does not exist"))?;
    transaction.put_user(&User { verifier: verifier(password)?, ..user }).await
}

/// Leaves nothing that a new user or role of the same name would inherit.
pub(super) async fn drop(
    transaction: &Transaction,
    dropped: &Principal,
    if_exists: bool,
) -> Result<()> {
    let (name, is_user) = (dropped.name.as_str(), dropped.kind == PrincipalKind::User);
    if name == ADMIN || (name == PUBLIC && !is_user) {
        bail!(Invalid, "The {dropped} is built in, and cannot be dropped");
    }
    let existed = match is_user {
        true => transaction.drop_user(name).await?,
        false => transaction.drop_role(name).await?,
    };
    if !existed {
        return if if_exists { Ok(()) } else { Err(error!(NotFound, "There is no {dropped}")) };
    }
    let owns = |object: &dyn std::fmt::Display| {
        Err(error!(Invalid, "The {dropped} owns {object}").with_hint("drop it, or use SET OWNER"))
    };
    for database in transaction.databases().await? {
        if temporary::is_hidden(&database.name) {
            continue;
        }
        if database.owner() == *dropped {
            return owns(&format!("database {}", database.name));
        }
        for table in transaction.tables(&database.name).await? {
            if table.owner() == *dropped {
                return owns(&table.name);
            }
            let mut policies = table.access.policies.iter();
            if let Some(policy) = policies.find(|it| is_user && it.author == name) {
                let (kind, table) = (policy.kind(), &table.name);
                return Err(error!(
                    Invalid,
                    "The {dropped} wrote {kind} {} of {table}", policy.name
                )
                .with_hint("replace it as another user"));
            }
            if let Some(access) = without(&table.access, dropped) {
                transaction
                    .alter_table(&table.name, &Table { access, ..Table::clone(&table) })
                    .await?;
            }
        }
        if let Some(access) = without(&database.access, dropped) {
            let database = skep_model::Database { access, ..Arc::unwrap_or_clone(database) };
            transaction.alter_database(&database).await?;
        }
    }
    for (object, mut grants) in transaction.other_grants().await? {
        grants.retain(|grant| grant.principal != *dropped);
        transaction.put_other_grants(&object, &grants).await?;
    }
    for mut role in transaction.roles().await? {
        if role.members.extract_if(.., |member| member.principal == *dropped).count() > 0 {
            transaction.put_role(&role).await?;
        }
    }
    queues::forget_user(transaction, dropped).await
}

/// `None` if that changes nothing.
fn without(old: &Access, dropped: &Principal) -> Option<Access> {
    let mut access = old.clone();
    access.grants.retain(|grant| grant.principal != *dropped);
    for policy in &mut access.policies {
        policy.to.retain(|principal| principal != dropped);
        policy.except.retain(|principal| principal != dropped);
    }
    (access != *old).then_some(access)
}

pub(super) fn end_sessions(context: &Context, user: &str) {
    let activity = context.engine().activity();
    for session in activity.sessions().iter().filter(|session| session.user() == user) {
        session.state_mut().is_ended = true;
    }
    let others =
        activity.running(&context.rights).into_iter().filter(|it| it.id() != context.monitor.id());
    for query in others.filter(|query| query.record().user_name == user) {
        query.kill(context.rights.user());
    }
}
