//! DESCRIBE of tables, columns, databases and functions.

use chrono::DateTime;
use skep_expr::Zone;
use skep_fs::Snapshot;
use skep_model::secrets::redact_properties;
use skep_model::{
    Column, Constraint, Database, HiveType, HiveVersion, Partition, Privilege, Properties, Result,
    Rule, StorageFormat, Table, TableKind, error,
};
use skep_syntax::ast::{Describe, Detail};
use skep_syntax::quote_string;

use super::summary;
use super::{Row, java_list, java_map, joined, lines, row};
use crate::context::Context;
use crate::ddl::Functions;
use crate::ddl::selection::Selection;
use crate::ddl::statistics::{self, ACCURATE, Subject};
use crate::partitions::default_name;
use crate::temporary::visible_name;

/// The width that Hive pads cells to.
const CELL: usize = 20;

/// What DESCRIBE of one column gives as its comment.
const COMMENT: &str = "from deserializer";

pub(super) fn padded(text: &str) -> String {
    format!("{text:CELL$}")
}

/// As it would stand in a Java string.
fn escaped(value: &str) -> String {
    let quoted = quote_string(value).replace("\\'", "'").replace("\\;", ";").replace('"', "\\\"");
    quoted[1..quoted.len() - 1].into()
}

/// Rows in the making.
struct Page<'a> {
    context: &'a Context,
    rows: Vec<Row>,
}

pub(super) async fn table(
    context: &Context,
    snapshot: &Snapshot,
    describe: &Describe,
) -> Result<Vec<Row>> {
    let table = super::without_secrets(context, &*context.table(snapshot, &describe.table).await?);
    // A partition's values and a column's statistics tell of the rows.
    let shows_statistics = describe.detail == Detail::Formatted && !describe.column.is_empty();
    if shows_statistics || !describe.partition.is_empty() {
        context.require_whole(&[Privilege::Select], &table)?;
    }
    let mut partition = match describe.partition.is_empty() {
        true => None,
        false => Some(Selection::of(context, &table, &describe.partition)?.one(snapshot).await?),
    };
    partition.iter_mut().for_each(|it| redact_properties(&mut it.format.serde_properties));
    let subject = Subject { table: &table, partition: partition.as_ref() };
    let mut page = Page { context, rows: Vec::new() };
    if !describe.column.is_empty() {
        page.column(snapshot, subject, describe).await?;
        return Ok(page.rows);
    }

    let is_formatted = describe.detail == Detail::Formatted;
    let separately = context.query.flag("hive.display.partition.cols.separately", true);
    if is_formatted && (context.is_command_line() || context.query.version < HiveVersion::V4) {
        page.column_header();
    }
    page.columns(subject.columns());
    if !is_formatted || !separately {
        page.columns(&table.partition_columns);
    }
    if separately && !table.partition_columns.is_empty() {
        page.heading("# Partition Information");
        page.column_header();
        page.columns(&table.partition_columns);
    }
    if describe.detail != Detail::Plain {
        let parameters = subject.parameters(snapshot, context.query.version).await?;
        match is_formatted {
            true => page.details(subject, &parameters)?,
            false => {
                page.rows.extend([row([""]), summary::as_thrift(context, subject, &parameters)])
            }
        }
    }
    Ok(page.rows)
}

/// The type at a path such as `a.b.$elem$`.
fn type_at(columns: &[Column], path: &[String]) -> Option<HiveType> {
    let first = &columns.iter().find(|column| column.name == path[0])?.ty;
    let ty = path[1..].iter().try_fold(first, |ty, step| match (ty, step.as_str()) {
        (HiveType::Array(inner), "$elem$")
        | (HiveType::Map(inner, _), "$key$")
        | (HiveType::Map(_, inner), "$value$") => Some(&**inner),
        (HiveType::Struct(fields), _) => {
            fields.iter().find(|(name, _)| name == step).map(|(_, ty)| ty)
        }
        _ => None,
    });
    ty.cloned()
}

impl Page<'_> {
    /// Hive pads these on its command line, and not for its server's clients.
    fn cells(&mut self, cells: &[&str]) {
        let pad = |cell: &&str| {
            if self.context.is_command_line() { padded(cell) } else { (*cell).into() }
        };
        self.rows.push(cells.iter().map(pad).collect());
    }

    fn columns(&mut self, columns: &[Column]) {
        for Column { name, ty, comment } in columns {
            let comment = comment.as_deref().unwrap_or_default();
            let mut lines = match self.context.is_command_line() {
                true => comment.lines().collect(),
                false => vec![comment],
            };
            lines.resize(lines.len().max(1), "");
            let ty = ty.to_string();
            self.cells(&[name, &ty, lines[0]]);
            lines[1..].iter().for_each(|line| self.cells(&["", "", line]));
        }
    }

    fn column_header(&mut self) {
        let is_padded = self.context.is_command_line();
        let first = format!("# {}", if is_padded { padded("col_name") } else { "col_name".into() });
        self.cells(&[&first, "data_type", "comment"]);
        if self.context.query.version == HiveVersion::V2 {
            self.rows.push(row([""]));
        }
    }

    fn heading(&mut self, title: &str) {
        self.rows.extend([row([""]), row([title])]);
    }

    fn field(&mut self, label: &str, value: impl AsRef<str>) {
        let mut lines = value.as_ref().lines();
        self.rows.push(vec![padded(label), padded(lines.next().unwrap_or_default())]);
        self.rows.extend(lines.map(|line| vec![String::new(), padded(""), padded(line)]));
    }

    fn parameters(&mut self, title: &str, parameters: &Properties) {
        self.rows.extend((!parameters.is_empty()).then(|| row([title])));
        for (key, value) in parameters {
            self.rows.push(vec![String::new(), padded(key), padded(&escaped(value))]);
        }
    }

    async fn column(
        &mut self,
        snapshot: &Snapshot,
        subject: Subject<'_>,
        describe: &Describe,
    ) -> Result<()> {
        let path = &describe.column;
        let all = [subject.columns(), &subject.table.partition_columns].concat();
        let ty = type_at(&all, path).ok_or_else(|| {
            let error =
                error!(UnknownColumn, "{} has no column {}", subject.table.name, path.join("."));
            error.at(describe.table.position)
        })?;
        let name = &path[path.len() - 1];
        let known = subject.statistics(snapshot).await?;
        if describe.detail == Detail::Formatted {
            self.column_statistics(name, &ty, known.columns.get(&path.join(".")));
        } else {
            let fields =
                if let HiveType::Struct(fields) = ty { fields } else { vec![(name.clone(), ty)] };
            fields.iter().for_each(|(name, ty)| self.cells(&[name, &ty.to_string(), COMMENT]));
        }
        let accuracy = subject.accuracy(&known, self.context.query.version);
        if let Some(text) = accuracy.filter(|_| subject.table.partition_columns.is_empty()) {
            self.cells(&[ACCURATE, &escaped(&text)]);
        }
        Ok(())
    }

    fn column_statistics(&mut self, name: &str, ty: &HiveType, values: Option<&Properties>) {
        self.cells(&["col_name", name]);
        self.cells(&["data_type", &ty.to_string()]);
        for label in statistics::column_labels().chain(["bit_vector"]) {
            self.cells(&[
                label,
                values.and_then(|values| values.get(label)).map_or("", |value| value),
            ]);
        }
        self.cells(&["comment", COMMENT]);
    }

    /// As `java.util.Date` prints.
    fn time(&self, seconds: i64) -> Result<String> {
        const LAYOUT: &str = "%a %b %d %H:%M:%S %Z %Y";
        let instant = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
        Ok(match Zone::of(&self.context.query)? {
            Zone::Named(zone) => instant.with_timezone(&zone).format(LAYOUT).to_string(),
            Zone::Fixed(_) => instant.format(LAYOUT).to_string(),
        })
    }

    fn details(&mut self, subject: Subject, parameters: &Properties) -> Result<()> {
        let table = subject.table;
        match subject.partition {
            Some(partition) => self.partition_details(table, partition)?,
            None => self.table_details(table)?,
        }
        let title =
            if subject.partition.is_some() { "Partition Parameters:" } else { "Table Parameters:" };
        self.parameters(title, parameters);
        self.storage(table, subject.format());
        if let TableKind::View(view) | TableKind::MaterializedView(view) = &table.kind {
            self.heading(if table.is_view() {
                "# View Information"
            } else {
                "# Materialized View Information"
            });
            let labels = match self.context.query.version {
                HiveVersion::V4 => ["Original Query:", "Expanded Query:"],
                _ => ["View Original Text:", "View Expanded Text:"],
            };
            labels.into_iter().for_each(|label| self.field(label, &view.text));
        }
        self.constraints(table);
        Ok(())
    }

    fn table_details(&mut self, table: &Table) -> Result<()> {
        self.heading("# Detailed Table Information");
        self.field("Database:", visible_name(&table.name).database);
        if self.context.query.version >= HiveVersion::V3 {
            self.field("OwnerType:", table.access.owner_kind.to_string());
        }
        self.field("Owner:", &table.owner);
        self.field("CreateTime:", self.time(table.created)?);
        self.field("LastAccessTime:", "UNKNOWN");
        self.field("Retention:", "0");
        table.location.iter().for_each(|location| self.field("Location:", location));
        self.field("Table Type:", table.type_name());
        Ok(())
    }

    fn partition_details(&mut self, table: &Table, partition: &Partition) -> Result<()> {
        let default = default_name(&self.context.query);
        self.heading("# Detailed Partition Information");
        self.field(
            "Partition Value:",
            java_list(partition.values.iter().map(|v| v.as_deref().unwrap_or(default))),
        );
        self.field("Database:", visible_name(&table.name).database);
        self.field("Table:", &table.name.name);
        self.field("CreateTime:", self.time(partition.created)?);
        self.field("LastAccessTime:", "UNKNOWN");
        self.field("Location:", &partition.location);
        Ok(())
    }

    fn storage(&mut self, table: &Table, format: &StorageFormat) {
        let buckets = summary::BucketTexts::of(table);
        self.heading("# Storage Information");
        self.field("SerDe Library:", summary::or_null(&format.serde));
        self.field("InputFormat:", summary::or_null(&format.input_format));
        self.field("OutputFormat:", summary::or_null(&format.output_format));
        self.field("Compressed:", "No");
        self.field("Num Buckets:", buckets.count);
        self.field("Bucket Columns:", buckets.columns);
        self.field("Sort Columns:", buckets.order);
        if let Some(skew) = &table.declared.skew {
            if skew.stored_as_directories {
                self.field("Stored As SubDirectories:", "Yes");
            }
            self.field("Skewed Columns:", java_list(&skew.columns));
            self.field("Skewed Values:", java_list(skew.values.iter().map(java_list)));
        }
        self.parameters("Storage Desc Params:", &summary::serde_parameters(format));
    }

    fn constraints(&mut self, table: &Table) {
        let mut constraints: Vec<_> = table.declared.constraints.iter().collect();
        constraints.sort_by_key(|constraint| section(&constraint.rule));
        if !constraints.is_empty() {
            self.heading("# Constraints");
        }
        for group in constraints.chunk_by(|a, b| section(&a.rule) == section(&b.rule)) {
            self.heading(section(&group[0].rule).1);
            self.field("Table:", visible_name(&table.name).to_string());
            group.iter().for_each(|constraint| self.constraint(constraint));
        }
    }

    fn constraint(&mut self, Constraint { name, rule, columns, .. }: &Constraint) {
        self.field("Constraint Name:", name);
        if let Rule::Check { expression, .. } = rule {
            let column = columns.first().map_or("null", |column| column);
            self.rows
                .push(vec![format!("Column Name:{column}"), format!("Check Value:{expression}")]);
        }
        for (index, column) in columns.iter().enumerate() {
            let (named, sequence) =
                (format!("Column Name:{column}"), format!("Key Sequence:{}", index + 1));
            match rule {
                Rule::PrimaryKey | Rule::NotNull => self.field("Column Name:", column),
                Rule::Unique => self.rows.push(vec![named, sequence]),
                Rule::ForeignKey { parent, columns } => {
                    self.rows.push(vec![
                        format!("Parent Column Name:{parent}.{}", columns[index]),
                        named,
                        sequence,
                    ]);
                }
                Rule::Default { expression, .. } => {
                    self.rows.push(vec![named, format!("Default Value:{expression}")])
                }
                Rule::Check { .. } => {}
            }
        }
        self.rows.extend((*rule != Rule::PrimaryKey).then(|| row([""])));
    }
}

/// The place and title of a kind of constraint.
fn section(rule: &Rule) -> (u8, &'static str) {
    match rule {
        Rule::PrimaryKey => (0, "# Primary Key"),
        Rule::ForeignKey { .. } => (1, "# Foreign Keys"),
        Rule::Unique => (2, "# Unique Constraints"),
        Rule::NotNull => (3, "# Not Null Constraints"),
        Rule::Default { .. } => (4, "# Default Constraints"),
        Rule::Check { .. } => (5, "# Check Constraints"),
    }
}

pub(super) fn database(context: &Context, database: &Database, extended: bool) -> Vec<Row> {
    let Database { name, comment, location, managed_location, owner, properties, .. } = database;
    let (comment, managed) =
        (comment.as_deref().unwrap_or_default(), managed_location.as_deref().unwrap_or_default());
    let properties =
        if extended && !properties.is_empty() { java_map(properties) } else { String::new() };
    vec![match context.query.version {
        HiveVersion::V4 => row([
            name,
            comment,
            location,
            managed,
            owner,
            &database.access.owner_kind.to_string(),
            "",
            "",
            &properties,
        ]),
        _ => row([
            name,
            comment,
            location,
            owner,
            &database.access.owner_kind.to_string(),
            &properties,
        ]),
    }]
}

pub(super) async fn function(
    context: &Context,
    snapshot: &Snapshot,
    name: &str,
    extended: bool,
) -> Result<Vec<Row>> {
    let functions = Functions::fetch(context, snapshot).await?;
    let as_macro = context.session.state().macros.get(name).cloned();
    let (summary, details) = if let Some(definition) = as_macro {
        let parameters = definition.parameters.iter().map(|p| format!("{} {}", p.name, p.ty));
        (
            format!("{name}({}) - A macro.", joined(parameters, ", ")),
            "Function type:TEMPORARY".into(),
        )
    } else if let Some(class) = functions.class_of(name, &context.query.database, true) {
        let is_temporary = context.session.state().functions.contains_key(name);
        let kind = if is_temporary { "TEMPORARY" } else { "PERSISTENT" };
        let summary = format!("There is no documentation for function '{name}'");
        (summary, format!("Function class:{class}\nFunction type:{kind}"))
    } else if let Some(function) = skep_functions::lookup(name) {
        let synonyms = joined(function.names().filter(|other| *other != name), ", ");
        let synonyms =
            if synonyms.is_empty() { synonyms } else { format!("Synonyms: {synonyms}\n") };
        (
            format!("{} - {}", function.usage, function.description),
            synonyms + "Function type:BUILTIN",
        )
    } else {
        (format!("Function '{name}' does not exist."), String::new())
    };
    Ok(lines(&if extended { format!("{summary}\n{details}") } else { summary }))
}
