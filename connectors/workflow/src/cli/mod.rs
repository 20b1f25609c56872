//! The `oozie` command: its arguments, and the requests that they make.

mod print;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use axum::http::Method;
use serde_json::Value;
use skep_model::{Error, Properties, Result, bail, error};
use skep_oozie::{properties, time};

const USAGE: &str = "\
usage: oozie job -config FILE [-D NAME=VALUE]... (-run | -submit | -dryrun)
       oozie job (-start | -suspend | -resume | -kill | -log | -definition | -configcontent) ID
       oozie job -info ID [-verbose] [-offset N] [-len N] [-filter FILTER] [-order desc]
       oozie job -poll ID [-interval MINUTES] [-timeout MINUTES]
       oozie job -rerun WORKFLOW [-config FILE] -D oozie.wf.rerun.failnodes=true
       oozie job -rerun COORDINATOR (-action 1,3-5 | -date TIME::TIME) [-nocleanup] [-refresh] [-failed]
       oozie job -rerun BUNDLE [-coordinator NAMES] [-date TIME::TIME] [-nocleanup] [-refresh]
       oozie job (-kill | -ignore) COORDINATOR (-action 1,3-5 | -date TIME::TIME)
       oozie job -change ID -value 'endtime=TIME;pausetime=TIME;concurrency=N'
       oozie jobs [-jobtype wf|coordinator|bundle] [-filter FILTER] [-offset N] [-len N] [-kill | -suspend | -resume]
       oozie validate FILE
       oozie admin (-status | -version)
Each also takes -oozie URL (or OOZIE_URL), -doas USER and -timezone ZONE.
";

const FLAGS: &str =
    "run submit dryrun verbose nocleanup refresh failed status version debug localtime";
const OPTIONS: &str = "oozie config auth doas timezone jobtype filter offset len order action date \
    coordinator value interval timeout";
/// What `oozie job` can do to one job. `oozie jobs` takes three of them without an id.
const VERBS: &str =
    "start suspend resume kill ignore change rerun info log errorlog definition configcontent poll";

/// Sends a request for a path under `/oozie/v2/`, and gives the body of a successful answer.
#[async_trait]
pub trait Transport: Sync {
    async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<String>;
}

#[derive(Default)]
pub struct Invocation {
    command: String,
    options: HashMap<String, String>,
    defined: Properties,
    file: String,
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::from(cause).context(path))
}

/// As Oozie's client reports it.
pub fn describe(error: &Error) -> String {
    format!("Error: {} : {error}", crate::rest::error_code(error))
}

impl Invocation {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut words = words.iter();
        let mut parsed =
            Self { command: words.next().cloned().unwrap_or("help".into()), ..Self::default() };
        while let Some(word) = words.next() {
            let mut value =
                || words.next().cloned().ok_or_else(|| error!(Invalid, "{word} needs a value"));
            let name = word.trim_start_matches('-');
            let (name, joined) =
                name.split_once('=').map_or((name, None), |(name, value)| (name, Some(value)));
            if let Some(definition) = word.strip_prefix("-D") {
                let definition = if definition.is_empty() { value()? } else { definition.into() };
                let (name, value) = definition
                    .split_once('=')
                    .ok_or_else(|| error!(Invalid, "-D needs NAME=VALUE"))?;
                parsed.defined.insert(name.into(), value.into());
            } else if !word.starts_with('-') && parsed.command == "validate" {
                parsed.file = word.clone();
            } else if listed(FLAGS, name)
                || (parsed.command == "jobs" && listed("kill suspend resume", name))
            {
                parsed.options.insert(name.into(), "true".into());
            } else if listed(OPTIONS, name) || listed(VERBS, name) {
                parsed
                    .options
                    .insert(name.into(), joined.map_or_else(value, |joined| Ok(joined.into()))?);
            } else {
                return Err(error!(Unsupported, "the option {word} is not supported")
                    .with_hint("see `oozie help`"));
            }
        }
        Ok(parsed)
    }

    /// The server's HTTP port, if `-oozie` or `OOZIE_URL` names it.
    pub fn url(&self) -> Option<String> {
        let url = self.options.get("oozie").cloned().or_else(|| std::env::var("OOZIE_URL").ok())?;
        Some(url.trim_end_matches('/').trim_end_matches("/oozie").to_owned())
            .filter(|url| !url.is_empty())
    }

    /// The output of a command that needs no server.
    pub fn run_alone(&self) -> Result<Option<String>> {
        Ok(Some(match self.command.as_str() {
            "help" | "-help" | "--help" => USAGE.into(),
            "version" => {
                concat!("Oozie client build version: Skep ", env!("CARGO_PKG_VERSION"), "\n").into()
            }
            "validate" if !self.file.contains("://") => {
                format!(
                    "Valid {}\n",
                    skep_oozie::validate_file(&read(&self.file)?, &self.file)?.name
                )
            }
            "job" | "jobs" | "admin" | "validate" => return Ok(None),
            other => {
                return Err(error!(Unsupported, "the command {other} is not supported")
                    .with_hint("see `oozie help`"));
            }
        }))
    }

    pub async fn run(&self, transport: &dyn Transport) -> Result<String> {
        let zone = match self.get("timezone") {
            _ if self.has("localtime") => {
                bail!(Unsupported, "-localtime is not supported: use -timezone")
            }
            "" => time::zone(&std::env::var("OOZIE_TIMEZONE").unwrap_or("GMT".into()))?,
            zone => time::zone(zone)?,
        };
        let client = Client {
            transport,
            invocation: self,
            printer: print::Printer { zone, verbose: self.has("verbose") },
        };
        match self.command.as_str() {
            "job" => client.job().await,
            "jobs" => client.jobs().await,
            "validate" => {
                client
                    .field(Method::POST, "validate", &[("file", &self.file)], "", "validate")
                    .await
            }
            _ if self.has("status") => {
                client.field(Method::GET, "admin/status", &[], "System mode: ", "systemMode").await
            }
            _ if self.has("version") => {
                client
                    .field(
                        Method::GET,
                        "admin/build-version",
                        &[],
                        "Oozie server build version: ",
                        "buildVersion",
                    )
                    .await
            }
            _ => bail!(Invalid, "admin needs -status or -version"),
        }
    }

    fn get(&self, option: &str) -> &str {
        self.options.get(option).map_or("", String::as_str)
    }

    fn has(&self, option: &str) -> bool {
        self.options.contains_key(option)
    }

    /// `-config` and `-D`, as the body of a request.
    fn configuration(&self) -> Result<String> {
        let mut all = match self.get("config") {
            "" => Properties::new(),
            file => properties::read(&read(file)?, file)?,
        };
        all.extend(self.defined.clone());
        Ok(properties::to_xml(&all))
    }
}

struct Client<'a> {
    transport: &'a dyn Transport,
    invocation: &'a Invocation,
    printer: print::Printer,
}

impl Client<'_> {
    async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<String> {
        let query = query.iter().copied().chain([("doAs", self.invocation.get("doas"))]);
        let query: Vec<_> = query.filter(|(_, value)| !value.is_empty()).collect();
        self.transport.send(method, path, &query, body).await
    }

    async fn json(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<Value> {
        let text = self.send(method, path, query, body).await?;
        serde_json::from_str(&text)
            .map_err(|why| error!(Io, "the server's answer is not JSON: {why}"))
    }

    async fn field(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        label: &str,
        key: &str,
    ) -> Result<String> {
        let answer = self.json(method, path, query, String::new()).await?;
        Ok(format!("{label}{}\n", answer[key].as_str().unwrap_or_default()))
    }

    fn passed<'a>(&'a self, options: &'a str) -> Vec<(&'a str, &'a str)> {
        options.split(' ').map(|name| (name, self.invocation.get(name))).collect()
    }

    async fn jobs(&self) -> Result<String> {
        let mut query = self.passed("jobtype filter offset len");
        let action =
            ["kill", "suspend", "resume"].into_iter().find(|action| self.invocation.has(action));
        query.extend(action.map(|action| ("action", action)));
        let method = if action.is_some() { Method::PUT } else { Method::GET };
        Ok(self.printer.jobs(&self.json(method, "jobs", &query, String::new()).await?))
    }

    async fn job(&self) -> Result<String> {
        let given = self.invocation;
        let mut verbs =
            VERBS.split(' ').chain(["run", "submit", "dryrun"]).filter(|verb| given.has(verb));
        let (Some(verb), None) = (verbs.next(), verbs.next()) else {
            bail!(
                Invalid,
                "job needs exactly one of -run, -submit, -dryrun, -{}",
                VERBS.replace(' ', ", -")
            )
        };
        let id = given.get(verb);
        let path = &format!(
            "job/{}",
            percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
        );
        let mut query = self.passed("value nocleanup refresh failed");
        let scope = if given.has("date") { "date" } else { "action" };
        query.extend([("type", scope), ("scope", given.get(scope))]);
        let action = match verb {
            "run" | "submit" | "dryrun" => {
                let action = [("action", if verb == "run" { "start" } else { verb })];
                let answer =
                    self.json(Method::POST, "jobs", &action, given.configuration()?).await?;
                let label = if verb == "dryrun" { "" } else { "job: " };
                return Ok(format!(
                    "{label}{}\n",
                    answer["id"].as_str().unwrap_or_default().trim_end()
                ));
            }
            "info" => {
                let query = self.passed("offset len filter order");
                return Ok(self
                    .printer
                    .info(&self.json(Method::GET, path, &query, String::new()).await?));
            }
            "log" | "errorlog" | "definition" => {
                return self.send(Method::GET, path, &[("show", verb)], String::new()).await;
            }
            "configcontent" => return self.field(Method::GET, path, &[], "", "conf").await,
            "poll" => return self.poll(path).await,
            "rerun" if id.ends_with("-C") => "coord-rerun",
            "rerun" if id.ends_with("-B") => {
                query.extend([
                    ("coord-scope", given.get("coordinator")),
                    ("date-scope", given.get("date")),
                ]);
                "bundle-rerun"
            }
            _ => verb,
        };
        query.push(("action", action));
        let answer = self.json(Method::PUT, path, &query, given.configuration()?).await?;
        Ok(self.printer.changed_runs(&answer["actions"]))
    }

    /// Waits until the job has ended, and gives its status.
    async fn poll(&self, path: &str) -> Result<String> {
        let minutes = |name, default| match self.invocation.get(name) {
            "" => Ok(default),
            text => text
                .parse::<f64>()
                .map_err(|_| error!(Invalid, "-{name} '{text}' is not a number of minutes")),
        };
        let duration =
            |minutes: f64| Duration::try_from_secs_f64(minutes * 60.0).unwrap_or(Duration::MAX);
        let (interval, timeout) =
            (duration(minutes("interval", 1.0 / 300.0)?), duration(minutes("timeout", 30.0)?));
        let started = std::time::Instant::now();
        loop {
            let answer = self.json(Method::GET, path, &[("show", "status")], String::new()).await?;
            let status: crate::job::Status =
                serde_json::from_value(answer["status"].clone()).unwrap_or_default();
            if status.is_final() || started.elapsed() >= timeout {
                return Ok(format!("{status}\n"));
            }
            tokio::time::sleep(interval).await;
        }
    }
}
