//! Statements that define and change databases, tables, views and functions.

use skep_model::{Buckets, Column, HiveType, Position, Principal, Properties};

use super::{BinaryOp, Expr, Ident, ObjectName, Query};

/// `PARTITION (a='x', b)`. Empty if the clause is absent.
pub type PartitionSpec = Vec<(Ident, Option<Expr>)>;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a statement holds one, in a box")]
pub enum Ddl {
    CreateDatabase(CreateDatabase),
    AlterDatabase(Ident, AlterDatabase),
    DropDatabase {
        name: Ident,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(CreateTable),
    /// Also `ALTER VIEW`, with `view` set. `partition` is the clause before the action.
    AlterTable {
        table: ObjectName,
        view: bool,
        partition: PartitionSpec,
        action: AlterTable,
    },
    Drop {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        purge: bool,
    },
    Truncate {
        table: ObjectName,
        partition: PartitionSpec,
        columns: Vec<Ident>,
        force: bool,
    },
    CreateView(CreateView),
    /// `ALTER VIEW ... AS`
    RedefineView(ObjectName, Written<Query>),
    /// `CREATE MATERIALIZED VIEW`: its clauses are those of a table.
    CreateMaterializedView(CreateTable, Written<Query>),
    RebuildMaterializedView(ObjectName),
    /// `ALTER MATERIALIZED VIEW ... ENABLE REWRITE` or `DISABLE REWRITE`.
    SetRewrite(ObjectName, bool),
    Msck(Msck),
    /// `columns` is `None` without FOR COLUMNS, and empty for all of them.
    Analyze {
        table: ObjectName,
        partition: PartitionSpec,
        columns: Option<Vec<Ident>>,
    },
    Export {
        table: ObjectName,
        partition: PartitionSpec,
        path: String,
    },
    Import(Import),
    CreateMacro {
        name: Ident,
        parameters: Vec<Column>,
        body: Written<Expr>,
    },
    DropMacro {
        name: Ident,
        if_exists: bool,
    },
    CreateFunction {
        name: ObjectName,
        temporary: bool,
        class: String,
    },
    DropFunction {
        name: ObjectName,
        temporary: bool,
        if_exists: bool,
    },
    ReloadFunctions,
    CreateBinding(Binding),
    DropBinding {
        class: String,
        if_exists: bool,
    },
    CreateIndex(CreateIndex),
    /// `ALTER INDEX ... REBUILD`, or `SET IDXPROPERTIES`.
    AlterIndex {
        name: Ident,
        table: ObjectName,
    },
    DropIndex {
        name: Ident,
        table: ObjectName,
        if_exists: bool,
    },
}

/// A part of a statement that is stored as its author wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Written<T> {
    pub tree: T,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
    MaterializedView,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateDatabase {
    pub name: Ident,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub managed_location: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterDatabase {
    SetProperties(Properties),
    SetOwner(Principal),
    SetLocation(String),
    SetManagedLocation(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub temporary: bool,
    pub external: bool,
    pub transactional: bool,
    pub like: Option<ObjectName>,
    pub columns: Vec<Column>,
    /// Those written beside a column too.
    pub constraints: Vec<Constraint>,
    pub comment: Option<String>,
    pub partition_columns: Vec<Column>,
    /// `PARTITIONED BY (a, b)` without types, which names columns of the query.
    pub partition_names: Vec<Ident>,
    pub buckets: Option<Buckets>,
    pub skew: Option<Skew>,
    pub format: Format,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skew {
    pub columns: Vec<Ident>,
    pub values: Vec<Vec<Expr>>,
    pub stored_as_directories: bool,
}

/// The ROW FORMAT, STORED AS and STORED BY clauses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Format {
    pub row: Option<RowFormat>,
    pub file: Option<FileFormat>,
    /// A class or a short name, and its SERDEPROPERTIES.
    pub handler: Option<(String, Properties)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowFormat {
    /// `None` for DELIMITED.
    pub serde: Option<String>,
    /// SERDEPROPERTIES, or DELIMITED's clauses under Hive's names for them (`field.delim`...).
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileFormat {
    /// `STORED AS orc`
    Named(Ident),
    Classes {
        input: String,
        output: String,
        serde: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub name: Option<String>,
    pub kind: ConstraintKind,
    /// Empty for a CHECK of the whole table.
    pub columns: Vec<String>,
    /// ENABLE or ENFORCED, as opposed to DISABLE or NOT ENFORCED. These three are `None` if unsaid.
    pub enabled: Option<bool>,
    pub validated: Option<bool>,
    pub rely: Option<bool>,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintKind {
    PrimaryKey,
    Unique,
    ForeignKey { parent: ObjectName, columns: Vec<String> },
    NotNull,
    Default(Written<Expr>),
    Check(Written<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterTable {
    Rename(ObjectName),
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    SetOwner(Principal),
    SetSerde {
        class: String,
        properties: Properties,
    },
    SetSerdeProperties(Properties),
    UnsetSerdeProperties(Vec<String>),
    SetFileFormat(FileFormat),
    SetLocation(String),
    /// `None` is NOT CLUSTERED.
    SetBuckets(Option<Buckets>),
    /// `INTO n BUCKETS`
    SetBucketCount(u32),
    NotSorted,
    /// `None` is NOT SKEWED.
    SetSkew(Option<Skew>),
    NotStoredAsDirectories,
    /// `SET SKEWED LOCATION (...)`
    SetSkewedLocations,
    AddConstraint(Constraint),
    DropConstraint(Ident),
    AddColumns {
        columns: Vec<Column>,
        cascade: bool,
    },
    ReplaceColumns {
        columns: Vec<Column>,
        cascade: bool,
    },
    ChangeColumn(ChangeColumn),
    /// `UPDATE COLUMNS`, which takes them from the SerDe's schema.
    UpdateColumns {
        cascade: bool,
    },
    /// `PARTITION COLUMN (name type)`
    ChangePartitionColumn(Column),
    /// Each partition comes with its LOCATION.
    AddPartitions {
        if_not_exists: bool,
        partitions: Vec<(PartitionSpec, Option<String>)>,
    },
    DropPartitions {
        if_exists: bool,
        filters: Vec<Vec<PartitionFilter>>,
        purge: bool,
    },
    RenamePartition(PartitionSpec),
    /// Moves the partitions of `source` that match into this table.
    ExchangePartition {
        partition: PartitionSpec,
        source: ObjectName,
    },
    /// `UPDATE STATISTICS [FOR COLUMN c] SET (...)`
    UpdateStatistics {
        column: Option<Ident>,
        values: Properties,
    },
    /// TOUCH, ARCHIVE and UNARCHIVE, none of which changes a table's rows.
    Touch,
    /// COMPACT and CONCATENATE.
    Compact,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChangeColumn {
    pub old_name: Ident,
    pub column: Column,
    pub constraints: Vec<Constraint>,
    pub place: Option<ColumnPlace>,
    pub cascade: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnPlace {
    First,
    After(Ident),
}

/// One comparison of `DROP PARTITION (day < '2020', ...)`.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionFilter {
    pub column: Ident,
    /// `None` is LIKE.
    pub op: Option<BinaryOp>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub name: ObjectName,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// Names and their comments.
    pub columns: Vec<(Ident, Option<String>)>,
    pub comment: Option<String>,
    pub partitioned_on: Vec<Ident>,
    pub properties: Properties,
    pub query: Written<Query>,
}

/// Also `ALTER TABLE ... RECOVER PARTITIONS`.
#[derive(Clone, Debug, PartialEq)]
pub struct Msck {
    pub table: ObjectName,
    pub repair: bool,
    pub add: bool,
    pub drop: bool,
    pub filters: Vec<PartitionFilter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    pub external: bool,
    pub table: Option<ObjectName>,
    pub partition: PartitionSpec,
    pub path: String,
    pub location: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateIndex {
    pub name: Ident,
    pub table: ObjectName,
    pub columns: Vec<Ident>,
    /// `compact`, `bitmap` or a class.
    pub kind: String,
    pub comment: Option<String>,
}

/// `CREATE BINDING 'java.Class' (x INT) ...`, which says what stands in for a function's class.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub class: String,
    pub or_replace: bool,
    pub parameters: Vec<Column>,
    pub body: BindingBody,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BindingBody {
    /// `AS expression`
    Expression(Written<Expr>),
    /// `RETURNS type USING 'command'`
    Program { returns: HiveType, command: String },
}
