//! Oozie's jobs, scheduled queries and `skep check`.

mod actions;
mod check;
mod control;
mod coordinators;
mod crashes;
mod programs;
mod queries;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use skep_workflow::Clock;
use tempfile::TempDir;

use crate::support::{
    PASSWORD, Server, http_client, python_with, serve, skep, stdout_of, tests_folder,
};

/// Only so that a test that hangs comes to an end.
const PATIENCE: Duration = Duration::from_secs(600);

/// The command line and the REST API of the server that has this data folder.
struct Oozie(PathBuf);

impl Oozie {
    fn of(server: &Server) -> Self {
        Self(server.data())
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = skep();
        command.arg(name).arg("--data").arg(&self.0).env_remove("OOZIE_URL");
        command
    }

    /// `skep oozie`, with arguments that hold no blank.
    fn command(&self, words: &str) -> Command {
        let mut command = self.tool("oozie");
        command.args(words.split_whitespace());
        command
    }

    #[track_caller]
    fn run(&self, words: &str) -> String {
        stdout_of(&mut self.command(words))
    }

    #[track_caller]
    fn dfs(&self, words: &str) -> String {
        stdout_of(self.tool("dfs").args(words.split_whitespace()))
    }

    #[track_caller]
    fn sql(&self, script: &str) -> String {
        stdout_of(self.tool("sql").args(["-e", script])).trim_end().into()
    }

    /// Writes files under `/app`.
    fn put(&self, files: &[(&str, &str)]) {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join("app").join(name);
            std::fs::create_dir_all(path.with_file_name("")).unwrap();
            std::fs::write(path, text).unwrap();
        }
        stdout_of(self.tool("dfs").args(["-put", "-f", "app", "/"]).current_dir(&folder));
    }

    /// Starts the `wf`, `coord` or `bundle` in `/app`, and gives its id.
    #[track_caller]
    fn start(&self, kind: &str, more: &str) -> String {
        id_in(&self.run(&format!("job -run -Doozie.{kind}.application.path=/app {more}")))
    }

    async fn get(&self, path: &str) -> Value {
        let address = skep::Addresses::of_server_on(&self.0).unwrap().unwrap().http;
        let request = http_client().get(format!("http://{address}/oozie/{path}"));
        request.basic_auth("admin", Some(PASSWORD)).send().await.unwrap().json().await.unwrap()
    }

    /// Waits until the job or action is as `test` wants it.
    async fn until(&self, id: &str, test: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let job = self.get(&format!("v2/job/{id}")).await;
            if test(&job) {
                return job;
            }
            assert!(started.elapsed() < PATIENCE, "{job:#}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Waits for the end, which must be `status`.
    async fn ends(&self, id: &str, status: &str) -> Value {
        let is_final = |job: &Value| {
            ["SUCCEEDED", "KILLED", "FAILED", "DONEWITHERROR"]
                .iter()
                .any(|end| job["status"] == *end)
        };
        let job = self.until(id, is_final).await;
        assert_eq!(job["status"], status, "{job:#}\n{}", self.run(&format!("job -log {id}")));
        job
    }

    /// Waits until the statuses of the job's actions are these.
    async fn shows(&self, id: &str, expected: &str) -> Value {
        self.until(id, |job| column(job, "status") == expected).await
    }
}

fn id_in(output: &str) -> String {
    output.strip_prefix("job: ").unwrap().trim_end().into()
}

/// One field of each of a job's actions.
fn column(job: &Value, key: &str) -> String {
    let values = job["actions"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|action| action[key].as_str().unwrap_or("-"));
    values.collect::<Vec<_>>().join(" ")
}

fn action<'a>(job: &'a Value, name: &str) -> &'a Value {
    job["actions"].as_array().unwrap().iter().find(|action| action["name"] == name).unwrap()
}

/// A workflow that starts at `a0`. Its node `fail` gives the last error.
fn graph(nodes: &str) -> String {
    format!(
        "<workflow-app xmlns='uri:oozie:workflow:0.5' name='test'><start to='a0'/>\n{nodes}\n\
         <kill name='fail'><message>${{wf:errorMessage(wf:lastErrorNode())}}</message></kill><end name='end'/></workflow-app>"
    )
}

fn node(name: &str, body: &str, next: &str) -> String {
    format!("<action name='{name}'>{body}<ok to='{next}'/><error to='fail'/></action>")
}

/// A workflow of these actions, named `a0`, `a1`...
fn chain(bodies: &[&str]) -> String {
    let next =
        |at: usize| if at + 1 == bodies.len() { "end".into() } else { format!("a{}", at + 1) };
    graph(
        &bodies
            .iter()
            .enumerate()
            .map(|(at, body)| node(&format!("a{at}"), body, &next(at)))
            .collect::<String>(),
    )
}

fn hive(sql: &str) -> String {
    format!("<hive><query>{sql}</query></hive>")
}

fn shell(script: &str) -> String {
    format!(
        "<shell><exec>sh</exec><argument>-c</argument><argument><![CDATA[{script}]]></argument><capture-output/></shell>"
    )
}

/// A server in this process whose schedules go by a clock that the test sets.
struct Timed {
    oozie: Oozie,
    clock: Clock,
    _server: skep::Server,
    _folder: TempDir,
}

impl Timed {
    async fn start(now: &str) -> Self {
        let (folder, clock) =
            (TempDir::new().unwrap(), Clock::stopped_at(skep_oozie::time::parse(now).unwrap()));
        let extension = skep_workflow::extension(<_>::default(), clock.clone(), None).unwrap();
        Self {
            oozie: Oozie(folder.path().into()),
            clock,
            _server: serve(&folder, extension).await,
            _folder: folder,
        }
    }

    fn set(&self, now: &str) {
        self.clock.set(skep_oozie::time::parse(now).unwrap());
    }
}

/// aiosmtpd, on loopback.
struct Smtp {
    process: Child,
    output: BufReader<ChildStdout>,
    url: String,
}

impl Smtp {
    fn start(test: &str) -> Option<Self> {
        let mut command = python_with(test, "aiosmtpd")?;
        let mut process = command
            .arg(tests_folder().join("workflow/smtp.py"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut smtp = Self { process, output, url: String::new() };
        smtp.url = format!("smtp://127.0.0.1:{}", smtp.next());
        Some(smtp)
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Smtp {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
