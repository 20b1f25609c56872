//! An import into a table: `--hive-import` and `--hcatalog-table`.

use skep_extension::{PathAccess, Request};
use skep_formats::class;
use skep_model::{
    Column, HiveType, Properties, Quoting, Result, StorageFormat, Table, TableName, bail, error,
};
use skep_syntax::ast::{self, FileFormat, Statement};
use skep_syntax::{quote_name, quote_string};

use super::shape::{Form, Shaper, TextRules};
use super::source::Source;
use super::{Finish, Plan, types};
use crate::db::position;
use crate::sqoop::{Flags, Run, merge};

/// The table that the flags name, by default after the source's.
pub(in crate::sqoop) fn table_name(run: &Run, source: Option<&str>) -> Result<TableName> {
    let flags = &run.flags;
    let own = source.map(|name| name.rsplit('.').next().unwrap_or(name));
    let name = flags.get("hcatalog-table").or(flags.get("hive-table")).or(own);
    let name =
        name.map_or_else(|| flags.required("hive-table"), Ok)?.replace('`', "").to_lowercase();
    let database = flags.get("hcatalog-database").or(flags.get("hive-database"));
    let database = database.map_or(run.connection.context().database, str::to_lowercase);
    Ok(name
        .split_once('.')
        .map_or(TableName::new(database, &name), |(database, name)| TableName::new(database, name)))
}

/// The partition columns that the flags name, each with its value if it has one.
pub(in crate::sqoop) fn partition(flags: &Flags) -> Result<Vec<(String, Option<String>)>> {
    flags.need(&["hive-partition-value"], &["hive-partition-key"])?;
    let (keys, values) = match flags.get("hive-partition-key") {
        Some(key) if !flags.has("hcatalog-partition-keys") => {
            (vec![key], Vec::from_iter(flags.get("hive-partition-value")))
        }
        _ => (flags.list("hcatalog-partition-keys"), flags.list("hcatalog-partition-values")),
    };
    if values.len() != keys.len() && !values.is_empty() {
        bail!(Invalid, "There are {} partition keys, and {} values", keys.len(), values.len());
    }
    Ok(keys
        .iter()
        .enumerate()
        .map(|(at, key)| (key.to_lowercase(), values.get(at).map(|&it| it.into())))
        .collect())
}

pub(in crate::sqoop) fn quoted(name: &TableName) -> String {
    format!("{}.{}", quote_name(&name.database), quote_name(&name.name))
}

/// A table that is to be made.
struct Definition {
    /// From ROW FORMAT on.
    clauses: String,
    format: StorageFormat,
    properties: Properties,
    /// One for each of the source's.
    columns: Vec<Column>,
}

impl Definition {
    fn of(run: &Run, source: &Source) -> Result<Self> {
        let flags = &run.flags;
        let clauses = match flags.format()? {
            _ if flags.has("hcatalog-table") => {
                flags.get("hcatalog-storage-stanza").unwrap_or("STORED AS ORC").into()
            }
            None | Some("text") => text_clauses(flags)?,
            Some(format) => format!("STORED AS {format}"),
        };
        let parsed =
            skep_syntax::parse(&format!("CREATE TABLE t {clauses}\nAS SELECT 1"), Quoting::Hive);
        let Statement::CreateTableAs(create, _) =
            parsed.map_err(|error| error.context("--hcatalog-storage-stanza"))?.statement
        else {
            bail!(Invalid, "--hcatalog-storage-stanza is not a part of CREATE TABLE");
        };
        let (ast::Format { row, file, .. }, context) = (&create.format, run.connection.context());
        let mut format = skep_formats::stored_as(
            context.setting("hive.default.fileformat").unwrap_or("textfile"),
            &context,
        )?;
        match file {
            Some(FileFormat::Named(name)) => {
                format = skep_formats::stored_as(&name.name, &context)?
            }
            Some(FileFormat::Classes { input, .. }) => format.input_format = input.clone(),
            None => {}
        }
        if let Some(row) = row.clone() {
            (format.serde, format.serde_properties) =
                (row.serde.unwrap_or(format.serde), row.properties);
        }
        let types = types::of(run, source, kind(&format))?;
        let columns = source
            .fields
            .iter()
            .zip(types)
            .map(|(field, ty)| Column::new(field.name.to_lowercase(), ty));
        Ok(Self {
            clauses,
            format,
            properties: create.properties.clone(),
            columns: columns.collect(),
        })
    }
}

/// Hive cannot read enclosed values, so those flags have no part in its tables.
fn text_clauses(flags: &Flags) -> Result<String> {
    let delimiters = flags.delimiters(false)?;
    let is_given = flags.has("fields-terminated-by") || flags.has("mysql-delimiters");
    let field = if is_given { delimiters.field.as_str() } else { "\x01" };
    if !field.is_ascii() || delimiters.line != b'\n' {
        bail!(Unsupported, r"A table's fields end with an ASCII character, and its lines with \n");
    }
    let mut properties =
        vec![("field.delim", field.to_owned()), ("serialization.format", field.into())];
    if let Some(escape) = delimiters.escape {
        properties.extend([
            ("escape.delim", char::from(escape).into()),
            ("serialization.escape.crlf", "true".into()),
        ]);
    }
    let properties: Vec<_> = properties
        .iter()
        .map(|(key, value)| format!("'{key}' = {}", quote_string(value)))
        .collect();
    Ok(format!(
        "ROW FORMAT SERDE '{}' WITH SERDEPROPERTIES ({}) STORED AS TEXTFILE",
        class::LAZY_SIMPLE_SERDE,
        properties.join(", ")
    ))
}

fn kind(format: &StorageFormat) -> &'static str {
    match format.input_format.as_str() {
        class::PARQUET_INPUT => "parquet",
        class::AVRO_INPUT => "avro",
        class::ORC_INPUT => "orc",
        _ => "text",
    }
}

/// What a table's files cannot hold in a value.
fn form(flags: &Flags, format: &StorageFormat, properties: &Properties) -> Result<Form> {
    let get =
        |key: &str| properties.get(key).or(format.serde_properties.get(key)).map(String::as_str);
    let delimiter = get("field.delim")
        .or(get("serialization.format"))
        .filter(|it| !it.is_empty())
        .unwrap_or("1");
    let escapes = get("escape.delim").is_some();
    let mut forbidden = match format.serde.as_str() {
        class::LAZY_SIMPLE_SERDE if escapes => Vec::new(),
        class::LAZY_SIMPLE_SERDE => vec![
            delimiter
                .parse::<u8>()
                .map(char::from)
                .ok()
                .or(delimiter.chars().next())
                .into_iter()
                .collect(),
        ],
        class::MULTI_DELIMIT_SERDE | class::CONTRIB_MULTI_DELIMIT_SERDE => {
            vec![delimiter.to_owned()]
        }
        class::CSV_SERDE | class::CONTRIB_REGEX_SERDE => Vec::new(),
        _ => return Ok(Form::Typed),
    };
    let escapes_lines = escapes
        && get("serialization.escape.crlf").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if format.input_format == class::TEXT_INPUT && !escapes_lines {
        forbidden.extend(["\n".into(), "\r".into()]);
    }
    let (null, given) =
        (get("serialization.null.format").unwrap_or(r"\N"), flags.delimiters(false)?);
    let in_place_of_null =
        [("null-string", given.null_string), ("null-non-string", given.null_other)].map(
            |(flag, text)| {
                Some(text).filter(|text| {
                    flags.has(flag)
                        && flags.has("hive-import")
                        && ![null, r"\N"].contains(&text.as_str())
                })
            },
        );
    Ok(Form::Text(TextRules { forbidden, null: null.into(), in_place_of_null }))
}

async fn find(run: &Run, name: &TableName) -> Result<Option<std::sync::Arc<Table>>> {
    let (table, rights) = (
        run.connection.metastore().snapshot().await?.table(name).await?,
        run.connection.rights().await?,
    );
    match table {
        Some(table) if !rights.sees(&table) => {
            Err(rights.refusal("an import", format_args!("INSERT on {name}")))
        }
        table => Ok(table),
    }
}

/// Makes the table with no rows, unless it exists.
pub(super) async fn create(run: &Run, source: &Source) -> Result<()> {
    let (flags, Definition { clauses, mut columns, .. }) =
        (&run.flags, Definition::of(run, source)?);
    let list = |columns: &[Column]| {
        columns
            .iter()
            .map(|it| format!("{} {}", quote_name(&it.name), it.ty))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let keys: Vec<_> =
        partition(flags)?.into_iter().map(|(key, _)| Column::new(key, HiveType::String)).collect();
    columns.retain(|column| keys.iter().all(|key| key.name != column.name));
    let partitioning =
        if keys.is_empty() { String::new() } else { format!("PARTITIONED BY ({})", list(&keys)) };
    let location =
        flags.get("external-table-dir").map(|path| format!("LOCATION {}", quote_string(path)));
    let sql = format!(
        "CREATE {} TABLE {} {} ({}) {partitioning} {clauses} {}",
        if location.is_some() { "EXTERNAL" } else { "" },
        if flags.has("create-hive-table") { "" } else { "IF NOT EXISTS" },
        quoted(&table_name(run, source.name.as_deref())?),
        list(&columns),
        location.unwrap_or_default(),
    );
    run.connection.request(Request::generated(sql)).await.map(drop)
}

fn request(flags: &Flags, sql: String, format: &StorageFormat) -> Result<Request> {
    let (mut request, mut settings) = (Request::generated(sql), flags.settings(kind(format))?);
    settings.insert("hive.exec.dynamic.partition.mode".into(), "nonstrict".into());
    settings.append(&mut request.settings);
    Ok(Request { settings, ..request })
}

pub(super) async fn plan(run: &Run, source: &Source, keys: Vec<usize>) -> Result<Plan> {
    let (flags, name) = (&run.flags, table_name(run, source.name.as_deref())?);
    let must_be_new = flags.has("create-hive-table") || flags.has("create-hcatalog-table");
    let replaces = flags.has("drop-and-create-hcatalog-table");
    match find(run, &name).await? {
        Some(_) if must_be_new => bail!(AlreadyExists, "Table {name} already exists"),
        Some(table) if replaces && !run.connection.rights().await?.owns(&table) => {
            bail!(Permission, "Permission denied: only its owner may drop {name}")
        }
        Some(_) if replaces => {
            // The old table stays until the new one is whole.
            let new = TableName::new(
                &name.database,
                format!("{}_sqoop_{:08x}", name.name, rand::random::<u32>()),
            );
            let afterwards = vec![
                format!("DROP TABLE {}", quoted(&name)),
                format!("ALTER TABLE {} RENAME TO {}", quoted(&new), quoted(&name)),
            ];
            Ok(Plan { afterwards, ..into_new(run, source, &new, keys)? })
        }
        Some(table) => into_existing(run, source, &table, keys).await,
        None if flags.has("hcatalog-table") && !must_be_new && !replaces => {
            Err(error!(UnknownTable, "Table not found '{name}'")
                .with_hint("give --create-hcatalog-table"))
        }
        // Its directory may have files already, which CREATE TABLE AS refuses.
        None if flags.has("external-table-dir") => {
            create(run, source).await?;
            let table = find(run, &name)
                .await?
                .ok_or_else(|| error!(Conflict, "{name} was dropped meanwhile"))?;
            Ok(Plan {
                undo: Some(format!("DROP TABLE {}", quoted(&name))),
                ..into_existing(run, source, &table, keys).await?
            })
        }
        None => into_new(run, source, &name, keys),
    }
}

fn into_new(run: &Run, source: &Source, name: &TableName, keys: Vec<usize>) -> Result<Plan> {
    let (flags, Definition { clauses, format, properties, columns }) =
        (&run.flags, Definition::of(run, source)?);
    let partition = partition(flags)?;
    let is_given = |name: &str| partition.iter().any(|(key, value)| key == name && value.is_some());
    let own = columns
        .iter()
        .enumerate()
        .filter(|(_, column)| !is_given(&column.name))
        .map(|(at, column)| (format!("c{at}"), &column.name));
    let given =
        partition.iter().filter_map(|(key, value)| Some((quote_string(value.as_ref()?), key)));
    let values: Vec<_> =
        own.chain(given).map(|(value, name)| format!("{value} AS {}", quote_name(name))).collect();
    let names: Vec<_> = partition.iter().map(|(key, _)| quote_name(key)).collect();
    let sql = format!(
        "CREATE {} TABLE {} {} {clauses}\nAS SELECT {} FROM `#bound`.source",
        if flags.has("hcatalog-external-table") { "EXTERNAL" } else { "" },
        quoted(name),
        if names.is_empty() {
            String::new()
        } else {
            format!("PARTITIONED BY ({})", names.join(", "))
        },
        values.join(", "),
    );
    Ok(Plan {
        types: columns.into_iter().map(|column| column.ty).collect(),
        shaper: Shaper::new(flags, &source.fields, keys, form(flags, &format, &properties)?),
        request: request(flags, sql, &format)?,
        finish: Finish::default(),
        afterwards: Vec::new(),
        undo: None,
    })
}

/// For each of the source's columns, its place among `wanted`, or `None` if a flag gives its value.
fn places(
    flags: &Flags,
    source: &Source,
    table: &Table,
    wanted: &[&Column],
) -> Result<Vec<Option<usize>>> {
    let place = |name: &str| position(wanted.iter().map(|column| &column.name), name);
    let names = source.fields.iter().map(|field| &field.name);
    let is_known = |name: &str| table.all_columns().any(|it| it.name == name.to_lowercase());
    let Some(stranger) = names.clone().find(|name| !is_known(name)) else {
        return Ok(names.map(|name| place(name)).collect());
    };
    // Sqoop loads a file, whose columns have only their order.
    if flags.has("hcatalog-table") || source.fields.len() > wanted.len() {
        return Err(error!(UnknownColumn, "Table {} has no column {stranger}", table.name)
            .with_hint("add it to the table, or leave it out with --columns"));
    }
    Ok((0..source.fields.len()).map(Some).collect())
}

async fn into_existing(
    run: &Run,
    source: &Source,
    table: &Table,
    keys: Vec<usize>,
) -> Result<Plan> {
    let (flags, name, given) = (&run.flags, quoted(&table.name), partition(&run.flags)?);
    if let Some((key, _)) = given
        .iter()
        .find(|(key, _)| table.partition_columns.iter().all(|column| column.name != *key))
    {
        bail!(UnknownColumn, "{key} is not a partition column of {}", table.name);
    }
    let value_of = |column: &Column| {
        given.iter().find(|(key, _)| *key == column.name).and_then(|(_, value)| value.clone())
    };
    let fixed: Vec<_> = table.partition_columns.iter().map_while(value_of).collect();
    let (fixed_columns, dynamic) = table.partition_columns.split_at(fixed.len());
    let wanted: Vec<_> = table.columns.iter().chain(dynamic).collect();
    let places = places(flags, source, table, &wanted)?;
    let mut values = Vec::new();
    for (at, column) in wanted.iter().enumerate() {
        let value = match (value_of(column), places.iter().position(|place| *place == Some(at))) {
            (Some(value), _) => quote_string(&value),
            (_, Some(from)) => format!("c{from}"),
            _ if at < table.columns.len() => "NULL".into(),
            _ => bail!(
                Invalid,
                "Neither the source nor a flag gives partition column {} a value",
                column.name
            ),
        };
        values.push(format!("{value} AS c{at}"));
    }
    let mut rows = format!("SELECT {} FROM `#bound`.source", values.join(", "));
    let equations = fixed_columns
        .iter()
        .zip(&fixed)
        .map(|(column, value)| format!("{} = {}", quote_name(&column.name), quote_string(value)));
    let equations: Vec<_> = equations.collect();
    if !keys.is_empty() {
        let Some(keys) = keys
            .iter()
            .map(|&key| places[key])
            .collect::<Option<Vec<_>>>()
            .filter(|_| dynamic.is_empty())
        else {
            bail!(
                Unsupported,
                "--merge-key needs a value for each partition column, none of which is the key"
            );
        };
        let old = format!(
            "{} WHERE true {}",
            merge::numbered(&name, wanted.iter().copied()),
            equations.iter().map(|it| format!(" AND {it}")).collect::<String>()
        );
        rows = merge::latest(&rows, &old, wanted.len(), &keys);
    }
    let overwrites = !keys.is_empty()
        || flags.has("hive-overwrite")
        || empties_table(run, table, &fixed).await?;
    let spec: Vec<_> = equations
        .into_iter()
        .chain(dynamic.iter().map(|column| quote_name(&column.name)))
        .collect();
    let spec =
        if spec.is_empty() { String::new() } else { format!("PARTITION ({})", spec.join(", ")) };
    let sql = format!(
        "INSERT {} TABLE {name} {spec} {rows}",
        if overwrites { "OVERWRITE" } else { "INTO" }
    );
    Ok(Plan {
        types: places
            .iter()
            .map(|place| place.map_or(HiveType::String, |at| wanted[at].ty.clone()))
            .collect(),
        shaper: Shaper::new(
            flags,
            &source.fields,
            keys,
            form(flags, &table.format, &table.properties)?,
        ),
        request: request(flags, sql, &table.format)?,
        finish: Finish::default(),
        afterwards: Vec::new(),
        undo: None,
    })
}

/// Whether `--delete-target-dir` is aimed at the directory that the rows go to. Any other is only
/// where Sqoop would keep them on their way.
async fn empties_table(run: &Run, table: &Table, values: &[String]) -> Result<bool> {
    let (Some(path), Some(home), true) =
        (run.flags.get("target-dir"), table.location.clone(), run.flags.has("delete-target-dir"))
    else {
        return Ok(false);
    };
    let values: Vec<_> = values.iter().cloned().map(Some).collect();
    let home = home.parse::<skep_fs::Location>()?.join(&skep_model::partition_name(
        &table.partition_columns,
        &values,
        "",
    ));
    Ok(run.connection.locate(path, PathAccess::Write).await.is_ok_and(|target| target == home))
}
