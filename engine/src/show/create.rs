//! SHOW CREATE TABLE and SHOW CREATE DATABASE.

use skep_model::{
    Column, Constraint, Database, HiveType, Properties, Quoting, Rule, Table, TableKind, TableName,
};
use skep_syntax::ast::ExprKind;
use skep_syntax::{parse_expr, quote_name, quote_string};

use super::joined;
use crate::temporary;

/// These are said by a clause of their own.
const CLAUSE_PROPERTIES: [&str; 2] = ["comment", "EXTERNAL"];

pub(super) fn database(database: &Database) -> String {
    let mut clauses = vec![format!("CREATE DATABASE {}", quote_name(&database.name))];
    clauses.extend(database.comment.iter().map(|comment| indented("COMMENT", comment)));
    clauses.push(indented("LOCATION", &database.location));
    clauses
        .extend(database.managed_location.iter().map(|place| indented("MANAGEDLOCATION", place)));
    clauses.extend(properties("WITH DBPROPERTIES (", &database.properties, ""));
    clauses.join("\n")
}

/// `qualified` is whether to name the table's database.
pub(super) fn table(table: &Table, qualified: bool) -> String {
    let visible = temporary::visible_name(&table.name);
    let name = if qualified { full_name(&visible) } else { quote_name(&visible.name) };
    let comment =
        table.properties.get("comment").map(|text| format!("COMMENT {}", quote_string(text)));
    let partition_names = names(table.partition_columns.iter().map(|column| &column.name));
    let partitioned_on =
        (!partition_names.is_empty()).then(|| format!("PARTITIONED ON ({partition_names})"));
    let mut clauses = Vec::new();
    match &table.kind {
        TableKind::View(view) => {
            clauses.push(format!("CREATE VIEW {name}"));
            let is_renamed =
                !table.all_columns().map(|column| &column.name).eq(&view.query_columns);
            if is_renamed || table.all_columns().any(|column| column.comment.is_some()) {
                let columns = table.all_columns().map(|c| quote_name(&c.name) + &column_comment(c));
                clauses.push(format!("({})", joined(columns, ", ")));
            }
            clauses.extend(comment.into_iter().chain(partitioned_on));
            return format!("{} AS {}", clauses.join(" "), view.text);
        }
        TableKind::MaterializedView(view) => {
            clauses.push(format!("CREATE MATERIALIZED VIEW {name}"));
            clauses.extend(comment.into_iter().chain(partitioned_on).chain(storage(table)));
            clauses.push(format!("AS {}", view.text));
        }
        kind => {
            let temporary = if visible == table.name { "" } else { "TEMPORARY " };
            let external = if *kind == TableKind::External { "EXTERNAL " } else { "" };
            let columns = definitions(table, &table.columns).chain(table_constraints(table));
            clauses.push(format!(
                "CREATE {temporary}{external}TABLE {name}(\n  {})",
                joined(columns, ", \n  ")
            ));
            clauses.extend(comment.into_iter().chain(layout(table)).chain(storage(table)));
        }
    }
    clauses.join("\n")
}

fn full_name(name: &TableName) -> String {
    format!("{}.{}", quote_name(&name.database), quote_name(&name.name))
}

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    joined(names.into_iter().map(|name| quote_name(name)), ", ")
}

fn indented(keyword: &str, value: &str) -> String {
    format!("{keyword}\n  {}", quote_string(value))
}

fn properties(opening: &str, properties: &Properties, trailer: &str) -> Option<String> {
    let pairs = properties
        .iter()
        .map(|(key, value)| format!("{}={}", quote_string(key), quote_string(value)));
    (!properties.is_empty()).then(|| format!("{opening}\n  {}){trailer}", joined(pairs, ", \n  ")))
}

fn column_comment(column: &Column) -> String {
    column
        .comment
        .as_ref()
        .map_or_else(String::new, |text| format!(" COMMENT {}", quote_string(text)))
}

/// A type's name with its fields' names quoted, so that it can be read back.
fn type_name(ty: &HiveType) -> String {
    match ty {
        HiveType::Array(element) => format!("array<{}>", type_name(element)),
        HiveType::Map(key, value) => format!("map<{key},{}>", type_name(value)),
        HiveType::Union(choices) => {
            format!("uniontype<{}>", joined(choices.iter().map(type_name), ","))
        }
        HiveType::Struct(fields) => {
            let fields =
                fields.iter().map(|(name, ty)| format!("{}:{}", quote_name(name), type_name(ty)));
            format!("struct<{}>", joined(fields, ","))
        }
        primitive => primitive.to_string(),
    }
}

fn is_of_one_column(constraint: &Constraint) -> bool {
    matches!(constraint.rule, Rule::NotNull | Rule::Default { .. })
}

fn definitions<'a>(table: &'a Table, columns: &'a [Column]) -> impl Iterator<Item = String> {
    columns.iter().map(|column| {
        let own = table.declared.constraints.iter();
        let own = own.filter(|own| is_of_one_column(own) && own.columns.contains(&column.name));
        let own: String = own.map(|own| format!(" {}", constraint(own))).collect();
        format!(
            "{} {}{own}{}",
            quote_name(&column.name),
            type_name(&column.ty),
            column_comment(column)
        )
    })
}

fn table_constraints(table: &Table) -> impl Iterator<Item = String> {
    table.declared.constraints.iter().filter(|own| !is_of_one_column(own)).map(constraint)
}

fn constraint(Constraint { name, rule, columns, enforced, rely }: &Constraint) -> String {
    let rule = match rule {
        Rule::PrimaryKey => format!("PRIMARY KEY ({})", names(columns)),
        Rule::Unique => format!("UNIQUE ({})", names(columns)),
        Rule::ForeignKey { parent, columns: keys } => {
            format!(
                "FOREIGN KEY ({}) REFERENCES {} ({})",
                names(columns),
                full_name(parent),
                names(keys)
            )
        }
        Rule::NotNull => "NOT NULL".into(),
        Rule::Default { expression, .. } => format!("DEFAULT {expression}"),
        Rule::Check { expression, .. } => format!("CHECK ({expression})"),
    };
    let (state, trust) =
        (if *enforced { "ENABLE" } else { "DISABLE" }, if *rely { "RELY" } else { "NORELY" });
    format!("CONSTRAINT {} {rule} {state} NOVALIDATE {trust}", quote_name(name))
}

/// Hive prints these without quotes, which only a plain name can do without.
fn key_name(name: &str) -> String {
    let is_plain =
        parse_expr(name, Quoting::Hive).is_ok_and(|expr| expr.kind == ExprKind::Name(name.into()));
    if is_plain { name.into() } else { quote_name(name) }
}

fn layout(table: &Table) -> Vec<String> {
    let mut clauses = Vec::new();
    if !table.partition_columns.is_empty() {
        let columns = joined(definitions(table, &table.partition_columns), ", \n  ");
        clauses.push(format!("PARTITIONED BY ( \n  {columns})"));
    }
    if let Some(buckets) = &table.buckets {
        clauses.push(format!(
            "CLUSTERED BY ( \n  {}) ",
            joined(buckets.columns.iter().map(|name| key_name(name)), ", \n  ")
        ));
        if !buckets.sorted_by.is_empty() {
            let keys = (buckets.sorted_by.iter())
                .map(|key| key_name(&key.name) + if key.descending { " DESC" } else { " ASC" });
            clauses.push(format!("SORTED BY ( \n  {}) ", joined(keys, ", \n  ")));
        }
        clauses.push(format!("INTO {} BUCKETS", buckets.count));
    }
    if let Some(skew) = &table.declared.skew {
        let tuple =
            |row: &Vec<String>| format!("({})", joined(row.iter().map(|v| quote_string(v)), ","));
        clauses.push(format!(
            "SKEWED BY ({})",
            joined(skew.columns.iter().map(|name| key_name(name)), ",")
        ));
        clauses.push(format!("  ON ({})", joined(skew.values.iter().map(tuple), ",")));
        clauses.extend(skew.stored_as_directories.then(|| "  STORED AS DIRECTORIES".into()));
    }
    clauses
}

fn storage(table: &Table) -> Vec<String> {
    let format = &table.format;
    let serde_properties = properties("WITH SERDEPROPERTIES ( ", &format.serde_properties, " ");
    let mut clauses = Vec::new();
    if !format.serde.is_empty() {
        clauses.push(indented("ROW FORMAT SERDE ", &format.serde) + " ");
    }
    if let Some(class) = &table.storage_handler {
        clauses.push(indented("STORED BY ", class) + " ");
        clauses.extend(serde_properties);
    } else {
        clauses.extend(serde_properties);
        clauses.push(indented("STORED AS INPUTFORMAT ", &format.input_format) + " ");
        clauses.push(indented("OUTPUTFORMAT ", &format.output_format));
    }
    clauses.extend(table.location.iter().map(|location| indented("LOCATION", location)));
    let mut shown = table.properties.clone();
    shown.retain(|key, _| !CLAUSE_PROPERTIES.contains(&key.as_str()));
    clauses.extend(properties("TBLPROPERTIES (", &shown, ""));
    clauses
}
