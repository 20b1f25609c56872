//! Jobs and actions with the names that Oozie's clients read.

use serde_json::{Value, json};
use skep_oozie::{JobKind, properties};

use crate::clock::Millis;
use crate::job::{Job, Promise, Run, Step};

fn date(time: impl Into<Option<Millis>>) -> Value {
    let time = time.into().and_then(chrono::DateTime::from_timestamp_millis);
    time.map(|time| time.format("%a, %d %b %Y %H:%M:%S GMT").to_string()).into()
}

/// Oozie writes no limit as -1.
fn limit(count: usize) -> i32 {
    count.try_into().unwrap_or(-1)
}

/// The key of a listing of jobs of this kind.
pub fn list_key(kind: JobKind) -> &'static str {
    match kind {
        JobKind::Workflow => "workflows",
        JobKind::Coordinator => "coordinatorjobs",
        JobKind::Bundle => "bundlejobs",
    }
}

pub fn job(job: &Job) -> Value {
    let state = &job.state;
    let mut value = match &job.timetable {
        Some(timetable) => json!({
            "coordJobId": job.id,
            "coordJobName": job.name,
            "coordJobPath": job.path,
            "bundleId": job.parent,
            "frequency": timetable.frequency,
            "timeUnit": timetable.unit,
            "timeZone": timetable.zone,
            "concurrency": limit(timetable.concurrency),
            "mat_throttling": limit(timetable.throttle),
            "executionPolicy": timetable.order,
            "timeOut": timetable.timeout.map_or(-1, |seconds| seconds / 60),
            "startTime": date(timetable.start * 1000),
            "endTime": date(timetable.end * 1000),
            "pauseTime": date(timetable.pause.map(|time| time * 1000)),
            "lastAction": date(timetable.last.map(|tick| tick.nominal * 1000)),
            "nextMaterializedTime": date(timetable.next.map(|tick| tick.nominal * 1000)),
            "total": timetable.last.map_or(0, |tick| tick.number),
            "actions": [],
        }),
        None if job.kind == JobKind::Bundle => json!({
            "bundleJobId": job.id,
            "bundleJobName": job.name,
            "bundleJobPath": job.path,
            "kickoffTime": date(state.started),
            "startTime": date(state.started),
            "endTime": date(state.ended),
            "bundleCoordJobs": [],
        }),
        None => json!({
            "id": job.id,
            "appName": job.name,
            "appPath": job.path,
            "parentId": job.parent,
            "run": job.run,
            "startTime": date(state.started),
            "endTime": date(state.ended),
            "lastModTime": date(state.modified),
            "actions": [],
        }),
    };
    for (key, shared) in [
        ("status", json!(state.status)),
        ("user", json!(job.user)),
        ("group", Value::Null),
        ("createdTime", date(state.created)),
        ("errorMessage", json!(state.message())),
        ("toString", json!(format!("{} id[{}] status[{}]", job.kind.name(), job.id, state.status))),
    ] {
        value[key] = shared;
    }
    value
}

pub fn step(job: &Job, step: &Step) -> Value {
    let state = &step.state;
    json!({
        "id": format!("{}@{}", job.id, step.name),
        "name": step.name,
        "type": step.kind,
        "status": state.status,
        "transition": step.transition,
        "startTime": date(state.started),
        "endTime": date(state.ended),
        "retries": 0,
        "userRetryCount": step.retries,
        "data": (!step.data.is_empty()).then(|| properties::print(&step.data)),
        "externalId": step.child,
        "externalStatus": step.external_status(),
        "errorCode": state.code(),
        "errorMessage": state.message(),
        "toString": format!("Action name[{}] status[{}]", step.name, state.status),
    })
}

pub fn run(job: &Job, run: &Run) -> Value {
    let (state, number) = (&run.state, run.tick.number);
    json!({
        "id": format!("{}@{number}", job.id),
        "coordJobId": job.id,
        "actionNumber": number,
        "status": state.status,
        "externalId": run.child,
        "nominalTime": date(run.tick.nominal * 1000),
        "createdTime": date(state.created),
        "lastModifiedTime": date(state.modified),
        "missingDependencies": run.missing,
        "errorCode": state.code(),
        "errorMessage": state.message(),
        "toString": format!("CoordinatorAction name[{}@{number}] status[{}]", job.id, state.status),
    })
}

pub fn promise(promise: &Promise, now: Millis) -> Value {
    let (sla, state) = (promise.sla, &promise.state);
    json!({
        "id": promise.id,
        "parentId": promise.parent,
        "appName": promise.name,
        "appType": promise.kind,
        "user": promise.user,
        "nominalTime": sla.nominal * 1000,
        "expectedStart": sla.start_by.map(|time| time * 1000),
        "actualStart": state.started,
        "expectedEnd": sla.end_by * 1000,
        "actualEnd": state.ended,
        "expectedDuration": sla.longest.map_or(-1, |seconds| seconds * 1000),
        "actualDuration": state.ended.zip(state.started).map_or(-1, |(end, start)| end - start),
        "jobStatus": state.status,
        "slaStatus": promise.verdict(now),
        "eventStatus": promise.misses(now).join(","),
        "lastModified": state.modified,
    })
}
