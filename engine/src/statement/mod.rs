//! From a statement's text to its answer.

mod explain;
mod prepared;
mod session;

use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use skep_analyzer::{Analyzed, Change, Parameter};
use skep_extension::SYSTEM_DATABASE;
use skep_model::secrets::{HIDDEN, is_secret_key, scrub};
use skep_model::{Error, ErrorKind, HiveType, Result, bail};
use skep_syntax::Parsed;
use skep_syntax::ast::{AlterTable, Ddl, Statement};

use crate::context::Context;
use crate::environment::Environment;
use crate::execution::{Answer, Description};
use crate::temporary::with_visible_names;
use crate::{Monitor, Session, control, ddl, show, write};

/// How often a write is tried when other writers keep changing what it reads.
const MAX_ATTEMPTS: u32 = 20;
/// No new attempt starts after this long.
const RETRY_PERIOD: Duration = Duration::from_secs(600);

enum Command {
    Own(Parsed),
    /// With the leading words that its kind goes by.
    Extension(Box<dyn skep_extension::Statement>, String),
}

fn parse(session: &Session, text: &str) -> Result<Command> {
    let quoting = session.quoting();
    let error = match skep_syntax::parse(text, quoting) {
        Ok(Parsed { statement: Statement::Execute(name, arguments), .. }) => {
            return prepared::statement(session, &name, &arguments).map(Command::Own);
        }
        Ok(parsed) => return Ok(Command::Own(parsed)),
        Err(error) => error,
    };
    if matches!(error.kind, ErrorKind::Syntax | ErrorKind::Unsupported) {
        for parser in session.engine().extensions().all(|e| &e.statements) {
            if let Some(statement) = parser.parse(text, quoting)? {
                return Ok(Command::Extension(statement, parser.name().into()));
            }
        }
    }
    Err(error)
}

pub(crate) async fn run(
    session: Session,
    sql: String,
    parameters: Vec<Parameter>,
    monitor: Monitor,
) -> Result<Answer> {
    let text = session.substitute(&sql)?;
    let answer = run_text(session.clone(), &text, parameters, monitor).await;
    answer.map_err(|error| without_secrets(error, &session, &text))
}

/// An error may quote any part of its statement.
fn without_secrets(error: Error, session: &Session, text: &str) -> Error {
    let state = session.state();
    let values = state.variables.iter().chain(&state.environment).chain(state.settings.iter());
    let secrets = values.filter(|(key, value)| value.len() > 3 && is_secret_key(key));
    let message =
        secrets.fold(scrub(&error.message, text), |it, (_, value)| it.replace(value, HIDDEN));
    Error { message, ..error }
}

/// Whether a statement may do enough work to have to wait for a slot. One that only looks at
/// `sys` must get through when a queue is full.
fn needs_slot(session: &Session, parsed: &Parsed) -> bool {
    let database = &session.state().database;
    let mut databases = parsed.tables.iter().map(|it| it.database.as_ref().unwrap_or(database));
    match &parsed.statement {
        Statement::Load(_) | Statement::Insert(_) | Statement::CreateTableAs(..) => true,
        Statement::Ddl(ddl) => matches!(
            **ddl,
            Ddl::CreateMaterializedView(..)
                | Ddl::RebuildMaterializedView(_)
                | Ddl::Analyze { .. }
                | Ddl::Export { .. }
                | Ddl::Import(_)
                | Ddl::AlterTable { action: AlterTable::Compact, .. }
        ),
        Statement::Control(_) | Statement::Prepare(..) => false,
        _ => databases.any(|name| name != SYSTEM_DATABASE),
    }
}

async fn run_text(
    mut session: Session,
    text: &str,
    parameters: Vec<Parameter>,
    monitor: Monitor,
) -> Result<Answer> {
    let parsed = match parse(&session, text)? {
        Command::Own(parsed) => parsed,
        Command::Extension(statement, kind) => {
            monitor.record().command = "EXTENSION";
            monitor.record().objects.insert(kind);
            let batches = statement.run(session.connection()).await?;
            return Ok(Answer::rows("OK", statement.columns(), batches));
        }
    };
    monitor.record().command = command(&parsed.statement);
    if needs_slot(&session, &parsed) {
        session = session.admit(&monitor).await?;
    }
    let started = Instant::now();
    let mut attempt = 1;
    loop {
        let (tables, parameters) = (parsed.tables.clone(), parameters.clone());
        let context = Context::new(session.clone(), tables, parameters, monitor.clone()).await?;
        context.note_text(text);
        monitor.log(format!("Executing {} as {}", command(&parsed.statement), monitor.id()));
        match dispatch(&context, &parsed.statement).await {
            Err(error)
                if error.kind == ErrorKind::Conflict
                    && context.is_repeatable()
                    && attempt < MAX_ATTEMPTS
                    && started.elapsed() < RETRY_PERIOD =>
            {
                monitor.log(format!("Trying again: {}", error.message));
                let pause = rand::random_range(0..10 * u64::from(attempt));
                tokio::time::sleep(Duration::from_millis(pause)).await;
                attempt += 1;
            }
            answer => return answer.map_err(with_visible_names),
        }
    }
}

fn command(statement: &Statement) -> &'static str {
    match statement {
        Statement::Empty => "",
        Statement::Query(_) => "SELECT",
        Statement::Insert(_) => "INSERT",
        Statement::Load(_) => "LOAD",
        Statement::Update(_) => "UPDATE",
        Statement::Delete(_) => "DELETE",
        Statement::Merge(_) => "MERGE",
        Statement::CreateTableAs(..) => "CREATE TABLE AS",
        Statement::Ddl(definition) => ddl::command(definition),
        Statement::Control(control) => control::command(control),
        Statement::Show(show) => show::command(show),
        Statement::ShowSetting(_) | Statement::ShowSettings { .. } => "SHOW",
        Statement::Explain { .. } => "EXPLAIN",
        Statement::Prepare(..) => "PREPARE",
        Statement::Execute(..) => "EXECUTE",
        Statement::Use(_) => "USE",
        Statement::Set { .. } | Statement::SetTimeZone(_) => "SET",
        Statement::Reset(_) => "RESET",
        Statement::Resource { .. } => "RESOURCE",
        Statement::Dfs(_) => "DFS",
        Statement::Source(_) => "SOURCE",
        Statement::Begin => "BEGIN",
        Statement::Commit => "COMMIT",
        Statement::Rollback => "ROLLBACK",
    }
}

fn as_change(statement: &Statement) -> Option<Change<'_>> {
    match statement {
        Statement::Update(update) => Some(Change::Update(update)),
        Statement::Delete(delete) => Some(Change::Delete(delete)),
        Statement::Merge(merge) => Some(Change::Merge(merge)),
        _ => None,
    }
}

async fn dispatch(context: &Context, statement: &Statement) -> Result<Answer> {
    let command = command(statement);
    let written = |rows| Answer { rows_written: rows, ..Answer::done(command) };
    if let Some(change) = as_change(statement) {
        return Ok(written(write::change(context, change).boxed().await?));
    }
    Ok(match statement {
        Statement::Query(query) => {
            let Analyzed { plan, columns, qualifiers } =
                context.analyze(query).await?.shown(&context.query)?;
            let batches = context.stream(plan).await?;
            let context = context.clone();
            let batches = batches.map(move |batch| {
                let _keeps_the_files = &context;
                Ok(batch?)
            });
            Answer {
                command,
                columns,
                qualifiers,
                batches: Some(batches.boxed()),
                rows_written: None,
            }
        }
        Statement::Insert(insert) => written(Some(write::insert(context, insert).boxed().await?)),
        Statement::CreateTableAs(create, query) => {
            written(Some(write::create_table_as(context, create, query).boxed().await?))
        }
        Statement::Load(load) => {
            write::load(context, load).boxed().await.map(|()| written(None))?
        }
        Statement::Ddl(ddl) => ddl::run(context, ddl).boxed().await.map(|()| written(None))?,
        Statement::Control(it) => {
            control::run(context, it).boxed().await.map(|()| written(None))?
        }
        Statement::Prepare(name, text) => {
            prepared::define(context, name, text).map(|()| written(None))?
        }
        Statement::Show(show) => {
            let (columns, batch) = show::run(context, show).boxed().await?;
            Answer::rows(command, columns, vec![batch])
        }
        Statement::Explain { options, statement } => {
            let lines = explain::explain(context, options, statement).boxed().await?;
            Answer::lines(command, explain::COLUMN, lines)?
        }
        _ => {
            let lines = session::run(context, statement).boxed().await?;
            match session::column(context, statement) {
                Some(column) => Answer::lines(command, column, lines)?,
                None => Answer::done(command),
            }
        }
    })
}

pub(crate) async fn describe(
    session: Session,
    sql: String,
    mut types: Vec<Option<HiveType>>,
) -> Result<Description> {
    const MAX_PARAMETERS: usize = u16::MAX as usize;
    let plain = |columns: Vec<_>| Description {
        qualifiers: vec![None; columns.len()],
        columns,
        parameters: Vec::new(),
    };
    let text = session.substitute(&sql)?;
    let Parsed { statement, tables, parameter_count } =
        match parse(&session, &text).map_err(|error| without_secrets(error, &session, &text))? {
            Command::Own(parsed) => parsed,
            Command::Extension(statement, _) => return Ok(plain(statement.columns())),
        };
    if parameter_count > MAX_PARAMETERS {
        bail!(Limit, "A statement may have at most {MAX_PARAMETERS} parameters");
    }
    types.resize(types.len().max(parameter_count), None);
    let parameters = types.into_iter().map(|ty| Parameter { ty, text: None }).collect();
    let context = Context::new(session, tables, parameters, Monitor::default()).await?;
    context.note_text(&text);
    let needs_tables = matches!(statement, Statement::Query(_)) || parameter_count > 0;
    let environment = match needs_tables {
        true => Environment::fetch(&context).await?,
        false => Environment::empty(&context),
    };
    let analyzer = environment.analyzer();
    let one_text_column = |name| vec![skep_model::Column::new(name, HiveType::String)];
    let description = match &statement {
        Statement::Query(query) => {
            let Analyzed { columns, qualifiers, .. } =
                analyzer.query(query).map_err(with_visible_names)?;
            Description { columns, qualifiers, parameters: Vec::new() }
        }
        Statement::Show(show) => plain(show::columns(show, &context.query)),
        Statement::Explain { .. } => plain(one_text_column(explain::COLUMN)),
        _ => plain(session::column(&context, &statement).map_or_else(Vec::new, one_text_column)),
    };
    if parameter_count > 0 && !matches!(statement, Statement::Query(_)) {
        // The parameters get their types from the analysis. Where it fails, running will say why.
        _ = explain::analyze(&environment, &analyzer, &context, &statement);
    }
    Ok(Description { parameters: analyzer.parameter_types(), ..description })
}
