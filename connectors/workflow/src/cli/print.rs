//! The layout of Oozie's client, which scripts cut up by column and label.

use std::fmt::Write;

use serde_json::Value;
use skep_oozie::time::Zone;

/// A heading, the key of its value, and its width.
type Column = (&'static str, &'static str, usize);

const WORKFLOWS: &[Column] = &[
    ("Job ID", "id", 41),
    ("App Name", "appName", 13),
    ("Status", "status", 10),
    ("User", "user", 10),
    ("Group", "group", 10),
    ("Started", "startTime", 24),
    ("Ended", "endTime", 24),
];
const COORDINATORS: &[Column] = &[
    ("Job ID", "coordJobId", 41),
    ("App Name", "coordJobName", 15),
    ("Status", "status", 10),
    ("Freq", "frequency", 5),
    ("Unit", "timeUnit", 13),
    ("Started", "startTime", 24),
    ("Next Materialized", "nextMaterializedTime", 24),
];
const BUNDLES: &[Column] = &[
    ("Job ID", "bundleJobId", 41),
    ("Bundle Name", "bundleJobName", 15),
    ("Status", "status", 10),
    ("Kickoff", "kickoffTime", 20),
    ("Created", "createdTime", 20),
    ("User", "user", 13),
    ("Group", "group", 13),
];
const STEPS: &[Column] = &[
    ("ID", "id", 78),
    ("Status", "status", 10),
    ("Ext ID", "externalId", 23),
    ("Ext Status", "externalStatus", 11),
    ("Err Code", "errorCode", 10),
];
const RUNS: &[Column] = &[
    ("ID", "id", 43),
    ("Status", "status", 10),
    ("Ext ID", "externalId", 37),
    ("Err Code", "errorCode", 10),
    ("Created", "createdTime", 21),
    ("Nominal Time", "nominalTime", 21),
];

/// Each is a label and the key of its value.
const WORKFLOW: &str = "Workflow Name=appName,App Path=appPath,Status=status,Run=run,User=user,Group=group,\
    Created=createdTime,Started=startTime,Last Modified=lastModTime,Ended=endTime,CoordAction ID=parentId";
const COORDINATOR: &str = "Job Name=coordJobName,App Path=coordJobPath,Status=status,Start Time=startTime,\
    End Time=endTime,Pause Time=pauseTime,Concurrency=concurrency";
const BUNDLE: &str =
    "Job Name=bundleJobName,App Path=bundleJobPath,Status=status,Kickoff time=kickoffTime";
const STEP: &str = "Error Code=errorCode,Error Message=errorMessage,External ID=externalId,\
    External Status=externalStatus,Name=name,Retries=userRetryCount,Type=type,Started=startTime,Status=status,Ended=endTime";
const RUN: &str = "Action Number=actionNumber,Error Code=errorCode,Error Message=errorMessage,External ID=externalId,\
    Job ID=coordJobId,Created=createdTime,Nominal Time=nominalTime,Status=status,Last Modified=lastModifiedTime,\
    First Missing Dependency=missingDependencies";

pub struct Printer {
    pub zone: Zone,
    pub verbose: bool,
}

fn ruler() -> String {
    "-".repeat(132) + "\n"
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Printer {
    fn cell(&self, item: &Value, key: &str) -> String {
        let pattern = if self.verbose { "yyyy-MM-dd HH:mm:ss zzz" } else { "yyyy-MM-dd HH:mm zzz" };
        let date = |text: &str| {
            let time = chrono::DateTime::parse_from_rfc2822(text)
                .ok()
                .filter(|_| key.ends_with("Time"))?;
            skep_functions::simple_date_format(pattern, time.timestamp(), self.zone).ok()
        };
        match &item[key] {
            Value::Null => "-".into(),
            Value::String(text) => {
                date(text).unwrap_or_else(|| text.replace(char::is_control, " "))
            }
            other => other.to_string(),
        }
    }

    /// `-verbose` puts tabs between the columns, and adds the error's message.
    fn table(&self, columns: &[Column], rows: &Value) -> String {
        let more = self.verbose.then_some(&("Error Message", "errorMessage", 0));
        let line = |cell: &dyn Fn(&Column) -> String| {
            let cells = columns.iter().chain(more).map(|column| match self.verbose {
                true => cell(column) + "\t",
                false => format!("{:1$} ", cell(column), column.2 - 1),
            });
            cells.collect::<String>().trim_end().to_owned() + "\n" + &ruler()
        };
        let rows = items(rows).iter().map(|row| line(&|column| self.cell(row, column.1)));
        line(&|column| column.0.into()) + &rows.collect::<String>()
    }

    fn fields(&self, title: &str, id: &str, labels: &str, width: usize, item: &Value) -> String {
        let mut text = format!("{title} : {}\n{}", self.cell(item, id), ruler());
        for (label, key) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
            let gap = if label == "CoordAction ID" { "" } else { " " };
            _ = writeln!(text, "{label:width$}{gap}: {}", self.cell(item, key));
        }
        text
    }

    pub fn jobs(&self, answer: &Value) -> String {
        let kinds =
            [("workflows", WORKFLOWS), ("coordinatorjobs", COORDINATORS), ("bundlejobs", BUNDLES)];
        match kinds.into_iter().find(|(key, _)| !items(&answer[key]).is_empty()) {
            Some((key, columns)) => self.table(columns, &answer[key]),
            None => "No Jobs match your criteria!\n".into(),
        }
    }

    pub fn info(&self, item: &Value) -> String {
        let has = |key| item.get(key).is_some();
        let parts = if has("appName") {
            [
                self.fields("Job ID", "id", WORKFLOW, 13, item),
                "\nActions\n".into(),
                ruler(),
                self.table(STEPS, &item["actions"]),
            ]
            .concat()
        } else if has("coordJobName") {
            self.fields("Job ID", "coordJobId", COORDINATOR, 11, item)
                + &ruler()
                + &self.table(RUNS, &item["actions"])
        } else if has("bundleJobName") {
            let members = self.table(COORDINATORS, &item["bundleCoordJobs"]);
            self.fields("Job ID", "bundleJobId", BUNDLE, 8, item) + &ruler() + &members
        } else if has("actionNumber") {
            return self.fields("ID", "id", RUN, 20, item) + &ruler();
        } else {
            return self.fields("ID", "id", STEP, 17, item) + &ruler();
        };
        match item["errorMessage"].is_null() {
            true => parts,
            false => format!("{parts}Error Message : {}\n", self.cell(item, "errorMessage")),
        }
    }

    pub fn changed_runs(&self, runs: &Value) -> String {
        let line = |run| format!("{}\t{}\n", self.cell(run, "id"), self.cell(run, "nominalTime"));
        match items(runs) {
            [] => String::new(),
            runs => format!(
                "Action ID\tNominal Time\n{}{}",
                ruler(),
                runs.iter().map(line).collect::<String>()
            ),
        }
    }
}
