//! What a front end does to a session for a driver or a pool, other than by a statement.

use std::sync::Arc;

use skep_extension::Request;
use skep_model::{Column, Result, Table, TableName, bail};
use skep_syntax::ast::ObjectName;

use super::{Session, State};
use crate::context::Context;
use crate::ddl::Functions;
use crate::{Execution, Monitor};

impl Session {
    /// Does what BEGIN does.
    pub fn begin_transaction(&self) {
        self.state_mut().transaction.get_or_insert(0);
    }

    /// Does what COMMIT or ROLLBACK does. The transaction ends even if that fails.
    pub fn end_transaction(&self, is_rollback: bool) -> Result<()> {
        match self.state_mut().transaction.take() {
            Some(committed @ 1..) if is_rollback => bail!(
                Unsupported,
                "Nothing was rolled back: each statement commits by itself, \
                 and {committed} have done so since BEGIN"
            ),
            _ => Ok(()),
        }
    }

    pub fn commits_since_begin(&self) -> usize {
        self.state().transaction.unwrap_or(0)
    }

    /// Forgets a statement that PREPARE made, or all of them. Tells whether there was one.
    pub fn deallocate(&self, name: Option<&str>) -> bool {
        let prepared = &mut self.state_mut().prepared;
        prepared.extract_if(.., |known, _| name.is_none_or(|name| name == known)).count() > 0
    }

    pub async fn drop_temporary_tables(&self) -> Result<()> {
        self.temporaries().drop_all().await
    }

    /// Makes the session as good as new, for the next user of a pooled connection.
    pub async fn renew(&self) -> Result<()> {
        self.drop_temporary_tables().await?;
        let mut state = self.state_mut();
        *state = State {
            database: std::mem::take(&mut state.database),
            settings: self.shared.initial_settings.clone(),
            last_statement: state.last_statement,
            is_ended: state.is_ended,
            ..State::default()
        };
        Ok(())
    }

    /// As [`Self::execute`], for a statement that brings tables of its own.
    pub fn submit(&self, request: Request) -> Result<Execution> {
        Ok(crate::request::start(self, request)?.0)
    }

    /// The table that a statement would mean by `name`, if the user may see it.
    pub async fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let context = self.lookup_context().await?;
        context.table(&*context.snapshot().await?, name).await
    }

    /// The functions and macros that users have made, with their parameters. The session's own are
    /// in its current database.
    pub async fn functions(&self) -> Result<Vec<(TableName, Vec<Column>)>> {
        let context = self.lookup_context().await?;
        let functions = Functions::fetch(&context, &*context.snapshot().await?).await?;
        let state = self.state();
        let macros = state.macros.iter().map(|(name, it)| (name, it.parameters.clone()));
        let named = |(name, parameters): (&String, _)| {
            let (database, name) = name.split_once('.').unwrap_or((&state.database, name));
            (TableName::new(database, name), parameters)
        };
        Ok(functions.signatures().chain(macros).map(named).collect())
    }

    async fn lookup_context(&self) -> Result<Context> {
        Context::new(self.clone(), Vec::new(), Vec::new(), Monitor::default()).await
    }
}
