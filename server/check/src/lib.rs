//! `skep check`: reads an estate's HiveQL, shell scripts and Oozie files, and tells what will run.
//!
//! It runs nothing, opens no warehouse and contacts no address. It asks the same parsers that
//! would run each file, so what it refuses is what they refuse. It does not know the tables, so
//! names and types are not checked.

mod estate;
mod hiveql;
mod oozie;
mod report;
mod scripts;
mod shell;
mod sqoop;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use estate::Estate;
pub use report::{Finding, Report, Verdict};
use skep_model::Result;
use skep_oozie::Place;

/// What the server that is to run the estate has been given.
#[derive(Default)]
pub struct Setup {
    pub workflow: skep_workflow::Config,
    pub name_nodes: Vec<String>,
    pub extensions: Vec<skep_engine::Extension>,
}

struct Checker<'a> {
    setup: &'a Setup,
    estate: &'a Estate,
    report: Report,
    /// Functions and macros that some file creates.
    created: BTreeSet<String>,
    /// Calls of functions that are not built in.
    calls: BTreeSet<(String, Place)>,
    /// The first mention of each name node.
    name_nodes: BTreeMap<String, Place>,
}

/// Checks a file, or everything under a folder.
pub fn check(path: &Path, setup: &Setup) -> Result<Report> {
    let estate = &Estate::list(path)?;
    let (report, created, calls, name_nodes) = <_>::default();
    let mut checker = Checker { setup, estate, report, created, calls, name_nodes };
    for file in estate.files() {
        let extension = file.rsplit_once('.').unwrap_or_default().1.to_lowercase();
        match extension.as_str() {
            "hql" | "q" | "sql" | "hive" | "ddl" => checker.with_text(file, Checker::hiveql),
            "sh" | "bash" | "ksh" => checker.with_text(file, Checker::shell_script),
            "xml" => checker.definition(file),
            "properties" => checker.job(file),
            _ => {}
        }
    }
    checker.unknown_functions();
    checker.unknown_name_nodes();
    Ok(checker.report.finished())
}

impl Checker<'_> {
    fn with_text(&mut self, file: &str, check: fn(&mut Self, &str, &Place)) {
        match self.estate.bytes(file).and_then(|bytes| skep_oozie::script::decode(&bytes, file)) {
            Ok(text) => check(self, &text, &Place::file(file).at(1)),
            Err(fault) => self.report.fault(Verdict::Fails, fault),
        }
    }

    fn note_name_nodes(&mut self, text: &str, place: &Place) {
        for (line, number) in text.lines().zip(place.line..) {
            for rest in
                line.split("hdfs://").skip(1).filter(|_| !line.trim_start().starts_with('#'))
            {
                let host =
                    rest.split(|ch: char| !ch.is_alphanumeric() && !".-_".contains(ch)).next();
                if let Some(host) = host.filter(|host| !host.is_empty()) {
                    self.name_nodes.entry(host.into()).or_insert_with(|| place.at(number));
                }
            }
        }
    }

    fn unknown_name_nodes(&mut self) {
        for (host, place) in &self.name_nodes {
            if !self
                .setup
                .name_nodes
                .iter()
                .any(|node| node.split([':', '/']).any(|part| part == host))
            {
                let message = format!(
                    "hdfs://{host} is another file system, unless the server has --name-node {host}"
                );
                self.report.add(place, Verdict::Needs, message);
            }
        }
    }
}
