//! The metadata calls, with the columns that JDBC's `DatabaseMetaData` specifies.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use regex::{Regex, RegexBuilder};
use skep_engine::{ResultSet, Session};
use skep_model::{
    Column, Constraint, HiveType, MAX_PRECISION, Result, Rule, Table, TableKind, TableName, error,
};

use super::calls::text;
use super::thrift::{Struct, Value};

/// Numbered as in `TOperationType`, which calls the last two UNKNOWN.
#[derive(Clone, Copy)]
pub enum MetadataCall {
    TypeInfo = 1,
    Catalogs,
    Schemas,
    Tables,
    TableTypes,
    Columns,
    Functions,
    PrimaryKeys,
    CrossReference,
}

impl MetadataCall {
    pub fn named(method: &str) -> Option<Self> {
        Some(match method {
            "GetTypeInfo" => Self::TypeInfo,
            "GetCatalogs" => Self::Catalogs,
            "GetSchemas" => Self::Schemas,
            "GetTables" => Self::Tables,
            "GetTableTypes" => Self::TableTypes,
            "GetColumns" => Self::Columns,
            "GetFunctions" => Self::Functions,
            "GetPrimaryKeys" => Self::PrimaryKeys,
            "GetCrossReference" => Self::CrossReference,
            _ => return None,
        })
    }

    pub async fn run(self, session: &Session, request: &Struct) -> Result<ResultSet> {
        let pattern = |id| Pattern::new(text(request, id)?);
        let name = |id| Pattern::exactly(text(request, id)?);
        match self {
            Self::TypeInfo => type_info(),
            Self::Catalogs => catalogs(),
            Self::Schemas => schemas(session, &pattern(3)?).await,
            Self::Tables => {
                let types: Vec<_> = request.list(5).iter().filter_map(Value::as_bytes).collect();
                tables(session, &pattern(3)?, &pattern(4)?, &types).await
            }
            Self::TableTypes => table_types(),
            Self::Columns => columns(session, &pattern(3)?, &pattern(4)?, &pattern(5)?).await,
            Self::Functions => functions(&pattern(4)?),
            Self::PrimaryKeys => primary_keys(session, &name(3)?, &name(4)?).await,
            Self::CrossReference => {
                cross_reference(session, [name(3)?, name(4)?], [name(6)?, name(7)?]).await
            }
        }
    }
}

type Row = Vec<Option<String>>;

/// A row of values that print, where `NULL` stands for itself.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$(Cell::text($cell)),+] };
}

const NULL: Option<&str> = None;

trait Cell {
    fn text(self) -> Option<String>;
}

macro_rules! cells {
    ($($ty:ty),+) => {$(
        impl Cell for $ty {
            fn text(self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )+};
}
cells!(&str, &String, i32, bool);

impl<T: Cell> Cell for Option<T> {
    fn text(self) -> Option<String> {
        self?.text()
    }
}

/// `layout` lists the columns, each as `NAME` for a string or as `NAME:type`. A short row ends in
/// NULLs.
pub fn result(layout: &str, rows: Vec<Row>) -> Result<ResultSet> {
    let (mut columns, mut arrays) = (Vec::new(), Vec::new());
    for (index, column) in layout.split_whitespace().enumerate() {
        let (name, ty) = column.split_once(':').unwrap_or((column, "string"));
        let column = Column::new(name, ty.parse()?);
        let texts: StringViewArray = rows.iter().map(|row| row.get(index)?.as_deref()).collect();
        arrays.push(arrow::compute::cast(&texts, &column.ty.to_arrow())?);
        columns.push(column);
    }
    let batch = RecordBatch::try_new(Column::schema(&columns), arrays)?;
    Ok(ResultSet { columns, batches: vec![batch] })
}

/// A JDBC search pattern. Like Hive, it also takes `*`, `.*` and `|`, which some clients send.
struct Pattern(Regex);

impl Pattern {
    fn new(pattern: Option<&str>) -> Result<Self> {
        let pattern = pattern.filter(|pattern| !pattern.is_empty()).unwrap_or("%");
        let mut regex = String::new();
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '.' if characters.peek() == Some(&'*') => {}
                '%' | '*' => regex += ".*",
                '_' => regex += ".",
                '|' => regex += "|",
                '\\' => regex += &regex::escape(&characters.next().unwrap_or('\\').to_string()),
                plain => regex += &regex::escape(&plain.to_string()),
            }
        }
        let regex = RegexBuilder::new(&format!("(?s)^(?:{regex})$")).case_insensitive(true).build();
        regex.map(Self).map_err(|_| error!(Limit, "The search pattern is too long"))
    }

    /// Matches this name alone, or with none, any.
    fn exactly(name: Option<&str>) -> Result<Self> {
        let escaped = name.map(|name| name.chars().flat_map(|c| ['\\', c]).collect::<String>());
        Self::new(escaped.as_deref())
    }

    fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

fn catalogs() -> Result<ResultSet> {
    result("TABLE_CAT", Vec::new())
}

async fn databases(session: &Session, pattern: &Pattern) -> Result<Vec<String>> {
    let mut names = session.databases().await?;
    names.retain(|name| pattern.matches(name));
    Ok(names)
}

async fn find_tables(
    session: &Session,
    schema: &Pattern,
    name: &Pattern,
) -> Result<Vec<Arc<Table>>> {
    let mut found = Vec::new();
    for database in databases(session, schema).await? {
        let tables = session.tables(&database).await?;
        found.extend(tables.into_iter().filter(|table| name.matches(&table.name.name)));
    }
    Ok(found)
}

async fn schemas(session: &Session, pattern: &Pattern) -> Result<ResultSet> {
    let names = databases(session, pattern).await?;
    result("TABLE_SCHEM TABLE_CATALOG", names.iter().map(|name| row![name, ""]).collect())
}

fn table_types() -> Result<ResultSet> {
    result("TABLE_TYPE", vec![row!["TABLE"], row!["VIEW"], row!["MATERIALIZED_VIEW"]])
}

/// The type that JDBC knows, then the metastore's.
fn type_names(table: &Table) -> [&'static str; 2] {
    match table.kind {
        TableKind::Managed => ["TABLE", "MANAGED_TABLE"],
        TableKind::External => ["TABLE", "EXTERNAL_TABLE"],
        TableKind::View(_) => ["VIEW", "VIRTUAL_VIEW"],
        TableKind::MaterializedView(_) => ["MATERIALIZED_VIEW"; 2],
    }
}

async fn tables(
    session: &Session,
    schema: &Pattern,
    name: &Pattern,
    types: &[&[u8]],
) -> Result<ResultSet> {
    let wanted = |name: &str| types.iter().any(|ty| ty.eq_ignore_ascii_case(name.as_bytes()));
    let mut tables = find_tables(session, schema, name).await?;
    tables.sort_by_key(|table| type_names(table)[0]);
    let rows = (tables.iter())
        .filter(|table| types.is_empty() || type_names(table).into_iter().any(wanted))
        .map(|table| {
            let comment = table.properties.get("comment");
            row!["", &table.name.database, &table.name.name, type_names(table)[0], comment]
        });
    let layout = "TABLE_CAT TABLE_SCHEM TABLE_NAME TABLE_TYPE REMARKS TYPE_CAT TYPE_SCHEM \
        TYPE_NAME SELF_REFERENCING_COL_NAME REF_GENERATION";
    result(layout, rows.collect())
}

/// A type's code in `java.sql.Types`, its size, and its digits of fraction.
fn jdbc_type(ty: &HiveType) -> (i32, Option<i32>, Option<i32>) {
    const OTHER: i32 = 1111;
    match *ty {
        HiveType::Void => (0, None, None),
        HiveType::Boolean => (16, None, Some(0)),
        HiveType::TinyInt => (-6, Some(3), Some(0)),
        HiveType::SmallInt => (5, Some(5), Some(0)),
        HiveType::Int => (4, Some(10), Some(0)),
        HiveType::BigInt => (-5, Some(19), Some(0)),
        HiveType::Float => (6, Some(7), Some(7)),
        HiveType::Double => (8, Some(15), Some(15)),
        HiveType::Decimal(precision, scale) => (3, Some(precision.into()), Some(scale.into())),
        HiveType::String => (12, Some(i32::MAX), None),
        HiveType::Varchar(length) => (12, Some(length as i32), None),
        HiveType::Char(length) => (1, Some(length as i32), None),
        HiveType::Binary => (-2, Some(i32::MAX), None),
        HiveType::Date => (91, Some(10), None),
        HiveType::Timestamp => (93, Some(29), Some(9)),
        HiveType::TimestampLocalTz => (OTHER, Some(31), None),
        HiveType::IntervalYearMonth | HiveType::IntervalDayTime | HiveType::Union(_) => {
            (OTHER, None, None)
        }
        HiveType::Array(_) => (2003, None, None),
        HiveType::Map(..) => (2000, None, None),
        HiveType::Struct(_) => (2002, None, None),
    }
}

fn radix(ty: &HiveType) -> Option<i32> {
    ty.is_numeric().then_some(10)
}

/// Upper case, except for the names of a struct's fields.
fn type_name(ty: &HiveType) -> String {
    if ty.is_nested() { ty.to_string() } else { ty.to_string().to_uppercase() }
}

async fn columns(
    session: &Session,
    schema: &Pattern,
    table: &Pattern,
    name: &Pattern,
) -> Result<ResultSet> {
    let mut rows = Vec::new();
    for table in find_tables(session, schema, table).await? {
        let numbered = table.all_columns().zip(1..);
        for (column, position) in numbered.filter(|(column, _)| name.matches(&column.name)) {
            let Column { name, ty, comment } = column;
            let (code, size, digits) = jdbc_type(ty);
            let constraints = table.declared.constraints.iter();
            let mut rules = constraints.filter(|c| c.columns.contains(name)).map(|c| &c.rule);
            let nullable =
                !rules.clone().any(|rule| matches!(rule, Rule::NotNull | Rule::PrimaryKey));
            let default = rules.find_map(|rule| match rule {
                Rule::Default { expression, .. } => Some(expression),
                _ => None,
            });
            let shape = row![code, &type_name(ty), size, NULL, digits, radix(ty), nullable as i32];
            let notes = row![comment.as_ref(), default, NULL, NULL, NULL, position];
            let rest = row![if nullable { "YES" } else { "NO" }, NULL, NULL, NULL, NULL, "NO"];
            rows.push([place(&table.name, name), shape, notes, rest].concat());
        }
    }
    let layout = "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME \
        DATA_TYPE:int TYPE_NAME COLUMN_SIZE:int BUFFER_LENGTH:tinyint DECIMAL_DIGITS:int \
        NUM_PREC_RADIX:int NULLABLE:int \
        REMARKS COLUMN_DEF SQL_DATA_TYPE:int SQL_DATETIME_SUB:int CHAR_OCTET_LENGTH:int \
        ORDINAL_POSITION:int IS_NULLABLE \
        SCOPE_CATALOG SCOPE_SCHEMA SCOPE_TABLE SOURCE_DATA_TYPE:smallint IS_AUTO_INCREMENT";
    result(layout, rows)
}

fn type_info() -> Result<ResultSet> {
    use HiveType::*;
    const SEARCHABLE: i32 = 3;
    let scalars = [Void, Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, String, Binary];
    let sized = [Char(255), Varchar(65_535), Decimal(MAX_PRECISION, 0)];
    let times = [Date, Timestamp, TimestampLocalTz, IntervalYearMonth, IntervalDayTime];
    let nested =
        [HiveType::array(Int), HiveType::map(Int, Int), HiveType::Struct(vec![]), Union(vec![])];
    let rows = scalars.iter().chain(&sized).chain(&times).chain(&nested).map(|ty| {
        let name = ty.to_string().to_uppercase();
        let (code, size, _) = jdbc_type(ty);
        let searchable = if ty.is_nested() { 0 } else { SEARCHABLE };
        let shape = row![name.split(['(', '<']).next(), code, size, NULL, NULL, NULL, 1];
        let traits = row![ty.is_text(), searchable, !ty.is_numeric(), false, false];
        [shape, traits, row![NULL, 0, 0, NULL, NULL, radix(ty)]].concat()
    });
    let layout = "TYPE_NAME DATA_TYPE:int PRECISION:int LITERAL_PREFIX LITERAL_SUFFIX \
        CREATE_PARAMS NULLABLE:smallint \
        CASE_SENSITIVE:boolean SEARCHABLE:smallint UNSIGNED_ATTRIBUTE:boolean \
        FIXED_PREC_SCALE:boolean AUTO_INCREMENT:boolean \
        LOCAL_TYPE_NAME MINIMUM_SCALE:smallint MAXIMUM_SCALE:smallint SQL_DATA_TYPE:int \
        SQL_DATETIME_SUB:int NUM_PREC_RADIX:int";
    result(layout, rows.collect())
}

fn functions(pattern: &Pattern) -> Result<ResultSet> {
    let mut rows = Vec::new();
    for function in skep_functions::all() {
        let returns = if function.kind() == skep_functions::Kind::Table { 2 } else { 1 };
        let names = function.names().filter(|name| pattern.matches(name));
        rows.extend(
            names.map(|name| row![NULL, NULL, name, function.usage, returns, function.name]),
        );
    }
    rows.sort();
    result(
        "FUNCTION_CAT FUNCTION_SCHEM FUNCTION_NAME REMARKS FUNCTION_TYPE:int SPECIFIC_NAME",
        rows,
    )
}

/// `TABLE_CAT`, `TABLE_SCHEM`, `TABLE_NAME` and `COLUMN_NAME`.
fn place(table: &TableName, column: &str) -> Row {
    row![NULL, &table.database, &table.name, column]
}

async fn primary_keys(session: &Session, schema: &Pattern, table: &Pattern) -> Result<ResultSet> {
    let mut rows = Vec::new();
    for table in find_tables(session, schema, table).await? {
        for key in table.declared.constraints.iter().filter(|c| c.rule == Rule::PrimaryKey) {
            let row = |(name, n): (&String, i32)| [place(&table.name, name), row![n, &key.name]];
            rows.extend(key.columns.iter().zip(1..).map(|column| row(column).concat()));
        }
    }
    result("TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME KEY_SEQ:int PK_NAME", rows)
}

/// The foreign keys that lead from `child` to `parent`. Each is a schema and a table.
async fn cross_reference(
    session: &Session,
    parent: [Pattern; 2],
    child: [Pattern; 2],
) -> Result<ResultSet> {
    const NO_ACTION: i32 = 3;
    const NOT_DEFERRABLE: i32 = 7;
    let parents = find_tables(session, &parent[0], &parent[1]).await?;
    let mut rows = Vec::new();
    for table in find_tables(session, &child[0], &child[1]).await? {
        for key in &table.declared.constraints {
            let Rule::ForeignKey { parent, columns } = &key.rule else { continue };
            let Some(parent) = parents.iter().find(|table| table.name == *parent) else { continue };
            let is_target = |other: &&Constraint| {
                matches!(other.rule, Rule::PrimaryKey | Rule::Unique) && other.columns == *columns
            };
            let target = parent.declared.constraints.iter().find(is_target).map(|key| &key.name);
            for ((to, from), n) in columns.iter().zip(&key.columns).zip(1..) {
                let rest = row![n, NO_ACTION, NO_ACTION, &key.name, target, NOT_DEFERRABLE];
                rows.push([place(&parent.name, to), place(&table.name, from), rest].concat());
            }
        }
    }
    let layout = "PKTABLE_CAT PKTABLE_SCHEM PKTABLE_NAME PKCOLUMN_NAME FKTABLE_CAT FKTABLE_SCHEM \
        FKTABLE_NAME FKCOLUMN_NAME KEY_SEQ:int UPDATE_RULE:int DELETE_RULE:int FK_NAME PK_NAME \
        DEFERRABILITY:int";
    result(layout, rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_of_jdbc_and_of_impyla() {
        let matches = |pattern, name| Pattern::new(Some(pattern)).unwrap().matches(name);
        for pattern in ["", "%", ".*", "*", "A_B", r"a\_b", "a%", "x|a_b"] {
            assert!(matches(pattern, "a_b"), "{pattern}");
        }
        for pattern in ["a", r"a\_b", "a.b", "[a]xb", "("] {
            assert!(!matches(pattern, "axb"), "{pattern}");
        }
    }
}
