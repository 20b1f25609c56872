//! Applying a user's [`Rights`](skep_metastore::Rights) to what a statement touches.
//!
//! Each check is made on the very definition that the statement goes on to use, so no table can
//! be swapped between the two. The analyzer asks [`reads`] about every table that it scans.

mod paths;
mod reads;

use std::fmt::Display;
use std::sync::Arc;

use skep_metastore::Snapshot;
use skep_model::{Principal, PrincipalKind, Privilege, Result, Table, TableName, bail};
use skep_syntax::ast::{MergeAction, ObjectName};

use crate::context::Context;
use crate::temporary;
pub(crate) use reads::Readers;
use skep_analyzer::Change;

impl Context {
    /// Puts a table or a path in the statement's entry in the audit log.
    pub fn note_object(&self, object: impl Display) {
        self.monitor.record().objects.insert(object.to_string());
    }

    /// The statement's kind, for a refusal to name.
    fn command(&self) -> &'static str {
        Some(self.monitor.record().command).filter(|it| !it.is_empty()).unwrap_or("this statement")
    }

    pub fn require_visible(&self, table: &Table) -> Result<()> {
        if self.rights.sees(table) {
            return Ok(());
        }
        Err(self.rights.refusal(self.command(), format_args!("a privilege on {}", table.name)))
    }

    pub fn require_owner(&self, table: &Table) -> Result<()> {
        if self.rights.owns(table) {
            return Ok(());
        }
        Err(self.rights.refusal(self.command(), format_args!("ownership of {}", table.name)))
    }

    /// As [`Self::table`], for a statement that only the table's owner may run.
    pub async fn own_table(&self, snapshot: &Snapshot, name: &ObjectName) -> Result<Arc<Table>> {
        let table = self.table(snapshot, name).await?;
        self.require_owner(&table).map_err(|error| error.at(name.position))?;
        Ok(table)
    }

    pub fn require_database_owner(&self, name: &str) -> Result<()> {
        self.note_object(format_args!("database {name}"));
        if self.rights.owns_database(name) {
            return Ok(());
        }
        Err(self.rights.refusal(self.command(), format_args!("ownership of database {name}")))
    }

    /// For a new table, view or function. Anyone may make a temporary one.
    pub fn require_create(&self, name: &TableName) -> Result<()> {
        self.note_object(temporary::visible_name(name));
        let database = &name.database;
        if temporary::is_hidden(database)
            || self.rights.holds_on_database(database, Privilege::Create, false)
        {
            return Ok(());
        }
        Err(self.rights.refusal(self.command(), format_args!("CREATE on database {database}")))
    }

    /// For a statement that reaches the rows as they are stored.
    pub fn require_whole(&self, privileges: &[Privilege], table: &Table) -> Result<()> {
        self.rights.require_whole(privileges, table, self.command())
    }

    pub fn require_insert(&self, table: &Table, overwrite: bool) -> Result<()> {
        match overwrite {
            true => self.require_whole(&[Privilege::Insert, Privilege::Delete], table),
            false => self.require(Privilege::Insert, table, None),
        }
    }

    /// The columns that it reads need SELECT as well, which the analyzer sees to.
    pub fn require_change(&self, change: Change, table: &Table) -> Result<()> {
        let update = |assignments: &[(skep_syntax::ast::Ident, _)]| {
            let mut columns = assignments.iter().map(|(column, _)| column.name.as_str());
            columns.try_for_each(|column| self.require(Privilege::Update, table, Some(column)))
        };
        match change {
            Change::Update(statement) => update(&statement.assignments)?,
            Change::Delete(_) => self.require(Privilege::Delete, table, None)?,
            Change::Merge(merge) => merge.clauses.iter().try_for_each(|it| match &it.action {
                MergeAction::Update(assignments) => update(assignments),
                MergeAction::Delete => self.require(Privilege::Delete, table, None),
                MergeAction::Insert { .. } => self.require(Privilege::Insert, table, None),
            })?,
        }
        self.require_whole(&[], table)
    }

    fn require(&self, privilege: Privilege, table: &Table, column: Option<&str>) -> Result<()> {
        if self.rights.holds(privilege, table, column, false) {
            return Ok(());
        }
        let column = column.map(|name| format!("column {name} of ")).unwrap_or_default();
        Err(self
            .rights
            .refusal(self.command(), format_args!("{privilege} on {column}{}", table.name)))
    }

    /// A view reads with its owner's rights, so nobody may give one to just anyone.
    pub async fn check_new_owner(&self, snapshot: &Snapshot, owner: &Principal) -> Result<()> {
        if owner.kind == PrincipalKind::Group {
            bail!(Invalid, "An owner is a USER or a ROLE: grant a role to the group");
        }
        crate::control::check_exists(snapshot, std::slice::from_ref(owner)).await?;
        match self.rights.is(owner) {
            true => Ok(()),
            false => self.rights.require_admin(format_args!("making {owner} the owner")),
        }
    }
}
