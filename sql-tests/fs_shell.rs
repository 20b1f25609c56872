//! `hadoop/script.txt`, run three ways: Hadoop's FsShell on a real HDFS, whose answers it holds;
//! `skep dfs`; and FsShell on Skep, over WebHDFS.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use tempfile::TempDir;

use crate::support::{
    Hdfs, PASSWORD, Server, http_client, shared_folder, skep, stdout_of, tests_folder,
};

const SCRIPT: &str = include_str!("hadoop/script.txt");

/// A command's output, errors and exit code.
type Outcome = [String; 3];

struct Script {
    /// The caller's own files.
    folder: TempDir,
    /// Each command's line, with what follows it.
    steps: Vec<(&'static str, String)>,
}

impl Script {
    fn new(text: &'static str) -> Self {
        let mut steps: Vec<(_, String)> = Vec::new();
        for line in text.lines() {
            match steps.last_mut() {
                _ if line.contains("$ ") => steps.push((line, String::new())),
                Some((_, expected)) => expected.extend([line, "\n"]),
                None => {}
            }
        }
        let script = Self { folder: TempDir::new().unwrap(), steps };
        let local = script.local();
        fs::create_dir_all(local.join("d/sub")).unwrap();
        let (big, lines) = ("\0".repeat(1_536_000), (0..8).map(|n| format!("{n:0>199}\n")));
        for (name, text) in [
            ("a.txt", "one\n"),
            ("d/x", "x\n"),
            ("d/sub/y", "y\n"),
            ("leaving", "bye\n"),
            ("big", &big),
            ("lines", &lines.collect::<String>()),
            ("../input", "piped\n"),
        ] {
            fs::write(local.join(name), text).unwrap();
        }
        for file in fs::read_dir(tests_folder().join("hadoop/files")).unwrap().flatten() {
            fs::copy(file.path(), local.join(file.file_name())).unwrap();
        }
        script
    }

    fn local(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("local")
    }

    fn lines(&self, uri: &str) -> Vec<String> {
        let local = format!("file://{}", self.local().display());
        self.steps
            .iter()
            .map(|step| step.0.replace("LOCAL", &local).replace("hdfs://", uri))
            .collect()
    }

    fn run_on_fs_shell(&self, shared: &Path, uri: &str) -> Vec<Outcome> {
        let jars = stdout_of(Command::new(shared.join("tools/reference")).arg("classpath"));
        let (jars, here) = (jars.trim(), self.folder.path());
        let home = Path::new(jars).ancestors().nth(3).unwrap();
        fs::write(here.join("script"), self.lines(uri).join("\n")).unwrap();
        stdout_of(
            Command::new(home.join("jdk/bin/javac"))
                .args(["-proc:none", "-cp", jars, "-d"])
                .args([here, &tests_folder().join("hadoop/RunScript.java")]),
        );
        stdout_of(
            Command::new(home.join("jdk/bin/java"))
                .arg(format!("-Dlog4j.configurationFile={}/log4j2.properties", home.display()))
                .args([
                    "-XX:TieredStopAtLevel=1",
                    "-cp",
                    &format!("..:{}/stubs:{jars}", home.display()),
                ])
                .args(["RunScript", uri, "../script", ".."])
                .envs([("TZ", "UTC"), ("REFERENCE_LOG", "off")])
                .current_dir(self.local()),
        );
        let read = |n, part| fs::read_to_string(here.join(format!("{n}.{part}"))).unwrap();
        (0..self.steps.len()).map(|n| ["out", "err", "code"].map(|part| read(n, part))).collect()
    }

    /// Without `same_words`, an error need only come where one is expected.
    fn check(&self, outcomes: Vec<Outcome>, uri: &str, same_words: bool) {
        let time = Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d ").unwrap();
        let local = Regex::new(&format!("file:/*{}", self.local().display())).unwrap();
        let mut differences = String::new();
        for ((command, expected), [out, err, code]) in self.steps.iter().zip(outcomes) {
            let short = |line: &str| match line.len() {
                0..199 => line.to_owned(),
                long => format!("<{long} bytes>"),
            };
            // Hadoop logs a move to the trash.
            let errors = err.lines().filter(|line| !line.starts_with("Moved: "));
            let errors = errors.take(if code == "255" { 1 } else { usize::MAX });
            let lines = out.lines().map(short).chain(errors.map(|line| format!("! {line}")));
            let lines = lines.chain((code != "0").then(|| format!("exit {code}")));
            let found: String = lines.map(|line| line.replace(uri, "hdfs://") + "\n").collect();
            let found = local.replace_all(&time.replace_all(&found, "TIME "), "LOCAL").into_owned();
            let agrees = |(expected, found): (&str, &str)| match expected.strip_suffix("...") {
                _ if !expected.starts_with("! ") => found == expected,
                _ if !same_words => found.starts_with("! "),
                Some(start) => found.starts_with(start),
                None => found == expected,
            };
            // Over WebHDFS a truncation is over at once.
            let waiting = if same_words { "\0" } else { "Waiting for /m/log ...\n" };
            let expected = expected.replace(waiting, "");
            let counts_agree = expected.lines().count() == found.lines().count();
            if !(counts_agree && expected.lines().zip(found.lines()).all(agrees)) {
                differences += &format!("{command}\n{expected}-- but found:\n{found}\n");
            }
        }
        assert!(differences.is_empty(), "{differences}");
    }
}

fn trusting_server() -> Server {
    Server::start_with(|command| _ = command.arg("--auth=trust"))
}

#[test]
fn the_script_holds_a_real_hdfss_answers() {
    let test = "fs_shell on a real HDFS";
    let Some(shared) = shared_folder(test) else { return };
    let (script, hdfs) = (Script::new(SCRIPT), Hdfs::start(test).unwrap());
    script.check(script.run_on_fs_shell(&shared, &hdfs.url), &hdfs.url, true);
}

#[test]
fn skep_dfs_gives_the_same_answers() {
    let (script, server) = (Script::new(SCRIPT), trusting_server());
    let run = |line: String| {
        let (user, words) = line.split_once("$ ").unwrap();
        let output = skep()
            .args([
                "dfs",
                "--url",
                &server.url(),
                "--user",
                if user.is_empty() { "admin" } else { user },
            ])
            .args(words.trim_start_matches("dfsadmin ").split(' '))
            .current_dir(script.local())
            .stdin(File::open(script.folder.path().join("input")).unwrap())
            .output()
            .unwrap();
        let code = output.status.code().unwrap().to_string().into();
        [output.stdout, output.stderr, code].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    script.check(script.lines("hdfs://").into_iter().map(run).collect(), "hdfs://", true);
}

#[test]
fn fs_shell_gets_the_same_answers_from_skep() {
    let Some(shared) = shared_folder("fs_shell on Skep") else { return };
    let (script, server) = (Script::new(SCRIPT), trusting_server());
    let uri = format!("webhdfs://{}", server.addresses.http);
    script.check(script.run_on_fs_shell(&shared, &uri), &uri, false);
}

#[tokio::test]
async fn fs_shell_logs_in_with_a_delegation_token() {
    let Some(shared) = shared_folder("fs_shell with a token") else { return };
    let script = Script::new(
        "eve$ -Ddfs.blocksize=1048576 -put big /big
eve$ -stat %u /big
admin
eve$ blocks /big
0,1048576,1
1048576,487424,1",
    );
    let server = Server::start();
    let request = http_client().get(server.url() + "/webhdfs/v1?op=GETDELEGATIONTOKEN");
    let response = request.basic_auth("admin", Some(PASSWORD)).send().await.unwrap();
    let issued: serde_json::Value = response.json().await.unwrap();
    let token = issued["Token"]["urlString"].as_str().unwrap();
    fs::write(script.folder.path().join("token"), token).unwrap();
    let uri = format!("webhdfs://{}", server.addresses.http);
    script.check(script.run_on_fs_shell(&shared, &uri), &uri, true);
}
