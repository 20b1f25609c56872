//! COPY, to and from the client.
//!
//! <https://www.postgresql.org/docs/current/sql-copy.html>
//!
//! Both ways are ordinary statements of the engine's: a SELECT, and an INSERT whose rows come from
//! the client. So grants apply, and a COPY that fails leaves nothing.

mod columns;
mod options;
mod records;
mod write;

use futures::{StreamExt, stream};
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use skep_engine::Session;
use skep_extension::{BOUND_DATABASE, Bound};
use skep_model::{Column, Error, HiveType, bail, error};
use skep_syntax::ast::ObjectName;
use skep_syntax::{Parser, quote_name, quote_string};
use tokio::sync::{mpsc, oneshot};

use super::connection::Connection;
use super::error::{Failure, PROTOCOL_VIOLATION, Result};
use super::rows::Layout;
use super::statement::read_only;
use super::wire::Request;
use crate::net::MAX_MESSAGE;
use columns::Columns;
use options::{Encoding, Options};
use records::Reader;
pub use write::Writer;

/// Starts a binary COPY. Flags and the length of an extension follow.
const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

#[derive(Clone)]
pub struct CopyCommand {
    direction: Direction,
    options: Options,
}

#[derive(Clone)]
enum Direction {
    /// With no columns, all of them.
    In {
        table: ObjectName,
        columns: Vec<String>,
    },
    Out {
        query: String,
    },
}

impl CopyCommand {
    /// Reads what follows the word COPY.
    pub fn parse(parser: &mut Parser) -> skep_model::Result<Self> {
        let is_binary = parser.eat("binary");
        let direction = if parser.at("(") {
            let query = parser.enclosed()?.into();
            parser.expect("to")?;
            Direction::Out { query }
        } else {
            let table = parser.object_name()?;
            let columns = if parser.at("(") { options::names(parser)? } else { Vec::new() };
            if parser.eat("from") {
                Direction::In { table, columns }
            } else {
                parser.expect("to")?;
                let list = if columns.is_empty() { "*".into() } else { name_list(&columns) };
                let name: Vec<_> =
                    table.database.iter().chain([&table.name]).map(|it| quote_name(it)).collect();
                Direction::Out { query: format!("SELECT {list} FROM {}", name.join(".")) }
            }
        };
        if !(parser.eat("stdin") || parser.eat("stdout")) {
            return Err(error!(Unsupported, "COPY goes only from STDIN and to STDOUT")
                .with_hint(r"psql's \copy reads and writes the client's files"));
        }
        let options = Options::parse(parser, is_binary)?;
        if parser.at("where") {
            bail!(Unsupported, "COPY with WHERE is not supported");
        }
        Ok(Self { direction, options })
    }
}

/// The place of an error in a statement that the client did not write would mislead.
fn without_position(error: Error) -> Error {
    Error { position: None, ..error }
}

fn name_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
}

/// The format and the count of columns, and each column's format.
fn shape(options: &Options, width: usize) -> (i8, i16, Vec<i16>) {
    let format = i8::from(options.encoding == Encoding::Binary);
    (format, width as i16, vec![format.into(); width])
}

impl Connection<'_> {
    /// Gives the number of rows.
    pub async fn copy(
        &mut self,
        CopyCommand { direction, options }: &CopyCommand,
        session: &Session,
    ) -> Result<u64> {
        match direction {
            Direction::Out { query } => self.copy_out(query, options, session).await,
            Direction::In { .. } if self.is_read_only() => Err(read_only()),
            Direction::In { table, columns } => {
                self.copy_in(table, columns, options, session).await
            }
        }
    }

    async fn copy_out(&mut self, query: &str, options: &Options, session: &Session) -> Result<u64> {
        let mut outcome = self.start_inner(query, session, &[]).await?;
        let names: Vec<_> = outcome.fields.iter().map(|field| field.name.to_lowercase()).collect();
        let writer = Writer::new(options, &names)?;
        let (format, width, formats) = shape(options, names.len());
        self.wire.put(CopyOutResponse::new(format, width, formats))?;
        writer.start(&outcome.fields, &mut self.wire.output);
        let count = self.send_rows(&mut outcome, &Layout::Copy(&writer), usize::MAX).await?;
        writer.finish(&mut self.wire.output);
        self.wire.put(CopyDone::new())?;
        Ok(count as u64)
    }

    async fn copy_in(
        &mut self,
        table: &ObjectName,
        names: &[String],
        options: &Options,
        session: &Session,
    ) -> Result<u64> {
        let context = session.query_context();
        let name = table.resolve(&context.database);
        let table = session.table(table).await.map_err(without_position)?;
        let column = |wanted: &String| {
            let found = table.all_columns().find(|column| column.name == *wanted);
            found.cloned().ok_or_else(|| error!(UnknownColumn, "{name} has no column {wanted}"))
        };
        let columns: Vec<Column> = match names {
            [] => table.all_columns().cloned().collect(),
            _ => names.iter().map(column).collect::<skep_model::Result<_>>()?,
        };

        // The engine reads the bytes on its own threads, once it has allowed and planned the write.
        let ((ask, asked), (send, received)) = (oneshot::channel(), mpsc::channel(2));
        let reader =
            Reader::new(options.clone(), Columns::new(&table, &columns, options, &context)?);
        let texts = reader.columns.texts.clone();
        let batches = stream::try_unfold(Some((reader, received)), |state| async move {
            let Some((mut reader, mut received)) = state else { return Ok(None) };
            while !reader.columns.is_full() {
                let data: Option<Vec<u8>> =
                    received.recv().await.ok_or_else(|| error!(Cancelled, "COPY was cut short"))?;
                let Some(data) = data else {
                    reader.finish()?;
                    return Ok(Some((reader.columns.take_batch()?, None)));
                };
                reader.read(&data)?;
            }
            skep_model::Result::Ok(Some((reader.columns.take_batch()?, Some((reader, received)))))
        });
        let batches = stream::once(async move { (ask.send(()), batches).1 }).flatten();
        let rows = Bound::Rows { columns: texts, streams: vec![batches.boxed()] };
        let mut execution = session.submit(insert(&name, &columns, rows))?;
        let monitor = execution.monitor();
        self.canceller.on_cancel(move || monitor.cancel());
        let started = async {
            tokio::select! {
                biased;
                Ok(()) = asked => Ok(()),
                ended = &mut execution => ended.and(Err(error!(Internal, "COPY read no rows"))),
            }
        };
        self.wire.while_connected(started).await?.map_err(without_position)?;

        let (format, width, formats) = shape(options, columns.len());
        self.wire.put(CopyInResponse::new(format, width, formats))?;
        self.wire.flush().await?;
        self.receive(&send).await?;
        let output = self.wait_for(execution).await?.map_err(without_position)?;
        Ok(output.rows_written.unwrap_or(0))
    }

    /// Passes on the client's data, and then `None`. It returns early if the statement has failed.
    async fn receive(&mut self, send: &mpsc::Sender<Option<Vec<u8>>>) -> Result<()> {
        loop {
            let timeout = self.wire.socket.peer.port.stall_timeout;
            let message = tokio::time::timeout(timeout, self.wire.read(MAX_MESSAGE)).await;
            let (tag, body) = message.map_err(std::io::Error::from)??;
            let data = match Request::decode(tag, &body)? {
                Request::CopyData => Some(body),
                Request::CopyDone => None,
                Request::CopyFail(cause) => {
                    let cause = String::from_utf8_lossy(cause);
                    return Err(error!(Cancelled, "COPY from stdin failed: {cause}").into());
                }
                Request::Flush | Request::Sync => continue,
                _ => {
                    return Err(Failure::new(
                        PROTOCOL_VIOLATION,
                        "a message that is not data came during COPY",
                    ));
                }
            };
            let is_last = data.is_none();
            if self.wire.while_connected(send.send(data)).await?.is_err() || is_last {
                return Ok(());
            }
        }
    }
}

/// The statement that stores what [`Columns`] has checked.
fn insert(
    table: &skep_model::TableName,
    columns: &[Column],
    rows: Bound,
) -> skep_extension::Request {
    let value = |(index, column): (usize, &Column)| {
        let text = Columns::name(index);
        match &column.ty {
            HiveType::Boolean => format!("{text} = 'true'"),
            HiveType::Binary => format!("unhex({text})"),
            ty if ty.is_nested() => format!("json_read({text}, {})", quote_string(&ty.to_string())),
            _ => text,
        }
    };
    let values = columns.iter().enumerate().map(value).collect::<Vec<_>>().join(", ");
    let (database, name) = (quote_name(&table.database), quote_name(&table.name));
    let names = name_list(columns.iter().map(|column| &column.name));
    let source = quote_name(BOUND_DATABASE);
    let sql =
        format!("INSERT INTO {database}.{name} ({names}) SELECT {values} FROM {source}.stdin");
    skep_extension::Request {
        tables: vec![("stdin".into(), rows)],
        ..skep_extension::Request::generated(sql)
    }
}
