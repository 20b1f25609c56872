//! Turns each node into its operators.

mod aggregate;
mod cascade;
mod cluster;
mod join;
mod rows;
mod scan;
mod window;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, HashMap, Result, ScalarValue, internal_err};
use datafusion::logical_expr::physical_planning_context::{
    PhysicalPlanningContext, ScalarSubqueryResults, SubqueryIndex,
};
use datafusion::logical_expr::{Expr, Operator, SortExpr, Subquery};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::scalar_subquery::{ScalarSubqueryExec, ScalarSubqueryLink};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use skep_expr::balanced;
use skep_operators::{self as operators, KeyFilter, SharedPlan, SortSpec, partition_count};

use self::rows::{Rows, Scope};
pub(crate) use self::scan::exact_filters;
use crate::columns::{Columns, Id};
use crate::explain::address;
use crate::node::{Definition, Node, Op, Part, Query, Role};
use crate::rewrite::common_values;
use crate::{Host, Planned, Rewrites};

/// For more of the first rows than this, sorting all is quicker than a heap, and can spill.
const MOST_TOP_ROWS: usize = 20_000;

/// The keys that joins above will look for in a column, so that a scan may drop other rows.
type KeyFilters = Vec<(Id, KeyFilter)>;

pub(crate) async fn build(
    mut query: Query,
    schema: &DFSchema,
    rewrites: Rewrites,
    host: &dyn Host,
) -> Result<Planned> {
    let threads = if scan::is_small(&query) { 1 } else { host.threads() };
    scan::open_all(&mut query, host.session(threads > 1)).await?;
    let Query { columns, parts } = query;
    let stand_ins = parts.iter().filter_map(|part| match &part.role {
        Role::Scalar(stand_in) => Some(stand_in.clone()),
        _ => None,
    });
    let indexes: HashMap<_, _> = stand_ins.zip((0..).map(SubqueryIndex::new)).collect();
    let results = ScalarSubqueryResults::new(indexes.len());
    let mut builder = Builder {
        readers: vec![0; columns.count()],
        planning: PhysicalPlanningContext::new(indexes, results.clone()),
        shared: HashMap::new(),
        known: HashMap::new(),
        merges: HashMap::new(),
        estimates: HashMap::new(),
        columns,
        threads,
        rewrites,
        host,
    };
    let mut scalars = Vec::new();
    for (index, Part { root, outputs, role }) in parts.into_iter().enumerate() {
        if matches!(role, Role::Unused) {
            continue;
        }
        let rows = builder.reading(&outputs, |builder| builder.node(root, vec![]))?;
        match role {
            Role::Shared(name) => {
                let plan = SharedPlan::new(name, builder.exactly(rows, &outputs)?.plan);
                builder.shared.insert(index, (plan, outputs));
            }
            Role::Scalar(stand_in) if rewrites.for_cluster => {
                let value = cluster::only_value(builder.exactly(rows, &outputs)?.plan, host);
                builder.known.insert(stand_in, value.await?);
            }
            Role::Scalar(_) => {
                let plan = builder.exactly(rows, &outputs)?.plan;
                scalars.push(ScalarSubqueryLink { plan, index: SubqueryIndex::new(scalars.len()) });
            }
            _ => {
                let fields = schema.fields().iter().map(|f| f.as_ref().clone().with_nullable(true));
                let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
                let columns = builder.scope(&rows.columns)?.columns(&outputs)?;
                let mut plan = operators::project(rows.plan, vec![columns], schema);
                // A subquery may use the values of those before it.
                while let Some(scalar) = scalars.pop() {
                    plan = Arc::new(ScalarSubqueryExec::new(plan, vec![scalar], results.clone()));
                }
                return Ok(Planned { plan, estimates: builder.estimates });
            }
        }
    }
    internal_err!("the query has no result")
}

struct Builder<'a> {
    columns: Columns,
    /// For each column, how many nodes above the current one read it.
    readers: Vec<u32>,
    planning: PhysicalPlanningContext,
    /// By the part's position.
    shared: HashMap<usize, (Arc<SharedPlan>, Vec<Id>)>,
    /// The values of the scalar subqueries that have run.
    known: HashMap<Subquery, ScalarValue>,
    /// For each column of states, the call that merges them.
    merges: HashMap<Id, aggregate::Call>,
    estimates: HashMap<usize, f64>,
    threads: usize,
    rewrites: Rewrites,
    host: &'a dyn Host,
}

impl Builder<'_> {
    fn is_read(&self, id: Id) -> bool {
        self.readers.get(id.index()).is_some_and(|&readers| readers > 0)
    }

    /// The positions of those of `ids` that nodes above read.
    fn read_among(&self, ids: &[Id]) -> Vec<usize> {
        (0..ids.len()).filter(|&at| self.is_read(ids[at])).collect()
    }

    /// Runs `build` with `ids` counted as read.
    fn reading<T>(&mut self, ids: &[Id], build: impl FnOnce(&mut Self) -> T) -> T {
        self.readers.resize(self.columns.count(), 0);
        ids.iter().for_each(|id| self.readers[id.index()] += 1);
        let built = build(self);
        ids.iter().for_each(|id| self.readers[id.index()] -= 1);
        built
    }

    fn scope<'s>(&'s self, ids: &[Id]) -> Result<Scope<'s>> {
        Scope::new(ids, &self.columns, &self.planning, &self.known)
    }

    #[recursive::recursive]
    fn node(&mut self, node: Node, mut filters: KeyFilters) -> Result<Rows> {
        let Node { op, mut inputs, rows: estimate } = node;
        let reads = op.reads();
        let rows = match op {
            Op::Scan(scan) => self.scan(*scan, filters)?,
            Op::Values { columns, rows } => self.values(columns, &rows)?,
            Op::Shared { part, columns } => {
                let (shared, sources) = &self.shared[&part];
                let plan = if self.rewrites.for_cluster { shared.copy() } else { shared.reader() };
                let rows = Rows { plan, columns: sources.clone() };
                let values =
                    columns.into_iter().map(|(own, source)| (own, self.columns.expr(source)));
                self.project(rows, &[values.collect()])?
            }
            Op::Join(join) => self.join(join, inputs, &reads, filters)?,
            Op::Union(columns) => self.union(columns, inputs, &filters)?,
            op => {
                match &op {
                    Op::Window(window) => {
                        filters.retain(|(id, _)| window.partition_by.contains(id))
                    }
                    Op::Sort { fetch: Some(_), .. } | Op::Limit { .. } | Op::Custom { .. } => {
                        filters.clear();
                    }
                    _ => {}
                }
                let (input_rows, input) = (inputs[0].rows, inputs.remove(0));
                let input = self.reading(&reads, |this| this.node(input, filters))?;
                self.unary(op, input, input_rows)?
            }
        };
        self.estimates.insert(address(&rows.plan), estimate);
        Ok(rows)
    }

    fn unary(&mut self, op: Op, input: Rows, input_rows: f64) -> Result<Rows> {
        Ok(match op {
            Op::Barrier => input,
            Op::Filter(conditions) => self.filter(input, conditions)?,
            Op::Compute(definitions) => self.compute(input, definitions)?,
            Op::Aggregate(aggregate) => self.aggregate(aggregate, input, input_rows)?,
            Op::Window(window) => self.window(window, input, input_rows)?,
            Op::Sort { keys, fetch } => self.sort(input, &keys, fetch, None)?,
            Op::Limit { skip, fetch } => {
                let mut rows = input;
                if let Some(fetch) = fetch.filter(|_| partition_count(&rows.plan) > 1) {
                    rows.plan =
                        Arc::new(LocalLimitExec::new(rows.plan, skip.saturating_add(fetch)));
                }
                rows.gathered().then(|plan| Arc::new(GlobalLimitExec::new(plan, skip, fetch)))
            }
            Op::Unnest { list, element, options } => {
                let mut columns: Vec<_> =
                    input.columns.iter().copied().filter(|&id| self.is_read(id)).collect();
                let unnested = vec![ListUnnest { index_in_input_schema: columns.len(), depth: 1 }];
                // It finds columns by name, and a scan's have the table's.
                let input =
                    self.project(input, &[self.unchanged([&columns[..], &[list]].concat())])?;
                columns.push(element);
                let schema = self.columns.schema(&columns);
                let plan =
                    Arc::new(UnnestExec::new(input.plan, unnested, vec![], schema, options)?);
                Rows { plan, columns }
            }
            Op::Custom { node, reads, columns } => {
                let input = self.exactly(input, &reads)?.gathered();
                Rows { plan: self.host.plan_custom(node.as_ref(), input.plan)?, columns }
            }
            _ => return internal_err!("the node has not one input"),
        })
    }

    /// A row for each list of definitions. The lists define the same columns.
    fn project(&self, input: Rows, lists: &[Vec<Definition>]) -> Result<Rows> {
        let scope = self.scope(&input.columns)?;
        let columns: Vec<_> = lists[0].iter().map(|(id, _)| *id).collect();
        let values =
            |list: &Vec<Definition>| list.iter().map(|(_, value)| scope.expr(value)).collect();
        let lists = lists.iter().map(values).collect::<Result<_>>()?;
        Ok(Rows {
            plan: operators::project(input.plan, lists, self.columns.schema(&columns)),
            columns,
        })
    }

    fn unchanged(&self, ids: impl IntoIterator<Item = Id>) -> Vec<Definition> {
        ids.into_iter().map(|id| (id, self.columns.expr(id))).collect()
    }

    /// These columns and no others, in this order.
    fn exactly(&self, input: Rows, ids: &[Id]) -> Result<Rows> {
        match input.columns == ids {
            true => Ok(input),
            false => self.project(input, &[self.unchanged(ids.iter().copied())]),
        }
    }

    fn compute(&mut self, mut input: Rows, mut definitions: Vec<Definition>) -> Result<Rows> {
        let earlier = common_values(&mut definitions, &mut self.columns)?;
        if !earlier.is_empty() {
            let list = [self.unchanged(input.columns.clone()), earlier].concat();
            input = self.project(input, &[list])?;
        }
        let mut list = self.unchanged(input.columns.iter().copied().filter(|&id| self.is_read(id)));
        list.extend(definitions);
        self.project(input, &[list])
    }

    fn filter(&self, input: Rows, conditions: Vec<Expr>) -> Result<Rows> {
        if conditions.is_empty() {
            return Ok(input);
        }
        let condition = self.scope(&input.columns)?.expr(&balanced(Operator::And, conditions))?;
        let kept = self.read_among(&input.columns);
        let columns = kept.iter().map(|&at| input.columns[at]).collect();
        Ok(Rows { plan: operators::filter(input.plan, condition, kept)?, columns })
    }

    fn sort_keys(&self, input: &Rows, keys: &[SortExpr]) -> Result<Vec<PhysicalSortExpr>> {
        let scope = self.scope(&input.columns)?;
        let key = |key: &SortExpr| {
            let options = datafusion::arrow::compute::SortOptions::new(!key.asc, key.nulls_first);
            Ok(PhysicalSortExpr::new(scope.expr(&key.expr)?, options))
        };
        keys.iter().map(key).collect()
    }

    /// Sorts the rows into one partition. With `grouped`, it sorts each partition alone, and in so
    /// many of the first keys only brings equal values together.
    fn sort(
        &self,
        input: Rows,
        keys: &[SortExpr],
        fetch: Option<usize>,
        grouped: Option<usize>,
    ) -> Result<Rows> {
        let Some(keys) = LexOrdering::new(self.sort_keys(&input, keys)?) else {
            return Ok(input.gathered());
        };
        Ok(input.then(|plan| {
            let merges = grouped.is_none() && partition_count(&plan) > 1;
            let sorted = match fetch {
                // DataFusion's top-k holds at least one row.
                Some(rows @ ..=MOST_TOP_ROWS) => {
                    let sort = SortExec::new(keys.clone(), plan).with_preserve_partitioning(merges);
                    Arc::new(sort.with_fetch(Some(rows.max(1))))
                }
                _ => {
                    let (keys, grouped) = (keys.clone(), grouped.unwrap_or(0));
                    operators::sort(plan, SortSpec { keys, grouped, compacts: merges })
                }
            };
            match merges {
                true => Arc::new(SortPreservingMergeExec::new(keys, sorted).with_fetch(fetch)),
                false => sorted,
            }
        }))
    }

    fn union(
        &mut self,
        columns: Vec<(Id, Vec<Id>)>,
        inputs: Vec<Node>,
        filters: &KeyFilters,
    ) -> Result<Rows> {
        let mut plans = Vec::new();
        for (branch, input) in inputs.into_iter().enumerate() {
            let sources: Vec<_> = columns.iter().map(|(_, sources)| sources[branch]).collect();
            let filters = filters.iter().filter_map(|(id, filter)| {
                Some((sources[columns.iter().position(|column| column.0 == *id)?], filter.clone()))
            });
            let rows = self.reading(&sources, |this| this.node(input, filters.collect()))?;
            plans.push(self.exactly(rows, &sources)?.plan);
        }
        let columns: Vec<_> = columns.into_iter().map(|(id, _)| id).collect();
        Ok(Rows {
            plan: operators::union(plans, self.columns.schema(&columns), self.threads),
            columns,
        })
    }
}
