//! Tells statements apart by their first words.

use skep_model::{Result, error};

use super::expr::node;
use super::{Parser, keywords};
use crate::Parsed;
use crate::ast::{Ddl, ExprKind, Import, Msck, ObjectKind, Statement};

/// Hive's statements that Skep does not have.
const UNSUPPORTED: &[&str] = &[
    "lock",
    "unlock",
    "repl",
    "abort",
    "compile",
    "disable workload",
    "enable workload",
    "savepoint",
    "copy",
    "declare",
];

/// What CREATE, ALTER and DROP apply to in Hive, and not in Skep.
pub(super) const UNSUPPORTED_OBJECTS: &[&str] = &[
    "scheduled query",
    "resource plan",
    "trigger",
    "pool",
    "connector",
    "remote database",
    "user mapping",
    "group mapping",
    "application mapping",
];

const EXPLAIN_OPTIONS: &[&str] = &[
    "extended",
    "formatted",
    "dependency",
    "logical",
    "authorization",
    "analyze",
    "reoptimization",
    "locks",
    "ast",
    "cbo",
    "cost",
    "joincost",
    "vectorization",
    "only",
    "summary",
    "operator",
    "expression",
    "detail",
    "debug",
    "ddl",
    "rewrite",
    "verbose",
];

fn ddl(statement: Result<Ddl>) -> Result<Statement> {
    statement.map(|ddl| Statement::Ddl(Box::new(ddl)))
}

impl Parser<'_> {
    /// Reads the whole text as one of Skep's own statements, wherever the cursor is.
    pub fn statement(self) -> Result<Parsed> {
        self.statement_with_calls().map(|(parsed, _)| parsed)
    }

    pub(crate) fn statement_with_calls(mut self) -> Result<(Parsed, Vec<crate::ast::Ident>)> {
        self.rewind();
        let statement = match self.command()? {
            Some(command) => command,
            None if self.eat("explain") => self.explain()?,
            None if self.eat("prepare") => self.prepare()?,
            None if self.eat("execute") => self.execute()?,
            None => self.sql_statement()?,
        };
        self.expect_end()?;
        if let Some(position) = self.state.reordered_join.filter(|_| self.state.has_star) {
            let error = error!(Unsupported, "* over a UNIQUEJOIN needs its PRESERVE tables first");
            return Err(error.at(position));
        }
        let super::State { tables, parameter_count, calls, .. } = self.state;
        Ok((Parsed { statement, tables, parameter_count }, calls))
    }

    fn prepare(&mut self) -> Result<Statement> {
        let name = self.identifier()?;
        if !self.eat("as") {
            self.expect("from")?;
        }
        let start = self.peek().offset;
        self.query_or_write()?;
        self.state.parameter_count = 0;
        Ok(Statement::Prepare(name, self.text[start..].into()))
    }

    fn execute(&mut self) -> Result<Statement> {
        let constant = |parser: &mut Self| {
            let (position, is_negative) = (parser.position(), parser.eat("-"));
            let value = parser.literal()?.ok_or_else(|| parser.expected("a constant"))?;
            Ok(if is_negative { node(ExprKind::Negate(Box::new(value)), position) } else { value })
        };
        let name = self.identifier()?;
        let arguments = match self.at("(") {
            true => Some(self.parenthesized_list(constant)?),
            false => self.after("using", |parser| parser.list(constant))?,
        };
        Ok(Statement::Execute(name, arguments.unwrap_or_default()))
    }

    fn explain(&mut self) -> Result<Statement> {
        let mut options = Vec::new();
        while self.peek().is_any(EXPLAIN_OPTIONS) && !self.at("analyze table") {
            options.push(self.any_name()?.name);
        }
        let statement = match self.after("use", Self::identifier)? {
            Some(database) => Statement::Use(database),
            None => self.sql_statement()?,
        };
        Ok(Statement::Explain { options, statement: Box::new(statement) })
    }

    fn sql_statement(&mut self) -> Result<Statement> {
        if self
            .peek()
            .is_any(&["select", "with", "from", "insert", "values", "(", "map", "reduce", "merge"])
        {
            return self.query_or_write();
        }
        if let Some(control) = self.control()? {
            return Ok(Statement::Control(Box::new(control)));
        }
        self.refuse("", UNSUPPORTED)?;
        let unknown = self.expected("a statement");
        match self.advance().text.to_ascii_lowercase().as_str() {
            "create" => self.create(),
            "alter" => ddl(self.alter()),
            "drop" => ddl(self.drop()),
            "truncate" => ddl(self.truncate()),
            "analyze" => ddl(self.analyze()),
            "msck" => ddl(self.msck()),
            "export" => ddl(self.export()),
            "import" => ddl(self.import()),
            "reload" => {
                self.eat_any(&["functions", "function"]);
                ddl(Ok(Ddl::ReloadFunctions))
            }
            "show" => self.show(),
            "describe" | "desc" => Ok(Statement::Show(Box::new(self.describe()?))),
            "load" => Ok(Statement::Load(Box::new(self.load()?))),
            "update" => Ok(Statement::Update(Box::new(self.update()?))),
            "delete" => {
                self.expect("from")?;
                Ok(Statement::Delete(Box::new(self.delete()?)))
            }
            _ => Err(unknown),
        }
    }

    /// Both queries and inserts can start with WITH and with FROM.
    fn query_or_write(&mut self) -> Result<Statement> {
        let position = self.position();
        let with = self.ctes()?;
        if self.eat("merge") {
            return Ok(Statement::Merge(Box::new(self.merge(with)?)));
        }
        let from = self.after("from", Self::joined_sources)?;
        if self.at("insert") {
            return Ok(Statement::Insert(Box::new(self.insert(with, from)?)));
        }
        let first = match from {
            Some(from) => self.select_after(from)?,
            None => self.query_term()?,
        };
        Ok(Statement::Query(Box::new(self.finish_query(with, first, position)?)))
    }

    fn drop(&mut self) -> Result<Ddl> {
        self.refuse("DROP ", UNSUPPORTED_OBJECTS)?;
        let kinds = [
            ("table", ObjectKind::Table),
            ("view", ObjectKind::View),
            ("materialized view", ObjectKind::MaterializedView),
        ];
        if let Some(kind) = self.choose(&kinds) {
            let (if_exists, name) = (self.eat("if exists"), self.object_name()?);
            return Ok(Ddl::Drop { kind, name, if_exists, purge: self.eat("purge") });
        }
        if self.eat_any(&["database", "schema"]) {
            let (if_exists, name) = (self.eat("if exists"), self.identifier()?);
            return Ok(Ddl::DropDatabase { name, if_exists, cascade: self.cascade() });
        }
        if self.eat("binding") {
            let if_exists = self.eat("if exists");
            return Ok(Ddl::DropBinding { class: self.string()?, if_exists });
        }
        if self.eat("index") {
            let (if_exists, name) = (self.eat("if exists"), self.identifier()?);
            self.expect("on")?;
            return Ok(Ddl::DropIndex { name, table: self.object_name()?, if_exists });
        }
        let temporary = self.eat("temporary");
        if temporary && self.eat("macro") {
            let if_exists = self.eat("if exists");
            return Ok(Ddl::DropMacro { name: self.identifier()?, if_exists });
        }
        if self.eat("function") {
            let if_exists = self.eat("if exists");
            return Ok(Ddl::DropFunction { name: self.object_name()?, temporary, if_exists });
        }
        Err(self.expected("TABLE, VIEW, DATABASE, FUNCTION, TEMPORARY MACRO or INDEX"))
    }

    pub(super) fn cascade(&mut self) -> bool {
        self.choose(&[("cascade", true), ("restrict", false)]).unwrap_or(false)
    }

    fn truncate(&mut self) -> Result<Ddl> {
        self.eat("table");
        Ok(Ddl::Truncate {
            table: self.table_name()?,
            partition: self.partition_spec()?,
            columns: self.after("columns", Self::optional_names)?.unwrap_or_default(),
            force: self.eat("force"),
        })
    }

    fn analyze(&mut self) -> Result<Ddl> {
        self.expect("table")?;
        let (table, partition) = (self.table_name()?, self.partition_spec()?);
        self.refuse("ANALYZE TABLE ... ", &["cache metadata"])?;
        self.expect("compute statistics")?;
        let columns = self.after("for columns", |parser| {
            let has_names = keywords::is_name(&parser.peek()) && !parser.at("noscan");
            if has_names { parser.list(Self::identifier) } else { Ok(Vec::new()) }
        })?;
        self.eat_any(&["noscan", "partialscan"]);
        Ok(Ddl::Analyze { table, partition, columns })
    }

    fn msck(&mut self) -> Result<Ddl> {
        let repair = self.eat("repair");
        self.expect("table")?;
        let table = self.object_name()?;
        let actions = [("add", (true, false)), ("drop", (false, true)), ("sync", (true, true))];
        let action = self.choose(&actions);
        let mut filters = Vec::new();
        if action.is_some() {
            self.expect("partitions")?;
            if self.at("(") {
                filters = self.parenthesized_list(Self::partition_filter)?;
            }
        }
        let (add, drop) = action.unwrap_or((true, false));
        Ok(Ddl::Msck(Msck { table, repair, add, drop, filters }))
    }

    fn export(&mut self) -> Result<Ddl> {
        self.expect("table")?;
        let (table, partition) = (self.object_name()?, self.partition_spec()?);
        self.expect("to")?;
        let path = self.string()?;
        self.refuse("EXPORT ... ", &["for replication", "for metadata replication"])?;
        Ok(Ddl::Export { table, partition, path })
    }

    fn import(&mut self) -> Result<Ddl> {
        let external = self.eat("external");
        let table = self.after("table", Self::object_name)?;
        let partition = self.partition_spec()?;
        self.expect("from")?;
        let (path, location) = (self.string()?, self.after("location", Self::string)?);
        Ok(Ddl::Import(Import { external, table, partition, path, location }))
    }
}
