//! SHOW and DESCRIBE.

use skep_model::{Result, error};

use super::{Parser, keywords};
use crate::ast::{
    Describe, Detail, Ident, ObjectName, Show, ShowPartitions, ShowTables, Statement, TableType,
};
use crate::lexer::Kind;

const UNSUPPORTED: &[&str] = &["resource plans", "resource plan", "connectors"];

impl Parser<'_> {
    pub(super) fn show(&mut self) -> Result<Statement> {
        self.refuse("SHOW ", UNSUPPORTED)?;
        if let Some(show) = self.show_objects()? {
            return Ok(Statement::Show(Box::new(show)));
        }
        if !self.is_standard() {
            return Err(self.expected("what to show, such as TABLES, PARTITIONS or CREATE TABLE"));
        }
        if self.eat("all") {
            return Ok(Statement::ShowSettings { all: true });
        }
        let phrases =
            [("transaction isolation level", "transaction_isolation"), ("time zone", "timezone")];
        if let Some(key) = self.choose(&phrases) {
            return Ok(Statement::ShowSetting(key.into()));
        }
        let mut key = self.any_name()?.name;
        while self.eat(".") {
            key = format!("{key}.{}", self.any_name()?.name);
        }
        Ok(Statement::ShowSetting(key))
    }

    fn show_objects(&mut self) -> Result<Option<Show>> {
        let listings = [
            ("tables", (None, false)),
            ("extended tables", (None, true)),
            ("views", (Some(TableType::View), false)),
            ("materialized views", (Some(TableType::MaterializedView), false)),
        ];
        Ok(Some(if let Some((kind, extended)) = self.choose(&listings) {
            Show::Tables(self.show_tables(kind, extended)?)
        } else if self.eat_any(&["databases", "schemas"]) {
            Show::Databases { pattern: self.pattern()? }
        } else if self.eat("table extended") {
            let database = self.in_database()?;
            let pattern = self.pattern()?.ok_or_else(|| self.expected("LIKE"))?;
            Show::TableStatus { database, pattern, partition: self.partition_spec()? }
        } else if self.eat("partitions") {
            Show::Partitions(ShowPartitions {
                table: self.object_name()?,
                partition: self.partition_spec()?,
                filter: self.after("where", Self::expr)?,
                order_by: self.after("order by", Self::order_items)?.unwrap_or_default(),
                limit: self.after("limit", Self::number)?,
            })
        } else if let Some(sorted) = self.choose(&[("columns", false), ("sorted columns", true)]) {
            if !self.eat_any(&["from", "in"]) {
                return Err(self.expected("FROM or IN"));
            }
            Show::Columns { table: self.table_in_database()?, pattern: self.pattern()?, sorted }
        } else if self.eat("functions") {
            Show::Functions { pattern: self.pattern()? }
        } else if self.eat("tblproperties") {
            let table = self.object_name()?;
            let key = self.at("(").then(|| self.parenthesized(Self::string)).transpose()?;
            Show::TableProperties { table, key }
        } else if self.eat("create table") {
            Show::CreateTable(self.object_name()?)
        } else if self.eat_any(&["create database", "create schema"]) {
            Show::CreateDatabase(self.identifier()?)
        } else if self.eat("conf") {
            Show::Conf(self.string()?)
        } else if self.eat("locks") {
            self.eat_any(&["database", "schema"]);
            if keywords::is_name(&self.peek()) {
                self.object_name()?;
            }
            self.partition_spec()?;
            self.eat("extended");
            Show::Locks
        } else {
            return self.show_others();
        }))
    }

    fn show_others(&mut self) -> Result<Option<Show>> {
        if let Some(show) = self.show_control()? {
            return Ok(Some(Show::Control(show)));
        }
        let formatted = self.eat("formatted");
        if self.eat_any(&["index on", "indexes on"]) {
            return Ok(Some(Show::Indexes { table: self.table_in_database()?, formatted }));
        }
        if formatted {
            return Err(self.expected("INDEXES ON"));
        }
        if self.eat("compactions") {
            // There are none, whatever the clauses would select.
            while !self.at_end() {
                self.advance();
            }
            return Ok(Some(Show::Compactions));
        }
        Ok(self.choose(&[
            ("extensions", Show::Extensions),
            ("bindings", Show::Bindings),
            ("transactions", Show::Transactions),
        ]))
    }

    fn show_tables(&mut self, mut kind: Option<TableType>, extended: bool) -> Result<ShowTables> {
        let database = self.in_database()?;
        if kind.is_none() && self.eat("where") {
            let unknown = self.expected("table_type = 'MANAGED_TABLE', or another type of table");
            if self.identifier()?.name != "table_type" || !self.eat("=") {
                return Err(unknown);
            }
            kind = Some(match self.string()?.to_uppercase().as_str() {
                "MANAGED_TABLE" => TableType::Managed,
                "EXTERNAL_TABLE" => TableType::External,
                "VIRTUAL_VIEW" => TableType::View,
                "MATERIALIZED_VIEW" => TableType::MaterializedView,
                _ => return Err(unknown),
            });
        }
        Ok(ShowTables { kind, database, pattern: self.pattern()?, extended })
    }

    fn in_database(&mut self) -> Result<Option<Ident>> {
        self.eat_any(&["from", "in"]).then(|| self.identifier()).transpose()
    }

    /// `table [IN database]`
    fn table_in_database(&mut self) -> Result<ObjectName> {
        let mut table = self.object_name()?;
        if let Some(database) = self.in_database()?
            && table.database.replace(database.name).is_some()
        {
            return Err(error!(Invalid, "the database is named twice").at(database.position));
        }
        Ok(table)
    }

    /// `[LIKE] 'pattern'`, where a name can stand for the string.
    fn pattern(&mut self) -> Result<Option<String>> {
        let is_required = self.eat("like");
        match self.peek().kind {
            Kind::Word | Kind::QuotedName => Ok(Some(self.any_name()?.name)),
            kind if is_required || kind == Kind::String => self.string().map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn describe(&mut self) -> Result<Show> {
        // Each of the words that pick a form is also a possible name of a table.
        let has_more =
            |parser: &Self| parser.look(1).kind != Kind::End && !parser.look(1).is_any(&[";", "."]);
        if has_more(self) && self.eat_any(&["database", "schema"]) {
            let extended = self.eat("extended");
            return Ok(Show::DescribeDatabase { name: self.identifier()?, extended });
        }
        // It is an extension's statement.
        if has_more(self) && self.at("connector") {
            return Err(self.expected("a table"));
        }
        if self.eat("function") {
            let extended = self.eat("extended");
            return Ok(Show::DescribeFunction { name: self.function_name()?, extended });
        }
        let details = [("formatted", Detail::Formatted), ("extended", Detail::Extended)];
        let detail = has_more(self).then(|| self.choose(&details)).flatten();
        self.eat("table");
        let table = self.object_name()?;
        let mut partition = self.partition_spec()?;
        let mut column = Vec::new();
        if keywords::is_name(&self.peek()) {
            column.push(self.identifier()?.name);
            while self.eat(".") {
                column.push(match self.peek().kind {
                    Kind::Placeholder => self.advance().text.to_lowercase(),
                    _ => self.any_name()?.name,
                });
            }
        }
        partition.extend(self.partition_spec()?);
        let detail = detail.unwrap_or(Detail::Plain);
        Ok(Show::Describe(Describe { detail, table, partition, column }))
    }

    /// A function's name, or an operator.
    fn function_name(&mut self) -> Result<String> {
        match self.peek().kind {
            Kind::String => Ok(self.string()?.to_lowercase()),
            Kind::Symbol if !self.at_end() => Ok(self.advance().text.into()),
            _ => {
                let name = self.any_name()?.name;
                let qualified = self.after(".", Self::any_name)?;
                Ok(qualified.map_or(name.clone(), |last| format!("{name}.{}", last.name)))
            }
        }
    }
}
