//! One SELECT: its rows are joined, grouped, given windows, multiplied by sets, and sorted.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use skep_model::{Result, bail, error};
use sqlparser::ast::{self, Distinct, Expr, GroupByExpr, OrderByExpr, SelectItem};

use super::aggregate::{Aggregate, SortKey, compare};
use super::call::function_name;
use super::join::Source;
use super::window::Window;
use super::{
    Binder, Column, Origin, Plan, Records, Scope, Slots, Typed, evals, name_of, name_parts,
    unsupported,
};
use crate::run::{Eval, Record, Row, Run};
use crate::types::Type;
use crate::value::Value;

/// As in PostgreSQL.
const MAX_COLUMNS: usize = 1664;

/// Calls of one kind, whose results make up the row of a slot.
pub struct Calls<T> {
    slot: usize,
    calls: Vec<T>,
}

impl<T> Calls<T> {
    /// Gives the slot and the place of the call's result.
    pub fn add(&mut self, call: T) -> (usize, usize) {
        self.calls.push(call);
        (self.slot, self.calls.len() - 1)
    }
}

/// What the select list, HAVING and ORDER BY need computed before them.
pub struct Outputs {
    pub aggregates: Calls<Aggregate>,
    pub windows: Calls<Window>,
    sets: Calls<Eval>,
    key_columns: Vec<Origin>,
    /// The other keys of GROUP BY, as sqlparser prints them.
    key_texts: Vec<String>,
    /// A column that was read outside any aggregate or key, which is wrong if there are groups.
    ungrouped: Option<String>,
}

impl Outputs {
    pub fn is_group_key(&self, expr: &Expr) -> bool {
        !self.key_texts.is_empty() && self.key_texts.contains(&expr.to_string())
    }

    pub(super) fn note_read(&mut self, column: &Column) {
        if !self.key_columns.contains(&column.value.origin) {
            self.ungrouped.get_or_insert_with(|| format!("{}.{}", column.table, column.name));
        }
    }

    /// How many calls run after the grouping.
    pub fn late_calls(&self) -> usize {
        self.windows.calls.len() + self.sets.calls.len()
    }
}

enum Item<'a> {
    Column(Column),
    Expr(&'a Expr),
}

struct Select {
    source: Source,
    /// `None` if there are no groups.
    keys: Option<Vec<Eval>>,
    having: Option<Eval>,
    outputs: Outputs,
    /// The select list, and then what only ORDER BY and DISTINCT ON need.
    values: Vec<Eval>,
    width: usize,
    order: Vec<SortKey>,
    distinct_on: Option<Vec<usize>>,
}

impl Binder {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order_by: &[OrderByExpr],
    ) -> Result<Plan> {
        let GroupByExpr::Expressions(group_by, _) = &select.group_by else {
            return Err(unsupported(&select.group_by));
        };
        if select.into.is_some() || select.qualify.is_some() || !select.named_window.is_empty() {
            return Err(unsupported("INTO, QUALIFY or WINDOW"));
        }
        self.scopes.push(Scope::default());
        let source = self.rows_of(&select.from, select.selection.as_ref())?;
        let items = self.items(&select.projection)?;
        let names: Vec<_> = items.iter().map(|(name, _)| name.as_str()).collect();
        let (keys, outputs) = self.group_keys(group_by, &items, &names)?;
        self.scope().outputs = Some(outputs);

        let having = select.having.as_ref().map(|test| self.condition(test)).transpose()?;
        if self.outputs("HAVING")?.late_calls() > 0 {
            bail!(Invalid, "window and set-returning functions are not allowed in HAVING");
        }
        let mut values =
            items.iter().map(|(_, item)| self.item(item)).collect::<Result<Vec<_>>>()?;
        let columns =
            names.iter().zip(&values).map(|(name, it)| (name.to_string(), it.ty)).collect();
        let mut place = |expr| match selected(expr, &names)? {
            Some(index) => Ok(index),
            None => self.expr(expr).map(|value| values.push(value)).map(|()| values.len() - 1),
        };
        let order = order_by.iter().map(|item| Ok(SortKey::new(place(&item.expr)?, item)));
        let order = order.collect::<Result<_>>()?;
        let distinct_on = match &select.distinct {
            Some(Distinct::On(exprs)) => Some(exprs.iter().map(place).collect::<Result<_>>()?),
            Some(Distinct::Distinct) => Some((0..names.len()).collect()),
            _ => None,
        };

        let outputs =
            self.scopes.pop().and_then(|scope| scope.outputs).expect("they were set above");
        let is_grouped =
            !keys.is_empty() || having.is_some() || !outputs.aggregates.calls.is_empty();
        if let Some(column) = outputs.ungrouped.as_ref().filter(|_| is_grouped) {
            bail!(
                Invalid,
                "column {column} must appear in GROUP BY or be used in an aggregate function"
            );
        }
        let select = Select {
            source,
            keys: is_grouped.then(|| evals(keys)),
            having: having.map(|test| test.eval),
            outputs,
            values: evals(values),
            width: names.len(),
            order,
            distinct_on,
        };
        Ok(Plan { columns, rows: Rc::new(move |run| select.rows(run)) })
    }

    fn items<'a>(&mut self, projection: &'a [SelectItem]) -> Result<Vec<(String, Item<'a>)>> {
        let mut items = Vec::new();
        for item in projection {
            let table = match item {
                SelectItem::UnnamedExpr(expr) => {
                    items.push((label(expr).unwrap_or("?column?".into()), Item::Expr(expr)));
                    continue;
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push((name_of(alias), Item::Expr(expr)));
                    continue;
                }
                SelectItem::Wildcard(_) => None,
                SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) => name_parts(name).pop(),
                _ => return Err(unsupported(item)),
            };
            let before = items.len();
            let columns = self.scope().columns.iter();
            let columns = columns.filter(|it| {
                table.as_ref().map_or(!it.is_merged, |table| it.table == *table && !it.is_system)
            });
            items.extend(columns.map(|column| (column.name.clone(), Item::Column(column.clone()))));
            if items.len() == before {
                bail!(UnknownTable, "{item} stands for no columns");
            }
        }
        if items.len() > MAX_COLUMNS {
            bail!(Limit, "A select list may have at most {MAX_COLUMNS} entries");
        }
        Ok(items)
    }

    fn item(&mut self, item: &Item) -> Result<Typed> {
        match item {
            Item::Column(column) => Ok(self.read(self.scopes.len() - 1, column.clone())),
            Item::Expr(expr) => self.expr(expr),
        }
    }

    fn group_keys(
        &mut self,
        group_by: &[Expr],
        items: &[(String, Item)],
        names: &[&str],
    ) -> Result<(Vec<Typed>, Outputs)> {
        let (mut keys, mut key_columns, mut key_texts) = (Vec::new(), Vec::new(), Vec::new());
        for expr in group_by {
            // Here a column of the input comes before a label of the select list.
            let is_input = matches!(expr, Expr::Identifier(name) if self.find_column(None, &name_of(name))?.is_some());
            let item = match selected(expr, names)?.filter(|_| !is_input) {
                Some(index) => &items[index].1,
                None => &Item::Expr(expr),
            };
            let key = self.item(item)?;
            match (key.origin, item) {
                (Origin::Column(slot, index), _) => {
                    // A catalog's OID decides its other columns.
                    let columns = self.scope().columns.iter();
                    let of_table = columns.filter(
                        |it| matches!(it.value.origin, Origin::Column(own, _) if own == slot),
                    );
                    let is_oid =
                        index == 0 && of_table.clone().next().is_some_and(|it| it.name == "oid");
                    key_columns.extend(
                        of_table.map(|it| it.value.origin).filter(|_| is_oid).chain([key.origin]),
                    );
                }
                (_, Item::Expr(expr)) => key_texts.push(expr.to_string()),
                (_, Item::Column(_)) => {}
            }
            keys.push(key);
        }
        let aggregates = Calls { slot: self.new_slot()?, calls: Vec::new() };
        let windows = Calls { slot: self.new_slot()?, calls: Vec::new() };
        let sets = Calls { slot: self.new_slot()?, calls: Vec::new() };
        Ok((keys, Outputs { aggregates, windows, sets, key_columns, key_texts, ungrouped: None }))
    }

    /// `what` names the calls that need them, for the error.
    pub(super) fn outputs(&mut self, what: &str) -> Result<&mut Outputs> {
        self.scope().outputs.as_mut().ok_or_else(|| error!(Invalid, "{what} are not allowed here"))
    }

    pub(super) fn output(&mut self, ty: Type, slot: usize, index: usize) -> Typed {
        self.reads.push(slot);
        Typed::field(ty, slot, index)
    }

    /// Binds what sees the rows, rather than their groups.
    pub(super) fn before_grouping<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outputs = self.scope().outputs.take();
        let bound = bind(self)?;
        self.scope().outputs = outputs;
        Ok(bound)
    }

    pub(super) fn set_in_select_list(&mut self, values: Typed, reads: &Slots) -> Result<Typed> {
        let sets = &mut self.outputs("set-returning functions")?.sets;
        if reads.contains(&sets.slot) {
            return Err(unsupported("A set-returning function within another"));
        }
        let (slot, index) = sets.add(values.eval);
        Ok(self.output(values.ty, slot, index))
    }
}

/// The place in the select list that a label or a number refers to.
pub fn selected(expr: &Expr, names: &[&str]) -> Result<Option<usize>> {
    match expr {
        Expr::Identifier(name) => Ok(names.iter().position(|label| *label == name_of(name))),
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            let number = digits.parse::<usize>().ok().filter(|it| (1..=names.len()).contains(it));
            let number = number
                .ok_or_else(|| error!(Invalid, "position {digits} is not in the select list"))?;
            Ok(Some(number - 1))
        }
        _ => Ok(None),
    }
}

/// The name that PostgreSQL gives to a column that has no alias.
fn label(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name_of(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(name_of),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|step| match step {
                ast::AccessExpr::Dot(field) => Some(field),
                ast::AccessExpr::Subscript(_) => None,
            });
            label(field.unwrap_or(root))
        }
        Expr::Nested(inner) => label(inner),
        Expr::Cast { expr, data_type, .. } => {
            let ty = super::expr::data_type(data_type).ok();
            label(expr).or(ty.map(|ty| ty.element().unwrap_or(ty).name()))
        }
        Expr::Function(function) => Some(function_name(&function.name)),
        Expr::Case { else_result, .. } => {
            else_result.as_deref().and_then(label).or(Some("case".into()))
        }
        Expr::Substring { shorthand, .. } => {
            Some(if *shorthand { "substr" } else { "substring" }.into())
        }
        Expr::Array(_) => Some("array".into()),
        Expr::Exists { .. } => Some("exists".into()),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(expr) => label(expr),
            SelectItem::ExprWithAlias { alias, .. } => Some(name_of(alias)),
            _ => None,
        },
        _ => None,
    }
}

impl Select {
    fn rows(&self, run: &mut Run) -> Result<Records> {
        let Outputs { aggregates, windows, sets, .. } = &self.outputs;
        let mut slots = self.source.slots.clone();
        let mut rows: Vec<_> =
            (self.source.rows)(run)?.chunks(slots.len()).map(<[Row]>::to_vec).collect();
        if let Some(keys) = &self.keys {
            rows = self.groups(run, keys, &slots, rows)?;
            slots.push(aggregates.slot);
        }
        if !windows.calls.is_empty() {
            let values = windows.calls.iter().map(|window| window.over(run, &slots, &rows));
            let values = values.collect::<Result<Vec<_>>>()?;
            for (index, row) in rows.iter_mut().enumerate() {
                row.push(Row::Computed(values.iter().map(|all| all[index].clone()).collect()));
            }
            slots.push(windows.slot);
        }
        let mut records = Vec::new();
        for row in rows {
            run.load(&slots, &row)?;
            if sets.calls.is_empty() {
                records.push(run.record(&self.values)?);
                continue;
            }
            for values in side_by_side(&run.values(&sets.calls)?) {
                run.load(&[sets.slot], &[Row::Computed(values.into())])?;
                records.push(run.record(&self.values)?);
            }
        }
        records.sort_by(|left, right| compare(&self.order, left, right));
        if let Some(places) = &self.distinct_on {
            let mut seen = HashSet::<Record>::new();
            records.retain(|row| seen.insert(places.iter().map(|at| row[*at].clone()).collect()));
        }
        let trimmed =
            |row: Record| if row.len() == self.width { row } else { row[..self.width].into() };
        Ok(records.into_iter().map(trimmed).collect())
    }

    /// Each group that HAVING keeps, as one of its rows with the aggregates after it.
    fn groups(
        &self,
        run: &mut Run,
        keys: &[Eval],
        slots: &[usize],
        rows: Vec<Vec<Row>>,
    ) -> Result<Vec<Vec<Row>>> {
        let (mut groups, mut numbers) =
            (vec![Vec::new(); usize::from(keys.is_empty())], HashMap::new());
        for row in rows {
            run.load(slots, &row)?;
            let next = numbers.len();
            let number = *numbers.entry(run.record(keys)?).or_insert(next);
            groups.resize(groups.len().max(number + 1), Vec::new());
            groups[number].push(row);
        }
        let (Calls { slot, calls }, mut kept) = (&self.outputs.aggregates, Vec::new());
        for group in groups {
            let values = calls.iter().map(|call| call.over(run, slots, &group));
            let values = Row::Computed(values.collect::<Result<_>>()?);
            let mut row =
                group.into_iter().next().unwrap_or_else(|| vec![Row::Missing; slots.len()]);
            run.load(slots, &row)?;
            run.slots[*slot] = values.clone();
            if self.having.as_ref().map_or(Ok(true.into()), |test| test(run))?.is_true() {
                row.push(values);
                kept.push(row);
            }
        }
        Ok(kept)
    }
}

/// The first values of each list, then the second ones, and so on to the end of the longest.
pub fn side_by_side(lists: &[Value]) -> impl Iterator<Item = Vec<Value>> {
    let longest = lists.iter().map(|list| list.list().len()).max().unwrap_or(0);
    (0..longest).map(|at| lists.iter().map(|list| list.list().get(at).cloned().into()).collect())
}
