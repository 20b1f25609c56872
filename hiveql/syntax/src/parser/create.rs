//! CREATE.

use skep_model::{Buckets, Column, Properties, Result, SortColumn, error};

use super::Parser;
use super::statement::UNSUPPORTED_OBJECTS;
use crate::ast::{
    Binding, BindingBody, CreateDatabase, CreateIndex, CreateTable, CreateView, Ddl, Format, Ident,
    ObjectName, Skew, Statement,
};
use crate::lexer::Kind;

/// A file's name has six digits for its bucket.
const MAX_BUCKETS: u32 = 1_000_000;

fn bare_table(name: ObjectName, if_not_exists: bool) -> CreateTable {
    CreateTable {
        name,
        if_not_exists,
        temporary: false,
        external: false,
        transactional: false,
        like: None,
        columns: Vec::new(),
        constraints: Vec::new(),
        comment: None,
        partition_columns: Vec::new(),
        partition_names: Vec::new(),
        buckets: None,
        skew: None,
        format: Format::default(),
        location: None,
        properties: Properties::new(),
    }
}

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        self.refuse("CREATE ", UNSUPPORTED_OBJECTS)?;
        self.refuse("CREATE ", &["temporary view", "or replace table"])?;
        let ddl = if self.eat_any(&["database", "schema"]) {
            self.create_database()?
        } else if let Some(or_replace) = self.choose(&[("or replace view", true), ("view", false)])
        {
            self.create_view(or_replace)?
        } else if self.eat("materialized view") {
            self.create_materialized_view()?
        } else if self.eat("temporary macro") {
            self.create_macro()?
        } else if let Some(temporary) =
            self.choose(&[("temporary function", true), ("function", false)])
        {
            self.create_function(temporary)?
        } else if let Some(or_replace) =
            self.choose(&[("or replace binding", true), ("binding", false)])
        {
            self.create_binding(or_replace)?
        } else if self.eat("index") {
            self.create_index()?
        } else {
            return self.create_table();
        };
        Ok(Statement::Ddl(Box::new(ddl)))
    }

    fn create_database(&mut self) -> Result<Ddl> {
        Ok(Ddl::CreateDatabase(CreateDatabase {
            if_not_exists: self.eat("if not exists"),
            name: self.identifier()?,
            comment: self.comment()?,
            location: self.after("location", Self::string)?,
            managed_location: self.after("managedlocation", Self::string)?,
            properties: self.after("with dbproperties", Self::properties)?.unwrap_or_default(),
        }))
    }

    fn create_table(&mut self) -> Result<Statement> {
        let temporary = self.eat("temporary");
        let transactional = self.eat("transactional");
        let external = self.choose(&[("external", true), ("managed", false)]).unwrap_or(false);
        if !self.eat("table") {
            return Err(self.expected("TABLE, VIEW, DATABASE, FUNCTION, TEMPORARY MACRO or INDEX"));
        }
        let if_not_exists = self.eat("if not exists");
        let bare = bare_table(self.object_name()?, if_not_exists);
        let mut table = CreateTable { temporary, transactional, external, ..bare };
        if self.at("like file") && self.look(2).kind == Kind::Word {
            let is_table = self.look(2).is_any(&["row", "stored", "location", "tblproperties"]);
            self.refuse("CREATE TABLE ... ", if is_table { &[] } else { &["like file"] })?;
        }
        table.like = self.after("like", Self::object_name)?;
        if table.like.is_none() {
            if self.at("(") {
                table.columns = self.columns_and_constraints(&mut table.constraints)?;
            }
            table.comment = self.comment()?;
            self.layout(&mut table)?;
        }
        self.storage(&mut table)?;
        Ok(match table.like.is_none() && self.eat("as") {
            true => Statement::CreateTableAs(Box::new(table), Box::new(self.query()?)),
            false => Statement::Ddl(Box::new(Ddl::CreateTable(table))),
        })
    }

    /// The clauses that divide a table's rows.
    fn layout(&mut self, table: &mut CreateTable) -> Result<()> {
        self.refuse("", &["partitioned by spec"])?;
        if self.eat("partitioned by") {
            if self.look(2).is_any(&[",", ")"]) {
                table.partition_names = self.parenthesized_list(Self::identifier)?;
            } else {
                table.partition_columns = self.columns_and_constraints(&mut table.constraints)?;
            }
        }
        table.buckets = self.after("clustered by", Self::buckets)?;
        table.skew = self.after("skewed by", Self::skew)?;
        Ok(())
    }

    fn storage(&mut self, table: &mut CreateTable) -> Result<()> {
        table.format = self.format()?;
        table.location = self.after("location", Self::string)?;
        table.properties = self.table_properties()?;
        Ok(())
    }

    pub(super) fn table_properties(&mut self) -> Result<Properties> {
        Ok(self.after("tblproperties", Self::properties)?.unwrap_or_default())
    }

    /// What follows CLUSTERED BY.
    pub(super) fn buckets(&mut self) -> Result<Buckets> {
        let columns = self.column_names()?;
        let sort_column = |parser: &mut Self| {
            let name = parser.identifier()?.name;
            Ok(SortColumn { name, descending: parser.direction().0 })
        };
        let sorted_by = self.after("sorted by", |parser| parser.parenthesized_list(sort_column))?;
        self.expect("into")?;
        Ok(Buckets {
            columns,
            sorted_by: sorted_by.unwrap_or_default(),
            count: self.bucket_count()?,
        })
    }

    pub(super) fn bucket_count(&mut self) -> Result<u32> {
        let count = self.size("the number of buckets", 1..=MAX_BUCKETS)?;
        self.expect("buckets")?;
        Ok(count)
    }

    /// What follows SKEWED BY.
    pub(super) fn skew(&mut self) -> Result<Skew> {
        let columns = self.parenthesized_list(Self::identifier)?;
        self.expect("on")?;
        let values = self.parenthesized_list(|parser| match parser.at("(") {
            true => parser.parenthesized_list(Self::expr),
            false => Ok(vec![parser.expr()?]),
        })?;
        Ok(Skew { columns, values, stored_as_directories: self.eat("stored as directories") })
    }

    fn create_view(&mut self, or_replace: bool) -> Result<Ddl> {
        let position = self.position();
        let if_not_exists = self.eat("if not exists");
        if or_replace && if_not_exists {
            return Err(
                error!(Invalid, "OR REPLACE cannot be used with IF NOT EXISTS").at(position)
            );
        }
        let name = self.object_name()?;
        let mut columns = Vec::new();
        if self.at("(") {
            columns =
                self.parenthesized_list(|parser| Ok((parser.identifier()?, parser.comment()?)))?;
        }
        let comment = self.comment()?;
        let partitioned_on = self.names_after("partitioned on")?;
        let properties = self.table_properties()?;
        self.expect("as")?;
        Ok(Ddl::CreateView(CreateView {
            name,
            or_replace,
            if_not_exists,
            columns,
            comment,
            partitioned_on,
            properties,
            query: self.written(Self::query)?,
        }))
    }

    fn names_after(&mut self, phrase: &str) -> Result<Vec<Ident>> {
        let names = self.after(phrase, |parser| parser.parenthesized_list(Self::identifier))?;
        Ok(names.unwrap_or_default())
    }

    fn create_materialized_view(&mut self) -> Result<Ddl> {
        let if_not_exists = self.eat("if not exists");
        let mut table = bare_table(self.object_name()?, if_not_exists);
        self.eat_any(&["disable rewrite", "enable rewrite"]);
        table.comment = self.comment()?;
        table.partition_names = self.names_after("partitioned on")?;
        // These only arrange rows among files.
        for clause in ["clustered on", "distributed on", "sorted on"] {
            self.names_after(clause)?;
        }
        self.storage(&mut table)?;
        self.expect("as")?;
        Ok(Ddl::CreateMaterializedView(table, self.written(Self::query)?))
    }

    fn create_macro(&mut self) -> Result<Ddl> {
        let (name, parameters) = (self.identifier()?, self.parameters()?);
        Ok(Ddl::CreateMacro { name, parameters, body: self.written(Self::expr)? })
    }

    fn parameters(&mut self) -> Result<Vec<Column>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.parenthesized_list(Self::column) }
    }

    fn create_binding(&mut self, or_replace: bool) -> Result<Ddl> {
        let (class, parameters) = (self.string()?, self.parameters()?);
        let body = if let Some(returns) = self.after("returns", Self::data_type)? {
            self.expect("using")?;
            BindingBody::Program { returns, command: self.string()? }
        } else if self.eat("as") {
            BindingBody::Expression(self.written(Self::expr)?)
        } else {
            return Err(self.expected("AS or RETURNS"));
        };
        Ok(Ddl::CreateBinding(Binding { class, or_replace, parameters, body }))
    }

    fn create_function(&mut self, temporary: bool) -> Result<Ddl> {
        let name = self.object_name()?;
        self.expect("as")?;
        let class = self.string()?;
        // The class is found among the bindings, so its jars are not needed.
        self.after("using", |parser| {
            parser.list(|parser| match parser.eat_any(&["jar", "file", "archive"]) {
                true => parser.string(),
                false => Err(parser.expected("JAR, FILE or ARCHIVE")),
            })
        })?;
        Ok(Ddl::CreateFunction { name, temporary, class })
    }

    fn create_index(&mut self) -> Result<Ddl> {
        let name = self.identifier()?;
        self.expect("on table")?;
        let table = self.object_name()?;
        let columns = self.parenthesized_list(Self::identifier)?;
        self.expect("as")?;
        let kind = self.string()?;
        // The other clauses describe the index's own table, and Skep keeps none.
        self.eat("with deferred rebuild");
        self.after("idxproperties", Self::properties)?;
        self.after("in table", Self::object_name)?;
        self.storage(&mut bare_table(table.clone(), false))?;
        Ok(Ddl::CreateIndex(CreateIndex { name, table, columns, kind, comment: self.comment()? }))
    }
}
