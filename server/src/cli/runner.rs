//! Running scripts a statement at a time.

use std::io;
use std::path::Path;

use futures::TryStreamExt;
use skep_model::{Error, Position, Result, bail, error};
use skep_syntax::{Parser, ast};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::client::Client;
use super::output::Output;
use crate::events::{Event, SessionState};
use crate::hive_style::error_line;
use crate::local_files::read_text;
use crate::script::{Script, Statement};

/// Deep enough for any real use of `source`, and so a sign that a script includes itself.
const MAX_SOURCE_DEPTH: usize = 32;

pub struct Source {
    name: Option<String>,
    text: String,
}

impl Source {
    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self { name: Some(path.display().to_string()), text: read_text(path)? })
    }

    pub fn unnamed(text: String) -> Self {
        Self { name: None, text }
    }
}

/// Why a script did not run to its end.
pub enum Stop {
    Quit,
    /// A statement failed, and its error has been printed.
    Failed,
    Interrupted,
    /// Whoever read the output has gone.
    OutputClosed,
    /// The session cannot go on.
    Broken(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Broken(Error::from(error).context("standard output")),
        }
    }
}

pub struct Runner<'a> {
    pub client: &'a Client,
    pub state: SessionState,
    /// Under `hive.cli.errors.ignore`, the last statement alone decides the exit status.
    pub last_failed: bool,
    tables: bool,
    verbose: bool,
    interrupt: Signal,
    depth: usize,
}

impl<'a> Runner<'a> {
    pub fn new(
        client: &'a Client,
        state: SessionState,
        tables: bool,
        verbose: bool,
    ) -> Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { client, state, last_failed: false, tables, verbose, interrupt, depth: 0 })
    }

    pub async fn run(&mut self, source: &Source) -> Result<(), Stop> {
        let mut script = Script::new(&source.text);
        while let Some(statement) = script.next(self.state.quoting) {
            if self.verbose {
                eprintln!("{}", statement.text);
            }
            self.last_failed = false;
            let Some(error) = self.statement(statement.text).await? else { continue };
            report(error, source, &statement);
            if !self.state.ignore_errors {
                return Err(Stop::Failed);
            }
            self.last_failed = true;
        }
        Ok(())
    }

    /// Gives the statement's error, if it has one.
    async fn statement(&mut self, sql: &str) -> Result<Option<Error>, Stop> {
        let first_word = sql.split_whitespace().next().unwrap_or_default();
        if is_quit(sql) {
            return Err(Stop::Quit);
        } else if !first_word.eq_ignore_ascii_case("source") {
            return self.execute(sql).await;
        }
        let source = match self.sourced(sql).await {
            Ok(source) => source,
            Err(error) => return Ok(Some(error)),
        };
        self.depth += 1;
        let outcome = Box::pin(self.run(&source)).await;
        self.depth -= 1;
        outcome.map(|()| None)
    }

    async fn sourced(&self, sql: &str) -> Result<Source> {
        if self.depth == MAX_SOURCE_DEPTH {
            bail!(Limit, "Scripts source one another more than {MAX_SOURCE_DEPTH} deep");
        }
        let sql = if sql.contains("${") { &self.client.substitute(sql).await? } else { sql };
        match Parser::new(sql, self.state.quoting)?.statement()?.statement {
            ast::Statement::Source(path) => Source::file(path.as_ref()),
            _ => bail!(Syntax, "expected source and a path"),
        }
    }

    async fn execute(&mut self, sql: &str) -> Result<Option<Error>, Stop> {
        let mut output = Output::new(self.tables, self.state.print_header);
        let mut events = self.client.execute(sql).await?;
        let (mut end, mut interrupted) = (None, false);
        loop {
            let event = tokio::select! {
                event = events.try_next() => event?,
                _ = self.interrupt.recv() => {
                    if std::mem::replace(&mut interrupted, true) {
                        return Err(Stop::Interrupted);
                    }
                    // The statement still says how it ended: it may have committed.
                    self.client.cancel().await?;
                    continue;
                }
            };
            match event {
                Some(Event::Progress { rows_read, fraction }) => {
                    output.progress(rows_read, fraction)
                }
                Some(Event::Columns(columns)) => output.columns(columns)?,
                Some(Event::Rows(rows)) if !interrupted => output.rows(&rows)?,
                Some(Event::End(last)) => end = Some(last),
                Some(_) => {}
                None => break,
            }
        }
        let end = end.ok_or_else(|| error!(Io, "the server stopped before the statement ended"))?;
        self.state = end.session;
        match end.error {
            None => output.finish(end.rows_written)?,
            Some(_) => drop(output),
        }
        if interrupted {
            end.error.iter().for_each(|error| eprintln!("{error}"));
            return Err(Stop::Interrupted);
        }
        Ok(end.error)
    }
}

pub fn is_quit(text: &str) -> bool {
    ["quit", "exit", "\\q", "!quit"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

/// Prints an error with its place in the script, or else that of its statement.
fn report(mut error: Error, source: &Source, statement: &Statement) {
    let position = error.position.unwrap_or(Position { line: 1, column: 1 });
    error.position = Some(statement.locate(position));
    match &source.name {
        Some(name) => eprintln!("{name}: {}", error_line(&error)),
        None => eprintln!("{}", error_line(&error)),
    }
}
