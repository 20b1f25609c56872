//! A statement that has started, and the sending of its rows.

use std::collections::HashMap;
use std::io;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use skep_engine::{Monitor, Rows};
use skep_expr::Options;
use skep_model::{Column, HiveType, Quoting};
use skep_pg_catalog::{Type, Value};
use tokio::time::Instant;

use super::connection::Connection;
use super::error::{Failure, Result};
use super::rows::{self, Layout};
use super::wire::Formats;

/// Of a catalog query's, sent between two looks at the socket.
const ROWS_AT_ONCE: usize = 1024;

/// A column of a result.
#[derive(Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    modifier: i32,
}

impl Field {
    pub fn new((name, ty): (String, Type)) -> Self {
        Self { name, ty, modifier: -1 }
    }

    pub fn text(name: &str) -> Self {
        Self::new((name.into(), Type::of(&HiveType::String)))
    }

    /// HiveQL's names are lower case, but a client that wrote `AS "Total"` looks for that label.
    pub fn of_statement(columns: &[Column], sql: &str, quoting: Quoting) -> Vec<Self> {
        let mut labels = HashMap::new();
        if !columns.is_empty() && quoting == Quoting::Standard && sql.contains('"') {
            let tokens: Vec<_> = skep_syntax::tokens(sql, quoting).collect();
            for [_, quoted] in
                tokens.array_windows().filter(|[word, _]| word.eq_ignore_ascii_case("as"))
            {
                let label = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                labels.extend(
                    label.map(|it| it.replace("\"\"", "\"")).map(|it| (it.to_lowercase(), it)),
                );
            }
        }
        let field = |Column { name, ty, .. }: &Column| Self {
            name: labels.get(name).unwrap_or(name).clone(),
            ty: Type::of(ty),
            modifier: Type::modifier(ty),
        };
        columns.iter().map(field).collect()
    }
}

pub struct Outcome {
    pub command: &'static str,
    /// Empty if the statement returns no rows.
    pub fields: Vec<Field>,
    /// The count for the command's tag, if it is not that of the rows sent.
    pub count: Option<u64>,
    pub source: Source,
}

pub enum Source {
    Engine(Box<Running>),
    Computed(std::vec::IntoIter<Vec<Value>>),
    /// The next rows of another portal.
    Cursor {
        name: String,
        count: usize,
    },
    /// The query was stopped, because its client had stopped fetching.
    Abandoned,
}

pub struct Running {
    pub columns: Vec<Column>,
    pub rows: Rows,
    /// What the last fetch left of a batch.
    pub rest: Option<RecordBatch>,
    pub monitor: Monitor,
    pub last_fetch: Instant,
}

impl Outcome {
    pub fn done(command: &'static str) -> Self {
        Self::computed(command, Vec::new(), Vec::new())
    }

    pub fn counted(command: &'static str, count: u64) -> Self {
        Self { count: Some(count), ..Self::done(command) }
    }

    pub fn computed(command: &'static str, fields: Vec<Field>, rows: Vec<Vec<Value>>) -> Self {
        Self { command, fields, count: None, source: Source::Computed(rows.into_iter()) }
    }
}

impl Connection<'_> {
    pub fn put_fields(&mut self, fields: &[Field], formats: &Formats) -> io::Result<()> {
        if fields.is_empty() {
            return self.wire.put(NoData::new());
        }
        let describe = |(index, Field { name, ty, modifier }): (usize, &Field)| {
            let (name, format) = (name.replace('\0', ""), formats.of(index) as i16);
            FieldDescription::new(name, 0, 0, ty.0, ty.size(), *modifier, format)
        };
        self.wire.put(RowDescription::new(fields.iter().enumerate().map(describe).collect()))
    }

    /// Sends rows up to `max_rows`, and then says whether that was all.
    pub async fn answer(
        &mut self,
        outcome: &mut Outcome,
        formats: &Formats,
        max_rows: usize,
    ) -> Result<()> {
        let layout = Layout::Result(formats);
        let sent = match &mut outcome.source {
            Source::Cursor { name, count } => {
                let sent = self.fetch(name, &layout, max_rows.min(*count)).await?;
                *count -= sent;
                sent
            }
            _ => self.send_rows(outcome, &layout, max_rows).await?,
        };
        if sent == max_rows {
            return Ok(self.wire.put(PortalSuspended::new())?);
        }
        let (command, count) = (outcome.command, outcome.count.unwrap_or(sent as u64));
        Ok(self.wire.put(CommandComplete::new(match command {
            "" => return Ok(self.wire.put(EmptyQueryResponse::new())?),
            "INSERT" => format!("INSERT 0 {count}"),
            "SELECT" | "UPDATE" | "DELETE" | "MERGE" | "COPY" | "FETCH" | "MOVE" => {
                format!("{command} {count}")
            }
            _ => command.into(),
        }))?)
    }

    /// Gives the number of rows sent, which is less than `max_rows` only at their end.
    pub async fn send_rows(
        &mut self,
        outcome: &mut Outcome,
        layout: &Layout<'_>,
        max_rows: usize,
    ) -> Result<usize> {
        let mut sent = 0;
        while sent < max_rows {
            let more = match &mut outcome.source {
                Source::Engine(running) => {
                    self.send_batch(running, layout, max_rows - sent).await?
                }
                Source::Computed(rest) => {
                    let next: Vec<_> = rest.take(ROWS_AT_ONCE.min(max_rows - sent)).collect();
                    rows::encode_values(&next, &outcome.fields, layout, &mut self.wire.output)?;
                    next.len()
                }
                Source::Cursor { .. } => {
                    return Err(Failure::new("24000", "The portal is not a cursor"));
                }
                Source::Abandoned => {
                    let message = "Query was cancelled: its client stopped fetching its rows";
                    return Err(Failure::new("57014", message));
                }
            };
            if more == 0 {
                outcome.source = Source::Computed(Default::default());
                break;
            }
            sent += more;
            if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
        Ok(sent)
    }

    async fn send_batch(
        &mut self,
        running: &mut Running,
        layout: &Layout<'_>,
        max_rows: usize,
    ) -> Result<usize> {
        let monitor = running.monitor.clone();
        self.canceller.on_cancel(move || monitor.cancel());
        let batch = match running.rest.take() {
            Some(rest) => Some(rest),
            None => self.wire.while_connected(running.rows.try_next()).await??,
        };
        let Some(batch) = batch else { return Ok(0) };
        let taken = batch.num_rows().min(max_rows);
        running.rest =
            Some(batch.slice(taken, batch.num_rows() - taken)).filter(|rest| rest.num_rows() > 0);
        running.last_fetch = Instant::now();
        let options = Options::of(&self.session.query_context())?;
        rows::encode_batch(
            &batch.slice(0, taken),
            &running.columns,
            layout,
            &options,
            &mut self.wire.output,
        )?;
        Ok(taken)
    }
}
