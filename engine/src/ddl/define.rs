//! From CREATE TABLE to a table's definition, with Hive's checks.

use skep_analyzer::FILE_NAME_COLUMN;
use skep_fs::{Location, Snapshot};
use skep_model::{
    Buckets, Column, Database, HiveType, HiveVersion, Properties, QueryContext, Result, Skew,
    StorageFormat, Table, TableKind, TableName, bail, error,
};
use skep_syntax::ast::{self, CreateTable, FileFormat, Ident};

use super::{constraint, find_database, first_repeat, selection, stamp};
use crate::context::Context;
use crate::scan::{self, POSITION_COLUMNS};

/// The longest name that Hive's metastore can hold.
const MAX_NAME_LENGTH: usize = 256;

pub(super) const EXTERNAL: &str = "EXTERNAL";
pub(super) const PURGE: &str = "external.table.purge";
pub(super) const TRANSACTIONAL: &str = "transactional";
const TRANSACTIONAL_KIND: &str = "transactional_properties";
const BUCKETING_VERSION: &str = "bucketing_version";

/// The table that `create` describes. `query_columns` are those of its AS SELECT. This may commit
/// a temporary table's hidden database, so hold no transaction.
pub(crate) async fn define_table(
    context: &Context,
    create: &CreateTable,
    query_columns: Option<&[Column]>,
) -> Result<Table> {
    define(context, create, query_columns).await.map_err(|error| error.at(create.name.position))
}

async fn define(
    context: &Context,
    create: &CreateTable,
    query_columns: Option<&[Column]>,
) -> Result<Table> {
    let mut snapshot = context.snapshot().await?;
    let name = create.name.resolve(&context.query.database);
    let mut table = blank_table(context, name)?;
    let mut database = find_database(&snapshot, &table.name.database).await?;
    if create.temporary {
        database = context.session.temporaries().database(&database.name, &table.owner).await?;
        table.name.database = database.name.clone();
        snapshot = context.snapshot().await?;
    }
    if database.properties.contains_key(skep_extension::DATABASE_HANDLER) {
        bail!(Invalid, "The tables of {} are kept elsewhere, and none can be added", database.name);
    }

    context.require_create(&table.name)?;

    let default = default_format(&context.query, create);
    table.format = storage_format(&create.format, default, &context.query)?;
    table.properties.extend(default_properties(&context.query, create));
    if context.query.version >= HiveVersion::V3 {
        table.properties.insert(BUCKETING_VERSION.into(), "2".into());
    }
    match (&create.like, query_columns) {
        (Some(model), _) => {
            let model = context.table(&snapshot, model).await?;
            // The copy would reach the same rows, with the same credentials.
            if model.storage_handler.is_some() && create.format == ast::Format::default() {
                context.require_owner(&model)?;
            }
            copy_layout(context, &mut table, &model, create)
        }
        (None, Some(columns)) => take_query_columns(&mut table, create, columns)?,
        (None, None) if !create.partition_names.is_empty() => {
            bail!(Invalid, "Partition columns need types, except in CREATE TABLE AS SELECT")
        }
        (None, None) => {
            table.columns = create.columns.clone();
            table.partition_columns = create.partition_columns.clone();
        }
    }
    table.buckets = create.buckets.clone().or(table.buckets);
    table.properties.extend(create.properties.clone());
    table.properties.extend(create.comment.clone().map(|comment| ("comment".into(), comment)));
    if create.external || table.flag(EXTERNAL) {
        table.kind = TableKind::External;
        table.properties.insert(EXTERNAL.into(), "TRUE".into());
    }
    if create.transactional {
        table.properties.insert(TRANSACTIONAL.into(), "true".into());
        if !is_orc(&table.format) {
            table.properties.entry(TRANSACTIONAL_KIND.into()).or_insert("insert_only".into());
        }
    }
    if let Some((class, _)) = &create.format.handler {
        table.storage_handler = Some(class.clone());
    }
    place(context, &snapshot, &mut table, &database, create).await?;
    if let Some(skew) = &create.skew {
        table.declared.skew = Some(define_skew(context, &table, skew)?);
    }
    check_table(&table)?;
    add_constraints(context, &snapshot, &mut table, &create.constraints).await?;
    Ok(table)
}

/// The format of a table without STORED AS.
fn default_format<'a>(query: &'a QueryContext, create: &CreateTable) -> &'a str {
    let managed = query.setting("hive.default.fileformat.managed");
    let managed = managed.filter(|name| !create.external && !name.eq_ignore_ascii_case("none"));
    managed.or(query.setting("hive.default.fileformat")).unwrap_or("textfile")
}

/// The properties that settings give to a new table.
fn default_properties(query: &QueryContext, create: &CreateTable) -> Properties {
    let listed = query.setting("hive.table.parameters.default").unwrap_or_default();
    let pairs = listed.split(',').filter_map(|pair| pair.split_once('='));
    let purges = create.external && query.flag("hive.external.table.purge.default", false);
    let pairs = pairs.chain(purges.then_some((PURGE, "true")));
    pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect()
}

/// A managed table with no columns or place yet.
pub(super) fn blank_table(context: &Context, name: TableName) -> Result<Table> {
    check_name("table", &name.name)?;
    let (owner, created) = (context.query.user.clone(), context.query.now.timestamp());
    let mut table = Table { name, owner, created, ..Table::default() };
    stamp(context, &mut table);
    Ok(table)
}

pub(super) async fn add_constraints(
    context: &Context,
    snapshot: &Snapshot,
    table: &mut Table,
    constraints: &[ast::Constraint],
) -> Result<()> {
    for written in constraints {
        let added = constraint::add(context, snapshot, table, written).await;
        added.map_err(|error| error.at(written.position))?;
    }
    Ok(())
}

/// Gives a table its directory and the columns that its SerDe dictates, unless a handler keeps it.
async fn place(
    context: &Context,
    snapshot: &Snapshot,
    table: &mut Table,
    database: &Database,
    create: &CreateTable,
) -> Result<()> {
    if let Some(class) = &table.storage_handler {
        context.extensions().storage_handler(class)?;
        if create.location.is_some() || !table.partition_columns.is_empty() {
            bail!(Invalid, "A table that is STORED BY a handler has no LOCATION and no partitions");
        }
        return Ok(());
    }
    let location = match &create.location {
        Some(text) => context.locate(text)?,
        None => default_location(database, table)?,
    };
    table.location = Some(location.into());
    // Before any file is staged there. The commit checks again.
    super::table::claim_directory(context, snapshot, table).await?;
    apply_serde(context, snapshot, table).await?;
    if !table.columns.is_empty() {
        scan::format_of(context, snapshot, table, &table.format, &table.columns).await?;
    }
    Ok(())
}

/// Some SerDes dictate a table's columns.
pub(super) async fn apply_serde(
    context: &Context,
    snapshot: &Snapshot,
    table: &mut Table,
) -> Result<()> {
    let properties = scan::properties_of(context, snapshot, table, &table.format).await?;
    table.columns = skep_formats::serde_columns(&table.format, &properties, &table.columns)?;
    Ok(())
}

/// LIKE copies how rows are kept, and none of the properties that describe one table's contents.
fn copy_layout(context: &Context, table: &mut Table, model: &Table, create: &CreateTable) {
    table.columns = model.columns.clone();
    table.partition_columns = model.partition_columns.clone();
    table.buckets = model.buckets.clone();
    table.declared.skew = model.declared.skew.clone();
    if model.is_view() || create.format != ast::Format::default() {
        return;
    }
    table.format = model.format.clone();
    table.storage_handler = model.storage_handler.clone();
    let listed = context.query.setting("hive.ddl.createtablelike.properties.whitelist");
    let is_kept = |key: &str| {
        ["avro.schema.", "orc.", "parquet.", "serialization."].iter().any(|of| key.starts_with(of))
            || listed.is_some_and(|listed| listed.split(',').any(|name| name.trim() == key))
    };
    let kept = model.properties.iter().filter(|(key, _)| is_kept(key));
    table.properties.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
}

fn take_query_columns(table: &mut Table, create: &CreateTable, columns: &[Column]) -> Result<()> {
    if !create.columns.is_empty() || !create.partition_columns.is_empty() {
        bail!(Invalid, "CREATE TABLE AS SELECT takes its columns from the query, not from a list");
    }
    if let Some(column) = columns.iter().find(|column| holds_void(&column.ty)) {
        let error = error!(Invalid, "Column {} would be of type {}", column.name, column.ty);
        return Err(error.with_hint("CAST the NULL to a type"));
    }
    table.columns = with_distinct_names(columns.to_vec());
    for Ident { name, position } in &create.partition_names {
        let index = column_index(&table.columns, name).map_err(|error| error.at(*position))?;
        table.partition_columns.push(table.columns.remove(index));
    }
    Ok(())
}

/// A name such as `_c1` that a query gives twice, once by an alias, becomes `_c10` the second time.
pub(super) fn with_distinct_names(mut columns: Vec<Column>) -> Vec<Column> {
    let mut seen = std::collections::HashSet::new();
    for column in columns.iter_mut().filter(|column| column.name.starts_with("_c")) {
        while !seen.insert(column.name.clone()) {
            column.name.push('0');
        }
    }
    columns
}

fn holds_void(ty: &HiveType) -> bool {
    match ty {
        HiveType::Array(element) => holds_void(element),
        HiveType::Map(key, value) => holds_void(key) || holds_void(value),
        HiveType::Struct(fields) => fields.iter().any(|(_, ty)| holds_void(ty)),
        HiveType::Union(choices) => choices.iter().any(holds_void),
        _ => *ty == HiveType::Void,
    }
}

/// The classes and SerDe properties that ROW FORMAT, STORED AS and STORED BY stand for.
pub(crate) fn storage_format(
    format: &ast::Format,
    default: &str,
    context: &QueryContext,
) -> Result<StorageFormat> {
    let mut storage = match &format.file {
        Some(file) => file_format(file, context)?,
        None if format.handler.is_some() => StorageFormat::default(),
        None => skep_formats::stored_as(default, context)?,
    };
    if let Some(row) = &format.row {
        storage.serde = row.serde.clone().unwrap_or(storage.serde);
        storage.serde_properties.extend(row.properties.clone());
    }
    if let Some((_, properties)) = &format.handler {
        storage.serde_properties.extend(properties.clone());
    }
    Ok(storage)
}

pub(super) fn file_format(file: &FileFormat, context: &QueryContext) -> Result<StorageFormat> {
    match file {
        FileFormat::Named(Ident { name, position }) => {
            skep_formats::stored_as(name, context).map_err(|error| error.at(*position))
        }
        FileFormat::Classes { input, output, serde } => Ok(StorageFormat {
            serde: serde.clone().unwrap_or(skep_formats::stored_as("textfile", context)?.serde),
            input_format: input.clone(),
            output_format: output.clone(),
            serde_properties: Properties::new(),
        }),
    }
}

pub(super) fn is_orc(format: &StorageFormat) -> bool {
    format.input_format == skep_formats::class::ORC_INPUT
}

pub(super) fn define_skew(context: &Context, table: &Table, skew: &ast::Skew) -> Result<Skew> {
    let columns: Vec<_> = skew.columns.iter().map(|column| column.name.clone()).collect();
    let mut values = Vec::new();
    for row in &skew.values {
        if row.len() != columns.len() {
            bail!(Invalid, "Each skewed value of {} needs {} parts", table.name, columns.len());
        }
        let text = |expr| Ok(selection::text_of(context, expr)?.unwrap_or_else(|| "NULL".into()));
        values.push(row.iter().map(text).collect::<Result<_>>()?);
    }
    Ok(Skew { columns, values, stored_as_directories: skew.stored_as_directories })
}

/// What must hold of a table after every CREATE and ALTER.
pub(super) fn check_table(table: &Table) -> Result<()> {
    if table.columns.is_empty() && table.storage_handler.is_none() {
        bail!(Invalid, "{} needs a column that is not a partition column", table.name);
    }
    check_columns(&table.columns, &table.partition_columns)?;
    let is_virtual = |name: &str| name == FILE_NAME_COLUMN || POSITION_COLUMNS.contains(&name);
    let mut names = table.all_columns().map(|column| &column.name);
    if let Some(name) = names.find(|name| is_virtual(name)).filter(|_| !table.is_view()) {
        return Err(error!(Invalid, "{name} is the name of a virtual column")
            .with_hint("give the column another name"));
    }
    if let Some(Buckets { columns, sorted_by, .. }) = &table.buckets {
        check_key(table, "CLUSTERED BY", columns.iter())?;
        check_key(table, "SORTED BY", sorted_by.iter().map(|column| &column.name))?;
    }
    if let Some(skew) = &table.declared.skew {
        check_key(table, "SKEWED BY", skew.columns.iter())?;
    }
    if table.flag(TRANSACTIONAL) {
        let kind = table.properties.get(TRANSACTIONAL_KIND);
        if table.kind == TableKind::External {
            bail!(Invalid, "{} is external, so it cannot be transactional", table.name);
        }
        if !is_orc(&table.format) && kind.is_none_or(|kind| kind.to_lowercase() != "insert_only") {
            let error = error!(Invalid, "Transactional table {} must be stored as ORC", table.name);
            return Err(error.with_hint("UPDATE, DELETE and MERGE do not need this property"));
        }
    }
    Ok(())
}

pub(super) fn check_columns(columns: &[Column], partition_columns: &[Column]) -> Result<()> {
    let all = || columns.iter().chain(partition_columns).map(|column| &column.name);
    if let Some(name) = first_repeat(all()) {
        bail!(Invalid, "Duplicate column name: {name}");
    }
    if let Some(name) = all().find(|name| name.contains(['.', ':'])) {
        bail!(Invalid, "The column name {name} cannot hold a dot or a colon");
    }
    match partition_columns.iter().find(|column| column.ty.is_nested()) {
        Some(Column { name, ty, .. }) => {
            bail!(Invalid, "Partition column {name} must be of a primitive type, not {ty}")
        }
        None => Ok(()),
    }
}

fn check_key<'a>(
    table: &Table,
    clause: &str,
    names: impl Iterator<Item = &'a String> + Clone,
) -> Result<()> {
    if let Some(name) = first_repeat(names.clone()) {
        bail!(Invalid, "{clause} names {name} twice");
    }
    for name in names {
        column_index(&table.columns, name).map_err(|error| error.context(clause))?;
    }
    Ok(())
}

pub(super) fn column_index(columns: &[Column], name: &str) -> Result<usize> {
    let index = columns.iter().position(|column| column.name == name);
    index.ok_or_else(|| error!(UnknownColumn, "Invalid column reference {name}"))
}

pub(super) fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|ch: char| ch == '.' || ch.is_control()) {
        bail!(Invalid, "{name:?} is not a valid {kind} name");
    }
    if name.chars().count() > MAX_NAME_LENGTH {
        bail!(Limit, "A {kind} name cannot be longer than {MAX_NAME_LENGTH} characters");
    }
    Ok(())
}

/// A name as one part of a path. Like Hive, it writes an unusual character as `-CODE-`.
pub(super) fn directory_name(name: &str) -> String {
    let encode = |ch: char| match ch.is_alphanumeric() || ch == '_' {
        true => ch.to_string(),
        false => format!("-{}-", u32::from(ch)),
    };
    name.chars().map(encode).collect()
}

/// Where a table lies that has no LOCATION of its own.
pub(super) fn default_location(database: &Database, table: &Table) -> Result<Location> {
    let managed = database.managed_location.as_ref().filter(|_| table.kind != TableKind::External);
    let directory: Location = managed.unwrap_or(&database.location).parse()?;
    Ok(directory.join(&directory_name(&table.name.name)))
}
