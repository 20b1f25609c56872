//! The table or query that an import reads.

use skep_model::{Result, bail};

use crate::db::{self, Dialect, Field, Link, Relation};
use crate::sqoop::Run;

pub(super) const CONDITIONS: &str = "$CONDITIONS";

pub(super) struct Source {
    pub dialect: Dialect,
    /// A table's name, as the user wrote it.
    pub name: Option<String>,
    pub rows: Rows,
    /// The columns to import.
    pub fields: Vec<Field>,
    /// Those, and the ones that `--columns` leaves out.
    pub all_fields: Vec<Field>,
}

pub(super) enum Rows {
    /// With the user's `--where`.
    Table(Relation, Option<String>),
    Query(String),
}

impl Source {
    pub async fn of(run: &Run, link: &mut dyn Link, table: Option<&str>) -> Result<Self> {
        let (rows, all_fields) = match table {
            Some(name) => {
                let (table, fields) = link.table(run.flags.schema()?, name).await?;
                let filter = run.flags.get("where").filter(|filter| !filter.trim().is_empty());
                (Rows::Table(table, filter.map(|filter| without_semicolon(filter).into())), fields)
            }
            None => {
                let query =
                    without_semicolon(run.flags.required("query")?).replace(CONDITIONS, "(1 = 1)");
                let fields = link.describe(&query).await?;
                if run.flags.has("where") || run.flags.has("columns") {
                    run.note("As in Sqoop, --where and --columns do not apply to a --query.");
                }
                (Rows::Query(query), fields)
            }
        };
        let mut fields = all_fields.clone();
        if table.is_some() && run.flags.has("columns") {
            let field = |name| Ok(all_fields[db::find(&all_fields, name)?].clone());
            fields = run.flags.list("columns").into_iter().map(field).collect::<Result<_>>()?;
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = fields.iter().find(|field| !seen.insert(field.name.to_lowercase()))
        {
            bail!(Invalid, "Two of the columns to import are named {}", repeated.name);
        }
        if fields.is_empty() {
            bail!(Invalid, "There is no column to import");
        }
        Ok(Self {
            dialect: link.dialect(),
            name: table.map(String::from),
            rows,
            fields,
            all_fields,
        })
    }

    /// The column that a flag names, perhaps after the alias of a table in the query.
    pub fn field(&self, name: &str) -> Result<&Field> {
        let bare = name.rsplit('.').next().unwrap_or(name);
        let found = db::find(&self.all_fields, name)
            .or_else(|error| db::find(&self.all_fields, bare).map_err(|_| error));
        Ok(&self.all_fields[found?])
    }

    /// The places of the columns by which new rows replace old ones. None, if they do not.
    pub fn merge_keys(&self, run: &Run) -> Result<Vec<usize>> {
        let names = run.flags.list("merge-key");
        if !names.is_empty() && (run.flags.has("append") || !run.flags.has("incremental")) {
            run.note(
                "As in Sqoop, --merge-key applies only with --incremental and without --append.",
            );
            return Ok(Vec::new());
        }
        names
            .into_iter()
            .map(|name| db::find(&self.fields, name).map_err(|error| error.context("--merge-key")))
            .collect()
    }

    /// A query of `values` over the rows that meet all the conditions.
    ///
    /// The conditions go around a user's query and not inside it, where an OR, a LIMIT or a GROUP BY
    /// would make the splits overlap. A line ends after the user's text, in case a comment ends it.
    pub fn query(&self, values: &str, conditions: &[String]) -> String {
        let (from, filter) = match &self.rows {
            Rows::Table(table, filter) => (self.dialect.table(table), filter.as_ref()),
            Rows::Query(query) => (format!("({query}\n) sqoop_query"), None),
        };
        let filter = filter.map(|filter| format!("{filter}\n"));
        let all: Vec<_> =
            filter.iter().chain(conditions).map(|condition| format!("({condition})")).collect();
        match all.is_empty() {
            true => format!("SELECT {values} FROM {from}"),
            false => format!("SELECT {values} FROM {from} WHERE {}", all.join(" AND ")),
        }
    }

    pub fn select(&self, conditions: &[String]) -> String {
        match &self.rows {
            Rows::Query(query) if conditions.is_empty() => query.clone(),
            _ => self.query(&self.dialect.names(&self.fields), conditions),
        }
    }
}

fn without_semicolon(sql: &str) -> &str {
    sql.trim_end().trim_end_matches(';')
}
