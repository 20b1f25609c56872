//! Running CREATE, ALTER and DROP SCHEDULED QUERY.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use skep_extension::{Connection, Request, Statement};
use skep_model::{Quoting, Result, bail};
use skep_syntax::ast;

use super::{Definition, Queries, ScheduledQuery, history, queries};

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Create,
    Replace,
    Alter,
    Drop,
}

pub struct Maintenance {
    queries: Arc<Queries>,
    verb: Verb,
    name: String,
    /// IF EXISTS, or IF NOT EXISTS.
    is_lenient: bool,
    quoting: Quoting,
    pub schedule: Option<String>,
    pub user: Option<String>,
    pub enabled: Option<bool>,
    pub sql: Option<String>,
    pub execute: bool,
}

impl Maintenance {
    pub fn new(
        queries: Arc<Queries>,
        verb: Verb,
        name: String,
        is_lenient: bool,
        quoting: Quoting,
    ) -> Self {
        let (schedule, user, enabled, sql, execute) = <_>::default();
        Self { queries, verb, name, is_lenient, quoting, schedule, user, enabled, sql, execute }
    }

    /// A query or an insert that could not run now is refused now.
    async fn check(&self, sql: &str, connection: &dyn Connection) -> Result<()> {
        if let ast::Statement::Query(_) | ast::Statement::Insert(_) =
            skep_syntax::parse(sql, self.quoting)?.statement
        {
            connection
                .request(Request::new(format!("EXPLAIN {sql}")))
                .await
                .map_err(|e| skep_model::Error { position: None, ..e })?;
        }
        Ok(())
    }
}

#[async_trait]
impl Statement for Maintenance {
    async fn run(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let (context, rights, name) =
            (connection.context(), connection.rights().await?, &self.name);
        if let Some(other) = self.user.as_ref().filter(|user| **user != context.user) {
            rights.require_admin(format_args!("scheduling a query as {other}"))?;
        }
        if let Some(sql) = &self.sql {
            self.check(sql, &*connection).await?;
        }
        let transaction = connection.metastore().begin().await?;
        let stored = queries().get(&transaction, name).await?;
        match (&stored, self.verb) {
            (Some(_), Verb::Create) | (None, Verb::Drop) if self.is_lenient => {
                return Ok(Vec::new());
            }
            (Some(_), Verb::Create) => {
                bail!(AlreadyExists, "Scheduled query {name} already exists")
            }
            (None, Verb::Alter | Verb::Drop) => {
                bail!(NotFound, "Scheduled query {name} does not exist")
            }
            (Some(query), _) if query.user != context.user => {
                rights.require_admin(format_args!("changing the scheduled query {name}"))?;
            }
            _ => {}
        }
        let mut query = stored.unwrap_or_else(|| ScheduledQuery {
            id: transaction.generation(),
            name: name.clone(),
            ..<_>::default()
        });
        if self.verb == Verb::Drop {
            queries().delete(&transaction, name).await?;
            history().delete(&transaction, &query.id.to_string()).await?;
        } else {
            if self.verb != Verb::Alter {
                let default = context.settings.get("hive.scheduled.queries.create.as.enabled");
                query.enabled = default.is_none_or(|enabled| enabled.eq_ignore_ascii_case("true"));
                query.user = context.user.clone();
            }
            if let Some(schedule) = &self.schedule {
                (query.schedule, query.zone) = (schedule.clone(), context.time_zone.clone());
            }
            if let Some(sql) = self.sql.clone() {
                let is_standard_quoting = self.quoting == Quoting::Standard;
                query.definition =
                    Definition { sql, database: context.database.clone(), is_standard_quoting };
            }
            query.user = self.user.clone().unwrap_or(query.user);
            query.enabled = self.enabled.unwrap_or(query.enabled);
            query.is_requested |= self.execute;
            if self.schedule.is_some() || self.enabled.is_some() {
                query.plan_after(self.queries.clock.now())?;
            }
            queries().put(&transaction, name, &query).await?;
        }
        transaction.commit().await?;
        self.queries.changed.notify_one();
        Ok(Vec::new())
    }
}
