//! A client that has logged in, and the flow of its messages.

use std::collections::HashMap;
use std::io;

use pgwire::messages::extendedquery::CloseComplete;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use skep_engine::Session;
use tokio::time::{Instant, timeout_at};

use super::cancel::Canceller;
use super::command::Route;
use super::error::{Failure, Result};
use super::outcome::Source;
use super::portal::{Portal, Prepared};
use super::settings;
use super::state::{Baseline, Transaction};
use super::statement::Sql;
use super::wire::{Formats, Object, Request, Wire};
use crate::net::MAX_MESSAGE;
use crate::script::Script;

pub struct Connection<'a> {
    pub wire: &'a mut Wire,
    pub session: Session,
    pub canceller: Canceller<'a>,
    pub statements: HashMap<String, Prepared>,
    pub portals: HashMap<String, Portal>,
    pub baseline: Baseline,
    pub transaction: Transaction,
    /// A portal whose description is owed. Its Execute nearly always follows, and then knows the
    /// columns without planning twice.
    to_describe: Option<String>,
    /// The parameters' values as the client last heard them.
    reported: Vec<(&'static str, String)>,
    /// When the portals were last searched for those that nobody fetches from.
    last_sweep: Instant,
}

impl<'a> Connection<'a> {
    pub fn new(wire: &'a mut Wire, session: Session, canceller: Canceller<'a>) -> Self {
        Self {
            wire,
            baseline: Baseline::of(&session),
            session,
            canceller,
            statements: HashMap::new(),
            portals: HashMap::new(),
            transaction: Transaction::default(),
            to_describe: None,
            reported: Vec::new(),
            last_sweep: Instant::now(),
        }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let (process, secret) = self.canceller.key;
        self.wire.put(BackendKeyData::new(process as i32, SecretKey::I32(secret as i32)))?;
        self.ready().await?;
        // After an error in an extended query, all is skipped up to the next Sync.
        let mut skipping = false;
        loop {
            let tag = self.next_tag().await?;
            let body = self.wire.read_body(MAX_MESSAGE).await?;
            let request = Request::decode(tag, &body)?;
            let ends_cycle = match request {
                Request::Terminate => return Ok(()),
                Request::Sync => true,
                _ if skipping => continue,
                Request::Query(_) => true,
                _ => false,
            };
            let handled = self.handle(request).await;
            skipping |= self.report(handled).await?;
            if ends_cycle {
                skipping = false;
                let settled = self.settle().await;
                self.report(settled).await?;
                self.ready().await?;
            } else if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
    }

    /// Waits for the next message. Meanwhile, results that are no longer fetched are given up.
    async fn next_tag(&mut self) -> io::Result<u8> {
        while !self.portals.is_empty() {
            let next_sweep = self.last_sweep + self.wire.socket.peer.port.stall_timeout;
            if let Ok(tag) = timeout_at(next_sweep, self.wire.read_tag()).await {
                return tag;
            }
            self.abandon_portals(self.last_sweep);
            self.last_sweep = Instant::now();
        }
        self.wire.read_tag().await
    }

    /// Tells the client of a failure, and says whether there was one.
    async fn report(&mut self, result: Result<()>) -> io::Result<bool> {
        match result {
            Ok(()) => Ok(false),
            Err(Failure::Connection(error)) => Err(error),
            Err(Failure::Request(report)) => {
                self.wire.put(report.response("ERROR"))?;
                self.wire.flush().await.map(|()| true)
            }
        }
    }

    async fn ready(&mut self) -> io::Result<()> {
        let current = settings::reported(&self.session);
        for (name, value) in current.iter().filter(|now| !self.reported.contains(now)) {
            self.wire.put(ParameterStatus::new(name.to_string(), value.replace('\0', "")))?;
        }
        self.reported = current;
        self.wire.put(ReadyForQuery::new(match self.session.in_transaction() {
            true => TransactionStatus::Transaction,
            false => TransactionStatus::Idle,
        }))?;
        self.wire.flush().await
    }

    async fn handle(&mut self, request: Request<'_>) -> Result<()> {
        let owed = self.to_describe.take();
        let describe = matches!(request, Request::Execute { portal, .. }
            if owed.as_deref() == Some(portal) && self.describes_itself(portal));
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
            // The rest of a COPY that has failed.
            Request::CopyData | Request::CopyDone | Request::CopyFail(_) => {}
        }
        Ok(())
    }

    async fn simple_query(&mut self, sql: &str) -> Result<()> {
        let mut script = Script::new(sql);
        let mut is_empty = true;
        let session = &self.session.clone();
        let quoting = session.quoting();
        while let Some(statement) = &script.next(quoting) {
            if session.quoting() != quoting {
                let rule = "A change of skep.quoting must be the last statement of its message";
                return Err(Failure::new("0A000", rule));
            }
            is_empty = false;
            let route = &Route::of(statement.text, quoting)
                .map_err(|error| Failure::in_statement(error, statement))?;
            let mut outcome = self.start(Sql { statement, route, session }, &[]).await?;
            let formats = match &outcome.source {
                Source::Cursor { name, .. } => self.cursor(name)?.0.clone(),
                _ => Formats::default(),
            };
            if !outcome.fields.is_empty() {
                self.put_fields(&outcome.fields, &formats)?;
            }
            self.answer(&mut outcome, &formats, usize::MAX).await?;
        }
        if is_empty {
            self.wire.put(EmptyQueryResponse::new())?;
        }
        Ok(())
    }
}

fn utf8(sql: &[u8]) -> Result<&str> {
    str::from_utf8(sql)
        .map_err(|cause| Failure::new("22021", format!("The statement is not UTF-8: {cause}")))
}
