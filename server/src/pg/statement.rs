//! Starting a statement, whether the engine, the catalogs or the connection itself answers it.

use futures::FutureExt;
use skep_engine::{Execution, Session};
use skep_pg_catalog::{Type, Value};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::catalog;
use super::command::{Command, Route, only_reads, require_query};
use super::connection::Connection;
use super::error::{Failure, Result};
use super::outcome::{Field, Outcome, Running, Source};
use super::parameters::{self, Bound};
use super::rows::Layout;
use super::settings;
use crate::script::Statement;

/// A statement, with the handle on the session that reads it as its client quoted it.
#[derive(Clone, Copy)]
pub struct Sql<'a> {
    pub statement: &'a Statement<'a>,
    pub route: &'a Route,
    pub session: &'a Session,
}

impl Sql<'_> {
    fn failure(self, error: skep_model::Error) -> Failure {
        Failure::in_statement(error, self.statement)
    }
}

impl Connection<'_> {
    /// The OIDs of a statement's parameters, and its result's columns. An OID of 0 is left open.
    pub async fn describe(&mut self, sql: Sql<'_>, oids: &[u32]) -> Result<(Vec<u32>, Vec<Field>)> {
        let (text, quoting) = (sql.statement.text, sql.session.quoting());
        let (inferred, fields) = match sql.route {
            Route::Engine => {
                let declared = oids.iter().map(|oid| parameters::declared_type(*oid));
                let description =
                    sql.session.describe(text, declared.collect::<skep_model::Result<_>>()?);
                let description = description.await.map_err(|error| sql.failure(error))?;
                let types = description.parameters.iter().map(Type::of_parameter).collect();
                (types, Field::of_statement(&description.columns, text, quoting))
            }
            Route::Catalog => {
                let description = catalog::describe(sql.session, text, oids)
                    .await
                    .map_err(|error| sql.failure(error))?;
                (description.parameters, description.columns.into_iter().map(Field::new).collect())
            }
            Route::Command(Command::Declare { query, .. }) => {
                let (statement, route) = (&Statement::alone(query), &Route::of(query, quoting)?);
                require_query(query, quoting)?;
                let inner = Box::pin(self.describe(Sql { statement, route, ..sql }, oids)).await;
                return Ok((inner.map_err(Failure::without_offset)?.0, Vec::new()));
            }
            Route::Command(command) => (Vec::new(), self.fields_of(command)?),
        };
        let oid = |index: usize| match oids.get(index) {
            Some(&oid) if oid != 0 && oid != Type::UNKNOWN.0 => oid,
            _ => inferred.get(index).map_or(0, |ty| ty.0),
        };
        Ok(((0..oids.len().max(inferred.len())).map(oid).collect(), fields))
    }

    fn fields_of(&self, command: &Command) -> Result<Vec<Field>> {
        Ok(match command {
            Command::Show(Some(name)) => vec![Field::text(name)],
            Command::Show(None) => ["name", "setting", "description"].map(Field::text).into(),
            Command::Fetch { name, is_move: false, .. } => self.cursor(name)?.1.fields.clone(),
            _ => Vec::new(),
        })
    }

    pub async fn start(&mut self, sql: Sql<'_>, parameters: &[Bound]) -> Result<Outcome> {
        let text = sql.statement.text;
        match sql.route {
            Route::Command(command) => {
                self.run_command(command.clone(), sql.session, parameters).await
            }
            Route::Catalog => self.query_catalog(sql, parameters).await,
            Route::Engine => {
                if self.is_read_only()
                    && !only_reads(&sql.session.substitute(text)?, sql.session.quoting())
                {
                    return Err(read_only());
                }
                let parameters = Bound::decode_all(parameters, Bound::for_engine)?;
                let (quoting, execution) =
                    (sql.session.quoting(), sql.session.execute(text, parameters));
                let monitor = execution.monitor();
                let output = self.wait_for(execution).await?.map_err(|error| sql.failure(error))?;
                let fields = Field::of_statement(&output.columns, text, quoting);
                let mut outcome =
                    Outcome { fields, count: output.rows_written, ..Outcome::done(output.command) };
                if let Some(rows) = output.rows {
                    let (columns, last_fetch) = (output.columns, Instant::now());
                    outcome.source = Source::Engine(
                        Running { columns, rows, rest: None, monitor, last_fetch }.into(),
                    );
                }
                Ok(outcome)
            }
        }
    }

    pub async fn wait_for(
        &mut self,
        execution: Execution,
    ) -> Result<skep_model::Result<skep_engine::Output>> {
        let monitor = execution.monitor();
        self.canceller.on_cancel(move || monitor.cancel());
        Ok(self.wire.while_connected(execution).await?)
    }

    /// Starts the query that a command holds.
    pub fn start_inner<'s>(
        &'s mut self,
        query: &'s str,
        session: &'s Session,
        parameters: &'s [Bound],
    ) -> futures::future::BoxFuture<'s, Result<Outcome>> {
        let outcome = async move {
            require_query(query, session.quoting())?;
            let (statement, route) =
                (&Statement::alone(query), &Route::of(query, session.quoting())?);
            self.start(Sql { statement, route, session }, parameters).await
        };
        outcome.map(|outcome| outcome.map_err(Failure::without_offset)).boxed()
    }

    async fn query_catalog(&mut self, sql: Sql<'_>, parameters: &[Bound]) -> Result<Outcome> {
        let named = |name: &&String| !name.is_empty();
        let connection = skep_pg_catalog::Session {
            user: self.session.user().into(),
            database: self.session.query_context().database,
            now: chrono::Utc::now(),
            process_id: self.canceller.key.0,
            settings: self.parameters(),
            cursors: self.portals.keys().filter(named).cloned().collect(),
            prepared: self
                .statements
                .iter()
                .filter(|(name, _)| named(name))
                .map(|(name, it)| (name.clone(), it.text()))
                .collect(),
        };
        let (cancel, text) = (CancellationToken::new(), sql.statement.text.into());
        let answer =
            catalog::run(sql.session.clone(), connection, text, parameters, cancel.clone());
        self.canceller.on_cancel(move || cancel.cancel());
        let answer =
            self.wire.while_connected(answer).await?.map_err(|error| sql.failure(error))?;
        for assignment in answer.assignments {
            self.set(&assignment.name, &assignment.value, assignment.is_local).await?;
        }
        Ok(Outcome::computed(
            "SELECT",
            answer.columns.into_iter().map(Field::new).collect(),
            answer.rows,
        ))
    }

    async fn run_command(
        &mut self,
        command: Command,
        session: &Session,
        parameters: &[Bound],
    ) -> Result<Outcome> {
        let fields = self.fields_of(&command)?;
        Ok(Outcome::done(match command {
            Command::Begin(modes) => {
                self.session.begin_transaction();
                self.set_modes(modes, false).map(|()| "BEGIN")?
            }
            Command::End { is_rollback } => {
                let ended = self.session.end_transaction(is_rollback);
                self.settle().await?;
                ended.map(|()| if is_rollback { "ROLLBACK" } else { "COMMIT" })?
            }
            Command::SetTransaction(modes) => self.set_modes(modes, false).map(|()| "SET")?,
            Command::SetDefaults(modes) => self.set_modes(modes, true).map(|()| "SET")?,
            Command::Savepoint(name) => self.savepoint(name).map(|()| "SAVEPOINT")?,
            Command::Release(name) => self.return_to(&name, false).map(|()| "RELEASE")?,
            Command::RollbackTo(name) => self.return_to(&name, true).map(|()| "ROLLBACK")?,
            Command::Set { name, value, is_local } => {
                self.set(&name, &value, is_local).await.map(|()| "SET")?
            }
            Command::Reset(names) => self.reset(&names).await.map(|()| "RESET")?,
            Command::Show(Some(name)) => {
                return Ok(Outcome::computed(
                    "SHOW",
                    fields,
                    vec![vec![self.parameter(name).into()]],
                ));
            }
            Command::Show(None) => {
                let row = |name| vec![Value::from(name), self.parameter(name).into(), ().into()];
                return Ok(Outcome::computed("SHOW", fields, settings::names().map(row).collect()));
            }
            Command::Deallocate(None) => {
                self.deallocate_all();
                "DEALLOCATE ALL"
            }
            Command::Deallocate(Some(name)) => {
                if !self.session.deallocate(Some(&name)) {
                    self.prepared(&name)?;
                    self.statements.remove(&name);
                }
                "DEALLOCATE"
            }
            Command::Discard { everything: false } => {
                self.session.drop_temporary_tables().await.map(|()| "DISCARD TEMP")?
            }
            Command::Discard { everything: true } => {
                if self.session.in_transaction() {
                    return Err(Failure::new(
                        "25001",
                        "DISCARD ALL cannot run inside a transaction block",
                    ));
                }
                self.portals.clear();
                self.deallocate_all();
                self.session.renew().await?;
                self.reset(&[]).await.map(|()| "DISCARD ALL")?
            }
            Command::Declare { name, is_binary, is_held, query } => {
                if !is_held && !self.session.in_transaction() {
                    return Err(Failure::new(
                        "25P01",
                        "DECLARE CURSOR needs a transaction, or WITH HOLD",
                    ));
                }
                self.check_new_portal(&name)?;
                let outcome = self.start_inner(&query, session, parameters).await?;
                self.open_cursor(name, outcome, is_binary, is_held);
                "DECLARE CURSOR"
            }
            Command::Fetch { name, count, is_move: true } => {
                return Ok(Outcome::counted(
                    "MOVE",
                    self.fetch(&name, &Layout::Skip, count).await? as u64,
                ));
            }
            Command::Fetch { name, count, .. } => {
                return Ok(Outcome {
                    fields,
                    source: Source::Cursor { name, count },
                    ..Outcome::done("FETCH")
                });
            }
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Close(Some(name)) => self.take_portal(&name).map(|_| "CLOSE CURSOR")?,
            Command::Copy(copy) => {
                return Ok(Outcome::counted("COPY", self.copy(&copy, session).await?));
            }
            Command::Accept(tag) => tag,
        }))
    }

    fn deallocate_all(&mut self) {
        self.statements.retain(|name, _| name.is_empty());
        self.session.deallocate(None);
    }
}

pub fn read_only() -> Failure {
    Failure::new("25006", "The transaction is read-only, and this statement is not a query")
}
