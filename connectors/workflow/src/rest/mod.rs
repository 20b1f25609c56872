//! Oozie's REST API, versions 1 and 2.

mod filter;
mod reading;
mod views;
mod writing;

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use skep_extension::{Caller, Host, Routes};
use skep_metastore::Rights;
use skep_model::{Error, ErrorKind, Result, error};
use skep_oozie::Fault;
use skep_oozie::xml::MAX_FILE_BYTES;

use crate::job::Job;
use crate::scheduler::{Jobs, Scheduler};
use crate::store;

pub struct Api(pub Arc<Jobs>);

impl Routes for Api {
    fn prefix(&self) -> &str {
        "/oozie"
    }

    fn router(&self, host: Arc<dyn Host>) -> Router {
        let version = json!({"buildVersion": concat!("Skep ", env!("CARGO_PKG_VERSION"))});
        let api = Router::new()
            .route("/admin/status", get(Json(json!({"systemMode": "NORMAL"}))))
            .route("/admin/build-version", get(Json(version)))
            .route("/jobs", get(reading::jobs).post(writing::submit).put(writing::change_all))
            .route("/job/{id}", get(reading::job).put(writing::change))
            .route("/sla", get(reading::sla))
            .route("/validate", post(writing::validate));
        Router::new()
            .route("/versions", get(Json([1, 2])))
            .nest("/v1", api.clone())
            .nest("/v2", api)
            .layer(DefaultBodyLimit::max(MAX_FILE_BYTES))
            .with_state(Scheduler { jobs: self.0.clone(), host })
    }
}

/// One request: who makes it, and its parameters.
struct Call {
    scheduler: Scheduler,
    user: String,
    rights: Rights,
    parameters: HashMap<String, String>,
}

impl FromRequestParts<Scheduler> for Call {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, scheduler: &Scheduler) -> Answer<Self> {
        let caller =
            parts.extensions.get::<Caller>().ok_or_else(|| error!(Authentication, "No login"))?;
        let Query::<HashMap<String, String>>(parameters) =
            Query::try_from_uri(&parts.uri).map_err(|why| error!(Invalid, "{why}"))?;
        let rights = scheduler.snapshot().await?.rights(&caller.0).await?;
        Ok(Self { scheduler: scheduler.clone(), user: rights.user().into(), rights, parameters })
    }
}

impl Call {
    /// Empty if it is not given.
    fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", |value| value.trim())
    }

    /// The items that `offset`, from 1, and `len` ask for.
    fn page<T>(&self, items: Vec<T>, default_length: usize) -> Result<(Vec<T>, usize, usize)> {
        let number = |name, default| match self.get(name) {
            "" => Ok(default),
            text => (text.parse::<i64>().map(|n| if n > 0 { n as usize } else { default }))
                .map_err(|_| error!(Invalid, "{name} '{text}' is not a number")),
        };
        let (offset, length) = (number("offset", 1)?, number("len", default_length)?);
        Ok((items.into_iter().skip(offset - 1).take(length).collect(), offset, length))
    }

    /// A job is its user's and the administrators' alone, since its properties may hold passwords.
    async fn job(&self, id: &str) -> Result<Job> {
        let snapshot = self.scheduler.snapshot().await?;
        let job = store::job(&snapshot, id).await?;
        if job.user != self.user {
            self.rights.require_admin("another user's job")?;
        }
        Ok(job)
    }
}

type Answer<T = Response> = std::result::Result<T, Refusal>;

struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self(fault.into())
    }
}

/// Oozie's code for an error.
pub fn error_code(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::NotFound if error.message.starts_with("Job ") => "E0604",
        ErrorKind::Permission | ErrorKind::Authentication => "E0508",
        ErrorKind::Syntax => "E0701",
        ErrorKind::Conflict => "E1100",
        ErrorKind::Io | ErrorKind::Corrupt | ErrorKind::Internal | ErrorKind::Busy => "E0307",
        _ => "E0302",
    }
}

/// Oozie's clients read the headers, and Skep's read the body.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = error_code(&self.0);
        let status = match code {
            "E0508" => StatusCode::FORBIDDEN,
            "E0307" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        let message = format!("{code}: {}", self.0);
        let plain =
            message.chars().take(1000).map(|ch| if ch.is_ascii_graphic() { ch } else { ' ' });
        let headers =
            [("oozie-error-code", code.to_owned()), ("oozie-error-message", plain.collect())];
        let mut body = json!(self.0);
        (body["errorMessage"], body["httpStatusCode"]) = (message.into(), status.as_u16().into());
        (status, headers, Json(body)).into_response()
    }
}

fn text(content_type: &'static str, body: String) -> Response {
    ([("content-type", HeaderValue::from_static(content_type))], body).into_response()
}
