//! The select list, and the clauses that may use its names.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::{Expr, SortExpr};
use skep_expr::Typed;
use skep_model::{HiveType, Result, bail, error};
use skep_syntax::ast::{self, ExprKind, Literal};

use super::call::contains_window;
use super::name::dotted_name;
use super::{Binder, Clause};
use crate::order::OrderKey;
use crate::scope::{Scope, ScopeColumn};
use crate::subquery::Subquery;

/// The index that `ORDER BY 2` or `GROUP BY 2` names, among `count` columns.
pub(super) fn position_alias(expr: &ast::Expr, count: usize) -> Result<Option<usize>> {
    let ExprKind::Literal(Literal::Number(digits)) = &expr.kind else { return Ok(None) };
    match digits.parse::<usize>() {
        Ok(number) if (1..=count).contains(&number) => Ok(Some(number - 1)),
        Ok(number) => {
            Err(error!(Invalid, "the select list has no position {number}").at(expr.position))
        }
        Err(_) => Ok(None),
    }
}

impl Binder<'_> {
    pub fn select_list(&mut self, items: &[ast::SelectItem]) -> Result<Vec<ScopeColumn>> {
        let (mut outputs, mut with_windows, mut unnamed) = (Vec::new(), Vec::new(), Vec::new());
        let prefix = self.planner.context.setting("hive.autogen.columnalias.prefix.label");
        for ast::SelectItem { expr, aliases } in items {
            if let Some(columns) = self.wildcard(expr).map_err(|error| error.at(expr.position))? {
                outputs.extend(columns);
                continue;
            }
            let name = match (aliases.as_slice(), &expr.kind) {
                ([alias], _) => alias.name.clone(),
                ([], ExprKind::Name(name) | ExprKind::Field(_, name)) => name.clone(),
                ([], _) => {
                    unnamed.push(outputs.len());
                    String::new()
                }
                ([_, second, ..], _) => {
                    let error = error!(Invalid, "only a table function takes several aliases");
                    return Err(error.at(second.position));
                }
            };
            let value = if contains_window(expr) {
                with_windows.push((outputs.len(), expr));
                Typed::null(HiveType::Void)
            } else {
                self.bind(expr)?
            };
            outputs.push(ScopeColumn::new(name, value));
        }
        // A window may use the names of the items that have none.
        let has_window = |index| with_windows.binary_search_by_key(&index, |(at, _)| *at).is_ok();
        let others = outputs.iter().enumerate().filter(|(index, _)| !has_window(*index));
        self.aliases = others.map(|(_, output)| output.clone()).collect();
        for (index, expr) in with_windows {
            outputs[index].value = self.bind(expr)?;
        }
        let taken: HashSet<_> = outputs.iter().map(|output| output.name.clone()).collect();
        for index in unnamed {
            let name = format!("{}{index}", prefix.unwrap_or("_c").to_lowercase());
            outputs[index].name = if taken.contains(&name) { format!("_col{index}") } else { name };
        }
        Ok(outputs)
    }

    /// The columns of a `*`, or of a name that is a regular expression.
    fn wildcard(&self, expr: &ast::Expr) -> Result<Option<Vec<ScopeColumn>>> {
        if let ExprKind::Star(qualifier) = &expr.kind {
            return self.star(qualifier).map(Some);
        }
        let quoted_names = self.planner.context.setting("hive.support.quoted.identifiers");
        if !quoted_names.is_some_and(|mode| mode.eq_ignore_ascii_case("none")) {
            return Ok(None);
        }
        let Some((parts, _)) = dotted_name(expr) else { return Ok(None) };
        let Some((pattern, qualifier)) = parts.split_last() else { return Ok(None) };
        if pattern.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Ok(None);
        }
        let mut columns = Vec::new();
        let pattern = Typed::string(format!("(?i)^(?:{pattern})$"));
        for column in self.scope.star(qualifier) {
            let args = vec![Typed::string(&column.name), pattern.clone()];
            if self.planner.call("rlike", args)?.constant()? == Some(true.into()) {
                columns.push(ScopeColumn { value: self.column(column)?, ..column.clone() });
            }
        }
        if columns.is_empty() {
            bail!(UnknownColumn, "no column matches `{}`", parts.join("."));
        }
        Ok(Some(columns))
    }

    pub(super) fn star(&self, qualifier: &[String]) -> Result<Vec<ScopeColumn>> {
        let parts: Vec<_> = qualifier.iter().map(String::as_str).collect();
        let columns = (self.scope.star(&parts))
            .map(|column| Ok(ScopeColumn { value: self.column(column)?, ..column.clone() }))
            .collect::<Result<Vec<_>>>()?;
        match (columns.is_empty(), qualifier) {
            (true, []) => bail!(Invalid, "* needs a FROM clause"),
            (true, _) => bail!(UnknownTable, "Invalid table alias '{}'", qualifier.join(".")),
            (false, _) => Ok(columns),
        }
    }

    /// HAVING or QUALIFY, with its subqueries.
    pub fn filter_clause(
        &mut self,
        clause: Clause,
        condition: Option<&ast::Expr>,
        outputs: &[ScopeColumn],
    ) -> Result<Option<(Expr, Vec<Subquery>)>> {
        let Some(condition) = condition else { return Ok(None) };
        self.aliases = outputs.iter().cloned().collect();
        let predicate = self.in_clause(clause, |binder| binder.condition(condition))?;
        Ok(Some((predicate, self.take_subqueries())))
    }

    /// The sort keys of `query`. `selected` has the columns that will hold the `outputs`.
    pub fn order_clause(
        &mut self,
        query: &ast::Query,
        outputs: &[ScopeColumn],
        selected: &Scope,
    ) -> Result<Vec<OrderKey>> {
        if !crate::query::has_order(query) {
            return Ok(vec![]);
        }
        // Outputs of equal value share a column here, so that their common name is not ambiguous.
        let first_places: HashMap<_, _> = (outputs.iter().enumerate().rev())
            .map(|(index, output)| ((&output.value.expr, &output.value.ty), index))
            .collect();
        let column_of = |value: &Typed| {
            Some(selected.columns[*first_places.get(&(&value.expr, &value.ty))?].value.clone())
        };
        self.aliases = outputs.iter().cloned().collect();
        self.selected = (outputs.iter().zip(selected.values()))
            .map(|(output, own)| match output.value.expr.is_volatile() {
                true => ScopeColumn::new(&output.name, own),
                false => ScopeColumn::new(&output.name, column_of(&output.value).unwrap_or(own)),
            })
            .collect();
        self.clause = Clause::OrderBy;

        let by_position = self.planner.context.flag("hive.orderby.position.alias", true);
        let key = |binder: &mut Self, expr: &ast::Expr| {
            if by_position && let Some(index) = position_alias(expr, outputs.len())? {
                return Ok(selected.columns[index].value.clone());
            }
            let value = binder.bind(expr)?;
            let is_selected = column_of(&value).filter(|_| !value.expr.is_volatile());
            Ok::<_, skep_model::Error>(is_selected.unwrap_or(value))
        };
        for expr in &query.distribute_by {
            key(self, expr)?;
        }
        let mut keys = Vec::new();
        for item in query.order_by.iter().chain(&query.sort_by) {
            let value = key(self, &item.expr)?;
            if value.as_literal().is_none() && value.ty != HiveType::Void {
                let (ascending, nulls_first) = self.direction(item);
                let sort =
                    SortExpr::new(skep_expr::grouping_key(value).expr, ascending, nulls_first);
                keys.push(OrderKey { sort, position: item.expr.position });
            }
        }
        Ok(keys)
    }

    /// Whether the key ascends, and whether its NULLs come first.
    pub(super) fn direction(&self, item: &ast::OrderItem) -> (bool, bool) {
        let default = self.planner.analyzer.rules.nulls_last == item.descending;
        (!item.descending, item.nulls_first.unwrap_or(default))
    }
}
