//! `skep sql` at a terminal.

use std::collections::BTreeSet;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use skep_model::error;
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::client::Client;
use super::runner::{Runner, Source, Stop, is_quit};
use crate::events::SessionState;

const HISTORY_FILE: &str = ".skep_history";
const HISTORY_LENGTH: usize = 5000;

const HELP: &str = "\
SHOW DATABASES;  USE name;      Find and choose a database
SHOW TABLES;  DESCRIBE name;    List its tables, and a table's columns
SHOW FUNCTIONS;  DESCRIBE FUNCTION name;
SET -v;  SET key=value;         List and change settings
dfs -ls /;                      Work on files
source FILE;                    Run a script
quit";

const KEYWORDS: &str = "add all alter analyze and array as asc between bigint binary boolean \
    buckets by cascade case cast char cluster clustered collection columns comment create cross \
    cube current data database databases date decimal delete delimited desc describe directory \
    distinct distribute double drop else end except exists explain extended extensions external \
    false fields float following format formatted from full function functions group grouping \
    having if in inner inpath insert int intersect interval into is items join keys lateral left \
    like limit lines load local location map matched materialized merge msck not null on or orc \
    order outer over overwrite parquet partition partitioned partitions preceding qualify range \
    rename repair replace right rlike rollup row rows select semi serde serdeproperties set sets \
    show smallint sort source stored string struct table tables tablesample tblproperties \
    temporary terminated textfile then timestamp tinyint transform true truncate unbounded union \
    update use using values varchar view views when where window with";

pub async fn run(runner: &mut Runner<'_>) -> Result<(), Stop> {
    let broken = |cause: ReadlineError| error!(Io, "the terminal: {cause}");
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true);
    let config = config.max_history_size(HISTORY_LENGTH).map_err(broken)?.build();
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config).map_err(broken)?;
    // A shell without its history is still a shell, so errors about that file are passed over.
    let history = std::env::home_dir().unwrap_or_default().join(HISTORY_FILE);
    _ = editor.load_history(&history);
    println!(
        "Skep {}. End a statement with ;  Tab completes, Ctrl-C cancels, Ctrl-D quits. Try help",
        env!("CARGO_PKG_VERSION")
    );
    loop {
        editor.set_helper(Some(Assistant { client: runner.client, state: runner.state.clone() }));
        let prompt = format!("skep ({})> ", runner.state.database);
        let input = match block_in_place(|| editor.readline(&prompt)) {
            Ok(input) if is_quit(&input) => return Ok(()),
            Ok(input) if asks_for_help(&input) => {
                println!("{HELP}");
                continue;
            }
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(broken(cause).into()),
        };
        _ = editor.append_history(&history);
        match runner.run(&Source::unnamed(input)).await {
            Ok(()) | Err(Stop::Failed | Stop::Interrupted) => {}
            Err(stop) => return Err(stop),
        }
    }
}

/// The word itself, or a command of psql or Beeline.
fn asks_for_help(input: &str) -> bool {
    let input = input.trim().trim_end_matches(';');
    input.eq_ignore_ascii_case("help") || input.starts_with(['\\', '!', '?'])
}

struct Assistant<'a> {
    client: &'a Client,
    state: SessionState,
}

impl Helper for Assistant<'_> {}

impl Highlighter for Assistant<'_> {}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        Ok(
            match is_quit(input)
                || asks_for_help(input)
                || skep_syntax::is_complete(input, self.state.quoting)
            {
                true => ValidationResult::Valid(None),
                false => ValidationResult::Incomplete,
            },
        )
    }
}

impl Completer for Assistant<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let word = last_word(&line[..at]);
        let start = at - word.len();
        let qualifier = line[..start].strip_suffix('.').map(|text| last_word(text).to_lowercase());
        let names_in = |database: &str| {
            Handle::current().block_on(self.client.names(database)).unwrap_or_default()
        };
        let mut names = names_in(&self.state.database);
        if let Some(qualifier) = &qualifier {
            // After a dot comes a table of that database, or else a column.
            let elsewhere: BTreeSet<_> = names_in(qualifier).difference(&names).cloned().collect();
            names.retain(|name| !name.ends_with('('));
            names.extend(elsewhere);
        } else {
            let is_upper = word.chars().any(char::is_uppercase);
            let cased = |word: &str| if is_upper { word.to_uppercase() } else { word.into() };
            names.extend(KEYWORDS.split_whitespace().map(cased));
        }
        let prefix = word.to_lowercase();
        names.retain(|name| name.to_lowercase().starts_with(&prefix));
        Ok((start, names.into_iter().collect()))
    }
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()..]
}
