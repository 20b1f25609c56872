//! WebHDFS, Hadoop's REST interface to the file system:
//! <https://hadoop.apache.org/docs/stable/hadoop-project-dist/hadoop-hdfs/WebHDFS.html>.
//!
//! A name node redirects reads and writes to a data node, and clients count on that. Here the
//! redirect leads back to the same port, with HttpFS's `data=true`.

mod reads;
mod request;
mod tokens;
mod writes;

use std::sync::Arc;

use axum::body::Body;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};
use skep_model::{Error, ErrorKind};

use self::request::Call;
use crate::server::Service;

pub(super) const PREFIX: &str = "/webhdfs/v1";

pub fn routes(service: Arc<Service>) -> Router {
    let route = |router: Router<_>, rest| router.route(&format!("{PREFIX}{rest}"), any(answer));
    ["", "/", "/{*path}"].into_iter().fold(Router::new(), route).with_state(service)
}

type Answer<T = Response> = Result<T, Exception>;

async fn answer(call: Call, body: Body) -> Answer {
    let op = call.required("op")?.to_ascii_uppercase();
    match (&call.method, op.as_str()) {
        (&Method::GET, "OPEN") => call.open().await,
        (&Method::GET, "GETFILESTATUS") => call.file_status().await,
        (&Method::GET, "LISTSTATUS") => call.list().await,
        (&Method::GET, "LISTSTATUS_BATCH") => call.list_batch().await,
        (&Method::GET, "GETCONTENTSUMMARY") => call.summary("ContentSummary").await,
        (&Method::GET, "GETQUOTAUSAGE") => call.summary("QuotaUsage").await,
        (&Method::GET, "GETFILECHECKSUM") => call.checksum().await,
        (&Method::GET, "GETHOMEDIRECTORY") => reply(json!({"Path": call.home().path()})),
        (&Method::GET, "GETTRASHROOT") => reply(json!({"Path": call.trash().path()})),
        (&Method::GET, "GETACLSTATUS") => call.acl_status().await,
        (&Method::GET, "GETSERVERDEFAULTS") => call.server_defaults().await,
        (&Method::GET, "GETSTATUS") => call.capacity().await,
        (&Method::GET, "GETFILEBLOCKLOCATIONS") => call.block_locations().await,
        (&Method::GET, "GET_BLOCK_LOCATIONS") => call.located_blocks().await,
        (&Method::GET, "CHECKACCESS") => call.check_access().await,
        (&Method::GET, "GETDELEGATIONTOKEN") => call.issue_token().await,
        (&Method::PUT, "RENEWDELEGATIONTOKEN") => call.renew_token().await,
        (&Method::PUT, "CANCELDELEGATIONTOKEN") => call.cancel_token().await,
        (&Method::PUT, "CREATE") => call.create(body).await,
        (&Method::PUT, "MKDIRS") => call.mkdirs().await,
        (&Method::PUT, "RENAME") => call.rename().await,
        (&Method::PUT, "SETREPLICATION") => call.set_replication().await,
        (&Method::PUT, "SETOWNER") => call.set_owner().await,
        (&Method::PUT, "SETPERMISSION") => call.set_permission().await,
        (&Method::PUT, "SETTIMES") => call.set_times().await,
        (&Method::PUT, "SETQUOTA") => call.set_quota().await,
        (&Method::PUT, "ALLOWSNAPSHOT") => call.allow_snapshots(true).await,
        (&Method::PUT, "DISALLOWSNAPSHOT") => call.allow_snapshots(false).await,
        (&Method::PUT, "CREATESNAPSHOT") => call.create_snapshot().await,
        (&Method::PUT, "RENAMESNAPSHOT") => call.rename_snapshot().await,
        (&Method::POST, "APPEND") => call.append(body).await,
        (&Method::POST, "TRUNCATE") => call.truncate().await,
        (&Method::POST, "CONCAT") => call.concat().await,
        (&Method::DELETE, "DELETE") => call.delete().await,
        (&Method::DELETE, "DELETESNAPSHOT") => call.delete_snapshot().await,
        (method, _) => {
            Err(Exception::bad_parameter("op", format!("{method} {op} is not supported")))
        }
    }
}

fn reply(value: Value) -> Answer {
    Ok(Json(value).into_response())
}

/// A `RemoteException`. Hadoop's clients throw the class that it names.
pub struct Exception {
    status: StatusCode,
    class: &'static str,
    message: String,
}

const ILLEGAL_ARGUMENT: &str = "java.lang.IllegalArgumentException";

impl Exception {
    fn illegal(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, class: ILLEGAL_ARGUMENT, message }
    }

    fn bad_parameter(name: &str, fault: impl std::fmt::Display) -> Self {
        Self::illegal(format!("Invalid value for webhdfs parameter \"{name}\": {fault}"))
    }

    /// Hadoop answers 403 for an `IOException` of any kind but a missing file.
    fn io(class: &'static str, message: String) -> Self {
        Self { status: StatusCode::FORBIDDEN, class, message }
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let (status, class) = match error.kind {
            ErrorKind::NotFound => (404, "java.io.FileNotFoundException"),
            ErrorKind::AlreadyExists => (403, "org.apache.hadoop.fs.FileAlreadyExistsException"),
            ErrorKind::Permission => (403, "org.apache.hadoop.security.AccessControlException"),
            ErrorKind::Limit => (403, "org.apache.hadoop.hdfs.protocol.QuotaExceededException"),
            ErrorKind::Authentication => (401, "java.lang.SecurityException"),
            ErrorKind::Unsupported => (400, "java.lang.UnsupportedOperationException"),
            ErrorKind::Internal => (500, "java.lang.RuntimeException"),
            _ => (403, "java.io.IOException"),
        };
        let status = StatusCode::from_u16(status).unwrap_or_default();
        Self { status, class, message: error.to_string() }
    }
}

impl IntoResponse for Exception {
    fn into_response(self) -> Response {
        let Self { status, class, message } = self;
        let name = class.rsplit(['.', '$']).next();
        let exception = json!({"exception": name, "javaClassName": class, "message": message});
        (status, Json(json!({"RemoteException": exception}))).into_response()
    }
}
