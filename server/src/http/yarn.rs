//! The part of YARN's ResourceManager API that lists and kills applications. A statement that
//! runs in a queue is one.
//!
//! <https://hadoop.apache.org/docs/stable/hadoop-yarn/hadoop-yarn-site/ResourceManagerRest.html>

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use skep_engine::{Engine, QueryRecord, QueryState};
use skep_model::{Error, ErrorKind, Result, bail, error};
use skep_syntax::quote_string;

use crate::auth::User;

const STATES: [&str; 8] =
    ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const NAME_BYTES: usize = 200;

pub fn routes(engine: Engine) -> Router {
    Router::new()
        .route("/apps", get(list))
        .route("/apps/{id}", get(one))
        .route("/apps/{id}/state", get(state).put(kill))
        .with_state(engine)
}

fn describe(query: &QueryRecord) -> Value {
    let (state, outcome) = match query.state {
        QueryState::Queued => ("ACCEPTED", "UNDEFINED"),
        QueryState::Running => ("RUNNING", "UNDEFINED"),
        QueryState::Finished => ("FINISHED", "SUCCEEDED"),
        QueryState::Failed => ("FAILED", "FAILED"),
        QueryState::Cancelled => ("KILLED", "KILLED"),
    };
    let text = query.statement.trim();
    json!({
        "id": query.query_id,
        "user": query.user_name,
        "name": text[..text.floor_char_boundary(NAME_BYTES)],
        "queue": query.queue,
        "state": state,
        "finalStatus": outcome,
        "progress": 100.0 * query.progress,
        "diagnostics": query.error.as_deref().unwrap_or_default(),
        "applicationType": "TEZ",
        "applicationTags": query.tag.as_deref().unwrap_or_default(),
        "startedTime": query.start_time,
        "finishedTime": if outcome == "UNDEFINED" { 0 } else { query.start_time + query.elapsed_ms },
        "elapsedTime": query.elapsed_ms,
    })
}

async fn applications(engine: &Engine, user: &User) -> Result<Vec<Value>> {
    let rights = engine.metastore().snapshot().await?.rights(&user.name).await?;
    Ok(engine.queries(&rights).iter().filter(|query| query.queue.is_some()).map(describe).collect())
}

async fn application(engine: &Engine, user: &User, id: &str) -> Result<Value> {
    let found = applications(engine, user).await?.into_iter().find(|app| app["id"] == id);
    found.ok_or_else(|| error!(NotFound, "app with id: {id} not found"))
}

/// Keeps the applications that one parameter of the request selects.
fn select(apps: &mut Vec<Value>, parameter: &str, value: &str) -> Result<()> {
    let number =
        || value.parse::<u64>().map_err(|_| error!(Invalid, "{parameter} must be a number"));
    let listed = || value.split(',').map(str::trim);
    let is_listed = |field: &Value| {
        listed().any(|item| field.as_str().is_some_and(|text| text.eq_ignore_ascii_case(item)))
    };
    match parameter {
        "state" | "states" => {
            if let Some(unknown) = listed().find(|state| !STATES.contains(&&*state.to_uppercase()))
            {
                bail!(Invalid, "Invalid application-state {unknown} specified");
            }
            apps.retain(|app| is_listed(&app["state"]));
        }
        "user" | "name" => apps.retain(|app| app[parameter] == value),
        "queue" => apps.retain(|app| app["queue"] == value.strip_prefix("root.").unwrap_or(value)),
        "finalStatus" | "applicationTags" => apps.retain(|app| is_listed(&app[parameter])),
        "applicationTypes" => apps.retain(|app| is_listed(&app["applicationType"])),
        "startedTimeBegin" | "finishedTimeBegin" => {
            let (field, bound) = (parameter.trim_end_matches("Begin"), number()?);
            apps.retain(|app| app[field].as_u64() >= Some(bound));
        }
        "startedTimeEnd" | "finishedTimeEnd" => {
            let (field, bound) = (parameter.trim_end_matches("End"), number()?);
            apps.retain(|app| app[field].as_u64() <= Some(bound));
        }
        "limit" => apps.truncate(number()? as usize),
        // The login has used these, and the fields that the last leaves out are never sent.
        "user.name" | "doAs" | "doas" | "deSelects" => {}
        _ => bail!(Unsupported, "The parameter {parameter} is not supported"),
    }
    Ok(())
}

async fn list(
    State(engine): State<Engine>,
    Extension(user): Extension<User>,
    Query(mut parameters): Query<Vec<(String, String)>>,
) -> Reply {
    let mut apps = applications(&engine, &user).await?;
    parameters.sort_by_key(|(name, _)| name == "limit");
    for (name, value) in parameters.iter().filter(|(_, value)| !value.is_empty()) {
        select(&mut apps, name, value)?;
    }
    let apps = if apps.is_empty() { json!({}) } else { json!({"app": apps}) };
    Ok((StatusCode::OK, Json(json!({"apps": apps}))))
}

async fn one(
    State(engine): State<Engine>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
) -> Reply {
    Ok((StatusCode::OK, Json(json!({"app": application(&engine, &user, &id).await?}))))
}

async fn state(
    State(engine): State<Engine>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
) -> Reply {
    Ok((StatusCode::OK, Json(json!({"state": application(&engine, &user, &id).await?["state"]}))))
}

/// As YARN does, answers 202 for as long as the application has not ended.
async fn kill(
    State(engine): State<Engine>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply {
    if !serde_json::from_slice(&body).is_ok_and(|body: Value| body["state"] == "KILLED") {
        return Err(error!(Invalid, "The body must be {{\"state\": \"KILLED\"}}").into());
    }
    let session = engine.open_session(user.session_options());
    let statement = format!("KILL QUERY {}", quote_string(&id));
    if let Err(error) = session.execute(statement, Vec::new()).await
        && error.kind != ErrorKind::NotFound
    {
        return Err(error.into());
    }
    let app = application(&engine, &user, &id).await?;
    let status =
        if app["finalStatus"] == "UNDEFINED" { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(json!({"state": app["state"]}))))
}

type Reply = Result<(StatusCode, Json<Value>), RemoteException>;

struct RemoteException(Error);

impl From<Error> for RemoteException {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for RemoteException {
    fn into_response(self) -> Response {
        let (status, name) = match self.0.kind {
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "NotFoundException"),
            ErrorKind::Permission => (StatusCode::FORBIDDEN, "ForbiddenException"),
            ErrorKind::Invalid | ErrorKind::Unsupported => {
                (StatusCode::BAD_REQUEST, "BadRequestException")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "WebAppException"),
        };
        let class = format!("org.apache.hadoop.yarn.webapp.{name}");
        let exception =
            json!({"exception": name, "javaClassName": class, "message": self.0.message});
        (status, Json(json!({"RemoteException": exception}))).into_response()
    }
}
