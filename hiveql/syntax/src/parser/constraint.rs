//! Column definitions with their constraints.

use skep_model::{Column, Position, Result};

use super::Parser;
use super::expr::Precedence;
use crate::ast::{Constraint, ConstraintKind};

impl Parser<'_> {
    /// `(column or constraint, ...)`
    pub(super) fn columns_and_constraints(
        &mut self,
        constraints: &mut Vec<Constraint>,
    ) -> Result<Vec<Column>> {
        let columns = self.parenthesized_list(|parser| {
            if !parser.at_table_constraint() {
                return parser.constrained_column(constraints).map(Some);
            }
            constraints.push(parser.table_constraint()?);
            Ok(None)
        })?;
        Ok(columns.into_iter().flatten().collect())
    }

    pub(super) fn at_table_constraint(&self) -> bool {
        let starts = ["primary key", "foreign key", "unique (", "check ("];
        starts.iter().any(|phrase| self.at(phrase))
            || (self.at("constraint")
                && self.look(2).is_any(&["primary", "foreign", "unique", "check"]))
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let position = self.position();
        let name = self.constraint_name()?;
        let kinds =
            [("primary key", ConstraintKind::PrimaryKey), ("unique", ConstraintKind::Unique)];
        let (columns, kind) = if let Some(kind) = self.choose(&kinds) {
            (self.column_names()?, kind)
        } else if self.eat("foreign key") {
            (self.column_names()?, self.references()?)
        } else if self.eat("check") {
            (Vec::new(), self.check()?)
        } else {
            return Err(self.expected("PRIMARY KEY, FOREIGN KEY, UNIQUE or CHECK"));
        };
        Ok(self.finish_constraint(name, kind, columns, position))
    }

    pub(super) fn constrained_column(
        &mut self,
        constraints: &mut Vec<Constraint>,
    ) -> Result<Column> {
        let mut column = self.column()?;
        loop {
            let position = self.position();
            let name = self.constraint_name()?;
            let kinds = [
                ("not null", ConstraintKind::NotNull),
                ("primary key", ConstraintKind::PrimaryKey),
                ("unique", ConstraintKind::Unique),
            ];
            let kind = if let Some(kind) = self.choose(&kinds) {
                kind
            } else if self.eat("default") {
                ConstraintKind::Default(
                    self.written(|parser| parser.expr_above(Precedence::BitXor))?,
                )
            } else if self.eat("check") {
                self.check()?
            } else if self.at("references") {
                self.references()?
            } else if name.is_some() {
                return Err(self.expected("a constraint"));
            } else {
                break;
            };
            let columns = vec![column.name.clone()];
            constraints.push(self.finish_constraint(name, kind, columns, position));
        }
        column.comment = self.comment()?.or(column.comment);
        Ok(column)
    }

    pub(super) fn column_names(&mut self) -> Result<Vec<String>> {
        self.parenthesized_list(|parser| Ok(parser.identifier()?.name))
    }

    fn constraint_name(&mut self) -> Result<Option<String>> {
        Ok(self.after("constraint", Self::identifier)?.map(|name| name.name))
    }

    fn references(&mut self) -> Result<ConstraintKind> {
        self.expect("references")?;
        Ok(ConstraintKind::ForeignKey {
            parent: self.object_name()?,
            columns: self.column_names()?,
        })
    }

    fn check(&mut self) -> Result<ConstraintKind> {
        self.parenthesized(|parser| parser.written(Self::expr)).map(ConstraintKind::Check)
    }

    fn finish_constraint(
        &mut self,
        name: Option<String>,
        kind: ConstraintKind,
        columns: Vec<String>,
        position: Position,
    ) -> Constraint {
        let enabled = self.choose(&[
            ("enable", true),
            ("enforced", true),
            ("disable", false),
            ("not enforced", false),
        ]);
        let validated = self.choose(&[("validate", true), ("novalidate", false)]);
        let rely = self.choose(&[("rely", true), ("norely", false)]);
        Constraint { name, kind, columns, enabled, validated, rely, position }
    }
}
