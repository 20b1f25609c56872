//! The `wf:`, `fs:`, `hcat:` and `hadoop:` functions.

use std::cell::Cell;
use std::collections::HashMap;

use skep_fs::dfs::{Tree, expand};
use skep_model::{Result, bail, error};
use skep_oozie::el::{self, Scope, Value, Variables};
use skep_oozie::xml::Element;
use skep_oozie::{Files, time};

use super::workflow::WorkflowRunner;
use crate::account::Account;
use crate::job::Status;

/// A function that needs I/O, and its argument.
type Question = (String, String);

const COUNTER_GROUPS: [&str; 2] =
    ["org.apache.hadoop.mapred.Task$Counter", "org.apache.hadoop.mapreduce.TaskCounter"];

struct WorkflowScope<'a> {
    runner: &'a WorkflowRunner,
    answers: &'a HashMap<Question, Value>,
    unanswered: Cell<Option<Question>>,
}

impl WorkflowRunner {
    /// Evaluates an element's expressions. Evaluation cannot wait, so it stops at each question
    /// about files, and starts again with the answer.
    pub(super) async fn resolve(&self, element: &Element) -> Result<Element> {
        let mut answers = HashMap::new();
        loop {
            let (question, fault) = {
                let scope =
                    WorkflowScope { runner: self, answers: &answers, unanswered: Cell::new(None) };
                match element.map(&mut |text| el::expand(text, &scope)) {
                    Ok(resolved) => return Ok(resolved),
                    Err(fault) => (scope.unanswered.take(), fault),
                }
            };
            let Some(question) = question else { return Err(fault.into()) };
            let account =
                Account::open(&*self.ledger.scheduler.host, &self.ledger.job.user).await?;
            let value = answer(&account, &question).await.map_err(|e| fault.place.fault(e))?;
            answers.insert(question, value);
        }
    }
}

async fn answer(account: &Account, (function, path): &Question) -> Result<Value> {
    if function == "hcat:exists" {
        return account.exists(path).await.map(Value::Bool);
    }
    let (files, location) = (&account.files, account.locate(path).await?);
    if function == "fs:exists" {
        return Ok(Value::Bool(!expand(files, &location).await?.is_empty()));
    }
    Ok(match (function.as_str(), files.status(&location).await?) {
        ("fs:isDir", status) => Value::Bool(status.is_some_and(|status| status.is_directory())),
        ("fs:fileSize", Some(status)) => Value::Int(status.size as i64),
        ("fs:blockSize", Some(status)) => Value::Int(status.block_size as i64),
        ("fs:dirSize", Some(status)) if status.is_directory() => {
            let entries =
                files.list(&location).await?.into_iter().filter(|entry| !entry.is_directory());
            Value::Int(entries.map(|file| file.size as i64).sum())
        }
        _ => Value::Int(-1),
    })
}

impl Scope for WorkflowScope<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        Variables(&self.runner.application.source.properties).variable(name)
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        let (runner, job) = (self.runner, &self.runner.ledger.job);
        let argument = arguments.first().map(Value::text).unwrap_or_default();
        let step = runner.step(&argument);
        Ok(match function {
            "timestamp" => time::print(runner.ledger.now() / 1000, 0).into(),
            "wf:id" => job.id.as_str().into(),
            "wf:name" => job.name.as_str().into(),
            "wf:appPath" => job.path.as_str().into(),
            "wf:user" => job.user.as_str().into(),
            "wf:group" => {
                self.variable("oozie.job.acl").or_else(|| self.variable("group.name")).into()
            }
            "wf:run" => Value::Int(job.run.into()),
            "wf:conf" => self.variable(&argument).into(),
            "wf:lastErrorNode" => {
                let failed =
                    runner.steps.values().filter(|step| step.state.status == Status::Error);
                failed
                    .max_by_key(|step| (step.state.ended, step.order))
                    .map(|step| step.name.as_str())
                    .into()
            }
            "wf:transition" => step.and_then(|step| step.transition.as_deref()).into(),
            "wf:errorCode" => step.and_then(|step| step.state.code()).into(),
            "wf:errorMessage" => step.and_then(|step| step.state.message()).into(),
            "wf:actionData" => step.map_or(Value::Map(<_>::default()), |step| (&step.data).into()),
            "wf:actionExternalId" => step.map(|step| step.external_id(&job.id)).into(),
            "wf:actionExternalStatus" => step.map(|step| step.external_status()).into(),
            "wf:actionTrackerUri" => step.map(|_| "local").into(),
            "hadoop:counters" => {
                let step =
                    step.ok_or_else(|| error!(Invalid, "the action {argument} has not run"))?;
                let counters =
                    step.counters.iter().map(|(name, count)| (name.clone(), Value::Int(*count)));
                let counters = Value::Counters(counters.collect());
                Value::Counters(COUNTER_GROUPS.map(|group| (group.into(), counters.clone())).into())
            }
            _ => {
                let question = (function.into(), argument);
                let Some(answer) = self.answers.get(&question) else {
                    self.unanswered.set(Some(question));
                    bail!(Internal, "{function} has no answer yet")
                };
                answer.clone()
            }
        })
    }
}
