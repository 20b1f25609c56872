//! Turns a logical plan into the planner's tree.

use std::cell::OnceCell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    Column, DFSchema, HashMap, JoinType, NullEquality, Result, Spans, TableReference, not_impl_err,
};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    self as logical, EmptyRelation, Expr, FetchType, GroupingSet, LogicalPlan, Operator, SkipType,
    SortExpr, Subquery, binary_expr,
};
use skep_analyzer::{Barrier, KeepOrder};

use crate::Rewrites;
use crate::columns::{Columns, Id};
use crate::expression::{conjuncts, simplify_node, without_repeats};
use crate::node::{
    Aggregate, Definition, GroupingSets, JoinKind, Node, Op, Part, Query, Role, Scan, Window,
};
use crate::rewrite::Sharing;
use crate::walk::address;

pub(crate) fn lower(plan: &LogicalPlan, rewrites: Rewrites) -> Result<Query> {
    let mut lowering = Lowering {
        sharing: Sharing::of(plan, rewrites.shared_subqueries)?,
        query: Query { columns: Columns::default(), parts: Vec::new() },
        parts: HashMap::new(),
        scalars: HashMap::new(),
    };
    let (root, outputs) = lowering.node(plan)?;
    lowering.query.parts.push(Part { root, outputs, role: Role::Result });
    Ok(lowering.query)
}

struct Lowering {
    sharing: Sharing,
    query: Query,
    /// These two are by the address of a logical plan.
    parts: HashMap<usize, usize>,
    scalars: HashMap<usize, Subquery>,
}

/// A node, and the column for each field of the plan that it came from.
type Lowered = (Node, Vec<Id>);

type Name<'a> = (Option<&'a TableReference>, &'a str);

/// Finds the columns that a logical plan's expressions name.
struct Names<'a> {
    schema: &'a DFSchema,
    ids: &'a [Id],
    positions: OnceCell<HashMap<Name<'a>, usize>>,
}

impl<'a> Names<'a> {
    fn new(schema: &'a DFSchema, ids: &'a [Id]) -> Self {
        Self { schema, ids, positions: OnceCell::new() }
    }

    fn find(&self, column: &Column) -> Option<Id> {
        const FEW: usize = 32;
        let positions = (self.ids.len() > FEW).then(|| {
            let names = self.schema.iter().map(|(table, field)| (table, field.name().as_str()));
            self.positions.get_or_init(|| names.zip(0..).collect())
        });
        let key = (column.relation.as_ref(), column.name.as_str());
        let found = positions.and_then(|positions| positions.get(&key).copied());
        found.or_else(|| self.schema.maybe_index_of_column(column)).map(|at| self.ids[at])
    }
}

/// Values that must be in columns before a node reads them.
#[derive(Default)]
struct Computed {
    definitions: Vec<Definition>,
    known: HashMap<Expr, Id>,
}

impl Computed {
    fn column(&mut self, value: Expr, hint: &str, columns: &mut Columns) -> Result<Id> {
        if let Some(id) = Id::of(&value).or_else(|| self.known.get(&value).copied()) {
            return Ok(id);
        }
        let id = columns.add_for(hint, &value)?;
        if !value.is_volatile() {
            self.known.insert(value.clone(), id);
        }
        self.definitions.push((id, value));
        Ok(id)
    }
}

impl Lowering {
    fn new_columns(&mut self, schema: &DFSchema, skipped: usize) -> Vec<Id> {
        schema.fields()[skipped..].iter().map(|field| self.query.columns.add_field(field)).collect()
    }

    fn expr(&mut self, expr: &Expr, names: &[&Names]) -> Result<Expr> {
        let lowered = expr.clone().transform_up(|part| {
            Ok(Transformed::yes(match part {
                Expr::Column(column) => match names.iter().find_map(|names| names.find(&column)) {
                    Some(id) => self.query.columns.expr(id),
                    None => return not_impl_err!("a reference to {column} from this place"),
                },
                Expr::ScalarSubquery(subquery) => Expr::ScalarSubquery(self.scalar(&subquery)?),
                other => simplify_node(other),
            }))
        });
        Ok(lowered?.data)
    }

    fn column(&mut self, expr: &Expr, hint: &str, names: &Names, to: &mut Computed) -> Result<Id> {
        let bare = if let Expr::Alias(alias) = expr { &alias.expr } else { expr };
        match bare.try_as_col().and_then(|column| names.find(column)) {
            Some(id) => Ok(id),
            None => to.column(self.expr(bare, &[names])?, hint, &mut self.query.columns),
        }
    }

    fn sort_keys(
        &mut self,
        keys: &[SortExpr],
        names: &Names,
        to: &mut Computed,
    ) -> Result<Vec<SortExpr>> {
        let (mut lowered, mut seen) = (Vec::new(), Vec::new());
        for key in keys {
            let id = self.column(&key.expr, "order", names, to)?;
            if !seen.contains(&id) {
                seen.push(id);
                lowered.push(key.with_expr(self.query.columns.expr(id)));
            }
        }
        Ok(lowered)
    }

    /// An aggregate or window call, whose arguments become columns.
    fn call(&mut self, call: &Expr, names: &Names, to: &mut Computed) -> Result<Expr> {
        let call = call.clone().unalias().map_children(|arg| {
            let arg = self.expr(&arg, &[names])?;
            if arg.as_literal().is_some() {
                return Ok(Transformed::yes(arg));
            }
            let id = to.column(arg, "value", &mut self.query.columns)?;
            Ok(Transformed::yes(self.query.columns.expr(id)))
        });
        Ok(call?.data)
    }

    fn scalar(&mut self, subquery: &Subquery) -> Result<Subquery> {
        if let Some(known) = self.scalars.get(&address(&subquery.subquery)) {
            return Ok(known.clone());
        }
        let (root, outputs) = self.input(&subquery.subquery)?;
        let schema = Arc::new(DFSchema::try_from(self.query.columns.schema(&outputs))?);
        let empty = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
        let stand_in =
            Subquery { subquery: Arc::new(empty), outer_ref_columns: vec![], spans: Spans::new() };
        self.query.parts.push(Part { root, outputs, role: Role::Scalar(stand_in.clone()) });
        self.scalars.insert(address(&subquery.subquery), stand_in.clone());
        Ok(stand_in)
    }

    fn input(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        if !self.sharing.is_shared(plan) {
            return self.node(plan);
        }
        if !self.parts.contains_key(&address(plan)) {
            let (root, outputs) = self.node(plan)?;
            let role = Role::Shared(format!("subquery {}", self.parts.len() + 1));
            self.parts.insert(address(plan), self.query.parts.len());
            self.query.parts.push(Part { root, outputs, role });
        }
        let (part, ids) = (self.parts[&address(plan)], self.new_columns(plan.schema(), 0));
        let columns = ids.iter().copied().zip(self.query.parts[part].outputs.clone()).collect();
        Ok((Node::new(Op::Shared { part, columns }, vec![]), ids))
    }

    #[recursive::recursive]
    fn node(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::EmptyRelation(empty) => {
                let columns = self.new_columns(&empty.schema, 0);
                let rows = vec![vec![]; usize::from(empty.produce_one_row)];
                Ok((Node::new(Op::Values { columns: columns.clone(), rows }, vec![]), columns))
            }
            LogicalPlan::Values(values) => {
                let columns = self.new_columns(&values.schema, 0);
                let mut row =
                    |row: &Vec<Expr>| row.iter().map(|cell| self.expr(cell, &[])).collect();
                let rows = values.values.iter().map(&mut row).collect::<Result<_>>()?;
                Ok((Node::new(Op::Values { columns: columns.clone(), rows }, vec![]), columns))
            }
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.input(input));
                let (inputs, sources): (Vec<_>, Vec<_>) = inputs.collect::<Result<_>>()?;
                let ids = self.new_columns(&union.schema, 0);
                let column =
                    |(at, &id)| (id, sources.iter().map(|ids: &Vec<Id>| ids[at]).collect());
                let columns = ids.iter().enumerate().map(column);
                Ok((Node::new(Op::Union(columns.collect()), inputs), ids))
            }
            _ => match plan.inputs()[..] {
                [input] => {
                    let (node, ids) = self.input(input)?;
                    self.unary(plan, node, &Names::new(input.schema(), &ids))
                }
                _ => not_impl_err!("the operator {}", plan.display()),
            },
        }
    }

    fn unary(&mut self, plan: &LogicalPlan, input: Node, names: &Names) -> Result<Lowered> {
        let (mut ids, mut computed) = (names.ids.to_vec(), Computed::default());
        let op = match plan {
            LogicalPlan::SubqueryAlias(_) => return Ok((input, ids)),
            LogicalPlan::Projection(projection) => {
                let ids = (projection.expr.iter().zip(projection.schema.fields()))
                    .map(|(expr, field)| self.column(expr, field.name(), names, &mut computed))
                    .collect::<Result<_>>()?;
                return Ok((input.computing(computed.definitions), ids));
            }
            LogicalPlan::Filter(filter) => {
                Op::Filter(conjuncts(self.expr(&filter.predicate, &[names])?))
            }
            LogicalPlan::Aggregate(aggregate) => {
                self.aggregate(aggregate, names, &mut computed, &mut ids)?
            }
            LogicalPlan::Window(window) => self.window(window, names, &mut computed, &mut ids)?,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                Op::Sort { keys: self.sort_keys(&sort.expr, names, &mut computed)?, fetch: None }
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => Op::Limit { skip, fetch },
                _ => return not_impl_err!("a LIMIT that is not a constant"),
            },
            LogicalPlan::Unnest(unnest) if let [(at, _)] = unnest.list_type_columns[..] => {
                let element = self.query.columns.add_field(unnest.schema.field(at));
                let list = std::mem::replace(&mut ids[at], element);
                Op::Unnest { list, element, options: unnest.options.clone() }
            }
            LogicalPlan::Extension(it) if it.node.as_any().is::<Barrier>() => Op::Barrier,
            LogicalPlan::Extension(extension) => match extension.node.as_any().downcast_ref() {
                Some(KeepOrder { keys, .. }) => {
                    Op::Sort { keys: self.sort_keys(keys, names, &mut computed)?, fetch: None }
                }
                None => {
                    let reads = std::mem::replace(&mut ids, self.new_columns(plan.schema(), 0));
                    Op::Custom { node: Arc::clone(&extension.node), reads, columns: ids.clone() }
                }
            },
            _ => return not_impl_err!("the operator {}", plan.display()),
        };
        Ok((input.computing(computed.definitions).over(op), ids))
    }

    fn scan(&mut self, scan: &logical::TableScan) -> Result<Lowered> {
        let ids = self.new_columns(&scan.projected_schema, 0);
        let positions = scan.projection.clone().unwrap_or_else(|| (0..ids.len()).collect());
        let filter = |filter| self.expr(filter, &[&Names::new(&scan.projected_schema, &ids)]);
        let filters = scan.filters.iter().map(filter).collect::<Result<_>>()?;
        let (table, columns) =
            (source_as_provider(&scan.source)?, ids.iter().copied().zip(positions).collect());
        let scan = Scan { table, columns, filters, fetch: scan.fetch, opened: None };
        Ok((Node::new(Op::Scan(Box::new(scan)), vec![]), ids))
    }

    fn join(&mut self, join: &logical::Join) -> Result<Lowered> {
        let ((left, left_ids), (right, right_ids)) =
            (self.input(&join.left)?, self.input(&join.right)?);
        let names = [
            &Names::new(join.left.schema(), &left_ids),
            &Names::new(join.right.schema(), &right_ids),
        ];
        let equality = match join.null_equality {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let mut on = Vec::new();
        for (a, b) in &join.on {
            on.push(binary_expr(self.expr(a, &names[..1])?, equality, self.expr(b, &names[1..])?));
        }
        if let Some(filter) = &join.filter {
            on.extend(conjuncts(self.expr(filter, &names)?));
        }
        use JoinType::*;
        let mut ids = match join.join_type {
            Inner | Left | Right | Full => [&left_ids[..], &right_ids].concat(),
            LeftSemi | LeftAnti | LeftMark => left_ids.clone(),
            RightSemi | RightAnti | RightMark => right_ids.clone(),
        };
        ids.extend(self.new_columns(&join.schema, ids.len()));
        let kind = match join.join_type {
            Inner => JoinKind::Inner,
            Left | Right => JoinKind::Left,
            Full => JoinKind::Full,
            LeftSemi | RightSemi => JoinKind::Semi,
            LeftAnti | RightAnti => JoinKind::Anti,
            LeftMark | RightMark => JoinKind::Mark(ids[ids.len() - 1]),
        };
        Ok(match join.join_type {
            Right | RightSemi | RightAnti | RightMark => (Node::join(kind, on, right, left), ids),
            _ => (Node::join(kind, on, left, right), ids),
        })
    }

    fn aggregate(
        &mut self,
        aggregate: &logical::Aggregate,
        names: &Names,
        computed: &mut Computed,
        ids: &mut Vec<Id>,
    ) -> Result<Op> {
        let (exprs, sets) = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(all @ GroupingSet::GroupingSets(sets))] => {
                (all.distinct_expr(), Some(sets))
            }
            exprs => (exprs.iter().collect(), None),
        };
        let keys = exprs.iter().map(|key| self.column(key, "key", names, computed));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        *ids = if sets.is_some() { vec![] } else { keys.clone() };
        ids.extend(self.new_columns(&aggregate.schema, ids.len()));
        let sets = sets.map(|sets| {
            // DataFusion's number has a bit for each absent key, below a count of equal sets.
            let mut repeats = HashMap::new();
            let sets = sets.iter().map(|set| {
                let present: Vec<_> = exprs.iter().map(|key| set.contains(key)).collect();
                let bits = present.iter().fold(0, |bits, &present| bits << 1 | u64::from(!present));
                let repeat = *repeats.entry(bits).and_modify(|count| *count += 1).or_insert(0_u64);
                (bits | repeat.unbounded_shl(keys.len() as u32), present)
            });
            GroupingSets {
                sets: sets.collect(),
                keys: ids[..keys.len()].to_vec(),
                number: ids[keys.len()],
            }
        });
        if sets.is_none() {
            keys = without_repeats(keys);
        }
        let results = &ids[ids.len() - aggregate.aggr_expr.len()..];
        let calls = (results.iter().zip(&aggregate.aggr_expr))
            .map(|(&id, call)| Ok((id, self.call(call, names, computed)?)))
            .collect::<Result<_>>()?;
        Ok(Op::Aggregate(Aggregate { keys, sets, calls, gives_states: false }))
    }

    fn window(
        &mut self,
        window: &logical::Window,
        names: &Names,
        computed: &mut Computed,
        ids: &mut Vec<Id>,
    ) -> Result<Op> {
        let Some(Expr::WindowFunction(first)) =
            window.window_expr.first().cloned().map(Expr::unalias)
        else {
            return not_impl_err!("a window without a window function");
        };
        let keys = first.params.partition_by.iter();
        let partition_by =
            keys.map(|key| self.column(key, "key", names, computed)).collect::<Result<_>>()?;
        let partition_by = without_repeats(partition_by);
        let order_by = self.sort_keys(&first.params.order_by, names, computed)?;
        let mut calls = Vec::new();
        for (id, call) in
            self.new_columns(&window.schema, ids.len()).into_iter().zip(&window.window_expr)
        {
            let Expr::WindowFunction(mut call) = call.clone().unalias() else {
                return not_impl_err!("the window call {call}");
            };
            (call.params.partition_by, call.params.order_by) = (vec![], vec![]);
            let mut call = self.call(&Expr::WindowFunction(call), names, computed)?;
            if let Expr::WindowFunction(call) = &mut call {
                let keys = partition_by.iter().map(|&key| self.query.columns.expr(key));
                (call.params.partition_by, call.params.order_by) =
                    (keys.collect(), order_by.clone());
            }
            calls.push((id, call));
            ids.push(id);
        }
        Ok(Op::Window(Window { partition_by, order_by, calls, top: None }))
    }
}
