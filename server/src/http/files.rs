//! `/api/v1/files`: the warehouse's file system, for `skep dfs`. It never reaches the server's
//! own files.

use axum::body::Body;
use axum::extract::{FromRequestParts, Query};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use skep_engine::{AuditEvent, Engine};
use skep_fs::dfs::{Backend, Capacity, Change, Direct, Summary, Tree, WriteOptions};
use skep_fs::{ByteStream, FileStatus, Location, Need};
use skep_model::{Result, bail, error};

use super::{ApiError, ApiResult};
use crate::auth::User;

pub fn routes(engine: Engine) -> Router {
    Router::new()
        .route("/files/locate", get(async |Named(_, path)| Json(path)))
        .route("/files/status", get(status))
        .route("/files/list", get(list))
        .route("/files/summary", get(summary))
        .route("/files/capacity", get(capacity))
        .route("/files/check", get(check))
        .route("/files/content", get(read).put(write))
        .route("/files/change", post(change))
        .with_state(engine)
}

/// The file system as a request's user may use it.
pub fn files_of(engine: &Engine, user: &User) -> Direct {
    let files = Direct::new(engine.file_system().clone(), &user.name);
    let (engine, name, client) = (engine.clone(), user.name.clone(), Some(user.client));
    files.audited(move |action, object, allowed| {
        let (user, action) = (name.clone(), action.into());
        engine.audit(AuditEvent { user, client, action, object, allowed });
    })
}

/// The file system as a request's user may use it, and the request's `path`.
struct Named(Direct, Location);

/// The same, for a path that is not one of the server's own.
struct Call(Direct, Location);

impl FromRequestParts<Engine> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct Arguments {
            path: String,
        }
        let Query(Arguments { path }) =
            Query::try_from_uri(&parts.uri).map_err(|cause| error!(Invalid, "{cause}"))?;
        let user = parts.extensions.get::<User>();
        let user = user.ok_or_else(|| error!(Authentication, "The request has no user"))?;
        Ok(Self(files_of(engine, user), engine.file_system().locate(&path, &user.name)?))
    }
}

impl FromRequestParts<Engine> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> ApiResult<Self> {
        let Named(files, path) = Named::from_request_parts(parts, engine).await?;
        refuse_local(&path)?;
        Ok(Self(files, path))
    }
}

fn refuse_local(location: &Location) -> Result<()> {
    if location.is_local() {
        bail!(Permission, "{location} is not in the warehouse");
    }
    Ok(())
}

async fn status(Call(files, path): Call) -> ApiResult<Json<Option<FileStatus>>> {
    Ok(Json(files.status(&path).await?))
}

async fn list(Call(files, path): Call) -> ApiResult<Json<Vec<FileStatus>>> {
    Ok(Json(files.list(&path).await?))
}

async fn summary(Call(files, path): Call) -> ApiResult<Json<Summary>> {
    Ok(Json(files.summary(&path).await?))
}

async fn capacity(Call(files, path): Call) -> ApiResult<Json<Capacity>> {
    Ok(Json(files.capacity(&path).await?))
}

#[derive(Deserialize)]
struct Wanted {
    need: Need,
}

async fn check(Call(files, path): Call, Query(Wanted { need }): Query<Wanted>) -> ApiResult<()> {
    Ok(files.check(&path, need).await?)
}

async fn change(
    Call(files, path): Call,
    Json(change): Json<Change>,
) -> ApiResult<Json<Option<Location>>> {
    if let Change::Rename { to, .. } = &change {
        refuse_local(to)?;
    }
    Ok(Json(files.change(&path, change).await?))
}

#[derive(Deserialize)]
struct Part {
    start: Option<u64>,
    end: Option<u64>,
}

async fn read(
    Call(files, path): Call,
    Query(Part { start, end }): Query<Part>,
) -> ApiResult<Response> {
    let range = start.unwrap_or(0)..end.unwrap_or(u64::MAX);
    Ok(download(files.read_range(&path, range).await?).await?)
}

async fn write(
    Call(files, path): Call,
    Query(options): Query<WriteOptions>,
    body: Body,
) -> ApiResult<()> {
    Ok(upload(&files, &path, options, body).await?)
}

/// A file's bytes, which no browser takes for a page.
pub async fn download(mut bytes: ByteStream) -> Result<Response> {
    // Once the answer has begun, a failure can only cut it short.
    let first = bytes.try_next().await?;
    let rest = bytes.inspect_err(|error| tracing::warn!(%error, "could not send all of a file"));
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(stream::iter(first.map(Ok)).chain(rest))).into_response())
}

/// Reads the body to its end even after a refusal: a client that is still sending would see only
/// a broken connection.
pub async fn upload(
    files: &Direct,
    file: &Location,
    options: WriteOptions,
    body: Body,
) -> Result<()> {
    let (mut sender, receiver) = mpsc::channel(8);
    let receive = async move {
        let mut pieces = body.into_data_stream();
        while let Some(piece) = pieces.next().await {
            let is_broken = piece.is_err();
            _ = sender.send(piece.map_err(|cause| error!(Io, "the upload failed: {cause}"))).await;
            if is_broken {
                break;
            }
        }
    };
    tokio::join!(receive, files.write_with(file, options, receiver.boxed())).1
}
