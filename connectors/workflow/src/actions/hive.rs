//! `<hive>` and `<hive2>`: a script, run in one session.
//!
//! Each statement's commit carries the number of statements done. After a crash, those that only
//! shaped the session are run again, and the others are passed over.

use futures::TryStreamExt;
use skep_expr::{Options, print};
use skep_extension::{Request, Response, Rider};
use skep_model::{Error, ErrorKind, Quoting, Result, bail, error, secrets};
use skep_oozie::action::{HiveSession, Kind};
use skep_oozie::{Place, script};
use skep_syntax::ast::{ResourceAction, ResourceKind, Statement};
use skep_syntax::{Parser, quote_name};

use super::workspace::shipped_path;
use super::{CANNOT_RESUME, Context, Outcome};

/// Of a query's rows, how many go to the log.
const LOGGED_ROWS: usize = 100;
/// How many `source` commands one action may follow.
const MAX_SOURCED: usize = 1000;

/// The first words of statements that change nothing but the session.
const SESSION_WORDS: [&str; 13] = [
    "set",
    "reset",
    "use",
    "add",
    "delete file",
    "delete jar",
    "delete archive",
    "prepare",
    "create temporary function",
    "drop temporary function",
    "create temporary macro",
    "drop temporary macro",
    "reload",
];

struct Line {
    sql: String,
    place: Place,
}

impl Line {
    fn after(&self, phrases: &[&str]) -> Option<Parser<'_>> {
        let mut parser = Parser::new(&self.sql, Quoting::Hive).ok()?;
        phrases.iter().any(|phrase| parser.eat(phrase)).then_some(parser)
    }

    /// The table that it creates, if that is a temporary one. An unreadable name is empty.
    fn temporary_table(&self) -> Option<String> {
        let mut parser =
            self.after(&["create temporary table", "create temporary external table"])?;
        parser.eat("if not exists");
        Some(parser.object_name().map(|table| table.name.to_lowercase()).unwrap_or_default())
    }

    fn blame(&self, error: Error) -> Error {
        let line = self.place.line + error.position.map_or(0, |position| position.line - 1);
        self.place.at(line).fault(Error { position: None, ..error }).into()
    }
}

pub(super) async fn run(context: &Context<'_>) -> Result<Outcome> {
    let session = HiveSession::read(context.body)?;
    let lines = script(context, &session).await?;
    let (done, rest) = lines.split_at(context.resumed.done.min(lines.len()));
    let mut checksum = crc32fast::Hasher::new();
    done.iter().for_each(|line| checksum.update(line.sql.as_bytes()));
    let is_needed =
        |table: &String| rest.iter().any(|line| line.sql.to_lowercase().contains(table));
    let obstacle = match done.iter().filter_map(Line::temporary_table).find(is_needed) {
        _ if checksum.clone().finalize() != context.resumed.checksum => {
            Some("the script has changed".into())
        }
        lost => lost.map(|table| format!("the temporary table {table} is gone")),
    };
    if let Some(why) = obstacle {
        let error =
            error!(Conflict, "The server stopped after statement {}, and {why}", done.len());
        return Ok(Outcome::failed(CANNOT_RESUME, &error));
    }

    start_session(context, &session).await?;
    let connection = &context.account.connection;
    for (index, line) in lines.iter().enumerate() {
        let shapes_session = line.after(&SESSION_WORDS).is_some();
        if index >= done.len() {
            checksum.update(line.sql.as_bytes());
        } else if !shapes_session {
            continue;
        }
        let mark = context.mark(index + 1, checksum.clone().finalize());
        let is_durable = !shapes_session && line.temporary_table().is_none();
        let first_line = line.sql.lines().next().unwrap_or_default();
        context.attempt.transcript.line(format_args!(
            "{}: {}",
            line.place,
            secrets::redact(first_line)
        ));
        let statement = async {
            if line.after(&["dfs"]).is_some() {
                mark.before_outside_effect().await?;
            }
            let request = Request::new(&line.sql);
            let response = connection
                .request(if is_durable { request.carrying(mark.clone()) } else { request })
                .await?;
            let is_recorded = !is_durable || response.carried || response.command == "SELECT";
            log_result(context, response).await?;
            if is_recorded { Ok(()) } else { mark.commit().await }
        };
        statement.await.map_err(|e| line.blame(e))?;
    }
    Ok(Outcome::default())
}

async fn start_session(context: &Context<'_>, session: &HiveSession) -> Result<()> {
    let connection = &context.account.connection;
    // A `hive-site.xml` has much that is about Hive's own server. What would change results is
    // still honoured or refused.
    for (key, value) in context.settings.iter().filter(|(key, _)| !key.starts_with("oozie.")) {
        match connection.set(key, value) {
            Err(error) if error.kind == ErrorKind::Invalid && connection.setting(key).is_none() => {
                context
                    .attempt
                    .transcript
                    .line(format_args!("The setting {key} is unknown, and has no effect"));
            }
            result => result?,
        }
    }
    session.settings.iter().try_for_each(|(key, value)| connection.set(key, value))?;
    session
        .variables
        .iter()
        .try_for_each(|(name, value)| connection.set(&format!("hivevar:{name}"), value))?;
    if let Some(database) = &session.database {
        connection.request(Request::generated(format!("USE {}", quote_name(database)))).await?;
    }
    Ok(())
}

/// All the statements, with those of each `source` command in its place.
async fn script(context: &Context<'_>, session: &HiveSession) -> Result<Vec<Line>> {
    let source =
        |path: &str, place: &Place| Line { sql: format!("source {path}"), place: place.clone() };
    let split = |text: &str, place: Place| {
        let is_beeline = context.attempt.kind == Kind::Hive2;
        let text = &if is_beeline { script::without_beeline_comments(text) } else { text.into() };
        let line = |part: skep_syntax::ScriptStatement| Line {
            sql: part.text.into(),
            place: place.at(place.line + part.line - 1),
        };
        skep_syntax::split(text, Quoting::Hive).into_iter().rev().map(line).collect::<Vec<_>>()
    };
    // In reverse.
    let mut pending = match (context.body.child("script"), context.body.child("query")) {
        (Some(script), _) => vec![source(&script.text, &script.place)],
        (_, query) => {
            query.map(|query| split(&query.text, query.place.clone())).unwrap_or_default()
        }
    };
    pending
        .extend(session.first_scripts.iter().rev().map(|path| source(path, &context.body.place)));
    let (mut lines, mut sourced) = (Vec::new(), 0);
    while let Some(mut line) = pending.pop() {
        let parsed = line
            .after(&["source", "add"])
            .and_then(|_| skep_syntax::parse(&line.sql, Quoting::Hive).ok());
        match parsed.map(|parsed| parsed.statement) {
            Some(Statement::Source(path)) => {
                sourced += 1;
                if sourced > MAX_SOURCED {
                    bail!(Limit, "{}: scripts are sourced over {MAX_SOURCED} times", line.place);
                }
                let path = shipped_path(context, &path);
                let bytes = context.account.bytes(&path).await.map_err(|e| line.blame(e))?;
                pending.extend(split(&script::decode(&bytes, &path)?, Place::file(&path).at(1)));
                continue;
            }
            // Oozie would have put such a file into the script's working folder.
            Some(Statement::Resource {
                action: ResourceAction::Add,
                kind: ResourceKind::File,
                paths,
            }) if !line.sql.contains("${") => {
                line.sql = "ADD FILE".into();
                for path in paths {
                    let is_relative = context.path(&path) != path;
                    let shipped = if is_relative {
                        context.account.locate(&shipped_path(context, &path)).await?.to_string()
                    } else {
                        path
                    };
                    line.sql += &format!(" {shipped}");
                }
            }
            _ => {}
        }
        lines.push(line);
    }
    Ok(lines)
}

async fn log_result(context: &Context<'_>, mut response: Response) -> Result<()> {
    let transcript = &context.attempt.transcript;
    let mut count = 0;
    while let Some(batch) = response.rows.try_next().await? {
        let shown = batch.slice(0, batch.num_rows().min(LOGGED_ROWS.saturating_sub(count)));
        let options = Options::of(&context.account.connection.context())?;
        let columns = shown.columns().iter().zip(&response.columns);
        let columns = columns
            .map(|(array, column)| print::array(array, &column.ty, &options))
            .collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = columns.iter().map(|column| column.iter()).collect();
        for _ in 0..shown.num_rows() {
            let cells = columns.iter_mut().map(|cells| cells.next().flatten().unwrap_or("NULL"));
            transcript.line(cells.collect::<Vec<_>>().join("\t"));
        }
        count += batch.num_rows();
    }
    match response.rows_written {
        Some(written) => transcript.line(format_args!("{written} rows written")),
        None if count > LOGGED_ROWS => transcript.line(format_args!("{count} rows in all")),
        None => {}
    }
    Ok(())
}
