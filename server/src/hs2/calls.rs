//! The calls of `TCLIService`. Each takes its request struct and gives its response, less the status.

use std::sync::Arc;
use std::time::Duration;

use skep_engine::{ResultSet, Session};
use skep_expr::Options;
use skep_model::{Error, ErrorKind, Properties, Result, bail, error};
use tokio::time::timeout;
use uuid::Uuid;

use super::metadata::{self, Pattern};
use super::operation::{Operation, State};
use super::rowset::{self, RowSet};
use super::session::HiveSession;
use super::thrift::{Struct, Value, wire_type};
use crate::AuthMode;
use crate::auth::User;
use crate::hive_style::{error_code, error_line};
use crate::net::Peer;
use crate::server::Service;
use crate::sessions::Sessions;

/// `HIVE_CLI_SERVICE_PROTOCOL_V6`, the first with columnar results, and `V10`.
const OLDEST_PROTOCOL: i64 = 5;
const NEWEST_PROTOCOL: i64 = 9;

/// How long a status call waits for a running statement, so that clients need not sleep.
const LONG_POLL: Duration = Duration::from_secs(1);
/// How long an asynchronous statement gets to finish before its handle is worked out without it.
const QUICK_STATEMENT: Duration = Duration::from_millis(100);

/// impyla and PyHive send no password over NOSASL, but do send a configuration.
const PASSWORD_KEY: &str = "skep.password";
const PROXY_USER_KEY: &str = "hive.server2.proxy.user";

/// The sessions that a connection opened end with it.
pub struct Connection {
    service: Arc<Service>,
    sessions: Arc<Sessions<HiveSession>>,
    peer: Arc<Peer>,
    user: Option<User>,
    /// Whether SASL named the user, rather than the last OpenSession.
    sasl: bool,
    opened: Vec<(Uuid, String)>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        for (id, owner) in &self.opened {
            _ = self.close(*id, owner);
        }
    }
}

impl Connection {
    pub fn new(
        service: Arc<Service>,
        sessions: Arc<Sessions<HiveSession>>,
        peer: Arc<Peer>,
        user: Option<User>,
    ) -> Self {
        Self { service, sessions, peer, sasl: user.is_some(), user, opened: Vec::new() }
    }

    pub fn is_logged_in(&self) -> bool {
        self.user.is_some()
    }

    /// `None` if there is no such method.
    pub async fn call(&mut self, method: &str, request: &Struct) -> Option<Struct> {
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
                let id = handle_ids(request).map(|(operation, _)| operation.to_string());
                return Some(Struct::of(1, id.unwrap_or_default()));
            }
            "SetClientInfo" => self.session(request).map(|_| Struct::default()),
            _ => self.get_metadata(MetadataCall::named(method)?, request).await,
        };
        Some(match result {
            Ok(response) => response.with(1, Struct::of(1, 0)),
            // Thrift's readers insist on these fields even after a failure.
            Err(error) => match (method, failure(&error)) {
                ("OpenSession", response) => response.with(2, NEWEST_PROTOCOL as i32),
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
        self.sessions.get(id, own.map_or(&user.name, |(_, owner)| owner))
    }

    fn session(&self, request: &Struct) -> Result<(Uuid, Arc<HiveSession>)> {
        let (id, _) = handle_ids(request)?;
        Ok((id, self.find(id)?))
    }

    fn operation(&self, request: &Struct) -> Result<Arc<Operation>> {
        let (operation, session) = handle_ids(request)?;
        self.find(session)?.operation(operation)
    }

    async fn open_session(&mut self, request: &Struct) -> Result<Struct> {
        let protocol = request.integer(1).unwrap_or(NEWEST_PROTOCOL).min(NEWEST_PROTOCOL);
        if protocol < OLDEST_PROTOCOL {
            bail!(Unsupported, "Protocol versions before V6 (Hive 0.13) are not supported");
        }
        let mut configuration = properties(request, 4)?;
        let configured_password = configuration.remove(PASSWORD_KEY);
        let authenticator = &self.service.authenticator;
        self.peer.check_encryption()?;
        let mut user = match &self.user {
            Some(user) if self.sasl => user.clone(),
            _ => {
                let password = configured_password.as_deref().or(text(request, 3)?);
                let name = text(request, 2)?.unwrap_or_default();
                let login = authenticator.log_in(name, password.unwrap_or_default()).await;
                login.map_err(|refusal| match password {
                    Some(_) => refusal,
                    None => refusal.with_hint(format!(
                        "use SASL PLAIN, or give the password as the session's {PASSWORD_KEY}"
                    )),
                })?
            }
        };
        self.peer.admit()?;
        self.user = Some(user.clone());
        let owner = user.name.clone();
        if let Some(proxied) = configuration.remove(PROXY_USER_KEY).filter(|name| *name != owner) {
            if !user.admin && authenticator.mode != AuthMode::Trust {
                bail!(Permission, "Only an administrator may act as another user");
            }
            (user, _) = authenticator.look_up(&proxied).await?;
        }

        let session = self.service.engine.open_session(user.session_options());
        for (key, value) in &configuration {
            match key.as_str() {
                "use:database" if value.is_empty() => {}
                "use:database" => session.use_database(value).await?,
                _ => session.set(key.strip_prefix("set:").unwrap_or(key), value)?,
            }
        }
        let id = self.sessions.insert(&owner, HiveSession::new(session))?;
        self.opened.push((id, owner));
        let fetch_size = ("hive.server2.thrift.resultset.default.fetch.size".into(), "1000".into());
        Ok(Struct::of(2, protocol as i32)
            .with(3, handle(id, id))
            .with(4, Value::Map(wire_type::BYTES, wire_type::BYTES, vec![fetch_size])))
    }

    fn close(&self, id: Uuid, owner: &str) -> Result<()> {
        self.sessions.get(id, owner)?.close();
        self.sessions.remove(id);
        Ok(())
    }

    fn close_session(&mut self, request: &Struct) -> Result<Struct> {
        let (id, session) = self.session(request)?;
        session.close();
        self.sessions.remove(id);
        self.opened.retain(|(opened, _)| *opened != id);
        Ok(Struct::default())
    }

    fn get_info(&self, request: &Struct) -> Result<Struct> {
        let (_, session) = self.session(request)?;
        let value = match request.integer(2).unwrap_or(-1) {
            // The server's name, and the DBMS's name and version. Drivers choose their SQL by these.
            13 => Struct::of(1, "Hive"),
            17 => Struct::of(1, "Apache Hive"),
            18 => Struct::of(1, format!("4.0.1-skep-{}", env!("CARGO_PKG_VERSION"))),
            // The escape in search patterns, and the quote around names.
            14 => Struct::of(1, "\\"),
            29 => Struct::of(1, "`"),
            // The longest name of a column, a database and a table.
            30 | 32 | 35 => Struct::of(6, 128i64),
            47 => Struct::of(1, session.engine.user()),
            // The keywords that ODBC does not have.
            10006 => Struct::of(1, ""),
            other => bail!(Unsupported, "Unrecognized GetInfoType value: {other}"),
        };
        Ok(Struct::of(2, value))
    }

    async fn execute_statement(&self, request: &Struct) -> Result<Struct> {
        let (session_id, session) = self.session(request)?;
        let sql = text(request, 2)?.unwrap_or_default();
        let engine = session.engine.with_settings(properties(request, 3)?)?;
        let seconds = request.integer(5).and_then(|seconds| u64::try_from(seconds).ok());
        let limit = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let (id, operation) = session.add(|| Operation::start(&engine, sql, limit))?;
        // The handle must say whether there will be rows, even of a statement that is still running.
        let described = async {
            tokio::time::sleep(QUICK_STATEMENT).await;
            engine.describe(sql, Vec::new()).await
        };
        let has_rows = tokio::select! {
            outcome = operation.outcome() => {
                !outcome.inspect_err(|_| session.close_operation(id))?.columns.is_empty()
            }
            Ok(description) = described, if request.flag(4) => !description.columns.is_empty(),
        };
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
        let operation = self.operation(request)?;
        _ = timeout(LONG_POLL, operation.outcome()).await;
        let failed = |state: i32, error: &Error| {
            Struct::of(2, state)
                .with(3, error.kind.sqlstate())
                .with(4, error_code(error))
                .with(5, error_line(error))
        };
        // The numbers are those of `TOperationState`.
        let response = match operation.state() {
            State::Running => Struct::of(2, 1),
            State::Finished(outcome) => Struct::of(2, 2)
                .with(9, !outcome.columns.is_empty())
                .with_optional(11, outcome.rows_written.map(|rows| rows as i64)),
            State::Failed(error) if error.kind == ErrorKind::Cancelled => failed(3, &error),
            State::Failed(error) => failed(5, &error),
            State::TimedOut => failed(8, &error!(Cancelled, "Query timed out")),
        };
        Ok(response.with(7, operation.started))
    }

    async fn cancel_operation(&self, request: &Struct) -> Result<Struct> {
        self.operation(request)?.cancel().await;
        Ok(Struct::default())
    }

    fn close_operation(&self, request: &Struct) -> Result<Struct> {
        let (operation, session) = handle_ids(request)?;
        self.find(session)?.close_operation(operation);
        Ok(Struct::default())
    }

    async fn get_result_set_metadata(&self, request: &Struct) -> Result<Struct> {
        let outcome = self.operation(request)?.outcome().await?;
        Ok(Struct::of(2, rowset::schema(&outcome.columns)))
    }

    async fn fetch_results(&self, request: &Struct) -> Result<Struct> {
        let operation = self.operation(request)?;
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
            (rows.finish(0), false)
        } else {
            operation.fetch(from_start, max_rows).await?
        };
        Ok(Struct::of(2, more).with(3, rows))
    }
}

/// Numbered as in `TOperationType`, which calls the last two UNKNOWN.
#[derive(Clone, Copy)]
enum MetadataCall {
    TypeInfo = 1,
    Catalogs,
    Schemas,
    Tables,
    TableTypes,
    Columns,
    Functions,
    PrimaryKeys,
    CrossReference,
}

impl MetadataCall {
    fn named(method: &str) -> Option<Self> {
        Some(match method {
            "GetTypeInfo" => Self::TypeInfo,
            "GetCatalogs" => Self::Catalogs,
            "GetSchemas" => Self::Schemas,
            "GetTables" => Self::Tables,
            "GetTableTypes" => Self::TableTypes,
            "GetColumns" => Self::Columns,
            "GetFunctions" => Self::Functions,
            "GetPrimaryKeys" => Self::PrimaryKeys,
            "GetCrossReference" => Self::CrossReference,
            _ => return None,
        })
    }

    async fn run(self, session: &Session, request: &Struct) -> Result<ResultSet> {
        let pattern = |id| Pattern::new(text(request, id)?);
        let name = |id| Pattern::exactly(text(request, id)?);
        match self {
            Self::TypeInfo => metadata::type_info(),
            Self::Catalogs => metadata::catalogs(),
            Self::Schemas => metadata::schemas(session, &pattern(3)?).await,
            Self::Tables => {
                let types: Vec<_> = request.list(5).iter().filter_map(Value::as_bytes).collect();
                metadata::tables(session, &pattern(3)?, &pattern(4)?, &types).await
            }
            Self::TableTypes => metadata::table_types(),
            Self::Columns => {
                metadata::columns(session, &pattern(3)?, &pattern(4)?, &pattern(5)?).await
            }
            Self::Functions => metadata::functions(&pattern(4)?),
            Self::PrimaryKeys => metadata::primary_keys(session, &name(3)?, &name(4)?).await,
            Self::CrossReference => {
                metadata::cross_reference(session, [name(3)?, name(4)?], [name(6)?, name(7)?]).await
            }
        }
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

fn text(request: &Struct, id: i16) -> Result<Option<&str>> {
    request.bytes(id).map(utf8).transpose()
}

fn properties(request: &Struct, id: i16) -> Result<Properties> {
    let text = |value: &Value| utf8(value.as_bytes().unwrap_or_default()).map(str::to_owned);
    request.map(id).iter().map(|(key, value)| Ok((text(key)?, text(value)?))).collect()
}
