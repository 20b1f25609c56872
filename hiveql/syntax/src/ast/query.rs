//! Queries and inserts.

use skep_model::{Column, Position, TableName};

use super::{Call, Expr, Format, RowFormat, WindowSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Ident {
    pub name: String,
    pub position: Position,
}

/// `name` or `database.name`.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectName {
    pub database: Option<String>,
    pub name: String,
    pub position: Position,
}

impl ObjectName {
    pub fn resolve(&self, current_database: &str) -> TableName {
        TableName::new(self.database.as_deref().unwrap_or(current_database), &self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<Cte>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    /// `CLUSTER BY x` fills both this and `sort_by`.
    pub distribute_by: Vec<Expr>,
    pub sort_by: Vec<OrderItem>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cte {
    pub alias: TableAlias,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    Select(Box<Select>),
    /// Rows of expressions. Aliases in the first row name the columns.
    Values(Vec<Vec<SelectItem>>),
    /// A query in parentheses.
    Nested(Box<Query>),
    /// A chain of any length is one flat node, applied from left to right.
    SetOperations(Box<QueryBody>, Vec<SetOperation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub operator: SetOperator,
    pub all: bool,
    pub right: QueryBody,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// `FROM x SELECT ...` is read as `SELECT ... FROM x`. Hints are dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    /// With this, `items` are the program's input, and the SELECT gives its output.
    pub transform: Option<Box<Transform>>,
    pub from: Option<FromClause>,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub windows: Vec<(Ident, WindowSpec)>,
    pub qualify: Option<Expr>,
    pub position: Position,
}

/// `SELECT TRANSFORM (...) USING`, `MAP ... USING` or `REDUCE ... USING`.
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub command: String,
    pub input_format: Option<RowFormat>,
    pub record_writer: Option<String>,
    /// The AS list, where a column is a STRING unless it has a type. Empty without AS, when the
    /// output is `key` (up to the first tab) and `value` (the rest).
    pub columns: Vec<Column>,
    pub output_format: Option<RowFormat>,
    pub record_reader: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SelectItem {
    pub expr: Expr,
    /// More than one only for a table function: `explode(m) AS (k, v)`.
    pub aliases: Vec<Ident>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupBy {
    /// Empty for `GROUP BY ()`, and for GROUPING SETS with no list before them.
    pub keys: Vec<Expr>,
    pub grouping: Grouping,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    Plain,
    Rollup,
    Cube,
    Sets(Vec<Vec<Expr>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderItem {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: Option<bool>,
}

/// Joins apply from left to right. As in Hive, a comma is an inner join of equal precedence.
#[derive(Clone, Debug, PartialEq)]
pub struct FromClause {
    pub first: Source,
    pub joins: Vec<Join>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub source: Source,
    pub constraint: JoinConstraint,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Also CROSS JOIN and the comma.
    Inner,
    Left,
    Right,
    Full,
    LeftSemi,
    LeftAnti,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinConstraint {
    None,
    On(Expr),
    Using(Vec<Ident>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub kind: SourceKind,
    pub alias: Option<TableAlias>,
    pub lateral_views: Vec<LateralView>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SourceKind {
    Table(ObjectName, Option<Sample>),
    /// A subquery, `(VALUES ...)` or `TABLE(VALUES ...)`.
    Query(Box<Query>),
    /// Joins in parentheses.
    Joins(Box<FromClause>),
    /// A table function of an extension: `FROM search('index', 'words')`.
    Function(Box<Call>, Position),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableAlias {
    pub name: Ident,
    pub columns: Vec<Ident>,
}

/// `TABLESAMPLE (...)`
#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    /// `BUCKET bucket OUT OF buckets ON keys`
    Bucket {
        bucket: u32,
        buckets: u32,
        keys: Vec<Expr>,
    },
    Rows(u64),
    Size(SampleSize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SampleSize {
    Percent(f64),
    Bytes(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LateralView {
    pub outer: bool,
    pub function: Call,
    pub alias: TableAlias,
    pub position: Position,
}

/// One INSERT, or the several of `FROM x INSERT ... INSERT ...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub with: Vec<Cte>,
    /// The source that the branches share when FROM comes first. Their queries are then plain
    /// SELECTs with no FROM of their own.
    pub from: Option<FromClause>,
    pub branches: Vec<InsertBranch>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InsertBranch {
    pub target: InsertTarget,
    pub overwrite: bool,
    /// `PARTITION (a='x', b)`: a column without a value is dynamic.
    pub partition: Vec<(Ident, Option<Expr>)>,
    pub if_not_exists: bool,
    /// The column list of `INSERT INTO t (a, b)`.
    pub columns: Vec<Ident>,
    /// Lateral views of this branch alone, over the shared source.
    pub lateral_views: Vec<LateralView>,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertTarget {
    Table(ObjectName),
    Directory(Box<Directory>),
}

/// `INSERT OVERWRITE [LOCAL] DIRECTORY 'path' ROW FORMAT ... STORED AS ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Directory {
    pub local: bool,
    pub path: String,
    pub format: Format,
}
