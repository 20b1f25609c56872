//! Real clients each create, load and query a table, and are refused with a wrong password.

use std::fs;
use std::process::Command;

use crate::support::{
    HiveClients, PASSWORD, Rdbms, Server, Vendor, python_with, shared_folder, skip,
    stderr_of_failure, stdout_of, tests_folder, virtualenv,
};

/// How many cases of Hive's query tests to run, and how many of them must pass.
const SUITE_SAMPLE: usize = 300;
const SUITE_FLOOR: usize = SUITE_SAMPLE * 93 / 100;

const SCRIPT: &str =
    "CREATE TABLE pets (name STRING, legs INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
LOAD DATA LOCAL INPATH 'pets.csv' INTO TABLE pets;
SELECT name, legs * 2 AS paired FROM pets ORDER BY name;
";

fn server_with_pets() -> Server {
    let server = Server::start();
    fs::write(server.path("pets.csv"), "cat,4\nhen,2\nsnake,\n").unwrap();
    fs::write(server.path("pets.sql"), SCRIPT).unwrap();
    server
}

/// A Python that has the clients, as `sql-tests/run` provides.
fn python(test: &str) -> Option<Command> {
    python_with(test, "fsspec, hdfs, impala, psycopg, pyarrow, pyhive, pytest")
}

fn pytest(file: &str) {
    if let Some(mut python) = python(file) {
        pytest_with(&mut python, file);
    }
}

fn pytest_with(python: &mut Command, file: &str) {
    let server = server_with_pets();
    let report = stdout_of(
        python
            .args(["-B", "-m", "pytest", "-qrs", "--tb=short", "-p", "no:cacheprovider", file])
            .current_dir(tests_folder().join("clients"))
            .env("SKEP_DATA", server.data()),
    );
    report.lines().filter_map(|line| line.strip_prefix("SKIPPED ")).for_each(|why| skip(file, why));
}

#[test]
fn pyhive() {
    pytest("test_pyhive.py");
}

#[test]
fn sqlalchemy() {
    pytest("test_sqlalchemy.py");
}

#[test]
fn impyla() {
    pytest("test_impyla.py");
}

#[test]
fn psycopg() {
    pytest("test_psycopg.py");
}

#[test]
fn postgresql_session() {
    pytest("test_pg_session.py");
}

#[test]
fn postgresql_twins() {
    let file = "test_pg_twins.py";
    let Some(mut python) = python(file) else { return };
    let Some(twin) = Rdbms::start(Vendor::Postgres, file) else { return };
    let (port, user, password, database) =
        (twin.port, Rdbms::USER, Rdbms::PASSWORD, Rdbms::DATABASE);
    let login =
        format!("host=127.0.0.1 port={port} user={user} password='{password}' dbname={database}");
    pytest_with(python.env("POSTGRES_URL", login), file);
}

#[test]
#[ignore = "installs Superset, which takes minutes"]
fn superset() {
    let requirements = tests_folder().join("clients/superset-requirements.txt");
    let python = virtualenv("superset", &requirements).join("python");
    pytest_with(&mut Command::new(python), "test_superset.py");
}

#[test]
fn pyarrow() {
    pytest("test_pyarrow.py");
}

#[test]
fn webhdfs() {
    pytest("test_webhdfs.py");
}

#[test]
fn psql() {
    if Command::new("psql").arg("--version").output().is_err() {
        return skip("psql", "it is not installed");
    }
    let server = server_with_pets();
    let psql = |password| {
        let mut command = Command::new("psql");
        command
            .args(["-XAtw", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", "admin", "-f"])
            .arg(server.path("pets.sql"))
            .arg(format!("--port={}", server.addresses.pg.port()))
            .env("PGPASSWORD", password);
        command
    };
    assert!(stderr_of_failure(&mut psql("wrong")).contains("password authentication failed"));
    assert_eq!(stdout_of(&mut psql(PASSWORD)), "CREATE TABLE\nLOAD\ncat|8\nhen|4\nsnake|\n");
    fs::write(server.path("pets.sql"), r"\dt").unwrap();
    assert_eq!(stdout_of(&mut psql(PASSWORD)), "default|pets|table|admin\n");
}

#[test]
fn beeline() {
    let Some(clients) = HiveClients::find("beeline") else { return };
    let server = server_with_pets();
    fs::write(server.path("pets.sql"), format!("{SCRIPT}!tables\n!columns pets\n")).unwrap();
    let beeline = |password| {
        let mut command =
            clients.beeline(&format!("jdbc:hive2://{}/default", server.addresses.hs2));
        command.args(["-n", "admin", "-p", password, "-f"]).arg(server.path("pets.sql"));
        command
    };
    let refused = beeline("wrong").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("password authentication failed"));
    let printed = stdout_of(&mut beeline(PASSWORD));
    for expected in ["name,paired\ncat,8\nhen,4\nsnake,NULL\n", "default,pets,TABLE", "legs,4,INT"]
    {
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn hive_jdbc() {
    let Some(clients) = HiveClients::find("hive_jdbc") else { return };
    // Over HTTP, the driver can send only ASCII in a password.
    let password = "p@ss:word";
    let server = Server::start_with(|serve| _ = serve.env("SKEP_ADMIN_PASSWORD", password));
    let (classes, source) = (server.path(""), tests_folder().join("clients/HiveJdbc.java"));
    let mut javac = clients.tool("javac");
    javac.args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", &clients.classpath, "-d"]);
    stdout_of(javac.args([&classes, &source]));
    let skep::Addresses { hs2, http, .. } = server.addresses;
    let mut java = clients.tool("java");
    java.args(["-cp", &format!("{}:{}", classes.display(), clients.classpath), "HiveJdbc"]);
    java.arg(format!("jdbc:hive2://{hs2}"));
    java.arg(format!("jdbc:hive2://{http}/;transportMode=http;httpPath=cliservice"));
    stdout_of(java.envs([("PASSWORD", password), ("LC_ALL", "C.UTF-8"), ("TZ", "UTC")]));
}

#[test]
fn hive_suite_sample() {
    let test = "hive_suite_sample";
    let Some(shared) = shared_folder(test) else { return };
    let Some(mut python) = python(test) else { return };
    let server = Server::start();
    python
        .arg(shared.join("tools/hive-suite"))
        .args(["--user", "admin", "--password", PASSWORD, "--verbose"])
        .arg(format!("--port={}", server.addresses.hs2.port()))
        .arg(format!("--sample={SUITE_SAMPLE}"));
    let output = python.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let passed = report.lines().filter(|line| line.starts_with("PASS ")).count();
    assert!(passed >= SUITE_FLOOR, "{passed} cases passed, not {SUITE_FLOOR}:\n{report}");
}
