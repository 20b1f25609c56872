//! Constraints and defaults. NOT NULL, CHECK and DEFAULT are enforced; keys are only declared.

use std::sync::Arc;

use skep_analyzer::Constraints;
use skep_metastore::Snapshot;
use skep_model::{
    Column, Constraint, Error, HiveType, Quoting, Result, Rule, Table, TableKind, TableName, bail,
    error,
};
use skep_syntax::ast::{self, ConstraintKind, Ident};
use skep_syntax::{parse_expr, quote_name};

use super::{Edit, first_repeat};
use crate::context::Context;
use crate::environment::Environment;

/// What writes to the table must keep to.
pub(crate) fn constraints(table: &Table) -> Result<Constraints> {
    let mut enforced = Constraints::default();
    for Constraint { name, rule, columns, .. } in
        table.declared.constraints.iter().filter(|constraint| constraint.enforced)
    {
        match rule {
            Rule::Default { expression, quoting } => {
                enforced.defaults.push((columns.concat(), parse_expr(expression, *quoting)?));
            }
            Rule::Check { expression, quoting } => {
                enforced.checks.push((name.clone(), parse_expr(expression, *quoting)?));
            }
            Rule::NotNull => {
                let test = format!("{} IS NOT NULL", quote_name(&columns.concat()));
                enforced
                    .checks
                    .push((format!("{name} ({test})"), parse_expr(&test, Quoting::Hive)?));
            }
            Rule::PrimaryKey | Rule::Unique | Rule::ForeignKey { .. } => {}
        }
    }
    Ok(enforced)
}

fn is_key(rule: &Rule) -> bool {
    matches!(rule, Rule::PrimaryKey | Rule::Unique)
}

fn find_column<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    let column = table.all_columns().find(|column| column.name == name);
    column.ok_or_else(|| error!(UnknownColumn, "{} has no column {name}", table.name))
}

pub(super) async fn add(
    context: &Context,
    snapshot: &Snapshot,
    table: &mut Table,
    written: &ast::Constraint,
) -> Result<()> {
    let quoting = context.quoting;
    let (prefix, rule) = match &written.kind {
        ConstraintKind::PrimaryKey => ("pk", Rule::PrimaryKey),
        ConstraintKind::Unique => ("uk", Rule::Unique),
        ConstraintKind::NotNull => ("nn", Rule::NotNull),
        ConstraintKind::Default(value) => {
            ("dc", Rule::Default { expression: value.text.clone(), quoting })
        }
        ConstraintKind::Check(test) => {
            ("ck", Rule::Check { expression: test.text.clone(), quoting })
        }
        ConstraintKind::ForeignKey { parent, columns } => {
            let parent = match parent.resolve(&context.query.database) == table.name {
                true => Arc::new(table.clone()),
                false => context.table(snapshot, parent).await?,
            };
            check_reference(table, &written.columns, &parent, columns)?;
            ("fk", Rule::ForeignKey { parent: parent.name.clone(), columns: columns.clone() })
        }
    };
    let enforced = is_enforced(table, written, &rule)?;

    // A column has one default and one NOT NULL, so CHANGE COLUMN replaces them.
    let constraints = &mut table.declared.constraints;
    constraints.retain(|old| {
        old.columns != written.columns
            || !matches!(
                (&old.rule, &rule),
                (Rule::NotNull, Rule::NotNull) | (Rule::Default { .. }, Rule::Default { .. })
            )
    });
    if rule == Rule::PrimaryKey && constraints.iter().any(|old| old.rule == rule) {
        bail!(Invalid, "{} already has a primary key", table.name);
    }
    let is_free = |name: &String| constraints.iter().all(|old| old.name != *name);
    let name = match &written.name {
        Some(name) => Some(name.clone()).filter(is_free),
        None => (1..).map(|n| format!("{prefix}_{}_{n}", table.name.name)).find(is_free),
    };
    let name =
        name.ok_or_else(|| error!(AlreadyExists, "A constraint of this name already exists"))?;
    let (columns, rely) = (written.columns.clone(), written.rely.unwrap_or(enforced));
    let constraint = Constraint { name, rule, columns, enforced, rely };
    check(context, table, &constraint)?;
    table.declared.constraints.push(constraint);
    Ok(())
}

fn is_enforced(table: &Table, written: &ast::Constraint, rule: &Rule) -> Result<bool> {
    if written.validated == Some(true) {
        return Err(error!(Unsupported, "VALIDATE is not supported").with_hint("use NOVALIDATE"));
    }
    let can_be_enforced = !is_key(rule) && !matches!(rule, Rule::ForeignKey { .. });
    let enforced = written.enabled.unwrap_or(can_be_enforced);
    if enforced && !can_be_enforced {
        return Err(
            error!(Unsupported, "Enforcing a key is not supported").with_hint("use DISABLE")
        );
    }
    if enforced && table.kind == TableKind::External && !super::table::owns_files(table) {
        let error = error!(Invalid, "An external table cannot have an enforced constraint");
        return Err(error.with_hint("use DISABLE"));
    }
    if enforced
        && table.partition_columns.iter().any(|column| written.columns.contains(&column.name))
    {
        bail!(Invalid, "A partition column cannot have NOT NULL, DEFAULT or CHECK");
    }
    Ok(enforced)
}

fn check(context: &Context, table: &Table, constraint: &Constraint) -> Result<()> {
    if let Some(name) = first_repeat(&constraint.columns) {
        bail!(Invalid, "The constraint names {name} twice");
    }
    for name in &constraint.columns {
        find_column(table, name)?;
    }
    let type_of = |expression: &str, quoting: &Quoting, columns: &[Column]| {
        let environment = Environment::empty(context);
        let ty =
            environment.analyzer().expression_type(&parse_expr(expression, *quoting)?, columns);
        ty.map_err(|error| Error { position: None, ..error }.context(expression))
    };
    match &constraint.rule {
        Rule::Check { expression, quoting } => {
            let columns: Vec<_> = table.all_columns().cloned().collect();
            if type_of(expression, quoting, &columns)? != HiveType::Boolean {
                bail!(TypeMismatch, "The check {expression} is not true or false");
            }
        }
        Rule::Default { expression, quoting } => {
            let Column { name, ty, .. } = find_column(table, &constraint.columns.concat())?;
            let given = type_of(expression, quoting, &[])?;
            let fits = skep_expr::implicitly_convertible(&given, ty)
                || (given.is_numeric() && ty.is_numeric());
            if !fits {
                bail!(
                    TypeMismatch,
                    "Column {name} is {ty}, and its default {expression} is {given}"
                );
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_reference(table: &Table, own: &[String], parent: &Table, keys: &[String]) -> Result<()> {
    if own.len() != keys.len() {
        bail!(Invalid, "A foreign key of {} columns cannot refer to {}", own.len(), keys.len());
    }
    for (own, key) in own.iter().zip(keys) {
        let (own, key) = (find_column(table, own)?, find_column(parent, key)?);
        if own.ty != key.ty {
            bail!(
                TypeMismatch,
                "{} is {}, and refers to {}, which is {}",
                own.name,
                own.ty,
                key.name,
                key.ty
            );
        }
    }
    if !has_key(parent, keys) {
        bail!(Invalid, "{} has no primary or unique key on {}", parent.name, keys.join(", "));
    }
    Ok(())
}

fn has_key(table: &Table, columns: &[String]) -> bool {
    table.declared.constraints.iter().any(|key| {
        is_key(&key.rule)
            && key.columns.len() == columns.len()
            && columns.iter().all(|column| key.columns.contains(column))
    })
}

/// After a change of columns: what is declared on a column goes with it, and the rest must hold.
pub(super) fn follow_columns(context: &Context, table: &mut Table) -> Result<()> {
    let mut declared = std::mem::take(&mut table.declared);
    let all_exist = |names: &[String]| names.iter().all(|name| find_column(table, name).is_ok());
    declared.constraints.retain(|constraint| all_exist(&constraint.columns));
    declared.indexes.retain(|index| all_exist(&index.columns));
    for constraint in &declared.constraints {
        let name = &constraint.name;
        check(context, table, constraint).map_err(|error| {
            error.context(format_args!("constraint {name}")).with_hint("drop the constraint first")
        })?;
    }
    table.declared = declared;
    Ok(())
}

/// As in Hive, the foreign keys that refer to a dropped key stay.
pub(super) fn drop(table: &mut Table, Ident { name, position }: &Ident) -> Result<()> {
    let index = table.declared.constraints.iter().position(|known| known.name == *name);
    let missing = || error!(NotFound, "{} has no constraint {name}", table.name).at(*position);
    let index = index.ok_or_else(missing)?;
    table.declared.constraints.remove(index);
    Ok(())
}

impl Edit<'_> {
    pub(super) async fn rename_referenced_column(
        &self,
        table: &mut Table,
        old: &str,
        new: &str,
    ) -> Result<()> {
        if old == new || !table.declared.constraints.iter().any(|key| is_key(&key.rule)) {
            return Ok(());
        }
        self.edit_references(table, |_, columns| {
            columns.iter_mut().filter(|name| *name == old).for_each(|name| *name = new.into());
            true
        })
        .await
    }

    /// Points the foreign keys that refer to a table at its new name, or with none, drops them.
    pub(super) async fn redirect_references(
        &self,
        table: &mut Table,
        to: Option<&TableName>,
    ) -> Result<()> {
        if !table.declared.constraints.iter().any(|key| is_key(&key.rule)) {
            return Ok(());
        }
        self.edit_references(table, |parent, _| to.map(|name| parent.clone_from(name)).is_some())
            .await
    }

    /// Changes each foreign key that refers to `table`, and drops it if `keep` says no. Those of
    /// other tables are stored, and the table's own are left for the caller to store.
    async fn edit_references(
        &self,
        table: &mut Table,
        keep: impl Fn(&mut TableName, &mut Vec<String>) -> bool + Sync,
    ) -> Result<()> {
        let name = table.name.clone();
        let edit = |child: &mut Table| {
            child.declared.constraints.retain_mut(|constraint| match &mut constraint.rule {
                Rule::ForeignKey { parent, columns } if *parent == name => keep(parent, columns),
                _ => true,
            });
        };
        edit(table);
        for database in self.transaction.databases().await? {
            for old in self.transaction.tables(&database.name).await? {
                let mut child = Table::clone(&old);
                edit(&mut child);
                if child != *old && child.name != name {
                    self.transaction.alter_table(&old.name, &child).await?;
                }
            }
        }
        Ok(())
    }
}
