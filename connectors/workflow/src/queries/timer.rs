//! Running scheduled queries when they are due. One query never runs twice at once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use skep_extension::{Host, Request, Rider, Service};
use skep_metastore::Transaction;
use skep_model::{Result, bail, secrets};
use tokio::task::JoinSet;

use super::{Execution, Queries, ScheduledQuery, history, queries};
use crate::Clock;
use crate::clock::Millis;

/// Of each query.
const KEPT_EXECUTIONS: usize = 100;
/// Another process that has the data folder open cannot tell this one of a change.
const REVIEW_PERIOD: Duration = Duration::from_secs(60);

pub struct Timer(pub Arc<Queries>);

#[async_trait]
impl Service for Timer {
    fn name(&self) -> &str {
        "scheduled queries"
    }

    async fn run(&self, host: Arc<dyn Host>) -> Result<()> {
        let (mut tasks, mut running) = (JoinSet::new(), HashSet::new());
        loop {
            let next =
                self.start_due(&host, &mut tasks, &mut running).await.unwrap_or_else(|error| {
                    tracing::error!(%error, "scheduled queries could not be started");
                    None
                });
            tokio::select! {
                           Some(Ok(id)) = tasks.join_next() => {
            running.remove(&id);
            }
                           () = self.0.changed.notified() => {}
                           () = self.0.clock.reach(next) => {}
                           () = tokio::time::sleep(REVIEW_PERIOD) => {}
                       }
        }
    }
}

impl Timer {
    /// Tells when the next one is due.
    async fn start_due(
        &self,
        host: &Arc<dyn Host>,
        tasks: &mut JoinSet<i64>,
        running: &mut HashSet<i64>,
    ) -> Result<Option<Millis>> {
        let all = queries().all(&host.metastore().snapshot().await?).await?;
        let now = self.0.clock.now();
        for query in all.iter().filter(|query| is_due(query, now) || query.active.is_some()) {
            if running.insert(query.id) {
                let run = Run {
                    host: host.clone(),
                    clock: self.0.clock.clone(),
                    id: query.id,
                    name: query.name.clone(),
                };
                tasks.spawn(async move {
                    if let Err(error) = run.run().await {
                        tracing::error!(query = run.name, %error, "a scheduled query is held up");
                        tokio::time::sleep(REVIEW_PERIOD).await;
                    }
                    run.id
                });
            }
        }
        Ok(all
            .iter()
            .filter(|query| !running.contains(&query.id))
            .filter_map(|query| query.next)
            .min())
    }
}

fn is_due(query: &ScheduledQuery, now: Millis) -> bool {
    query.is_requested || query.next.is_some_and(|next| next <= now)
}

/// One execution. As a rider, it ends in the commit of its own statement.
#[derive(Clone)]
struct Run {
    host: Arc<dyn Host>,
    clock: Clock,
    id: i64,
    name: String,
}

impl Run {
    async fn run(&self) -> Result<()> {
        let Some((query, is_unknown)) = self.begin().await? else { return Ok(()) };
        let outcome = self.execute(&query, is_unknown).await;
        if outcome != Ok(true) {
            let transaction = self.host.metastore().begin().await?;
            let error = outcome
                .err()
                .map(|error| secrets::scrub(&error.to_string(), &query.definition.sql));
            self.end(&transaction, error).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Reads the query and its executions, unless it has been dropped, and stores what `edit` makes of them.
    async fn edit<T>(
        &self,
        transaction: &Transaction,
        edit: impl FnOnce(&mut ScheduledQuery, &mut Vec<Execution>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(mut query) =
            queries().get(transaction, &self.name).await?.filter(|query| query.id == self.id)
        else {
            return Ok(None);
        };
        let mut executions =
            history().get(transaction, &self.id.to_string()).await?.unwrap_or_default();
        let result = edit(&mut query, &mut executions)?;
        queries().put(transaction, &self.name, &query).await?;
        history().put(transaction, &self.id.to_string(), &executions).await?;
        Ok(Some(result))
    }

    /// Takes up the execution that a crash cut short, or starts one.
    async fn begin(&self) -> Result<Option<(ScheduledQuery, bool)>> {
        let (transaction, now) = (self.host.metastore().begin().await?, self.clock.now());
        let id = transaction.generation();
        let begun = self.edit(&transaction, |query, executions| {
            if query.active.is_none() && is_due(query, now) {
                (query.active, query.is_requested) = (Some(id), false);
                query.plan_after(now)?;
                let user = query.user.clone();
                executions.push(Execution {
                    id,
                    user,
                    started: now,
                    ended: None,
                    error: None,
                    is_outside: false,
                });
                executions.drain(..executions.len().saturating_sub(KEPT_EXECUTIONS));
            }
            Ok(query
                .active
                .map(|_| (query.clone(), executions.last().is_some_and(|last| last.is_outside))))
        });
        let begun = begun.await?.flatten();
        transaction.commit().await?;
        Ok(begun)
    }

    /// Tells whether the statement's commit ended the execution.
    async fn execute(&self, query: &ScheduledQuery, is_unknown: bool) -> Result<bool> {
        if is_unknown {
            bail!(Io, "The server stopped while the query was running, so its outcome is unknown");
        }
        let (connection, definition) = (self.host.connect(&query.user).await?, &query.definition);
        connection
            .request(Request::generated(format!(
                "USE {}",
                skep_syntax::quote_name(&definition.database)
            )))
            .await?;
        connection.set("hive.local.time.zone", &query.zone)?;
        connection.set(
            "skep.quoting",
            if definition.is_standard_quoting { "standard" } else { "hive" },
        )?;
        connection.set("hive.variable.substitute", "false")?;
        let response =
            connection.request(Request::new(&definition.sql).carrying(self.clone())).await?;
        response.rows.try_for_each(async |_| Ok(())).await?;
        Ok(response.carried)
    }

    async fn end(&self, transaction: &Transaction, error: Option<String>) -> Result<()> {
        let ended = self.edit(transaction, |query, executions| {
            query.active = None;
            if let Some(last) = executions.last_mut() {
                (last.ended, last.error) = (Some(self.clock.now()), error);
            }
            Ok(())
        });
        ended.await.map(drop)
    }
}

#[async_trait]
impl Rider for Run {
    async fn before_outside_effect(&self) -> Result<()> {
        let transaction = self.host.metastore().begin().await?;
        self.edit(&transaction, |_, executions| {
            Ok(executions.last_mut().map(|last| last.is_outside = true))
        })
        .await?;
        transaction.commit().await
    }

    async fn apply(&self, transaction: &mut skep_fs::Transaction) -> Result<()> {
        self.end(transaction, None).await
    }
}
