//! Statements, apart from the definitions in [`Ddl`].

use super::{
    Control, CreateTable, Cte, Ddl, Expr, Ident, Insert, ObjectName, PartitionSpec, Query,
    ShowControl, Source,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Nothing but blanks and comments.
    Empty,
    Query(Box<Query>),
    Insert(Box<Insert>),
    Load(Box<Load>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Merge(Box<Merge>),
    /// `CREATE TABLE ... AS query`
    CreateTableAs(Box<CreateTable>, Box<Query>),
    Ddl(Box<Ddl>),
    Control(Box<Control>),
    /// SHOW and DESCRIBE.
    Show(Box<Show>),
    Explain {
        /// The words between EXPLAIN and the statement, in lower case: `extended`, `analyze`...
        options: Vec<String>,
        statement: Box<Statement>,
    },
    /// `PREPARE name FROM query`, with the text of the query.
    Prepare(Ident, String),
    /// `EXECUTE name USING constants`, which [`parse_prepared`](crate::parse_prepared) puts in.
    Execute(Ident, Vec<Expr>),
    Use(Ident),
    /// `SET key=value`. Under [`Quoting::Hive`](skep_model::Quoting) both are raw text, trimmed.
    /// `SET key TO 'value'` is read as PostgreSQL reads it.
    Set {
        key: String,
        value: String,
    },
    /// `SET key`, or `SHOW key` under standard quoting.
    ShowSetting(String),
    /// `SET`, or with `all`, `SET -v`.
    ShowSettings {
        all: bool,
    },
    /// No keys means all of them.
    Reset(Vec<String>),
    /// `None` is `SET TIME ZONE LOCAL`.
    SetTimeZone(Option<String>),
    /// `ADD FILE a b`, `DELETE JAR c`, `LIST ARCHIVES`.
    Resource {
        action: ResourceAction,
        kind: ResourceKind,
        paths: Vec<String>,
    },
    /// The arguments of `dfs -ls /p`.
    Dfs(Vec<String>),
    /// `source path`
    Source(String),
    Begin,
    Commit,
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceAction {
    Add,
    Delete,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    File,
    Jar,
    Archive,
}

/// `LOAD DATA [LOCAL] INPATH ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub local: bool,
    pub path: String,
    pub overwrite: bool,
    pub table: ObjectName,
    pub partition: PartitionSpec,
    /// The classes of `INPUTFORMAT 'a' SERDE 'b'`.
    pub input_format: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub table: ObjectName,
    pub alias: Option<Ident>,
    pub assignments: Vec<(Ident, Expr)>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delete {
    pub table: ObjectName,
    pub alias: Option<Ident>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub with: Vec<Cte>,
    pub table: ObjectName,
    pub alias: Option<Ident>,
    pub source: Source,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    /// What follows `WHEN [NOT] MATCHED AND`.
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

/// `Insert` is for rows that are not matched, the others for those that are.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Update(Vec<(Ident, Expr)>),
    Delete,
    Insert { columns: Vec<Ident>, values: Vec<Expr> },
}

/// A `pattern` is as written, with Hive's wildcards.
#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    Tables(ShowTables),
    /// `SHOW TABLE EXTENDED LIKE ...`
    TableStatus {
        database: Option<Ident>,
        pattern: String,
        partition: PartitionSpec,
    },
    Partitions(ShowPartitions),
    Columns {
        table: ObjectName,
        pattern: Option<String>,
        sorted: bool,
    },
    Functions {
        pattern: Option<String>,
    },
    TableProperties {
        table: ObjectName,
        key: Option<String>,
    },
    CreateTable(ObjectName),
    CreateDatabase(Ident),
    Indexes {
        table: ObjectName,
        formatted: bool,
    },
    Control(ShowControl),
    Extensions,
    Bindings,
    /// `SHOW CONF 'key'`
    Conf(String),
    Locks,
    Compactions,
    Transactions,
    Describe(Describe),
    DescribeDatabase {
        name: Ident,
        extended: bool,
    },
    DescribeFunction {
        name: String,
        extended: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShowTables {
    pub kind: Option<TableType>,
    pub database: Option<Ident>,
    pub pattern: Option<String>,
    /// `SHOW EXTENDED TABLES` gives each table's type too.
    pub extended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableType {
    Managed,
    External,
    View,
    MaterializedView,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShowPartitions {
    pub table: ObjectName,
    pub partition: PartitionSpec,
    pub filter: Option<Expr>,
    pub order_by: Vec<super::OrderItem>,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Describe {
    pub detail: Detail,
    pub table: ObjectName,
    pub partition: PartitionSpec,
    /// A column, then fields within it, or `$elem$`, `$key$` and `$value$`.
    pub column: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Plain,
    Extended,
    Formatted,
}
