//! The HTTP port: `/healthz`, and behind a Basic login, `/api/v1` and the extensions' pages.

mod caller_files;
mod connection;
mod files;
mod sql;
mod yarn;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use skep_model::{Error, ErrorKind, error};

use crate::auth::User;
use crate::net::{Listener, MAX_MESSAGE, Peer};
use crate::server::Service;
use crate::sessions::Sessions;
pub use sql::{Opened, Text};

pub async fn serve(listener: Listener, service: Arc<Service>) {
    let sessions = Arc::new(Sessions::default());
    let api = sql::routes(service.clone(), sessions.clone())
        .merge(files::routes(service.engine.file_system().clone()))
        .route("/user", get(async |Extension(user): Extension<User>| Json(user.name)))
        .layer(DefaultBodyLimit::max(MAX_MESSAGE));
    let router = (service.engine.routes().nest("/api/v1", api))
        .nest("/ws/v1/cluster", yarn::routes(service.engine.clone()))
        .layer(middleware::from_fn_with_state(service.clone(), log_in))
        .route("/healthz", get("ok\n"));
    tokio::join!(
        listener.accept(move |stream| connection::serve(stream, router.clone())),
        sessions.expire(service.session_timeout, sql::ApiSession::is_busy),
    );
}

/// Gives handlers an `Extension<User>`, before any of the body is read.
async fn log_in(
    State(service): State<Arc<Service>>,
    Extension(peer): Extension<Arc<Peer>>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    peer.check_encryption()?;
    let credentials = basic_credentials(request.headers());
    let (name, password) = (credentials.as_deref().and_then(|text| text.split_once(':')))
        .ok_or_else(|| error!(Authentication, "The request has no Basic authorization"))?;
    let user = service.authenticator.log_in(name, password).await?;
    peer.admit()?;
    request.extensions_mut().insert(skep_extension::Caller(user.name.clone()));
    request.extensions_mut().insert(user);
    Ok(next.run(request).await)
}

fn basic_credentials(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
    String::from_utf8(decoded?).ok()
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
