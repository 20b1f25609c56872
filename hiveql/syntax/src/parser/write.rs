//! Statements that write rows: INSERT, LOAD, UPDATE, DELETE and MERGE.

use skep_model::{Result, error};

use super::Parser;
use super::expr::Precedence;
use crate::ast::{
    Cte, Delete, Directory, Expr, ExprKind, FromClause, Ident, Insert, InsertBranch, InsertTarget,
    Load, Merge, MergeAction, MergeClause, PartitionSpec, Update,
};

impl Parser<'_> {
    /// `from` is the source of a statement that started with FROM.
    pub(super) fn insert(&mut self, with: Vec<Cte>, from: Option<FromClause>) -> Result<Insert> {
        let mut branches = vec![self.insert_branch(from.is_some())?];
        while from.is_some() && self.at("insert") {
            branches.push(self.insert_branch(true)?);
        }
        Ok(Insert { with, from, branches })
    }

    fn insert_branch(&mut self, shares_source: bool) -> Result<InsertBranch> {
        self.expect("insert")?;
        let overwrite = self.choose(&[("overwrite", true), ("into", false)]);
        let overwrite = overwrite.ok_or_else(|| self.expected("INTO or OVERWRITE"))?;
        let (mut partition, mut columns) = (Vec::new(), Vec::new());
        let directories = [("local directory", true), ("directory", false)];
        let target = match overwrite.then(|| self.choose(&directories)).flatten() {
            Some(local) => {
                let path = self.string()?;
                InsertTarget::Directory(Box::new(Directory { local, path, format: self.format()? }))
            }
            None => {
                self.eat("table");
                let table = self.table_name()?;
                partition = self.partition_spec()?;
                columns = self.optional_names()?;
                InsertTarget::Table(table)
            }
        };
        let if_not_exists = overwrite && self.eat("if not exists");
        let (lateral_views, query) = match shares_source {
            true => self.select_without_from()?,
            false => (Vec::new(), self.query()?),
        };
        Ok(InsertBranch {
            target,
            overwrite,
            partition,
            if_not_exists,
            columns,
            lateral_views,
            query,
        })
    }

    /// `PARTITION (a='x', b)`, or nothing.
    pub fn partition_spec(&mut self) -> Result<PartitionSpec> {
        if !self.at("partition (") {
            return Ok(Vec::new());
        }
        self.advance();
        self.parenthesized_list(|parser| {
            let column = parser.identifier()?;
            let value = parser.eat_any(&["=", "=="]).then(|| parser.partition_value());
            Ok((column, value.transpose()?))
        })
    }

    /// Arithmetic is refused, or a date that lacks its quotes would name the partition 1993.
    pub(super) fn partition_value(&mut self) -> Result<Expr> {
        let position = self.position();
        let value = self.expr_above(Precedence::Comparison)?;
        if matches!(value.kind, ExprKind::Binary(..)) {
            let error = error!(Syntax, "a partition value cannot have an operator").at(position);
            return Err(error.with_hint("put it in quotes"));
        }
        Ok(value)
    }

    pub(super) fn required_partition_spec(&mut self) -> Result<PartitionSpec> {
        if !self.at("partition (") {
            return Err(self.expected("PARTITION and its values"));
        }
        self.partition_spec()
    }

    pub(super) fn load(&mut self) -> Result<Load> {
        self.expect("data")?;
        let local = self.eat("local");
        self.expect("inpath")?;
        let path = self.string()?;
        let overwrite = self.eat("overwrite");
        self.expect("into table")?;
        let (table, partition) = (self.table_name()?, self.partition_spec()?);
        let input_format = self.after("inputformat", |parser| {
            let input_format = parser.string()?;
            parser.expect("serde")?;
            Ok((input_format, parser.string()?))
        })?;
        Ok(Load { local, path, overwrite, table, partition, input_format })
    }

    pub(super) fn update(&mut self) -> Result<Update> {
        Ok(Update {
            table: self.table_name()?,
            alias: self.optional_alias()?,
            assignments: self.assignments()?,
            filter: self.after("where", Self::expr)?,
        })
    }

    fn assignments(&mut self) -> Result<Vec<(Ident, Expr)>> {
        self.expect("set")?;
        self.list(|parser| {
            let column = parser.identifier()?;
            parser.expect("=")?;
            Ok((column, parser.expr_or_default()?))
        })
    }

    pub(super) fn delete(&mut self) -> Result<Delete> {
        Ok(Delete {
            table: self.table_name()?,
            alias: self.optional_alias()?,
            filter: self.after("where", Self::expr)?,
        })
    }

    pub(super) fn merge(&mut self, with: Vec<Cte>) -> Result<Merge> {
        self.expect("into")?;
        let (table, alias) = (self.table_name()?, self.optional_alias()?);
        self.expect("using")?;
        let source = self.source()?;
        self.expect("on")?;
        let on = self.expr()?;
        let mut clauses = Vec::new();
        while clauses.is_empty() || self.at("when") {
            let position = self.position();
            let clause = self.merge_clause()?;
            check_merge_clause(&clause, &clauses)
                .map_err(|problem| error!(Invalid, "{problem}").at(position))?;
            clauses.push(clause);
        }
        Ok(Merge { with, table, alias, source, on, clauses })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        self.expect("when")?;
        let matched = !self.eat("not");
        self.expect("matched")?;
        let condition = self.after("and", Self::expr)?;
        self.expect("then")?;
        let action = if !matched {
            self.expect("insert")?;
            let columns = self.optional_names()?;
            self.expect("values")?;
            MergeAction::Insert { columns, values: self.parenthesized_list(Self::expr_or_default)? }
        } else if self.eat("update") {
            MergeAction::Update(self.assignments()?)
        } else if self.eat("delete") {
            MergeAction::Delete
        } else {
            return Err(self.expected("UPDATE or DELETE"));
        };
        Ok(MergeClause { condition, action })
    }
}

fn check_merge_clause(clause: &MergeClause, earlier: &[MergeClause]) -> Result<(), &'static str> {
    let is_insert = |clause: &MergeClause| matches!(clause.action, MergeAction::Insert { .. });
    for other in earlier {
        if std::mem::discriminant(&other.action) == std::mem::discriminant(&clause.action) {
            return Err("MERGE takes at most one each of UPDATE, DELETE and INSERT");
        }
        if is_insert(other) {
            return Err("WHEN NOT MATCHED must be the last clause of MERGE");
        }
        if other.condition.is_none() && !is_insert(clause) {
            return Err("the first of two WHEN MATCHED clauses needs an AND condition");
        }
    }
    Ok(())
}
