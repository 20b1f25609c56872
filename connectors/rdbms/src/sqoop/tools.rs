//! The tools that copy no rows: `eval`, the lists and `help`.

use skep_model::Result;

use super::flags::{TOOLS, WITHOUT_EFFECT};
use super::{Run, Tool};
use crate::db::Answer;

/// Sqoop's width of a column. A longer value is shown whole.
const WIDTH: usize = 20;

pub(super) async fn run(run: &Run) -> Result<()> {
    let mut link = run.database().await?.connect().await?;
    let lines = match run.tool {
        Tool::ListDatabases => link.databases().await?,
        Tool::ListTables => link.tables(run.flags.schema()?, false).await?,
        _ => {
            let answer = link.query(run.flags.required("query")?).await?;
            if answer.names.is_empty() {
                run.note(format!("{} row(s) updated.", answer.changed));
            }
            table(&answer)
        }
    };
    if !lines.is_empty() {
        run.output(lines.join("\n"));
    }
    Ok(())
}

/// As Sqoop draws it, which scripts cut up by its bars.
fn table(Answer { names, rows, .. }: &Answer) -> Vec<String> {
    if names.is_empty() {
        return Vec::new();
    }
    let line = |cells: Vec<&str>| {
        cells.iter().fold("| ".to_owned(), |line, cell| line + &format!("{cell:WIDTH$} | "))
    };
    let rule = "-".repeat(names.len() * (WIDTH + 3) + 1);
    let mut lines =
        vec![rule.clone(), line(names.iter().map(String::as_str).collect()), rule.clone()];
    lines.extend(
        rows.iter()
            .map(|row| line(row.iter().map(|cell| cell.as_deref().unwrap_or("(null)")).collect())),
    );
    lines.push(rule);
    lines
}

pub(super) fn help(topic: Option<Tool>) -> String {
    let Some(tool) = topic else {
        let tools = TOOLS.map(|(_, name, _, purpose)| format!("  {name:19}{purpose}\n")).concat();
        return format!(
            "usage: sqoop COMMAND [ARGS]\n\nAvailable commands:\n{tools}\nSee 'sqoop help COMMAND' for its flags."
        );
    };
    let flags: String = tool
        .flags()
        .map(|flag| format!("  --{}\n", flag.replace('=', " VALUE")).replace("--P", "-P"))
        .collect();
    let ignored = WITHOUT_EFFECT.replace('=', "").replace(' ', " --");
    format!(
        "usage: sqoop {} [-D KEY=VALUE] [--options-file FILE] FLAGS\n\n{flags}\nAccepted, with no effect: --{ignored}",
        tool.name()
    )
}
