//! The `sys` tables of jobs and scheduled queries. A user sees their own; an administrator, all.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use skep_expr::{Zone, cast_rows};
use skep_extension::{Connection, SystemTable};
use skep_model::{Column, HiveType, Result};
use skep_oozie::JobKind;

use crate::clock::Millis;
use crate::job::State;
use crate::{Clock, queries, store};

const STATE: &str = "status created:timestamp started:timestamp ended:timestamp error_code error";

/// Each table's name and columns, which are strings unless they name a type.
const TABLES: [(&str, [&str; 2]); 6] = [
    ("jobs", ["id kind name user_name parent_id path next_time:timestamp", STATE]),
    ("job_steps", ["job_id name position:int type transition retries:int workflow_id", STATE]),
    ("job_runs", ["job_id number:int nominal_time:timestamp workflow_id missing", STATE]),
    (
        "job_slas",
        [
            "id name nominal_time:timestamp start_by:timestamp end_by:timestamp verdict misses",
            STATE,
        ],
    ),
    (
        "scheduled_queries",
        [
            "scheduled_query_id:bigint schedule_name enabled:boolean cluster_namespace schedule user query",
            "next_execution:timestamp active_execution_id:bigint",
        ],
    ),
    (
        "scheduled_executions",
        [
            "scheduled_execution_id:bigint scheduled_query_id:bigint schedule_name state",
            "start_time:timestamp end_time:timestamp elapsed:bigint error_message",
        ],
    ),
];

pub fn all(clock: &Clock) -> Vec<Arc<dyn SystemTable>> {
    let table = |(name, columns)| -> Arc<dyn SystemTable> {
        Arc::new(Table { name, columns, clock: clock.clone() })
    };
    TABLES.map(table).into()
}

struct Table {
    name: &'static str,
    columns: [&'static str; 2],
    clock: Clock,
}

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

#[async_trait]
impl SystemTable for Table {
    fn name(&self) -> &str {
        self.name
    }

    fn columns(&self) -> Vec<Column> {
        let column = |text: &str| match text.split_once(':') {
            Some((name, ty)) => Column::new(name, ty.parse().unwrap_or(HiveType::String)),
            None => Column::new(text, HiveType::String),
        };
        self.columns.iter().flat_map(|list| list.split(' ')).map(column).collect()
    }

    async fn rows(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let (context, snapshot, now) =
            (connection.context(), connection.metastore().snapshot().await?, self.clock.now());
        let (zone, rights) = (Zone::of(&context)?, connection.rights().await?);
        let time = |time: Option<Millis>| {
            let mut printed = String::new();
            skep_expr::print::timestamp(zone.to_local(i128::from(time?) * 1_000_000), &mut printed);
            Some(printed)
        };
        let second = |second: Option<i64>| time(second.map(|second| second * 1000));
        let with_state = |own: &[Option<String>], state: &State| {
            let [created, started, ended] =
                [Some(state.created), state.started, state.ended].map(time);
            [
                own,
                &[
                    text(state.status),
                    created,
                    started,
                    ended,
                    state.code().and_then(text),
                    state.message().and_then(text),
                ],
            ]
            .concat()
        };
        let mut rows = Vec::new();
        if self.name.starts_with("scheduled") {
            let all = queries::queries().all(&snapshot).await?;
            for query in all.iter().filter(|query| rights.is_admin() || query.user == rights.user())
            {
                let (id, name) = (text(query.id), text(&query.name));
                if self.name == "scheduled_queries" {
                    let sql = text(skep_model::secrets::redact(&query.definition.sql));
                    let (next, active) = (time(query.next), query.active.and_then(text));
                    rows.push(vec![
                        id,
                        name,
                        text(query.enabled),
                        text("hive"),
                        text(&query.schedule),
                        text(&query.user),
                        sql,
                        next,
                        active,
                    ]);
                    continue;
                }
                let executions = queries::history()
                    .get(&snapshot, &query.id.to_string())
                    .await?
                    .unwrap_or_default();
                for run in executions
                    .into_iter()
                    .filter(|run| rights.is_admin() || run.user == rights.user())
                {
                    let state = match (run.ended, &run.error) {
                        (None, _) => "EXECUTING",
                        (_, None) => "FINISHED",
                        _ => "FAILED",
                    };
                    let (start, elapsed) = (
                        time(Some(run.started)),
                        run.ended.and_then(|end| text((end - run.started) / 1000)),
                    );
                    rows.push(vec![
                        text(run.id),
                        id.clone(),
                        name.clone(),
                        text(state),
                        start,
                        time(run.ended),
                        elapsed,
                        run.error,
                    ]);
                }
            }
            return Ok(vec![cast_rows(&self.columns(), &rows)?]);
        }
        for job in store::visible_jobs(&snapshot, &rights).await? {
            let id = || text(&job.id);
            match (self.name, job.kind) {
                ("jobs", kind) => {
                    let next = second(
                        job.timetable.as_ref().and_then(|timetable| Some(timetable.next?.nominal)),
                    );
                    let own = [
                        id(),
                        text(kind.name()),
                        text(&job.name),
                        text(&job.user),
                        job.parent.clone(),
                        text(&job.path),
                        next,
                    ];
                    rows.push(with_state(&own, &job.state));
                }
                ("job_steps", JobKind::Workflow) => {
                    for (step, position) in
                        store::ordered_steps(&snapshot, &job.id).await?.into_iter().zip(1..)
                    {
                        let own = [
                            id(),
                            text(step.name),
                            text(position),
                            text(step.kind),
                            step.transition,
                            text(step.retries),
                            step.child,
                        ];
                        rows.push(with_state(&own, &step.state));
                    }
                }
                ("job_runs", JobKind::Coordinator) => {
                    for run in store::ordered_runs(&snapshot, &job.id).await? {
                        let own = [
                            id(),
                            text(run.tick.number),
                            second(Some(run.tick.nominal)),
                            run.child,
                            run.missing,
                        ];
                        rows.push(with_state(&own, &run.state));
                    }
                }
                ("job_slas", _) => {
                    for promise in store::promises(&job.id).all(&snapshot).await? {
                        let [nominal, start_by, end_by] = [
                            Some(promise.sla.nominal),
                            promise.sla.start_by,
                            Some(promise.sla.end_by),
                        ]
                        .map(second);
                        let (verdict, misses) =
                            (text(promise.verdict(now)), text(promise.misses(now).join(",")));
                        rows.push(with_state(
                            &[
                                text(&promise.id),
                                text(&promise.name),
                                nominal,
                                start_by,
                                end_by,
                                verdict,
                                misses,
                            ],
                            &promise.state,
                        ));
                    }
                }
                _ => {}
            }
        }
        Ok(vec![cast_rows(&self.columns(), &rows)?])
    }
}
