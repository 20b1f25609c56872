//! `/api/v1/sessions`: running statements, with their events as a stream of JSON lines.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_engine::{Monitor, Session, SessionOptions};
use skep_model::{Error, Properties, error};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::caller_files::RemoteFiles;
use super::{ApiError, ApiResult};
use crate::auth::User;
use crate::events::{self, SessionState, Setup};
use crate::server::Service;
use crate::sessions::Sessions;

#[derive(Clone)]
struct Api {
    service: Arc<Service>,
    sessions: Arc<Sessions<ApiSession>>,
}

pub struct ApiSession {
    engine: Session,
    files: Arc<RemoteFiles>,
    running: Mutex<Option<Monitor>>,
}

impl ApiSession {
    pub fn is_busy(&self) -> bool {
        self.running.lock().is_some()
    }

    fn cancel(&self) {
        self.running.lock().iter().for_each(Monitor::cancel);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub id: String,
    pub session: SessionState,
}

/// A statement, and the values of the `${env:...}` variables that it may need.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    pub sql: String,
    #[serde(default)]
    pub environment: Properties,
}

pub fn routes(service: Arc<Service>, sessions: Arc<Sessions<ApiSession>>) -> Router {
    Router::new()
        .route("/sessions", post(open))
        .route("/sessions/{id}", delete(close))
        .route("/sessions/{id}/statements", post(execute))
        .route("/sessions/{id}/cancel", post(async |Own(_, session): Own| session.cancel()))
        .route("/sessions/{id}/substitute", post(substitute))
        .route("/sessions/{id}/names", get(names))
        .route("/sessions/{id}/file", get(download).put(upload))
        .route("/sessions/{id}/transferred", post(transferred))
        .with_state(Api { service, sessions })
}

/// The session that the path names, which must be the caller's own.
struct Own(Uuid, Arc<ApiSession>);

impl FromRequestParts<Api> for Own {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> ApiResult<Self> {
        let id = Path::<String>::from_request_parts(parts, api).await.ok();
        let id = id.and_then(|id| id.parse().ok());
        let (id, user) = (id.zip(parts.extensions.get::<User>()))
            .ok_or_else(|| error!(NotFound, "The path names no session"))?;
        Ok(Self(id, api.sessions.get(id, &user.name)?))
    }
}

async fn open(
    State(api): State<Api>,
    Extension(user): Extension<User>,
    Json(setup): Json<Setup>,
) -> ApiResult<Json<Opened>> {
    let files = Arc::new(RemoteFiles::default());
    let options = SessionOptions { files: Some(files.clone()), ..user.session_options() };
    let engine = api.service.engine.open_session(options);
    let session = setup.apply(&engine).await?;
    let id = api.sessions.insert(&user.name, ApiSession { engine, files, running: None.into() })?;
    Ok(Json(Opened { id: id.to_string(), session }))
}

async fn close(State(api): State<Api>, Own(id, session): Own) {
    session.cancel();
    api.sessions.remove(id);
}

async fn execute(Own(_, session): Own, Json(text): Json<Text>) -> ApiResult<impl IntoResponse> {
    let (sender, mut receiver) = mpsc::channel(1);
    let execution = {
        let mut running = session.running.lock();
        if running.is_some() {
            return Err(error!(Conflict, "The session is already running a statement").into());
        }
        session.engine.define_environment(text.environment);
        session.files.begin_statement(&sender);
        let execution = session.engine.execute(text.sql, Vec::new());
        *running = Some(execution.monitor());
        execution
    };
    tokio::spawn(async move {
        // The response ends, and the client goes on, only when this sender is dropped.
        events::report(session.engine.clone(), execution, sender.clone()).await;
        session.files.end_statement();
        *session.running.lock() = None;
    });
    let lines = stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(|event| {
        let mut line = serde_json::to_vec(&event)?;
        line.push(b'\n');
        serde_json::Result::Ok(line)
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

async fn substitute(Own(_, session): Own, Json(text): Json<Text>) -> ApiResult<Json<String>> {
    session.engine.define_environment(text.environment);
    Ok(Json(session.engine.substitute(&text.sql)?.into()))
}

#[derive(Deserialize)]
struct InDatabase {
    database: String,
}

async fn names(
    Own(_, session): Own,
    Query(query): Query<InDatabase>,
) -> ApiResult<Json<BTreeSet<String>>> {
    Ok(Json(events::names(&session.engine, &query.database).await?))
}

#[derive(Deserialize)]
struct File {
    name: String,
    #[serde(default)]
    executable: bool,
}

async fn upload(Own(_, session): Own, Query(file): Query<File>, body: Body) -> ApiResult<()> {
    Ok(session.files.receive(&file.name, file.executable, body).await?)
}

async fn download(Own(_, session): Own, Query(file): Query<File>) -> ApiResult<Body> {
    Ok(session.files.send(&file.name).await?)
}

async fn transferred(Own(_, session): Own, Json(error): Json<Option<Error>>) {
    session.files.finish_transfer(error);
}
