//! The requests that change nothing.

use axum::Json;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use skep_metastore::Snapshot;
use skep_model::{Result, bail, error, secrets};
use skep_oozie::{JobKind, properties};

use super::filter::{self, Filter};
use super::{Answer, Call, text, views};
use crate::job::Job;
use crate::store;

const JOBS_PER_PAGE: usize = 50;
const ACTIONS_PER_PAGE: usize = 1000;

impl Call {
    /// The jobs that `jobtype` and `filter` choose, newest first.
    pub(super) async fn chosen_jobs(&self) -> Result<(JobKind, Vec<Job>)> {
        let kind = match self.get("jobtype").to_lowercase().as_str() {
            "" | "wf" | "workflow" => JobKind::Workflow,
            "coord" | "coordinator" => JobKind::Coordinator,
            "bundle" => JobKind::Bundle,
            other => bail!(Invalid, "the jobtype {other} is not wf, coordinator or bundle"),
        };
        let (filter, now) =
            (Filter::parse(self.get("filter"), filter::OF_JOBS)?, self.scheduler.now());
        let mut jobs = store::visible_jobs(&self.scheduler.snapshot().await?, &self.rights).await?;
        jobs.retain(|job| job.kind == kind);
        Ok((kind, filter.keep(jobs, |job, name, value| filter::job_has(job, name, value, now))?))
    }

    async fn info(&self, snapshot: &Snapshot, job: &Job) -> Result<Value> {
        let mut value = views::job(job);
        let mut shown = store::source(snapshot, &job.id).await?.properties;
        secrets::redact_properties(&mut shown);
        value["conf"] = properties::to_xml(&shown).into();
        match job.kind {
            JobKind::Workflow => {
                let (steps, ..) =
                    self.page(store::ordered_steps(snapshot, &job.id).await?, usize::MAX)?;
                value["actions"] = steps.iter().map(|step| views::step(job, step)).collect();
            }
            JobKind::Coordinator => {
                let filter = Filter::parse(self.get("filter"), filter::OF_RUNS)?;
                let mut runs =
                    filter.keep(store::ordered_runs(snapshot, &job.id).await?, filter::run_has)?;
                if self.get("order") == "desc" {
                    runs.reverse();
                }
                value["total"] = runs.len().into();
                value["actions"] = self
                    .page(runs, ACTIONS_PER_PAGE)?
                    .0
                    .iter()
                    .map(|run| views::run(job, run))
                    .collect();
            }
            JobKind::Bundle => {
                let mut members = Vec::new();
                for id in &job.members {
                    members.extend(store::jobs().get(snapshot, id).await?.as_ref().map(views::job));
                }
                value["bundleCoordJobs"] = members.into();
            }
        }
        Ok(value)
    }

    /// With what the running actions have written so far.
    async fn log(&self, snapshot: &Snapshot, job: &Job) -> Result<String> {
        let mut log = store::log(&job.id).all(snapshot).await?.concat();
        let transcripts = self.scheduler.jobs.transcripts.lock().get(&job.id).cloned();
        for (step, transcript) in transcripts.unwrap_or_default() {
            log += &format!("{step} is running, and has written:\n{}", transcript.text());
        }
        Ok(log)
    }
}

pub(super) async fn jobs(call: Call) -> Answer<Json<Value>> {
    let (kind, jobs) = call.chosen_jobs().await?;
    let total = jobs.len();
    let (jobs, offset, length) = call.page(jobs, JOBS_PER_PAGE)?;
    let jobs: Vec<_> = jobs.iter().map(views::job).collect();
    Ok(Json(json!({"total": total, "offset": offset, "len": length, views::list_key(kind): jobs})))
}

pub(super) async fn job(Path(id): Path<String>, call: Call) -> Answer {
    let (job_id, part) = id.split_once('@').map_or((&*id, None), |(job, part)| (job, Some(part)));
    let job = call.job(job_id).await?;
    let snapshot = call.scheduler.snapshot().await?;
    let info = async || match part {
        None => call.info(&snapshot, &job).await,
        Some(part) => {
            let step = store::steps(job_id)
                .get(&snapshot, part)
                .await?
                .map(|step| views::step(&job, &step));
            let run =
                store::runs(job_id).get(&snapshot, part).await?.map(|run| views::run(&job, &run));
            step.or(run).ok_or_else(|| error!(NotFound, "Job {job_id} has no action {part}"))
        }
    };
    Ok(match call.get("show") {
        "" | "info" => Json(info().await?).into_response(),
        "status" if part.is_none() => Json(json!({"status": job.state.status})).into_response(),
        "status" => Json(json!({"status": info().await?["status"]})).into_response(),
        "log" | "errorlog" => text("text/plain; charset=utf-8", call.log(&snapshot, &job).await?),
        // A browser would run any script in XML that it was given as such.
        "definition" => {
            text("text/plain; charset=utf-8", store::source(&snapshot, job_id).await?.text)
        }
        other => return Err(error!(Unsupported, "show={other} is not supported").into()),
    })
}

pub(super) async fn sla(call: Call) -> Answer<Json<Value>> {
    let (filter, now) =
        (Filter::parse(call.get("filter"), filter::OF_PROMISES)?, call.scheduler.now());
    let all = store::visible_promises(&call.scheduler.snapshot().await?, &call.rights).await?;
    let kept =
        filter.keep(all, |promise, name, value| filter::promise_has(promise, name, value, now))?;
    let list: Vec<_> = kept.iter().map(|promise| views::promise(promise, now)).collect();
    Ok(Json(json!({"slaSummaryList": list})))
}
