//! `<sqoop>` and `<distcp>`.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::Result;
use skep_oozie::action::sqoop_arguments;
use skep_rdbms::{Command, Event, Tool, expand_options_files};

use super::workspace::shipped_path;
use super::{Context, Outcome};

pub(super) async fn sqoop(context: &Context<'_>) -> Result<Outcome> {
    let rows = match context.resumed.done {
        0 => Some(run_sqoop(context).await?),
        // The import committed before the server stopped.
        _ => None,
    };
    let counters = rows.into_iter().flat_map(|rows| {
        ["MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS"].map(|name| (name.to_owned(), rows as i64))
    });
    Ok(Outcome { counters: counters.collect(), ..Outcome::default() })
}

async fn run_sqoop(context: &Context<'_>) -> Result<u64> {
    let (arguments, mut files) =
        (sqoop_arguments(context.body, &context.settings)?, HashMap::new());
    for pair in arguments.windows(2).filter(|pair| pair[0] == "--options-file").collect::<Vec<_>>()
    {
        files.insert(
            pair[1].clone(),
            context.account.bytes(&shipped_path(context, &pair[1])).await?,
        );
    }
    let command =
        Command::parse(&expand_options_files(&arguments, |path| Ok(files[path].clone()))?)?;
    if command.tool() != Tool::Import {
        context.go_outside().await?;
    }
    let transcript = context.attempt.transcript.clone();
    let report = Arc::new(move |event: Event| {
        if let Event::Output(line) | Event::Note(line) = event {
            transcript.line(line);
        }
    });
    command
        .run_carrying(
            context.account.connection.clone(),
            report,
            Some(Arc::new(context.mark(1, 0))),
        )
        .await
}

pub(super) async fn distcp(context: &Context<'_>) -> Result<Outcome> {
    let (files, transcript) = (&context.account.files, &context.attempt.transcript);
    context.go_outside().await?;
    let copied = skep_fs::dfs::distcp(files, files, &context.body.texts("arg")).await?;
    copied.failures.iter().for_each(|failure| transcript.line(failure));
    transcript.line(copied);
    Ok(Outcome::default())
}
