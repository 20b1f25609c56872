//! The requests that submit or change jobs.

use std::fmt::Write;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::{Value, json};
use skep_model::{Properties, Result, bail, error, secrets};
use skep_oozie::{Application, Definition, JobKind, Occurrence, Place, properties, time, xml};

use super::{Answer, Call, views};
use crate::account::Account;
use crate::runner::{Change, Command, Rerun, Scope};
use crate::store;

/// How many of a coordinator's actions a dry run shows.
const DRY_RUNS: usize = 12;
const BODY: &str = "the job's properties";

fn configuration(body: &[u8]) -> Result<Properties> {
    match body.trim_ascii() {
        [] => Ok(Properties::new()),
        _ => Ok(properties::from_xml(&xml::decode(body, BODY)?, BODY)?),
    }
}

pub(super) async fn submit(call: Call, body: Bytes) -> Answer<(StatusCode, Json<Value>)> {
    let action = call.get("action");
    if !matches!(action, "" | "submit" | "start" | "dryrun") || !call.get("jobtype").is_empty() {
        return Err(
            error!(Unsupported, "only start, dryrun and plain submission are supported").into()
        );
    }
    let application =
        call.scheduler.load(&call.user, configuration(&body)?, &Place::file(BODY)).await?;
    let id = match action {
        "dryrun" => dry_run(&application, call.scheduler.now() / 1000)?,
        _ => call.scheduler.submit(&application, &call.user, action == "start").await?,
    };
    Ok((StatusCode::CREATED, Json(json!({"id": id}))))
}

/// For a coordinator, what its first workflows would be given.
fn dry_run(application: &Application, now: time::Time) -> Result<String> {
    let Definition::Coordinator(coordinator) = &application.definition else {
        return Ok("OK".into());
    };
    let (schedule, mut text) = (&coordinator.schedule, String::new());
    for tick in std::iter::successors(schedule.after(None), |tick| schedule.after(Some(*tick)))
        .take(DRY_RUNS)
    {
        let occurrence = Occurrence {
            id: format!("dryrun@{}", tick.number),
            nominal: tick.nominal,
            actual: now,
        };
        let mut given = coordinator
            .workflow_properties(&occurrence, &coordinator.planned_inputs(&occurrence)?)?;
        given.retain(|key, value| application.source.properties.get(key) != Some(value));
        secrets::redact_properties(&mut given);
        _ = writeln!(
            text,
            "action {} at {}",
            tick.number,
            time::print(tick.nominal, schedule.offset)
        );
        given.iter().for_each(|(key, value)| _ = writeln!(text, "  {key}={value}"));
    }
    Ok(text)
}

impl Call {
    fn command(&self, kind: JobKind, body: &[u8]) -> Result<Command> {
        let is_set = |name| self.get(name) == "true";
        let scope = || match (self.get("type"), self.get("scope")) {
            ("date", scope) => Scope::times(scope),
            (_, scope) => Scope::numbers(scope),
        };
        let rerun = |scope, coordinators: &str| {
            let names = coordinators.split(',').map(str::trim).filter(|name| !name.is_empty());
            Command::RerunRuns(Rerun {
                scope,
                coordinators: names.map(Into::into).collect(),
                clean: !is_set("nocleanup"),
                refresh: is_set("refresh"),
                failed_only: is_set("failed"),
            })
        };
        Ok(match self.get("action") {
            "start" => Command::Start,
            "suspend" => Command::Suspend,
            "resume" => Command::Resume,
            "kill" if self.get("scope").is_empty() => Command::Kill,
            "kill" => Command::KillRuns(scope()?),
            "ignore" => Command::IgnoreRuns(scope()?),
            "change" => Command::Change(change_of(self.get("value"))?),
            "rerun" if kind == JobKind::Workflow => Command::Rerun(configuration(body)?),
            "coord-rerun" if kind == JobKind::Coordinator => rerun(scope()?, ""),
            "bundle-rerun" if kind == JobKind::Bundle => match self.get("date-scope") {
                "" => rerun(Scope::Numbers(vec![1..=i64::MAX]), self.get("coord-scope")),
                dates => rerun(Scope::times(dates)?, self.get("coord-scope")),
            },
            other => bail!(Unsupported, "action={other} is not supported for a {}", kind.name()),
        })
    }
}

/// Reads `endtime=2030-01-01T00:00Z;concurrency=2;pausetime=`.
fn change_of(text: &str) -> Result<Change> {
    let mut change = Change::default();
    for item in text.split(';') {
        match item.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            Some(("endtime", end)) => change.end = Some(time::parse(end)?),
            Some(("pausetime", "")) => change.pause = Some(None),
            Some(("pausetime", pause)) => change.pause = Some(Some(time::parse(pause)?)),
            Some(("concurrency", count)) if let Ok(count) = count.parse::<i32>() => {
                change.concurrency = Some(count.try_into().unwrap_or(usize::MAX));
            }
            _ => {
                bail!(Invalid, "'{item}' is not endtime=TIME, pausetime=TIME or concurrency=NUMBER")
            }
        }
    }
    Ok(change)
}

pub(super) async fn change(Path(id): Path<String>, call: Call, body: Bytes) -> Answer<Json<Value>> {
    let job = call.job(&id).await?;
    let runs = call.scheduler.command(&id, call.command(job.kind, &body)?).await?;
    Ok(Json(json!({"actions": runs.iter().map(|run| views::run(&job, run)).collect::<Vec<_>>()})))
}

pub(super) async fn change_all(call: Call) -> Answer<Json<Value>> {
    if call.get("filter").is_empty() || !matches!(call.get("action"), "kill" | "suspend" | "resume")
    {
        return Err(error!(
            Invalid,
            "Changing many jobs needs a filter, and kill, suspend or resume"
        )
        .into());
    }
    let (kind, mut jobs) = call.chosen_jobs().await?;
    jobs.retain(|job| !job.state.status.is_final());
    let ((jobs, offset, length), mut changed) = (call.page(jobs, usize::MAX)?, Vec::new());
    for job in jobs {
        crate::runner::tell(&call.scheduler, &job.id, call.command(kind, &[])?).await?;
        changed.push(views::job(&store::job(&call.scheduler.snapshot().await?, &job.id).await?));
    }
    let length = length.min(changed.len());
    Ok(Json(
        json!({"total": changed.len(), "offset": offset, "len": length, views::list_key(kind): changed}),
    ))
}

/// The definition is in the body, or else in the warehouse.
pub(super) async fn validate(call: Call, body: Bytes) -> Answer<Json<Value>> {
    let file = call.get("file");
    let bytes = match body.trim_ascii() {
        [] => Account::open(&*call.scheduler.host, &call.user).await?.bytes(file).await?,
        _ => body.into(),
    };
    skep_oozie::validate_file(&bytes, file)?;
    Ok(Json(json!({"validate": "Valid workflow-app"})))
}
