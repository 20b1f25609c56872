//! Estimates of how many rows a plan gives, and how many different values its columns hold.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ColumnStatistics, DFSchema, JoinType, ScalarValue};
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, GroupingSet, LogicalPlan, TableProviderFilterPushDown, TableScan,
};

use super::selectivity;

/// For a table that has no statistics.
const UNKNOWN_ROWS: f64 = 10_000.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnEstimate {
    pub distinct: f64,
    /// The different values in the table beneath, before any filter.
    pub domain: f64,
    /// The rows of that table.
    pub table_rows: f64,
    /// Whether `domain` rests on statistics, and is more than the number of rows.
    pub measured: bool,
    /// The least and greatest value, in units of the type's last digit.
    pub range: Option<(f64, f64)>,
}

impl ColumnEstimate {
    pub fn unknown(rows: f64) -> Self {
        Self { distinct: rows, domain: rows, table_rows: rows, measured: false, range: None }
    }

    fn of_table(statistics: &ColumnStatistics, data_type: &DataType, rows: f64) -> Self {
        let bound = |value: Option<&ScalarValue>| number(value?);
        let range =
            bound(statistics.min_value.get_value()).zip(bound(statistics.max_value.get_value()));
        let spread = range.filter(|_| !data_type.is_floating()).map(|(min, max)| max - min + 1.0);
        let counted = statistics.distinct_count.get_value().map(|&count| count as f64);
        let measured = counted.or(spread);
        let distinct = measured.unwrap_or(rows).clamp(1.0, rows);
        Self { distinct, domain: distinct, table_rows: rows, measured: measured.is_some(), range }
    }
}

/// A value as a point on the line that [`ColumnEstimate::range`] uses.
pub(super) fn number(value: &ScalarValue) -> Option<f64> {
    Some(match value {
        ScalarValue::Int8(value) => f64::from((*value)?),
        ScalarValue::Int16(value) => f64::from((*value)?),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => f64::from((*value)?),
        ScalarValue::Int64(value) => (*value)? as f64,
        ScalarValue::Float32(value) => f64::from((*value)?),
        ScalarValue::Float64(value) => (*value)?,
        ScalarValue::Decimal128(value, ..) => (*value)? as f64,
        _ => return None,
    })
    .filter(|number| number.is_finite())
}

#[derive(Clone, Debug)]
pub(super) struct Estimate {
    /// At least 1.
    pub rows: f64,
    /// One for each field of the plan's schema.
    pub columns: Vec<ColumnEstimate>,
}

impl Estimate {
    pub fn new(rows: f64, columns: impl IntoIterator<Item = ColumnEstimate>) -> Self {
        let rows = rows.clamp(1.0, 1e30);
        let capped = |column: ColumnEstimate| ColumnEstimate {
            distinct: column.distinct.clamp(1.0, rows),
            ..column
        };
        Self { rows, columns: columns.into_iter().map(capped).collect() }
    }

    fn unknown(rows: f64, schema: &DFSchema) -> Self {
        Self::new(rows, schema.fields().iter().map(|_| ColumnEstimate::unknown(rows.max(1.0))))
    }

    /// An expression of one column has no more values than that column.
    pub fn of_expr(&self, expr: &Expr, schema: &DFSchema) -> ColumnEstimate {
        let column = |column| Some(self.columns[schema.maybe_index_of_column(column)?]);
        let derived = match expr {
            Expr::Alias(alias) => return self.of_expr(&alias.expr, schema),
            Expr::Column(name) => column(name),
            _ => match Vec::from_iter(expr.column_refs())[..] {
                [] => Some(ColumnEstimate::unknown(1.0)),
                [only] => column(only).map(|source| ColumnEstimate { range: None, ..source }),
                _ => None,
            },
        };
        derived.unwrap_or(ColumnEstimate::unknown(self.rows))
    }

    /// The estimate for `plan`, from those for its inputs.
    pub fn of(plan: &LogicalPlan, inputs: &[Self]) -> Self {
        match (plan, inputs) {
            (LogicalPlan::TableScan(scan), _) => Self::of_scan(scan),
            (LogicalPlan::Values(values), _) => {
                Self::unknown(values.values.len() as f64, &values.schema)
            }
            (LogicalPlan::EmptyRelation(empty), _) => Self::unknown(1.0, &empty.schema),
            (LogicalPlan::Filter(filter), [input]) => {
                selectivity::filtered(input, [&filter.predicate], filter.input.schema())
            }
            (LogicalPlan::Projection(projection), [input]) => {
                let schema = projection.input.schema();
                Self::new(input.rows, projection.expr.iter().map(|e| input.of_expr(e, schema)))
            }
            (LogicalPlan::Aggregate(aggregate), [input]) => Self::of_aggregate(aggregate, input),
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(count))) => {
                    Self::new(input.rows.min(count as f64), input.columns.clone())
                }
                _ => input.clone(),
            },
            (LogicalPlan::Union(union), _) => {
                let columns = (0..union.schema.fields().len()).filter_map(|index| {
                    let branches = inputs.iter().map(|input| input.columns[index]);
                    let widest = branches.max_by(|a, b| a.distinct.total_cmp(&b.distinct))?;
                    Some(ColumnEstimate { range: None, ..widest })
                });
                Self::new(inputs.iter().map(|input| input.rows).sum(), columns)
            }
            (LogicalPlan::Join(join), [left, right]) => {
                let rows = match join.join_type {
                    JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => left.rows,
                    JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => right.rows,
                    _ => left.rows.max(right.rows),
                };
                Self::passed_on(plan, inputs, rows)
            }
            (LogicalPlan::SubqueryAlias(_), [input]) => input.clone(),
            (LogicalPlan::Unnest(_), [input]) => Self::passed_on(plan, inputs, input.rows * 4.0),
            (_, [input, ..]) => Self::passed_on(plan, inputs, input.rows),
            (_, []) => Self::unknown(UNKNOWN_ROWS, plan.schema()),
        }
    }

    /// For an operator whose columns are those of its inputs, and perhaps new ones.
    fn passed_on(plan: &LogicalPlan, inputs: &[Self], rows: f64) -> Self {
        let sources = plan.inputs();
        let columns = plan.schema().columns().into_iter().map(|column| {
            let known = sources.iter().zip(inputs).find_map(|(source, estimate)| {
                Some(estimate.columns[source.schema().maybe_index_of_column(&column)?])
            });
            known.unwrap_or(ColumnEstimate::unknown(rows))
        });
        Self::new(rows, columns)
    }

    fn of_scan(scan: &TableScan) -> Self {
        let provider = datafusion::datasource::source_as_provider(&scan.source).ok();
        let statistics = provider.and_then(|provider| provider.statistics());
        let Some((statistics, &rows)) =
            statistics.as_ref().and_then(|known| Some((known, known.num_rows.get_value()?)))
        else {
            return Self::unknown(UNKNOWN_ROWS, &scan.projected_schema);
        };
        let (rows, table) = ((rows as f64).max(1.0), scan.source.schema());
        let columns = scan.projected_schema.fields().iter().enumerate().map(|(index, field)| {
            let index = scan.projection.as_ref().map_or(index, |projection| projection[index]);
            match statistics.column_statistics.get(index) {
                Some(column) if index < table.fields().len() => {
                    ColumnEstimate::of_table(column, field.data_type(), rows)
                }
                _ => ColumnEstimate::unknown(rows),
            }
        });
        // The other filters stand again in a Filter above the scan.
        let filters: Vec<_> = scan.filters.iter().collect();
        let support = scan.source.supports_filters_pushdown(&filters).unwrap_or_default();
        let applied = (filters.into_iter().zip(support))
            .filter(|(_, support)| *support == TableProviderFilterPushDown::Exact);
        let all = Self::new(rows, columns);
        selectivity::filtered(&all, applied.map(|(filter, _)| filter), &scan.projected_schema)
    }

    fn of_aggregate(aggregate: &Aggregate, input: &Self) -> Self {
        let (keys, sets) = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(sets)] => {
                let count = if let GroupingSet::GroupingSets(sets) = sets { sets.len() } else { 2 };
                (sets.distinct_expr(), count as f64)
            }
            keys => (keys.iter().collect(), 1.0),
        };
        let keys: Vec<_> =
            keys.iter().map(|e| input.of_expr(e, aggregate.input.schema())).collect();
        // Keys of one table make no more groups than that table has rows.
        let mut tables: Vec<(f64, f64)> = Vec::new();
        for key in &keys {
            match tables.iter_mut().find(|(rows, _)| *rows == key.table_rows) {
                Some((rows, groups)) => *groups = (*groups * key.distinct).min(*rows),
                None => tables.push((key.table_rows, key.distinct)),
            }
        }
        let groups = tables.iter().map(|(_, groups)| groups).product::<f64>().min(input.rows);
        let rows = groups * sets.sqrt();
        let columns = (keys.into_iter().map(|key| ColumnEstimate { table_rows: rows, ..key }))
            .chain(std::iter::repeat(ColumnEstimate::unknown(rows)));
        Self::new(rows, columns.take(aggregate.schema.fields().len()))
    }
}
