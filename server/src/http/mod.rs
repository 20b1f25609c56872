//! The HTTP port: `/healthz`, and behind a login, `/api/v1`, `/cliservice` and the extensions' pages.

mod caller_files;
mod connection;
mod files;
mod login;
mod sql;
mod webhdfs;
mod yarn;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, middleware};
use skep_model::{Error, ErrorKind};

use crate::auth::User;
use crate::hs2::HiveServer;
use crate::net::{Listener, MAX_MESSAGE};
use crate::server::Service;
use crate::sessions::Sessions;
pub use sql::{Opened, Text};

pub async fn serve(listener: Listener, service: Arc<Service>) {
    let sessions = Arc::new(Sessions::default());
    let api = sql::routes(service.clone(), sessions.clone())
        .merge(files::routes(service.engine.clone()))
        .route("/user", get(async |Extension(user): Extension<User>| Json(user.name)))
        .layer(DefaultBodyLimit::max(MAX_MESSAGE));
    let hive = HiveServer::new(service.clone());
    let router = (service.engine.routes().nest("/api/v1", api))
        .nest("/ws/v1/cluster", yarn::routes(service.engine.clone()))
        .merge(hive.routes())
        .merge(webhdfs::routes(service.clone()))
        .layer(middleware::from_fn_with_state(service.clone(), login::require))
        .route("/healthz", get("ok\n"));
    tokio::join!(
        listener.accept(move |stream| connection::serve(stream, router.clone())),
        sessions.expire(service.session_timeout, sql::ApiSession::is_busy),
        hive.sweep(),
    );
}

pub type ApiResult<T> = Result<T, ApiError>;

/// Answers with a fitting status, and the error as JSON.
pub struct ApiError(Error);

impl<E: Into<Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            ErrorKind::Authentication => StatusCode::UNAUTHORIZED,
            ErrorKind::Permission => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict | ErrorKind::AlreadyExists => StatusCode::CONFLICT,
            ErrorKind::Busy => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Corrupt | ErrorKind::Io | ErrorKind::OutOfMemory | ErrorKind::Internal => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(self.0)).into_response()
    }
}
