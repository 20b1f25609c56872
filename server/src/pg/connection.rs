//! A client that has logged in: its prepared statements, its portals, and the flow of messages.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, ParseComplete, PortalSuspended,
};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use skep_engine::{Description, Monitor, Parameter, Session};
use skep_expr::Options;
use skep_model::{Column, HiveType};

use super::cancel::Canceller;
use super::error::{Failure, PROTOCOL_VIOLATION, Result};
use super::settings::{self, Command};
use super::wire::{Bind, Format, Formats, Object, Request, Wire};
use super::{parameters, rows};
use crate::net::MAX_MESSAGE;
use crate::script::{Script, Statement};

/// Of prepared statements, and of portals.
const MAX_OPEN: usize = 10_000;
const QUOTING: &str = "skep.quoting";

pub struct Connection<'a> {
    wire: &'a mut Wire,
    session: Session,
    canceller: Canceller<'a>,
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    /// A portal whose description is owed. Its Execute nearly always follows, and then knows the
    /// columns without planning twice.
    to_describe: Option<String>,
    /// The parameters' values as the client last heard them.
    reported: Vec<(&'static str, String)>,
}

/// Text that was parsed earlier. The client quoted its values under the rule of that time, so its
/// handle on the session keeps that quoting.
#[derive(Clone)]
struct Sql {
    text: Arc<str>,
    session: Session,
}

struct Prepared {
    sql: Sql,
    /// The OID of each parameter; 0 until it is known.
    types: Vec<u32>,
    /// The result that the client was told to expect.
    described: Option<Vec<Column>>,
}

struct Portal {
    sql: Sql,
    parameters: Vec<Parameter>,
    formats: Formats,
    described: Option<Vec<Column>>,
    started: Option<Started>,
}

/// A statement that has run up to its first rows.
struct Started {
    command: &'static str,
    columns: Vec<Column>,
    rows_written: Option<u64>,
    batches: BoxStream<'static, skep_model::Result<RecordBatch>>,
    /// What the last Execute left of a batch.
    rest: Option<RecordBatch>,
    monitor: Monitor,
}

impl Sql {
    async fn describe(&self, types: Vec<Option<HiveType>>) -> Result<Description> {
        Ok(match Command::recognize(&self.text, &self.session) {
            Some(Command::Show(name, _)) => {
                Description { columns: shown_column(name), ..Description::default() }
            }
            Some(_) => Description::default(),
            None => (self.session.describe(&*self.text, types).await)
                .map_err(|error| Failure::in_statement(error, &Statement::alone(&self.text)))?,
        })
    }
}

impl Started {
    fn done(command: &'static str) -> Self {
        Self {
            command,
            columns: Vec::new(),
            rows_written: None,
            batches: stream::empty().boxed(),
            rest: None,
            monitor: Monitor::default(),
        }
    }
}

impl<'a> Connection<'a> {
    pub fn new(wire: &'a mut Wire, session: Session, canceller: Canceller<'a>) -> Self {
        let (statements, portals) = Default::default();
        Self { wire, session, canceller, statements, portals, to_describe: None, reported: vec![] }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let (process, secret) = self.canceller.key;
        self.wire.put(BackendKeyData::new(process as i32, SecretKey::I32(secret as i32)))?;
        self.ready().await?;
        // After an error in an extended query, all is skipped up to the next Sync.
        let mut skipping = false;
        loop {
            let (tag, body) = self.wire.read(MAX_MESSAGE).await?;
            let request = Request::decode(tag, &body)?;
            let ends_cycle = match request {
                Request::Terminate => return Ok(()),
                Request::Sync => true,
                _ if skipping => continue,
                Request::Query(_) => true,
                _ => false,
            };
            match self.handle(request).await {
                Ok(()) => {}
                Err(Failure::Connection(error)) => return Err(error),
                Err(Failure::Request(report)) => {
                    skipping = true;
                    self.wire.put(report.response("ERROR"))?;
                    self.wire.flush().await?;
                }
            }
            if ends_cycle {
                skipping = false;
                self.ready().await?;
            } else if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
    }

    async fn ready(&mut self) -> io::Result<()> {
        let current = settings::reported(&self.session);
        for (name, value) in current.iter().filter(|now| !self.reported.contains(now)) {
            self.wire.put(ParameterStatus::new(name.to_string(), value.replace('\0', "")))?;
        }
        self.reported = current;
        let status = if self.session.in_transaction() {
            TransactionStatus::Transaction
        } else {
            self.portals.clear();
            TransactionStatus::Idle
        };
        self.wire.put(ReadyForQuery::new(status))?;
        self.wire.flush().await
    }

    async fn handle(&mut self, request: Request<'_>) -> Result<()> {
        let owed = self.to_describe.take();
        let describe =
            matches!(request, Request::Execute { portal, .. } if owed.as_deref() == Some(portal));
        if let Some(name) = owed.filter(|_| !describe) {
            self.describe_portal(&name).await?;
        }
        match request {
            Request::Query(sql) => self.simple_query(utf8(sql)?).await?,
            Request::Parse { name, sql, types } => self.parse(name, utf8(sql)?, types)?,
            Request::Bind(bind) => self.bind(bind).await?,
            Request::Describe(Object::Statement(name)) => self.describe_statement(name).await?,
            Request::Describe(Object::Portal(name)) => self.to_describe = Some(name.into()),
            Request::Execute { portal, max_rows } => {
                self.execute(portal, max_rows, describe).await?
            }
            Request::Close(object) => {
                match object {
                    Object::Statement(name) => _ = self.statements.remove(name),
                    Object::Portal(name) => _ = self.portals.remove(name),
                }
                self.wire.put(CloseComplete::new())?;
            }
            Request::Flush => self.wire.flush().await?,
            Request::Sync | Request::Terminate => {}
        }
        Ok(())
    }

    async fn simple_query(&mut self, sql: &str) -> Result<()> {
        let mut script = Script::new(sql);
        let mut is_empty = true;
        let session = self.session.clone();
        let quoting = session.quoting();
        while let Some(statement) = script.next(quoting) {
            if session.quoting() != quoting {
                let rule = "A change of skep.quoting must be the last statement of its message";
                return Err(Failure::new("0A000", rule));
            }
            is_empty = false;
            let mut started = self.start(&session, &statement, Vec::new()).await?;
            if !started.columns.is_empty() {
                self.put_columns(&started.columns, &Formats::default())?;
            }
            self.send_rows(&mut started, &Formats::default(), usize::MAX).await?;
        }
        if is_empty {
            self.wire.put(EmptyQueryResponse::new())?;
        }
        Ok(())
    }

    fn parse(&mut self, name: &str, sql: &str, types: Vec<u32>) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(name) {
            return Err(Failure::new(
                "42P05",
                format!("prepared statement \"{name}\" already exists"),
            ));
        }
        check_room(self.statements.len(), "prepared statements")?;
        let quoting = self.session.setting(QUOTING).map(|value| (QUOTING.into(), value));
        let session = self.session.with_settings(quoting.into_iter().collect())?;
        let sql = Sql { text: sql.into(), session };
        self.statements.insert(name.into(), Prepared { sql, types, described: None });
        Ok(self.wire.put(ParseComplete::new())?)
    }

    fn prepared(&mut self, name: &str) -> Result<&mut Prepared> {
        self.statements.get_mut(name).ok_or_else(|| {
            Failure::new("26000", format!("prepared statement \"{name}\" does not exist"))
        })
    }

    /// Fills in the parameters' types that the client left open, and gives the result's columns.
    async fn infer(&mut self, name: &str) -> Result<Vec<Column>> {
        let Prepared { sql, types, .. } = self.prepared(name)?;
        let declared = types.iter().map(|oid| parameters::declared_type(*oid));
        let declared = declared.collect::<skep_model::Result<Vec<_>>>()?;
        let description = sql.describe(declared.clone()).await?;
        types.resize(types.len().max(description.parameters.len()), 0);
        for (index, inferred) in description.parameters.iter().enumerate() {
            if declared.get(index).is_none_or(Option::is_none) {
                types[index] = rows::pg_type(inferred).oid();
            }
        }
        Ok(description.columns)
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let columns = self.infer(name).await?;
        let types = self.prepared(name)?.types.clone();
        self.wire.put(ParameterDescription::new(types))?;
        self.put_columns(&columns, &Formats::default())?;
        self.prepared(name)?.described = Some(columns);
        Ok(())
    }

    async fn bind(&mut self, bind: Bind<'_>) -> Result<()> {
        check_room(self.portals.len(), "portals")?;
        if !bind.parameter_formats.fit(bind.parameters.len()) {
            return Err(Failure::new(PROTOCOL_VIOLATION, "each parameter needs a format"));
        }
        let format = |index| bind.parameter_formats.of(index);
        let oid = |prepared: &Prepared, index| prepared.types.get(index).copied().unwrap_or(0);
        let prepared = self.prepared(bind.statement)?;
        let is_opaque = |(index, value): (usize, &Option<_>)| {
            value.is_some() && format(index) == Format::Binary && oid(prepared, index) == 0
        };
        if bind.parameters.iter().enumerate().any(is_opaque) {
            self.infer(bind.statement).await?;
        }
        let prepared = self.prepared(bind.statement)?;
        let decode = |(index, value): (usize, &Option<&[u8]>)| {
            parameters::decode(oid(prepared, index), format(index), *value)
                .map_err(|error| error.context(format_args!("Parameter ${}", index + 1)).into())
        };
        let portal = Portal {
            parameters: bind.parameters.iter().enumerate().map(decode).collect::<Result<_>>()?,
            sql: prepared.sql.clone(),
            described: prepared.described.clone(),
            formats: bind.result_formats,
            started: None,
        };
        self.portals.insert(bind.portal.into(), portal);
        Ok(self.wire.put(BindComplete::new())?)
    }

    /// A portal that fails is not put back.
    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        let portal = self.portals.remove(name);
        portal.ok_or_else(|| Failure::new("34000", format!("portal \"{name}\" does not exist")))
    }

    async fn describe_portal(&mut self, name: &str) -> Result<()> {
        let mut portal = self.take_portal(name)?;
        let columns = match &portal.started {
            Some(started) => started.columns.clone(),
            None => {
                let types = portal.parameters.iter().map(|value| value.ty.clone()).collect();
                portal.sql.describe(types).await?.columns
            }
        };
        self.put_columns(&columns, &portal.formats)?;
        portal.described = Some(columns);
        self.portals.insert(name.into(), portal);
        Ok(())
    }

    async fn execute(&mut self, name: &str, max_rows: u32, describe: bool) -> Result<()> {
        let mut portal = self.take_portal(name)?;
        let mut started = match portal.started.take() {
            Some(started) => started,
            None => {
                let parameters = std::mem::take(&mut portal.parameters);
                let Sql { text, session } = &portal.sql;
                self.start(session, &Statement::alone(text), parameters).await?
            }
        };
        let types = |columns: &[Column]| -> Vec<_> {
            columns.iter().map(|column| rows::pg_type(&column.ty)).collect()
        };
        if describe {
            self.put_columns(&started.columns, &portal.formats)?;
        } else if portal.described.as_ref().is_some_and(|old| types(old) != types(&started.columns))
        {
            // Drivers know these words, and prepare the statement again.
            return Err(Failure::new("0A000", "cached plan must not change result type"));
        }
        if !portal.formats.fit(started.columns.len()) && !started.columns.is_empty() {
            return Err(Failure::new(PROTOCOL_VIOLATION, "each result column needs a format"));
        }
        let max_rows = if max_rows == 0 { usize::MAX } else { max_rows as usize };
        self.send_rows(&mut started, &portal.formats, max_rows).await?;
        self.portals
            .insert(name.into(), Portal { started: Some(started), described: None, ..portal });
        Ok(())
    }

    fn put_columns(&mut self, columns: &[Column], formats: &Formats) -> Result<()> {
        match columns.len() {
            0 => self.wire.put(NoData::new())?,
            1..=0x7fff => self.wire.put(rows::describe(columns, formats))?,
            _ => return Err(Failure::new("54011", "A result can have at most 32767 columns")),
        }
        Ok(())
    }

    async fn start(
        &mut self,
        session: &Session,
        statement: &Statement<'_>,
        values: Vec<Parameter>,
    ) -> Result<Started> {
        if let Some(command) = Command::recognize(statement.text, session) {
            return self.run_command(command).await;
        }
        let execution = session.execute(statement.text, values);
        let monitor = execution.monitor();
        self.canceller.aim_at(monitor.clone());
        let output = self.wire.while_connected(execution).await?;
        let output = output.map_err(|error| Failure::in_statement(error, statement))?;
        Ok(Started {
            columns: output.columns,
            rows_written: output.rows_written,
            batches: stream::iter(output.rows).flatten().boxed(),
            monitor,
            ..Started::done(output.command)
        })
    }

    async fn run_command(&mut self, command: Command) -> Result<Started> {
        Ok(match command {
            Command::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                Started::done("DEALLOCATE ALL")
            }
            Command::Deallocate(Some(name)) => {
                self.prepared(&name)?;
                self.statements.remove(&name);
                Started::done("DEALLOCATE")
            }
            Command::Set(name, value) => {
                settings::set(&self.session, &name, &value).await?;
                Started::done("SET")
            }
            Command::Show(name, value) => {
                let columns = shown_column(name);
                let value = Arc::new(StringViewArray::from(vec![value]));
                let batch = RecordBatch::try_new(Column::schema(&columns), vec![value]);
                let rest = Some(batch.map_err(skep_model::Error::from)?);
                Started { columns, rest, ..Started::done("SHOW") }
            }
            Command::Accept(tag) => Started::done(tag),
        })
    }

    /// Sends rows up to `max_rows`, and then says whether that was all.
    async fn send_rows(
        &mut self,
        started: &mut Started,
        formats: &Formats,
        max_rows: usize,
    ) -> Result<()> {
        self.canceller.aim_at(started.monitor.clone());
        let options = Options::of(&self.session.query_context())?;
        let mut sent = 0;
        while sent < max_rows {
            let batch = match started.rest.take() {
                Some(rest) => Some(rest),
                None => self.wire.while_connected(started.batches.try_next()).await??,
            };
            let Some(batch) = batch else {
                let count = started.rows_written.unwrap_or(sent as u64);
                return Ok(self.complete(started.command, count)?);
            };
            let taken = batch.num_rows().min(max_rows - sent);
            let left = batch.num_rows() - taken;
            started.rest = (left > 0).then(|| batch.slice(taken, left));
            let (batch, out) = (batch.slice(0, taken), &mut self.wire.output);
            rows::encode(&batch, &started.columns, formats, &options, out)?;
            sent += taken;
            if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
        Ok(self.wire.put(PortalSuspended::new())?)
    }

    fn complete(&mut self, command: &str, count: u64) -> io::Result<()> {
        self.wire.put(CommandComplete::new(match command {
            "" => return self.wire.put(EmptyQueryResponse::new()),
            "INSERT" => format!("INSERT 0 {count}"),
            "SELECT" | "UPDATE" | "DELETE" | "MERGE" => format!("{command} {count}"),
            _ => command.into(),
        }))
    }
}

fn shown_column(name: &str) -> Vec<Column> {
    vec![Column::new(name, HiveType::String)]
}

fn check_room(open: usize, what: &str) -> Result<()> {
    if open >= MAX_OPEN {
        return Err(Failure::new("54000", format!("The connection has {MAX_OPEN} open {what}")));
    }
    Ok(())
}

fn utf8(sql: &[u8]) -> Result<&str> {
    str::from_utf8(sql)
        .map_err(|cause| Failure::new("22021", format!("The statement is not UTF-8: {cause}")))
}
