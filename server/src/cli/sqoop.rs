//! `skep sqoop`: Sqoop's command line, run in this process or by a server.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use reqwest::Method;
use skep_engine::SessionOptions;
use skep_model::{Result, error};
use skep_rdbms::{Command, Event, Line, ROUTE, Report, with_callers_files};

use super::target::{Remote, Target, TargetArgs};

/// How often progress is shown where there is no terminal.
const LOG_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A tool of Sqoop and its flags, such as import --connect URL --table T; `help` lists them
    #[arg(value_name = "TOOL", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub async fn run(Args { target, words }: Args) -> Result<ExitCode> {
    let words = with_callers_files(&words, ask_password)?;
    let (command, report) = (Command::parse(&words)?, console());
    if let Some(text) = command.text() {
        report(Event::Output(text));
        return Ok(ExitCode::SUCCESS);
    }
    match target.connect().await? {
        Target::Remote(remote) => run_on_server(&remote, &words, report).await?,
        Target::Local { engine, user } => {
            let session =
                engine.open_session(SessionOptions { user, protocol: "sqoop", ..<_>::default() });
            let outcome = command.run(session.connection(), report).await;
            engine.close().await;
            outcome?
        }
    };
    Ok(ExitCode::SUCCESS)
}

fn ask_password() -> Result<String> {
    match stdin().is_terminal() {
        true => Ok(rpassword::prompt_password("Enter password: ")?),
        false => Ok(stdin().lines().next().transpose()?.unwrap_or_default()),
    }
}

async fn run_on_server(remote: &Remote, words: &[String], report: Report) -> Result<u64> {
    let response = Remote::send(remote.request_at(Method::POST, ROUTE).json(words)).await?;
    let mut lines = std::pin::pin!(Remote::lines(response));
    while let Some(line) = lines.try_next().await? {
        match line {
            Line::Event(event) => report(event),
            Line::End(outcome) => return outcome,
        }
    }
    Err(error!(Io, "the server stopped before the command ended")
        .with_hint("sys.sqoop_runs says whether it took effect"))
}

fn console() -> Report {
    let (bar, logged) = (
        ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear),
        Mutex::new(Instant::now()),
    );
    Arc::new(move |event| match event {
        Event::Output(text) => _ = bar.suspend(|| writeln!(stdout(), "{text}")),
        Event::Note(text) => _ = bar.suspend(|| writeln!(stderr(), "{text}")),
        Event::Progress(progress) if !bar.is_hidden() => bar.set_message(progress.to_string()),
        Event::Progress(progress) => {
            let mut logged = logged.lock();
            if logged.elapsed() >= LOG_PERIOD {
                *logged = Instant::now();
                _ = writeln!(stderr(), "{progress}");
            }
        }
    })
}
