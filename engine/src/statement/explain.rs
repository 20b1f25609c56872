//! EXPLAIN.

use std::borrow::Cow;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use skep_analyzer::{Analyzer, Environment as _, Relation, Target};
use skep_model::secrets::redact;
use skep_model::{Result, bail};
use skep_syntax::ast::Statement;

use super::{as_change, command};
use crate::context::Context;
use crate::environment::Environment;

pub(super) const COLUMN: &str = "Explain";

/// Options that ask Hive for more or less detail about the same plan.
const DETAILS: [&str; 9] = [
    "extended",
    "vectorization",
    "only",
    "summary",
    "operator",
    "expression",
    "detail",
    "cost",
    "joincost",
];

pub(super) async fn explain(
    context: &Context,
    options: &[String],
    statement: &Statement,
) -> Result<Vec<String>> {
    let (mut logical, mut run, mut json) = (false, false, false);
    for option in options {
        match option.as_str() {
            "logical" | "cbo" => logical = true,
            "analyze" => run = true,
            "formatted" => json = true,
            detail if DETAILS.contains(&detail) => {}
            other => bail!(Unsupported, "EXPLAIN {} is not supported", other.to_uppercase()),
        }
    }
    let environment = Environment::fetch(context).await?;
    let plans = analyze(&environment, &environment.analyzer(), context, statement)?;
    let mut lines = Vec::new();
    if plans.is_empty() {
        lines.push(command(statement).to_owned());
    }
    for (title, plan) in plans {
        let text = if logical {
            plan.display_indent().to_string()
        } else {
            if run && context.hides_rows(&plan)? {
                return Err(context
                    .rights
                    .refusal("EXPLAIN ANALYZE", "all the rows that it would count"));
            }
            let planned = context.planned(plan).await?;
            let mut display = DisplayableExecutionPlan::new(planned.plan.as_ref());
            if run {
                let mut rows = execute_stream(planned.plan.clone(), context.task_context())?;
                while rows.try_next().await?.is_some() {}
                display = DisplayableExecutionPlan::with_metrics(planned.plan.as_ref());
            }
            if json { display.pgjson(false).to_string() } else { planned.lines(run).join("\n") }
        };
        // It may show the text of another's view.
        let shown = |line| if context.rights.is_admin() { Cow::from(line) } else { redact(line) };
        let title = title.filter(|_| !json);
        let indent = if title.is_some() { "  " } else { "" };
        lines.extend(title);
        lines.extend(text.lines().map(|line| format!("{indent}{}", shown(line))));
    }
    Ok(lines)
}

/// The queries within a statement, each under a line that says what its rows are for.
pub(super) fn analyze(
    environment: &Environment,
    analyzer: &Analyzer,
    context: &Context,
    statement: &Statement,
) -> Result<Vec<(Option<String>, LogicalPlan)>> {
    let database = &context.query.database;
    if let Some(change) = as_change(statement) {
        let name = change.table().resolve(database);
        let mut plans =
            vec![(Some(format!("Find files of {name}")), analyzer.touched_files(change)?)];
        if let Some(Relation::Table { provider, table }) = environment.relation(&name, true) {
            context.require_change(change, &table)?;
            let rows = analyzer.changed_rows(change, provider)?;
            plans.push((Some("Rewrite those files".into()), rows.plan));
        }
        return Ok(plans);
    }
    Ok(match statement {
        Statement::Query(query) => vec![(None, analyzer.query(query)?.plan)],
        Statement::CreateTableAs(create, query) => {
            let title = format!("Create {}", create.name.resolve(database));
            vec![(Some(title), analyzer.query(query)?.plan)]
        }
        Statement::Insert(insert) => (analyzer.insert(insert)?.into_iter())
            .map(|branch| {
                let verb = if branch.overwrite { "Overwrite" } else { "Insert into" };
                let target = match branch.target {
                    Target::Table { table, .. } => {
                        context.require_insert(&table, branch.overwrite)?;
                        crate::temporary::visible_name(&table.name).to_string()
                    }
                    Target::Directory(directory) => format!("directory {}", directory.path),
                };
                Ok((Some(format!("{verb} {target}")), branch.rows.plan))
            })
            .collect::<Result<_>>()?,
        _ => Vec::new(),
    })
}
