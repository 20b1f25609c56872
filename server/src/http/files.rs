//! `/api/v1/files`: the warehouse's file system, for `skep dfs`. It never reaches the server's
//! own files.

use axum::body::Body;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use skep_fs::dfs::{Backend, Direct, Tree};
use skep_fs::{FileStatus, FileSystem, Location};
use skep_model::{Result, bail, error};

use super::{ApiError, ApiResult};
use crate::auth::User;

pub fn routes(fs: FileSystem) -> Router {
    Router::new()
        .route("/files/locate", get(locate))
        .route("/files/status", get(status))
        .route("/files/list", get(list))
        .route("/files/content", get(read).put(write))
        .route("/files/mkdir", post(mkdir))
        .route("/files/rename", post(rename))
        .route("/files/delete", post(delete))
        .with_state(fs)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    path: String,
    to: String,
    recursive: bool,
    overwrite: bool,
}

/// A request's arguments, and the file system as its user sees it.
struct Call(Direct, Arguments);

impl FromRequestParts<FileSystem> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, fs: &FileSystem) -> ApiResult<Self> {
        let Query(arguments) =
            Query::try_from_uri(&parts.uri).map_err(|cause| error!(Invalid, "{cause}"))?;
        let user = parts.extensions.get::<User>();
        let user = user.ok_or_else(|| error!(Authentication, "The request has no user"))?;
        Ok(Self(Direct::new(fs.clone(), &user.name), arguments))
    }
}

async fn inside(fs: &Direct, text: &str) -> Result<Location> {
    let location = fs.locate(text).await?;
    if location.is_outside() {
        bail!(Permission, "{location} is not in the warehouse");
    }
    Ok(location)
}

async fn locate(Call(fs, arguments): Call) -> ApiResult<Json<Location>> {
    Ok(Json(fs.locate(&arguments.path).await?))
}

async fn status(Call(fs, arguments): Call) -> ApiResult<Json<Option<FileStatus>>> {
    Ok(Json(fs.status(&inside(&fs, &arguments.path).await?).await?))
}

async fn list(Call(fs, arguments): Call) -> ApiResult<Json<Vec<FileStatus>>> {
    Ok(Json(fs.list(&inside(&fs, &arguments.path).await?).await?))
}

async fn read(Call(fs, arguments): Call) -> ApiResult<Body> {
    let mut bytes = fs.read(&inside(&fs, &arguments.path).await?).await?;
    // Once the answer has begun, a failure can only cut it short.
    let first = bytes.try_next().await?;
    let rest = bytes.inspect_err(|error| tracing::warn!(%error, "could not send all of a file"));
    Ok(Body::from_stream(stream::iter(first.map(Ok)).chain(rest)))
}

async fn write(Call(fs, arguments): Call, body: Body) -> ApiResult<()> {
    let bytes = body.into_data_stream().map_err(|cause| error!(Io, "the upload failed: {cause}"));
    Ok(fs.write(&inside(&fs, &arguments.path).await?, arguments.overwrite, bytes.boxed()).await?)
}

async fn mkdir(Call(fs, arguments): Call) -> ApiResult<()> {
    Ok(fs.mkdir(&inside(&fs, &arguments.path).await?).await?)
}

async fn rename(Call(fs, Arguments { path, to, .. }): Call) -> ApiResult<()> {
    Ok(fs.rename(&inside(&fs, &path).await?, &inside(&fs, &to).await?).await?)
}

async fn delete(Call(fs, arguments): Call) -> ApiResult<()> {
    Ok(fs.delete(&inside(&fs, &arguments.path).await?, arguments.recursive).await?)
}
