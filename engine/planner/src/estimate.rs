//! Estimates of how many rows a node gives, and how many different values its columns hold.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ColumnStatistics, ScalarValue};
use datafusion::logical_expr::Expr;

use crate::columns::{Columns, Id};
use crate::expression::reads;
use crate::node::{Aggregate, Node, Op, Part, Scan};
use crate::selectivity;

/// For a table that has no statistics.
const UNKNOWN_ROWS: f64 = 10_000.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnEstimate {
    pub distinct: f64,
    /// The different values in the table beneath, before filters on other columns.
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

    fn among(self, rows: f64) -> Self {
        Self { distinct: self.distinct.clamp(1.0, rows.max(1.0)), ..self }
    }

    /// Among `rows` rows. An expression of one column has no more values than that column.
    pub fn of(expr: &Expr, rows: f64, columns: &Columns) -> Self {
        match (Id::of(expr), &reads(expr)[..]) {
            (Some(id), _) => columns.estimate(id).among(rows),
            (_, []) => Self::unknown(1.0),
            (_, &[only]) => Self { range: None, ..columns.estimate(only).among(rows) },
            _ => Self::unknown(rows),
        }
    }
}

/// A value as a point on the line that [`ColumnEstimate::range`] uses.
pub(crate) fn number(value: &ScalarValue) -> Option<f64> {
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

/// Estimates a node, and the columns that it defines, from its inputs and the `earlier` parts.
pub(crate) fn estimate(node: &mut Node, columns: &mut Columns, earlier: &[Part]) {
    let input = node.inputs.first().map_or(1.0, |input| input.rows);
    let mut unknown = Vec::new();
    let rows = match &node.op {
        Op::Scan(scan) => of_scan(scan, columns),
        Op::Values { columns, rows } => {
            unknown.extend(columns);
            rows.len() as f64
        }
        Op::Shared { part, columns: pairs } => {
            let rows = earlier[*part].root.rows;
            for &(own, source) in pairs {
                columns.set_estimate(own, columns.estimate(source).among(rows));
            }
            rows
        }
        Op::Filter(conditions) => selectivity::filtered(input, conditions, columns),
        Op::Compute(definitions) => {
            for (id, value) in definitions {
                columns.set_estimate(*id, ColumnEstimate::of(value, input, columns));
            }
            input
        }
        Op::Join(join) => {
            if let crate::node::JoinKind::Mark(mark) = join.kind {
                unknown.push(mark);
            }
            input.max(node.inputs[1].rows)
        }
        Op::Aggregate(aggregate) => {
            unknown.extend(aggregate.calls.iter().map(|call| call.0));
            of_aggregate(aggregate, input, columns)
        }
        Op::Window(window) => {
            unknown.extend(window.calls.iter().map(|call| call.0));
            input
        }
        Op::Sort { fetch, .. } | Op::Limit { fetch, .. } => {
            fetch.map_or(input, |fetch| input.min(fetch as f64))
        }
        Op::Barrier => input,
        Op::Union(all) => {
            for (id, sources) in all {
                let branches = sources.iter().zip(&node.inputs);
                let branches = branches.map(|(&id, input)| columns.estimate(id).among(input.rows));
                if let Some(widest) = branches.max_by(|a, b| a.distinct.total_cmp(&b.distinct)) {
                    columns.set_estimate(*id, widest);
                }
            }
            node.inputs.iter().map(|input| input.rows).sum()
        }
        Op::Unnest { element, .. } => {
            unknown.push(*element);
            input * 4.0
        }
        Op::Custom { columns, .. } => {
            unknown.extend(columns);
            input
        }
    };
    node.rows = rows.clamp(1.0, 1e30);
    unknown.into_iter().for_each(|id| columns.set_estimate(id, ColumnEstimate::unknown(node.rows)));
}

/// The rows of a table, before any filter.
pub(crate) fn table_rows(scan: &Scan) -> f64 {
    let rows = scan.table.statistics().and_then(|known| known.num_rows.get_value().copied());
    rows.map_or(UNKNOWN_ROWS, |rows| (rows as f64).max(1.0))
}

fn of_scan(scan: &Scan, columns: &mut Columns) -> f64 {
    let (statistics, rows) = (scan.table.statistics(), table_rows(scan));
    for &(id, position) in &scan.columns {
        let known = statistics.as_ref().and_then(|known| known.column_statistics.get(position));
        let estimate = match known {
            Some(known) => ColumnEstimate::of_table(known, columns.field(id).data_type(), rows),
            None => ColumnEstimate::unknown(rows),
        };
        columns.set_estimate(id, estimate);
    }
    let rows = selectivity::filtered(rows, &scan.filters, columns);
    scan.columns
        .iter()
        .for_each(|&(id, _)| columns.set_estimate(id, columns.estimate(id).among(rows)));
    rows
}

/// The number of groups that `keys` make of `rows` rows.
pub(crate) fn groups(keys: &[Id], rows: f64, columns: &Columns) -> f64 {
    // Keys of one table make no more groups than that table has rows.
    let mut tables: Vec<(f64, f64)> = Vec::new();
    for key in keys.iter().map(|&key| columns.estimate(key).among(rows)) {
        match tables.iter_mut().find(|(rows, _)| *rows == key.table_rows) {
            Some((rows, groups)) => *groups = (*groups * key.distinct).min(*rows),
            None => tables.push((key.table_rows, key.distinct)),
        }
    }
    tables.iter().map(|(_, groups)| groups).product::<f64>().min(rows)
}

fn of_aggregate(aggregate: &Aggregate, input: f64, columns: &mut Columns) -> f64 {
    let sets = aggregate.sets.as_ref().map_or(1.0, |sets| sets.sets.len() as f64);
    let rows = groups(&aggregate.keys, input, columns) * sets.sqrt();
    let sources = aggregate.keys.iter().map(|&key| columns.estimate(key).among(input));
    let sources: Vec<_> = sources.chain([ColumnEstimate::unknown(sets)]).collect();
    for (id, source) in aggregate.groups().into_iter().zip(sources) {
        columns.set_estimate(id, ColumnEstimate { table_rows: rows, ..source });
    }
    rows
}
