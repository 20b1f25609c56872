//! A hash join of any type.
//!
//! The build input is read into one [`table`], which every partition of the other input probes.
//! That input starts only then, so its scans can drop the rows whose keys the table lacks. If the
//! table does not fit in memory, both inputs are split by hash into files and joined part by part
//! ([`load`]). Without keys, every pair of rows is tried.

mod load;
mod probe;
mod stream;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use crate::exec::{Batches, Exec, Operator, Plan, Task, listed, partition_count};
use crate::key_set::KeyFilter;
use crate::once::Once;

/// What a join computes. Its left side is the build input.
#[derive(Clone, Debug)]
pub struct JoinSpec {
    pub kind: JoinType,
    pub build_keys: Vec<PhysicalExprRef>,
    pub probe_keys: Vec<PhysicalExprRef>,
    pub nulls_equal: bool,
    pub residual: Option<JoinFilter>,
    /// Where each column of `schema` comes from. That of neither side is the mark.
    pub outputs: Vec<ColumnIndex>,
    pub schema: SchemaRef,
    /// Filled with the build side's values of the key at that position.
    pub key_filters: Vec<(usize, KeyFilter)>,
    /// Whether the inputs are split alike by their keys, so that each partition is joined alone.
    pub is_partitioned: bool,
}

pub fn join(build: Plan, probe: Plan, spec: JoinSpec) -> Plan {
    let (schema, partitions) = (spec.schema.clone(), partition_count(&probe));
    Exec::plan(spec, vec![build, probe], schema, partitions)
}

/// Whether probe rows that match nothing leave no trace.
pub fn drops_unmatched_probe_rows(kind: JoinType) -> bool {
    use JoinType::{Full, Right, RightAnti, RightMark};
    !matches!(kind, Right | Full | RightAnti | RightMark)
}

impl JoinSpec {
    /// Whether some build rows are emitted after all probing, by whether they were matched.
    fn tracks_build_rows(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    fn emits_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
    }
}

impl fmt::Display for JoinSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { kind, build_keys, probe_keys, nulls_equal, residual, .. } = self;
        let equals = if *nulls_equal { "<=>" } else { "=" };
        let keys = build_keys.iter().zip(probe_keys).map(|(a, b)| format!("{a} {equals} {b}"));
        write!(f, "{kind}, on=[{}]", listed(keys))?;
        residual.iter().try_for_each(|filter| write!(f, ", filter={}", filter.expression()))
    }
}

impl Operator for JoinSpec {
    const NAME: &str = "Join";
    type Run = Once<stream::Built>;

    fn expressions(&self) -> Vec<&PhysicalExprRef> {
        let residual = self.residual.iter().map(JoinFilter::expression);
        self.build_keys.iter().chain(&self.probe_keys).chain(residual).collect()
    }

    fn execute(exec: &Exec<Self>, task: Task) -> Result<Batches> {
        Ok(stream::execute(exec, task))
    }
}
