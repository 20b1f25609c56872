//! Runs each `slt/**/*.slt` over both ports, each time on a new warehouse.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::{env, fs, thread};

use regex::{Captures, Regex};
use sqllogictest::{
    AsyncDB, DBOutput, DefaultColumnType, Normalizer, Record, Runner, default_column_validator,
    default_normalizer, default_validator,
};

use crate::support::{Client, Server, SqlError, tests_folder};

/// After this many, a file's other failures are likely to follow from the first.
const FAILURES_SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Port {
    Hs2,
    Pg,
}

impl Port {
    /// As `onlyif` and `skipif` name it.
    fn label(self) -> &'static str {
        match self {
            Self::Hs2 => "hs2",
            Self::Pg => "pg",
        }
    }
}

struct Session {
    client: Box<dyn Client>,
    port: Port,
}

impl Session {
    async fn open(server: &Server, port: Port) -> Result<Self, SqlError> {
        let mut client: Box<dyn Client> = match port {
            Port::Hs2 => Box::new(server.hs2().await),
            Port::Pg => Box::new(server.pg().await),
        };
        let data = tests_folder().join("data");
        for setting in [
            "skep.quoting=hive".into(),
            "hive.groupby.position.alias=false".into(),
            format!("hivevar:DATA={}", data.display()),
            format!("hivevar:TMP={}", server.path("tmp").display()),
        ] {
            client.run(&format!("SET {setting}")).await?;
        }
        Ok(Self { client, port })
    }
}

#[async_trait::async_trait]
impl AsyncDB for Session {
    type Error = SqlError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, SqlError> {
        let mut rows = self.client.run(sql).await?;
        for cell in rows.iter_mut().flatten() {
            // A blank line would end the expected rows.
            *cell =
                if cell.trim().is_empty() { "(empty)".into() } else { cell.replace('\n', "\\n") };
        }
        let types = vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)];
        Ok(DBOutput::Rows { types, rows })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        self.port.label()
    }
}

/// Hides the two ways in which pgwire's values differ from Hive's: its JSON quotes every map key,
/// and its timestamps end at the microsecond.
#[expect(clippy::ptr_arg, reason = "sqllogictest's signature")]
fn pg_normalizer(line: &String) -> String {
    static NANOS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(:\d\d)(\.\d{6})\d{1,3}\b").unwrap());
    let line = NANOS.replace_all(line, |time: &Captures| {
        format!("{}{}", &time[1], time[2].trim_end_matches('0').trim_end_matches('.'))
    });
    default_normalizer(&if line.contains(['{', '[']) { line.replace('"', "") } else { line.into() })
}

/// Each row is one line, however many values it has.
fn validator(normalizer: Normalizer, rows: &[Vec<String>], expected: &[String]) -> bool {
    let lines: Vec<_> = rows.iter().map(|row| vec![row.join(" ")]).collect();
    default_validator(normalizer, &lines, expected)
}

/// The file's failures.
async fn run_file(path: &Path, port: Port, bless: bool) -> Vec<String> {
    let server = Server::start();
    fs::create_dir(server.path("tmp")).unwrap();
    let mut runner = Runner::new(|| Session::open(&server, port));
    let normalizer = if port == Port::Pg { pg_normalizer } else { default_normalizer };
    if bless {
        let update =
            runner.update_test_file(path, " ", validator, normalizer, default_column_validator);
        return update.await.err().iter().map(ToString::to_string).collect();
    }
    runner.with_validator(validator);
    runner.with_normalizer(normalizer);
    let records = match sqllogictest::parse_file(path) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let mut failures = Vec::new();
    for record in records.into_iter().take_while(|record| !matches!(record, Record::Halt { .. })) {
        if let Err(error) = runner.run_async(record).await {
            failures.push(format!("[{}] {}", port.label(), error.display(false)));
        }
        if failures.len() == FAILURES_SHOWN {
            break;
        }
    }
    failures
}

fn scripts_under(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            scripts_under(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "slt") {
            found.push(path);
        }
    }
}

#[test]
fn scripts() {
    let (folder, filter) = (tests_folder().join("slt"), env::var("SLT").unwrap_or_default());
    let bless = env::var_os("SLT_BLESS").is_some();
    let mut paths = Vec::new();
    scripts_under(&folder, &mut paths);
    paths.retain(|path| path.strip_prefix(&folder).unwrap().to_string_lossy().contains(&filter));
    paths.sort();
    assert!(!paths.is_empty(), "no script's path contains {filter}");

    let (queue, failures) = (Mutex::new(paths.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        while let Some(path) = next() {
            let mut found = runtime.block_on(run_file(path, Port::Hs2, bless));
            if found.is_empty() {
                found = runtime.block_on(run_file(path, Port::Pg, false));
            }
            failures.lock().unwrap().extend(found);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
