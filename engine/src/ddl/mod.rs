//! Statements that define and change databases, tables, views and functions.

use skep_analyzer::Constraints;
use skep_fs::Transaction;
use skep_model::{Column, QueryContext, Result, StorageFormat, Table, bail};
use skep_syntax::ast::{CreateTable, Ddl, Format};

use crate::context::Context;

pub(crate) async fn run(_: &Context, _: &Ddl) -> Result<()> {
    bail!(Unsupported, "DDL")
}

pub(crate) fn command(_: &Ddl) -> &'static str {
    "DDL"
}

pub(crate) fn constraints(_: &Table) -> Result<Constraints> {
    Ok(Constraints::default())
}

pub(crate) async fn define_table(
    _: &Context,
    _: &CreateTable,
    _: Option<&[Column]>,
) -> Result<Table> {
    bail!(Unsupported, "DDL")
}

pub(crate) async fn create_table(_: &mut Transaction, _: &Table) -> Result<()> {
    bail!(Unsupported, "DDL")
}

pub(crate) fn storage_format(_: &Format, _: &QueryContext) -> Result<StorageFormat> {
    bail!(Unsupported, "DDL")
}
