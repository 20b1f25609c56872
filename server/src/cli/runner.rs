//! Running scripts a statement at a time.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use futures::TryStreamExt;
use skep_model::{Error, Position, Result, error};
use skep_syntax::ast;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::client::Client;
use super::dfs::run_shell;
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

impl Stop {
    pub fn exit_code(self) -> Result<ExitCode> {
        match self {
            Self::Quit => Ok(ExitCode::SUCCESS),
            Self::Failed => Ok(ExitCode::FAILURE),
            // As if ended by SIGINT and by SIGPIPE.
            Self::Interrupted => Ok(130.into()),
            Self::OutputClosed => Ok(141.into()),
            Self::Broken(error) => Err(error),
        }
    }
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
        if is_quit(sql) {
            return Err(Stop::Quit);
        }
        // These two work on the caller's files, so they run here.
        let first_word = sql.split_whitespace().next().unwrap_or_default();
        if !["source", "dfs"].iter().any(|word| first_word.eq_ignore_ascii_case(word)) {
            return self.execute(sql).await;
        }
        match self.parse(sql).await {
            Ok(ast::Statement::Source(path)) => self.source(path.as_ref()).await,
            Ok(ast::Statement::Dfs(words)) => self.dfs(&words).await,
            Ok(_) => self.execute(sql).await,
            Err(error) => Ok(Some(error)),
        }
    }

    async fn parse(&self, sql: &str) -> Result<ast::Statement> {
        let sql = if sql.contains("${") { &self.client.substitute(sql).await? } else { sql };
        Ok(skep_syntax::parse(sql, self.state.quoting)?.statement)
    }

    async fn source(&mut self, path: &Path) -> Result<Option<Error>, Stop> {
        let source = match self.depth {
            MAX_SOURCE_DEPTH => {
                Err(error!(Limit, "Scripts source one another more than {MAX_SOURCE_DEPTH} deep"))
            }
            _ => Source::file(path),
        };
        let source = match source {
            Ok(source) => source,
            Err(error) => return Ok(Some(error)),
        };
        self.depth += 1;
        let outcome = Box::pin(self.run(&source)).await;
        self.depth -= 1;
        outcome.map(|()| None)
    }

    async fn dfs(&mut self, words: &[String]) -> Result<Option<Error>, Stop> {
        let warehouse = self.client.file_system();
        let code = tokio::select! {
            code = run_shell(warehouse.as_ref(), None, words) => code?,
            _ = self.interrupt.recv() => return Err(Stop::Interrupted),
        };
        Ok((code != 0).then(|| error!(Invalid, "dfs failed with exit code {code}")))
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
