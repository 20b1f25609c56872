//! What was found, as text and as JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use skep_model::secrets;
use skep_oozie::{Fault, Place};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Runs,
    /// Its text depends on values that the files do not give.
    Unchecked,
    /// It runs once it has a binding, an outside command, a setting or a value.
    Needs,
    Fails,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    /// From 1, or 0 for the whole file.
    pub line: u32,
    pub verdict: Verdict,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many files have each verdict.
    pub summary: BTreeMap<Verdict, usize>,
    /// Each file has the worst verdict of its findings.
    pub files: BTreeMap<String, Verdict>,
    /// One for each statement, command and action, or for each thing that it lacks.
    pub findings: Vec<Finding>,
}

impl Report {
    pub(crate) fn add(&mut self, place: &Place, verdict: Verdict, message: impl fmt::Display) {
        let message = secrets::redact(&message.to_string()).replace(char::is_control, " ");
        self.findings.push(Finding {
            file: place.file.to_string(),
            line: place.line,
            verdict,
            message,
        });
    }

    pub(crate) fn fault(&mut self, verdict: Verdict, fault: Fault) {
        self.add(&fault.place, verdict, fault.error);
    }

    pub(crate) fn finished(mut self) -> Self {
        self.findings.sort();
        self.findings.dedup();
        for finding in &self.findings {
            let worst = self.files.entry(finding.file.clone()).or_default();
            *worst = finding.verdict.max(*worst);
        }
        self.files.values().for_each(|verdict| *self.summary.entry(*verdict).or_default() += 1);
        self
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.summary.get(&verdict).copied().unwrap_or_default()
    }
}

/// A line for each file that runs, and for each finding that stands in the way of one.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for findings in self.findings.chunk_by(|a, b| a.file == b.file) {
            if self.files[&findings[0].file] == Verdict::Runs {
                writeln!(f, "{}: runs", findings[0].file)?;
            }
            for Finding { file, line, verdict, message } in
                findings.iter().filter(|it| it.verdict != Verdict::Runs)
            {
                write!(f, "{}: ", Place::file(file).at(*line))?;
                verdict.serialize(&mut *f)?;
                writeln!(f, ": {message}")?;
            }
        }
        let [runs, needs, fails, unchecked] =
            [Verdict::Runs, Verdict::Needs, Verdict::Fails, Verdict::Unchecked]
                .map(|verdict| self.count(verdict));
        writeln!(
            f,
            "{} files: {runs} will run, {needs} need something first, {fails} will not run, {unchecked} are partly unchecked",
            self.files.len()
        )
    }
}
