//! The calls of `TCLIService`. Each takes its request struct and gives its response, less the status.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use skep_expr::Options;
use skep_model::{Error, Properties, Result, bail, error};
use tokio::time::timeout;
use uuid::Uuid;

use super::metadata::{self, MetadataCall};
use super::operation::{Operation, State};
use super::rowset::{self, RowSet};
use super::session::HiveSession;
use super::thrift::{Message, MessageKind, Struct, Value, wire_type};
use super::{HiveServer, Version, status};
use crate::auth::User;
use crate::hive_style::{error_code, error_line};
use crate::net::{Peer, malformed};

/// The type of a `TApplicationException`.
const UNKNOWN_METHOD: i32 = 1;

/// How long a status call waits for a running statement, so that clients need not sleep.
const LONG_POLL: Duration = Duration::from_secs(1);
/// How long an asynchronous statement gets to finish before its handle is worked out without it.
const QUICK_STATEMENT: Duration = Duration::from_millis(100);

/// impyla and PyHive send no password over NOSASL, but do send a configuration.
const PASSWORD_KEY: &str = "skep.password";
const PROXY_USER_KEY: &str = "hive.server2.proxy.user";

/// How a connection knows its user.
#[derive(Clone, Copy, PartialEq)]
pub enum Login {
    Sasl,
    /// From the last OpenSession.
    NoSasl,
    /// The connection is one request, and the sessions that it opens outlive it.
    Http,
}

/// The sessions that a connection opened end with it.
pub struct Connection {
    server: HiveServer,
    peer: Arc<Peer>,
    login: Login,
    user: Option<User>,
    opened: Vec<(Uuid, String)>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        for (id, owner) in &self.opened {
            _ = self.close(*id, owner);
        }
    }
}

/// Closes an operation whose client left before it was given the handle.
struct Unclaimed<'a>(&'a HiveSession, Option<Uuid>);

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|id| self.0.close_operation(*id));
    }
}

impl Connection {
    pub fn new(server: HiveServer, peer: Arc<Peer>, login: Login, user: Option<User>) -> Self {
        Self { server, peer, login, user, opened: Vec::new() }
    }

    pub fn is_logged_in(&self) -> bool {
        self.user.is_some()
    }

    pub async fn answer(&mut self, request: Message) -> io::Result<Message> {
        let Message { kind, method, sequence, body } = request;
        if kind != MessageKind::Call {
            return Err(malformed("a Thrift message that is not a call"));
        }
        let (kind, body) =
            match self.call(&method, body.child(1).unwrap_or(&Struct::default())).await {
                Some(response) => (MessageKind::Reply, Struct::of(0, response)),
                // Clients try Impala's calls first, and fall back on this answer.
                None => (
                    MessageKind::Exception,
                    Struct::of(1, format!("Invalid method name: '{method}'"))
                        .with(2, UNKNOWN_METHOD),
                ),
            };
        Ok(Message { kind, method, sequence, body })
    }

    /// `None` if there is no such method.
    async fn call(&mut self, method: &str, request: &Struct) -> Option<Struct> {
        let result = match method {
            "OpenSession" => self.open_session(request).await,
            "CloseSession" => self.close_session(request),
            "GetInfo" => self.get_info(request),
            "ExecuteStatement" => self.execute_statement(request).await,
            "GetOperationStatus" => self.get_operation_status(request).await,
            "CancelOperation" => self.cancel_operation(request).await,
            "CloseOperation" => self.close_operation(request),
            "GetResultSetMetadata" => self.get_result_set_metadata(request).await,
            "FetchResults" => self.fetch_results(request).await,
            "GetQueryId" => {
                let id = self.operation(request).map(|(operation, _)| operation.monitor.id());
                return Some(Struct::of(1, id.unwrap_or_default()));
            }
            "SetClientInfo" => self.session(request).map(|_| Struct::default()),
            "GetDelegationToken"
            | "CancelDelegationToken"
            | "RenewDelegationToken"
            | "UploadData"
            | "DownloadData" => Err(error!(Unsupported, "{method} is not supported")),
            _ => self.get_metadata(MetadataCall::named(method)?, request).await,
        };
        Some(match result {
            Ok(response) => response.with(1, Struct::of(1, 0)),
            // Thrift's readers insist on these fields even after a failure.
            Err(error) => match (method, failure(&error)) {
                ("OpenSession", response) => response.with(2, Version::NEWEST.number()),
                ("GetInfo", response) => response.with(2, Struct::of(1, "")),
                (_, response) => response,
            },
        })
    }

    /// A session that this connection opened, or another of its user's.
    fn find(&self, id: Uuid) -> Result<Arc<HiveSession>> {
        let user =
            self.user.as_ref().ok_or_else(|| error!(Authentication, "Open a session first"))?;
        let own = self.opened.iter().find(|(opened, _)| *opened == id);
        self.server.sessions.get(id, own.map_or(&user.name, |(_, owner)| owner))
    }

    fn session(&self, request: &Struct) -> Result<(Uuid, Arc<HiveSession>)> {
        let (id, _) = handle_ids(request)?;
        Ok((id, self.find(id)?))
    }

    fn operation(&self, request: &Struct) -> Result<(Arc<Operation>, Version)> {
        let (operation, session) = handle_ids(request)?;
        let session = self.find(session)?;
        Ok((session.operation(operation)?, session.version))
    }

    async fn open_session(&mut self, request: &Struct) -> Result<Struct> {
        let version = Version::agreed_with(request.integer(1));
        let mut configuration = properties(request, 4)?;
        let configured_password = configuration.remove(PASSWORD_KEY);
        let authenticator = &self.server.service.authenticator;
        let mut user = match &self.user {
            Some(user) if self.login != Login::NoSasl => user.clone(),
            _ => {
                let password = configured_password.as_deref().or(text(request, 3)?);
                let name = text(request, 2)?.unwrap_or_default();
                let login = authenticator.log_in(&self.peer, name, password.unwrap_or_default());
                login.await.map_err(|refusal| match password {
                    None if refusal.hint.is_none() => refusal.with_hint(format!(
                        "use SASL PLAIN, or give the password as the session's {PASSWORD_KEY}"
                    )),
                    _ => refusal,
                })?
            }
        };
        self.user = Some(user.clone());
        let owner = user.name.clone();
        // JDBC prefixes the key if it comes after the URL's `?`.
        let keys = [PROXY_USER_KEY.into(), format!("set:hiveconf:{PROXY_USER_KEY}")];
        let proxied = keys.map(|key| configuration.remove(&key).filter(|name| !name.is_empty()));
        if let Some(name) = proxied.iter().flatten().next() {
            user = authenticator.act_as(&user, name).await?;
        }

        let options = skep_engine::SessionOptions { protocol: "hs2", ..user.session_options() };
        let session = self.server.service.engine.open_session(options);
        for (key, value) in &configuration {
            match key.as_str() {
                "use:database" if value.is_empty() => {}
                "use:database" => session.use_database(value).await?,
                _ => session.set(key.strip_prefix("set:").unwrap_or(key), value)?,
            }
        }
        let is_connected = self.login != Login::Http;
        let session = HiveSession::new(session, version, is_connected);
        let id = self.server.sessions.insert(&owner, session)?;
        self.opened.extend(is_connected.then_some((id, owner)));
        let fetch_size = ("hive.server2.thrift.resultset.default.fetch.size".into(), "1000".into());
        Ok(Struct::of(2, version.number())
            .with(3, handle(id, id))
            .with(4, Value::Map(wire_type::BYTES, wire_type::BYTES, vec![fetch_size])))
    }

    fn close(&self, id: Uuid, owner: &str) -> Result<()> {
        self.server.sessions.get(id, owner)?.close();
        self.server.sessions.remove(id);
        Ok(())
    }

    fn close_session(&mut self, request: &Struct) -> Result<Struct> {
        let (id, session) = self.session(request)?;
        session.close();
        self.server.sessions.remove(id);
        self.opened.retain(|(opened, _)| *opened != id);
        Ok(Struct::default())
    }

    fn get_info(&self, request: &Struct) -> Result<Struct> {
        let (_, session) = self.session(request)?;
        Ok(Struct::of(2, status::info(request.integer(2).unwrap_or(-1), &session.engine)?))
    }

    async fn execute_statement(&self, request: &Struct) -> Result<Struct> {
        let (session_id, session) = self.session(request)?;
        let sql = text(request, 2)?.unwrap_or_default();
        let engine = session.engine.with_settings(properties(request, 3)?)?;
        let seconds = request.integer(5).and_then(|seconds| u64::try_from(seconds).ok());
        let limit = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let (id, operation) = session.add(|| Operation::start(&engine, sql, limit))?;
        let mut unclaimed = Unclaimed(&session, Some(id));
        // The handle must say whether there will be rows, even of a statement that is still running.
        let described = async {
            tokio::time::sleep(QUICK_STATEMENT).await;
            engine.describe(sql, Vec::new()).await
        };
        let has_rows = tokio::select! {
            outcome = operation.outcome() => !outcome?.columns.is_empty(),
            Ok(description) = described, if request.flag(4) => !description.columns.is_empty(),
        };
        unclaimed.1 = None;
        let written = match operation.state() {
            State::Finished(outcome) => outcome.rows_written.map(|rows| rows as f64),
            _ => None,
        };
        let handle = handle(id, session_id).with(2, 0).with(3, has_rows).with_optional(4, written);
        Ok(Struct::of(2, handle))
    }

    async fn get_metadata(&self, call: MetadataCall, request: &Struct) -> Result<Struct> {
        let (session_id, session) = self.session(request)?;
        let result = call.run(&session.engine, request).await?;
        let (id, _) = session.add(|| Ok(Operation::finished(result)))?;
        let operation_type = (call as i32).min(MetadataCall::PrimaryKeys as i32);
        Ok(Struct::of(2, handle(id, session_id).with(2, operation_type).with(3, true)))
    }

    async fn get_operation_status(&self, request: &Struct) -> Result<Struct> {
        let (operation, version) = self.operation(request)?;
        _ = timeout(LONG_POLL, operation.outcome()).await;
        operation.note_call();
        Ok(status::of_operation(&operation, version, request.flag(2)))
    }

    async fn cancel_operation(&self, request: &Struct) -> Result<Struct> {
        self.operation(request)?.0.cancel().await;
        Ok(Struct::default())
    }

    fn close_operation(&self, request: &Struct) -> Result<Struct> {
        let (operation, session) = handle_ids(request)?;
        self.find(session)?.close_operation(operation);
        Ok(Struct::default())
    }

    async fn get_result_set_metadata(&self, request: &Struct) -> Result<Struct> {
        let (operation, version) = self.operation(request)?;
        Ok(Struct::of(2, rowset::schema(&operation.outcome().await?.columns, version)))
    }

    async fn fetch_results(&self, request: &Struct) -> Result<Struct> {
        let (operation, version) = self.operation(request)?;
        let from_start = match request.integer(2).unwrap_or(0) {
            0 => false,
            4 => true,
            _ => bail!(Unsupported, "Results can be fetched only with FETCH_NEXT or FETCH_FIRST"),
        };
        let max_rows = request.integer(3).filter(|rows| *rows > 0).unwrap_or(1000) as usize;
        let (rows, more) = if request.integer(4) == Some(1) {
            let lines = operation.fetch_log(from_start, max_rows);
            let lines = lines.iter().map(|line| vec![Some(format!("INFO  : {line}"))]);
            let log = metadata::result("log", lines.collect())?;
            let mut rows = RowSet::new(&log.columns);
            rows.push(&log.batches[0], &Options::default())?;
            (rows.finish(0, version), false)
        } else {
            operation.fetch(from_start, max_rows, version).await?
        };
        Ok(Struct::of(2, more).with(3, rows))
    }
}

fn failure(error: &Error) -> Struct {
    const ERROR_STATUS: i32 = 3;
    let (line, code) = (error_line(error), error_code(error));
    let status =
        Struct::of(1, ERROR_STATUS).with(3, error.kind.sqlstate()).with(4, code).with(5, line);
    Struct::of(1, status)
}

/// The start of a session's or an operation's handle. Its "secret" is its session's id.
fn handle(id: Uuid, session: Uuid) -> Struct {
    Struct::of(1, Struct::of(1, id.as_bytes().to_vec()).with(2, session.as_bytes().to_vec()))
}

/// The two ids in the handle that a request starts with.
fn handle_ids(request: &Struct) -> Result<(Uuid, Uuid)> {
    let id = |field| Uuid::from_slice(request.child(1)?.child(1)?.bytes(field)?).ok();
    id(1).zip(id(2)).ok_or_else(|| error!(Invalid, "The request has no valid handle"))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| error!(Data, "The request's text is not UTF-8: {cause}"))
}

pub fn text(request: &Struct, id: i16) -> Result<Option<&str>> {
    request.bytes(id).map(utf8).transpose()
}

fn properties(request: &Struct, id: i16) -> Result<Properties> {
    let text = |value: &Value| utf8(value.as_bytes().unwrap_or_default()).map(str::to_owned);
    request.map(id).iter().map(|(key, value)| Ok((text(key)?, text(value)?))).collect()
}
