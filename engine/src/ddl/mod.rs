//! Statements that define and change databases, tables, views and functions.
//!
//! Each is one [`Edit`]: it reads the catalog, checks and changes it, and moves or deletes
//! directories, all within the warehouse's one write transaction. Whatever runs a query, such as
//! analyzing a view or filling a materialized one, happens before that transaction begins.

mod alter;
mod analyze;
mod columns;
mod constraint;
mod database;
mod define;
mod export;
mod export_format;
mod function;
mod index;
mod msck;
mod partition;
mod program;
mod rewrite;
pub(crate) mod selection;
pub(crate) mod statistics;
mod table;
mod view;

use std::sync::Arc;

use skep_extension::SYSTEM_DATABASE;
use skep_fs::Transaction;
use skep_model::{Error, Result, Table, bail, error};
use skep_syntax::ast::{Ddl, ObjectKind, ObjectName};

pub(crate) use self::columns::BINARY_SERDE;
use crate::context::Context;
pub(crate) use constraint::constraints;
pub(crate) use database::{database_directories, find_database};
pub(crate) use define::{define_table, storage_format};
pub(crate) use function::{Body, Functions, bindings, unbound};
pub(crate) use table::{can_skip, create_table};

/// When a table's definition last changed, in seconds since the Unix epoch.
const LAST_DDL_TIME: &str = "transient_lastDdlTime";

pub(crate) async fn run(context: &Context, ddl: &Ddl) -> Result<()> {
    match ddl {
        Ddl::CreateDatabase(create) => database::create(context, create).await,
        Ddl::AlterDatabase(name, action) => database::alter(context, name, action).await,
        Ddl::DropDatabase { name, if_exists, cascade } => {
            database::drop(context, name, *if_exists, *cascade).await
        }
        Ddl::CreateTable(create) => table::create(context, create).await,
        Ddl::AlterTable { table, view, partition, action } => {
            alter::run(context, table, *view, partition, action).await
        }
        Ddl::Drop { kind, name, if_exists, purge } => {
            table::drop(context, *kind, name, *if_exists, *purge).await
        }
        Ddl::Truncate { table, partition, columns, force } if columns.is_empty() => {
            table::truncate(context, table, partition, *force).await
        }
        Ddl::Truncate { table, partition, columns, force } => {
            rewrite::truncate_columns(context, table, partition, columns, *force).await
        }
        Ddl::CreateView(create) => view::create(context, create).await,
        Ddl::RedefineView(name, query) => view::redefine(context, name, query).await,
        Ddl::CreateMaterializedView(create, query) => {
            view::create_materialized(context, create, query).await
        }
        Ddl::RebuildMaterializedView(name) => view::rebuild(context, name).await,
        // No query is rewritten to read a materialized view, and no answer depends on that.
        Ddl::SetRewrite(name, _) => view::materialized(context, name).await.map(drop),
        Ddl::Msck(msck) => msck::run(context, msck).await,
        Ddl::Analyze { table, partition, columns } => {
            analyze::run(context, table, partition, columns.as_deref()).await
        }
        Ddl::Export { table, partition, path } => {
            export::export(context, table, partition, path).await
        }
        Ddl::Import(import) => export::import(context, import).await,
        Ddl::CreateMacro { name, parameters, body } => {
            function::create_macro(context, name, parameters, &body.tree).await
        }
        Ddl::DropMacro { name, if_exists } => function::drop_macro(context, name, *if_exists),
        Ddl::CreateFunction { name, temporary, class } => {
            function::create(context, name, *temporary, class).await
        }
        Ddl::DropFunction { name, temporary, if_exists } => {
            function::drop(context, name, *temporary, *if_exists).await
        }
        // Every statement reads the functions afresh.
        Ddl::ReloadFunctions => Ok(()),
        Ddl::CreateBinding(binding) => function::bind(context, binding).await,
        Ddl::DropBinding { class, if_exists } => function::unbind(context, class, *if_exists).await,
        Ddl::CreateIndex(create) => index::create(context, create).await,
        Ddl::AlterIndex { name, table } => index::check_exists(context, name, table).await,
        Ddl::DropIndex { name, table, if_exists } => {
            index::drop(context, name, table, *if_exists).await
        }
    }
}

/// The statement's kind, as clients are told it.
pub(crate) fn command(ddl: &Ddl) -> &'static str {
    match ddl {
        Ddl::CreateDatabase(_) => "CREATE DATABASE",
        Ddl::AlterDatabase(..) => "ALTER DATABASE",
        Ddl::DropDatabase { .. } => "DROP DATABASE",
        Ddl::CreateTable(_) => "CREATE TABLE",
        Ddl::AlterTable { view: false, .. } => "ALTER TABLE",
        Ddl::AlterTable { .. } | Ddl::RedefineView(..) => "ALTER VIEW",
        Ddl::Drop { kind: ObjectKind::Table, .. } => "DROP TABLE",
        Ddl::Drop { kind: ObjectKind::View, .. } => "DROP VIEW",
        Ddl::Drop { .. } => "DROP MATERIALIZED VIEW",
        Ddl::Truncate { .. } => "TRUNCATE TABLE",
        Ddl::CreateView(_) => "CREATE VIEW",
        Ddl::CreateMaterializedView(..) => "CREATE MATERIALIZED VIEW",
        Ddl::RebuildMaterializedView(_) | Ddl::SetRewrite(..) => "ALTER MATERIALIZED VIEW",
        Ddl::Msck(_) => "MSCK",
        Ddl::Analyze { .. } => "ANALYZE",
        Ddl::Export { .. } => "EXPORT",
        Ddl::Import(_) => "IMPORT",
        Ddl::CreateMacro { .. } => "CREATE MACRO",
        Ddl::DropMacro { .. } => "DROP MACRO",
        Ddl::CreateFunction { .. } => "CREATE FUNCTION",
        Ddl::DropFunction { .. } => "DROP FUNCTION",
        Ddl::ReloadFunctions => "RELOAD",
        Ddl::CreateBinding(_) => "CREATE BINDING",
        Ddl::DropBinding { .. } => "DROP BINDING",
        Ddl::CreateIndex(_) => "CREATE INDEX",
        Ddl::AlterIndex { .. } => "ALTER INDEX",
        Ddl::DropIndex { .. } => "DROP INDEX",
    }
}

/// One statement's transaction. Dropped before [`Self::commit`], it changes nothing.
struct Edit<'a> {
    context: &'a Context,
    transaction: Transaction,
    /// PURGE: what is dropped does not go to the trash.
    purges: bool,
}

impl<'a> Edit<'a> {
    async fn begin(context: &'a Context) -> Result<Self> {
        Ok(Self { context, transaction: context.begin().await?, purges: false })
    }

    async fn commit(self) -> Result<()> {
        self.context.commit(self.transaction).await
    }

    /// A table or view that must exist, for its owner to change.
    async fn table(&self, name: &ObjectName) -> Result<Table> {
        let table = self.visible_table(name).await?;
        self.context.require_owner(&table).map_err(|error| error.at(name.position))?;
        Ok(table)
    }

    async fn visible_table(&self, name: &ObjectName) -> Result<Table> {
        let table = self.context.table(&self.transaction, name).await?;
        if table.name.database == SYSTEM_DATABASE {
            bail!(Invalid, "{} is a system table, and cannot be changed", table.name);
        }
        Ok(Arc::unwrap_or_clone(table))
    }

    /// Stores a table's changed definition, and commits.
    async fn save(self, mut table: Table) -> Result<()> {
        stamp(self.context, &mut table);
        follow_columns(&mut table)?;
        if let Some(class) = &table.storage_handler {
            let handler = self.context.extensions().storage_handler(class)?;
            handler.alter(&mut table, self.context.session.connection()).await?;
        }
        self.transaction.alter_table(&table.name, &table).await?;
        self.commit().await
    }
}

/// A grant goes with its column. A mask does not, or a new name would lay its values bare.
fn follow_columns(table: &mut Table) -> Result<()> {
    let names: Vec<_> = table.all_columns().map(|column| column.name.clone()).collect();
    let is_gone = |column: &Option<String>| column.as_ref().is_some_and(|it| !names.contains(it));
    table.access.grants.retain(|grant| !is_gone(&grant.column));
    match table.access.policies.iter().find(|policy| is_gone(&policy.column)) {
        Some(mask) => Err(error!(Invalid, "The column of mask {} would be gone", mask.name)
            .with_hint("use DROP COLUMN MASK first")),
        None => Ok(()),
    }
}

fn stamp(context: &Context, table: &mut Table) {
    table.properties.insert(LAST_DDL_TIME.into(), context.query.now.timestamp().to_string());
}

/// What DROP makes of an object that is not there. Hive lets it pass even without IF EXISTS.
fn absent(context: &Context, if_exists: bool, error: Error) -> Result<()> {
    if if_exists || context.flag("hive.exec.drop.ignorenonexistent") { Ok(()) } else { Err(error) }
}

/// The first name that occurs twice.
fn first_repeat<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().find(|name| !seen.insert(*name))
}
