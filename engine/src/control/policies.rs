//! CREATE and DROP of row filters and column masks.

use std::sync::Arc;

use skep_metastore::Transaction;
use skep_model::{Policy, Result, bail, error};
use skep_syntax::ast::{CreatePolicy, Ident, ObjectName};

use super::check_exists;
use super::grants::check_lasting;
use crate::context::Context;
use crate::environment::Environment;

fn policy(context: &Context, create: &CreatePolicy) -> Policy {
    Policy {
        name: create.name.name.clone(),
        column: create.column.as_ref().map(|column| column.name.clone()),
        to: create.to.clone(),
        except: create.except.clone(),
        text: create.expr.text.clone(),
        quoting: context.quoting,
        database: context.query.database.clone(),
        author: context.query.user.clone(),
    }
}

/// Analyzes the expression, so hold no transaction.
pub(super) async fn check(context: &Context, create: &CreatePolicy) -> Result<()> {
    let snapshot = context.snapshot().await?;
    check_lasting(&*context.own_table(&snapshot, &create.table).await?)?;
    let environment = Environment::fetch_for(context, &snapshot, None, false).await?;
    environment.analyzer().check_policy(&create.table, &policy(context, create), &create.expr.tree)
}

pub(super) async fn create(
    context: &Context,
    transaction: &Transaction,
    create: &CreatePolicy,
) -> Result<()> {
    let mut table = Arc::unwrap_or_clone(context.own_table(transaction, &create.table).await?);
    check_exists(transaction, &[&create.to[..], &create.except].concat()).await?;
    let (new, policies) = (policy(context, create), &mut table.access.policies);
    match policies.iter_mut().find(|old| old.name == new.name) {
        Some(old) if create.or_replace && old.kind() == new.kind() => *old = new,
        Some(old) => {
            bail!(AlreadyExists, "{} already has a {} {}", table.name, old.kind(), old.name)
        }
        None => policies.push(new),
    }
    transaction.alter_table(&table.name, &table).await
}

pub(super) async fn drop(
    context: &Context,
    transaction: &Transaction,
    Ident { name, position }: &Ident,
    table: &ObjectName,
    is_mask: bool,
    if_exists: bool,
) -> Result<()> {
    let mut table = Arc::unwrap_or_clone(context.own_table(transaction, table).await?);
    let is_named = |policy: &mut Policy| policy.name == *name && policy.column.is_some() == is_mask;
    match table.access.policies.extract_if(.., is_named).count() {
        0 if if_exists => Ok(()),
        0 => {
            let kind = if is_mask { "column mask" } else { "row filter" };
            Err(error!(NotFound, "{} has no {kind} {name}", table.name).at(*position))
        }
        _ => transaction.alter_table(&table.name, &table).await,
    }
}
